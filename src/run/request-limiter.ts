import type { CostCap } from "../agent/cost/cost-cap.ts";
import type { RateLimitStatus } from "../core/completion.ts";
import type { ProviderError } from "../core/errors.ts";
import type { TokenUsage } from "../core/usage.ts";
import type { LLM } from "../providers/llm.ts";
import type { AgentConfig } from "./candidate.ts";
import type { AdapterOptions } from "./harnesses/harness.ts";

export type RequestOutcome =
  | { status: "answered"; usage?: TokenUsage; rateLimit?: RateLimitStatus }
  | { status: "failed"; error: ProviderError }
  | { status: "abandoned" };

/** Why requests are delayed, since when by `getMonotonicMs()`, and for how much longer at least. */
export type Throttle = { error: ProviderError; startedAtMs: number; remainingMs: number };

/** Sends one small request without any of the task's content. */
export type Probe = () => Promise<"answered" | ProviderError>;

/** The rate-limit and availability state that runs share. Each batch has its own instance. */
export interface RequestLimiter {
  /**
   * Resolves when a request may be sent. Call the result once, when the request has ended. `onThrottled` is called
   * periodically while requests are delayed, and throws to stop waiting.
   */
  acquireSlot?(
    config: AgentConfig,
    signal: AbortSignal,
    onThrottled: (throttle: Throttle) => void,
  ): Promise<(outcome: RequestOutcome) => void>;
  /** The origins that have responded, even with an error. An outage of one of these is waited out. */
  readonly reachableOrigins: Set<string>;
  /** A `maxCostUsd` over all the runs. */
  readonly costCap?: CostCap;
  /** Replaces the client of the native harness, as for a vendor's batch API. It may throw `RunSuspension`. */
  createLLM?: (config: AgentConfig, options: AdapterOptions) => LLM;
  /** The number of leading characters that the run shares with others, in `system` and then `prompt`. */
  getSharedPrefixLength?(): number | undefined;
  /** The error of a candidate that is disabled for every run. */
  getDisabledReason?(config: AgentConfig): Error | undefined;
  /** Reports that a run left a candidate because of its key, model, account, address or SDK. The limiter may disable it. */
  reportFailure?(config: AgentConfig, error: Error, probe?: Probe): Promise<void>;
}

export const defaultLimiter: RequestLimiter = { reachableOrigins: new Set() };
