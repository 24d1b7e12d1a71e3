// The report's page imports these types, so this module has no imports.

/** `unfinished`: running or interrupted. `pending`: in the input, but not started. */
export type ItemStatus = "ok" | "stale" | "failed" | "awaiting_approval" | "unfinished" | "pending";

/** `example` is the start of the first failure's message. */
export type FailureCause = { title: string; count: number; example: string };

/** `costUsd` is absent if a model has no price. */
export type RowCost = { costUsd?: number; costEstimated?: true };

export type CostTotal = RowCost & {
  /** The items whose cost is unknown, and is not part of `costUsd`. */
  unpricedCount: number;
};

export type ModelTotal = CostTotal & {
  model: string;
  /** The items that sent a request to the model. An escalated item counts for each of its models. */
  itemCount: number;
  /** The items whose accepted answer came from the model. */
  answerCount: number;
  tokens: number;
};
