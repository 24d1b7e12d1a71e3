import type { ErrorRecord } from "../core/errors.ts";
import type { TokenUsage } from "../core/usage.ts";
import type { Quote } from "../documents/find-quote.ts";
import type { PendingApproval } from "../journal/events.ts";
import type { AgentConfig } from "../run/candidate.ts";

export type ItemId = string | number;

export type ItemCost = {
  /** The cost of the item's run over all passes. Absent if a model has no price. */
  costUsd?: number;
  costEstimated?: true;
  /** The cost for each model, or null without a price. Present if the run used another model than that of `effectiveConfig`. */
  modelCosts?: Record<string, number | null>;
};

type CommonFields = ItemCost & {
  id: ItemId;
  /** The item's position in the input, from 0. Absent in the result of Temporal's `runItem`, which has no input list. */
  index?: number;
  turns: number;
  usage: TokenUsage;
};

type Answer<Value> = {
  status: "ok";
  submitted: Value;
  /** With `write`: what the item changed in its `cwd`, for `git apply`. */
  patch?: string;
  quotes?: Quote[];
  effectiveConfig: AgentConfig;
  /** The answer predates a change to the item, its task or its files, and no new answer has replaced it. */
  stale?: true;
};

type Failure = {
  status: "failed";
  error: ErrorRecord;
  /** Null if the item failed before a model was chosen. */
  effectiveConfig: AgentConfig | null;
  state: Record<string, unknown>;
};

type Suspension = Omit<Failure, "status"> & { status: "awaiting_approval"; pending: PendingApproval[] };

/** One line of `results.jsonl`. */
export type ItemResult<Value = unknown> = CommonFields & (Answer<Value> | Failure | Suspension);
