import type { Approvals } from "../agent/approvals.ts";
import type { CheckpointLocation, JournalStore } from "../journal/store.ts";
import type { ApprovalTarget, BatchApprovals, ItemApproval } from "./approvals.ts";
import type { DryRun } from "./dry-run.ts";
import type { BatchOptions, BatchSummary } from "./options.ts";

/** Runs the task once for each unfinished item. A failed item does not stop the others, or reject the promise. */
export async function runBatch<Item>(options: BatchOptions<Item>): Promise<BatchSummary> {
  const { runLocally } = await import("./local.ts");
  return runLocally(options);
}

/** Reports what `runBatch(options)` would run, and estimates the cost. It needs no key, and sends and changes nothing. */
export async function dryRunBatch<Item>(options: BatchOptions<Item>): Promise<DryRun> {
  return (await import("./dry-run.ts")).planBatch(options);
}

/** Lists the calls of a run or a batch that have no decision yet. It needs neither the task nor a key. */
export async function listApprovals(target: ApprovalTarget): Promise<ItemApproval[]> {
  return (await import("./approvals.ts")).listPendingCalls(target);
}

/** Records decisions, and runs nothing. They take effect when the run or the batch is started again. */
export function decideApprovals(target: { checkpoint: CheckpointLocation }, approvals: Approvals): Promise<void>;
export function decideApprovals(
  target: { out: string; store?: JournalStore },
  approvals: BatchApprovals,
): Promise<void>;
export async function decideApprovals(target: ApprovalTarget, approvals: Approvals | BatchApprovals): Promise<void> {
  return (await import("./approvals.ts")).storeDecisions(target, approvals);
}
