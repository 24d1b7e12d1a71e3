import { ConfigurationError } from "../core/errors.ts";
import { checkChoice, checkFunction, checkKeys, checkNumber, checkValue } from "../core/options.ts";
import type { JournalStore } from "../journal/store.ts";
import { type AnyRunOptions, REDO_MODES, type RedoMode } from "../run/options.ts";
import type { BatchApprovals } from "./approvals.ts";
import type { ModelTotals } from "./item-cost.ts";
import type { ItemId, ItemResult } from "./result.ts";

export const BATCH_TIERS = ["flex", "batch"] as const;

export type BatchTier = (typeof BATCH_TIERS)[number];

/** The options of `runAgent`, except those that the batch sets. */
export type TaskOptions = Omit<AnyRunOptions, "checkpoint" | "redo">;

/** Maps an item to the options of its run. Every pass calls it at least once for each item. */
export type BatchTask<Item> = ((item: Item) => TaskOptions | Promise<TaskOptions>) & {
  /** Columns that the input must have, which are checked before any item runs. */
  readonly columns?: readonly string[];
};

/** The finished items that have changed or gone stale: their count, and how many have each reason. */
export type BatchChanges = { count: number; reasons: Record<string, number> };

export type BatchProgress = {
  /** The item count of this shard. Undefined until an iterable that is not an array has ended. */
  total: number | undefined;
  done: number;
  failed: number;
  awaitingApproval: number;
  /** How many of `done` have the answer of an earlier pass. */
  skipped: number;
  running: number;
  /** How many of `running` are waiting for their vendor. */
  waiting: number;
  /** The error kind that caused the most recent wait, or `"batch"` for a round of `tier: "batch"`. */
  waitingFor: string | undefined;
  /** Includes earlier passes. */
  tokens: number;
  /** The cost of the same requests as `tokens`. Undefined if a model has no price. */
  costUsd: number | undefined;
  costEstimated?: true;
  /** The error message of each candidate that no item can use. */
  dropped: Record<string, string>;
  changed: BatchChanges;
};

export type BatchSummary = Pick<
  BatchProgress,
  "done" | "failed" | "skipped" | "awaitingApproval" | "tokens" | "costUsd" | "costEstimated" | "changed"
> & {
  total: number;
  /** The items that ended on each model, and what each model cost. */
  models: Record<string, ModelTotals>;
  /** The items that `maxCostUsd` stopped, or kept from starting. */
  unfinished: number;
  /** Present if `maxCostUsd` stopped the batch: this shard's share of it, and its spending over all passes. */
  costCap?: { limitUsd: number; spentUsd: number };
  /** The items outside `only` and `limit` that have no valid answer, and their cost at the mean of this pass. */
  omitted?: number;
  projectedCostUsd?: number;
  /** Duplicate items, which ran once. */
  repeats: number;
  /** Items of an earlier input that were removed from `results.jsonl`. Their checkpoints are retained. */
  removed: number;
  /** How many of `failed` retain the answer of an earlier pass in `results.jsonl`. */
  kept: number;
  /** The lines of `results.jsonl` that are marked `stale`. */
  stale: number;
  /** Items of other shards that have no line yet. */
  missing: number;
  /** The path of `results.jsonl`. */
  results: string;
};

/** `index` counts from 0. */
export type Shard = { index: number; count: number };

export type BatchOptions<Item> = {
  /** Any iterable, the path of an item file, or a directory or glob, whose items are `{ id, path }`. */
  items: Iterable<Item> | AsyncIterable<Item> | string;
  /** Files that are not items of a directory or glob. */
  exclude?: readonly string[];
  /** Runs only the items with these ids. Every other result is kept. */
  only?: readonly ItemId[];
  /** Runs only the first `limit` items. Every other result is kept. */
  limit?: number;
  task: BatchTask<Item>;
  /** The directory for checkpoints and results. Pass the same one to resume. */
  out: string;
  /** Holds everything but `results.jsonl`. `out`, as written, then also names the batch in the store. */
  store?: JournalStore;
  /** No request starts once the batch has cost this many US dollars over all passes. Each shard has an equal share. */
  maxCostUsd?: number;
  /** Decisions for the items that await approval: by item id, then by `callId`. */
  approvals?: BatchApprovals;
  /** The maximum number of concurrent runs. Default: 8. */
  concurrency?: number;
  /** Runs only this partition of the items. */
  shard?: Shard;
  /**
   * What to do with finished items that have changed: redo them, or keep their answers marked `stale`. `"all"` redoes
   * every item. By default up to 10 changed items, or 5% if that is more, are redone, and more is an error.
   */
  redo?: RedoMode;
  /** Half price. `"flex"` is the tier of each run. `"batch"` uses the vendor's Batch API, in one round for each turn. */
  tier?: BatchTier;
  signal?: AbortSignal;
  onProgress?: (progress: BatchProgress) => void;
  /** Called as each item ends, including those that an earlier pass finished. */
  onResult?: (result: ItemResult & { index: number }, item: Item) => void;
};

const OPTION_NAMES = [
  "items",
  "exclude",
  "only",
  "limit",
  "task",
  "out",
  "store",
  "maxCostUsd",
  "approvals",
  "concurrency",
  "shard",
  "redo",
  "tier",
  "signal",
  "onProgress",
  "onResult",
];

export function checkBatchOptions<Item>(options: BatchOptions<Item>): void {
  checkKeys("runBatch()", options ?? {}, OPTION_NAMES);
  const { items, task, out, concurrency, shard, redo } = options ?? {};
  if (!(Symbol.iterator in Object(items) || Symbol.asyncIterator in Object(items))) {
    throw new ConfigurationError(`items must be an iterable or a file path, received ${typeof items}`);
  }
  checkFunction("task", task);
  checkOutputPath(out);
  checkStore(options.store);
  checkNumber("maxCostUsd", options.maxCostUsd);
  checkNumber("concurrency", concurrency, { min: 1, integer: true });
  const { exclude = [], only, limit } = options;
  checkValue("exclude", exclude, "a list of file paths", Array.isArray(exclude));
  checkValue(
    "only",
    only,
    "a non-empty list of item ids",
    only === undefined || (Array.isArray(only) && only.length > 0),
  );
  checkNumber("limit", limit, { min: 1, integer: true });
  checkChoice("redo", redo, REDO_MODES);
  checkChoice("tier", options.tier, BATCH_TIERS);
  if (shard === undefined) return;
  const hasIntegers = Number.isInteger(shard?.index) && Number.isInteger(shard.count);
  if (hasIntegers && shard.index >= 0 && shard.index < shard.count) return;
  throw new ConfigurationError(
    `shard must be { index, count }, with an index from 0 to count - 1, received ${JSON.stringify(shard)}`,
  );
}

export function checkOutputPath(out: unknown): void {
  if (typeof out === "string" && out !== "") return;
  throw new ConfigurationError(`out must be a directory path, received ${out === "" ? '""' : typeof out}`);
}

export function checkStore(store: JournalStore | undefined): void {
  // Only the type is reported, since a connection string may contain a password.
  if (store === undefined || typeof store?.openWriter === "function") return;
  throw new ConfigurationError(
    `store must be a JournalStore, such as the result of createPostgresStore(), received ${typeof store}`,
  );
}
