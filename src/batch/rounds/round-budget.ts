import { createBudgetError } from "../../agent/budget.ts";
import type { CostCap } from "../../agent/cost/cost-cap.ts";
import { type Prices, priceRequest } from "../../agent/cost/prices.ts";
import { toToolSchema } from "../../core/completion.ts";
import { createTokenUsage } from "../../core/usage.ts";
import { estimateMessageTokens, estimateTextTokens } from "../../providers/media/estimate-tokens.ts";
import type { PendingRequest } from "./round-llm.ts";

/** A whole round is committed at once, so the output that is reserved before any reply is a high estimate. */
const INITIAL_OUTPUT_TOKENS = 8192;
const MIN_OUTPUT_TOKENS = 1000;

/** Sizes rounds to fit `maxCostUsd`. */
export class RoundBudget {
  readonly cap: CostCap;
  /** The longest reply so far, by model. */
  readonly #outputTokens = new Map<string, number>();
  #hasAdmitted = false;
  #hasDeferred = false;
  #hasSettled = false;
  #isExhausted = false;

  constructor(cap: CostCap) {
    this.cap = cap;
  }

  recordReply(model: string, completionTokens: number): void {
    this.#outputTokens.set(model, Math.max(this.#outputTokens.get(model) ?? MIN_OUTPUT_TOKENS, completionTokens));
  }

  /** Adds the actual cost of results whose estimates are no longer reserved. */
  settleCost(usd: number): void {
    this.cap.spentUsd += usd;
    this.#hasSettled ||= usd > 0;
  }

  /** An upper estimate: the whole prompt is priced as a cache write. */
  estimateUsd(
    { model, messages, options }: PendingRequest,
    prices: Prices | undefined,
    maxOutputTokens = Infinity,
  ): number {
    const toolTokens = estimateTextTokens(JSON.stringify(options.tools?.map(toToolSchema) ?? []));
    const promptTokens = messages.reduce((sum, message) => sum + estimateMessageTokens(message), toolTokens);
    const completionTokens = Math.min(this.#outputTokens.get(model) ?? INITIAL_OUTPUT_TOKENS, maxOutputTokens);
    const usage = createTokenUsage({ promptTokens, cacheWriteTokens: promptTokens, completionTokens });
    return priceRequest({ model, configuredModel: model, usage, tier: "batch", atMs: Date.now() }, prices)?.usd ?? 0;
  }

  /** Until there is a reply to estimate from, one request is admitted for as long as the cap is not reached. */
  admitRequest(usd: number, reservedUsd: number): boolean {
    const remainingUsd = this.cap.limitUsd - this.cap.spentUsd - reservedUsd;
    const isFirstRequest = this.#outputTokens.size === 0 && !this.#hasAdmitted;
    const fitsBudget = usd <= remainingUsd || (isFirstRequest && remainingUsd > 0);
    if (fitsBudget) this.#hasAdmitted = true;
    else this.#hasDeferred = true;
    return fitsBudget;
  }

  /** The cap is exhausted once a round has deferred requests and no reservation is left to release. */
  finishRound(hadJobs: boolean): void {
    this.#isExhausted ||= this.#hasDeferred && !this.#hasSettled && !hadJobs;
    this.#hasAdmitted = this.#hasDeferred = this.#hasSettled = false;
  }

  throwIfExhausted(): void {
    if (this.#isExhausted) throw createBudgetError("maxCostUsd", `$${this.cap.spentUsd.toFixed(4)}`);
  }
}
