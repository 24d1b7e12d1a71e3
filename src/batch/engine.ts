import type { BatchBudget } from "./budget.ts";
import type { ItemReads } from "./item-reads.ts";
import type { ExclusivityTest } from "./item-workspace.ts";
import type { BatchLocation } from "./output-directory/location.ts";
import type { ItemProgress } from "./progress-tracker.ts";
import type { ItemResult } from "./result.ts";
import type { RoundScheduler } from "./rounds/round-scheduler.ts";
import type { Slot } from "./slot-pool.ts";
import type { ItemEntry } from "./source.ts";

/**
 * - `verify`: compare the item with its checkpoint, and send no request.
 * - `run`: return the stored answer, resume the run, or start a new run if the item has changed.
 * - `restart`: start a new run.
 */
export type JobMode = "verify" | "run" | "restart";

export type Job<Item> = ItemEntry<Item> & { location: BatchLocation; mode: JobMode };

export type FinalOutcome = {
  status: "final";
  result: ItemResult;
  reads?: ItemReads;
  /** False if the answer was already stored, or the item failed before its run could start. */
  hasRun: boolean;
  /** The item's error, if every other item would fail too: no candidate is left, the disk is full, or the cap cannot be enforced. */
  fatalError?: Error;
};

/**
 * Only a `verify` job is `pending` or `outdated`. The `result` of an outdated item is its stale answer. A `suspended` run
 * waits for a vendor's Batch API. A `capped` run was stopped by the batch's `maxCostUsd`, and has a `result` if it had started.
 */
export type JobOutcome =
  | FinalOutcome
  | { status: "pending" }
  | { status: "suspended" }
  | { status: "capped"; result?: ItemResult }
  | { status: "outdated"; result: ItemResult; reads?: ItemReads; reason: string };

export type JobObserver = Omit<ItemProgress, "finishItem"> & {
  slot: Slot;
  budget?: BatchBudget;
  /** Executes the runs under `tier: "batch"`. */
  rounds?: RoundScheduler;
  /** Absent if the batch cannot see all its items, so that any `cwd` may be shared. */
  isExclusiveCwd?: ExclusivityTest;
  /** Called when a run starts or resumes. */
  onStart(reads?: ItemReads): void;
};

/** Executes jobs, in this process or on workers. */
export type Engine<Item> = {
  /** A failed run is an outcome. A rejection stops the batch. */
  runJob(job: Job<Item>, observer: JobObserver, signal: AbortSignal): Promise<JobOutcome>;
  /** The error message of each disabled candidate. */
  getDisabledErrors(): Record<string, string>;
};
