import { type Approvals, findNewDecisions, recordDecisions } from "../agent/approvals.ts";
import { checkApprovals } from "../agent/check-options.ts";
import { ConfigurationError } from "../core/errors.ts";
import { isRecord } from "../core/json.ts";
import { checkKeys, checkValue } from "../core/options.ts";
import { type ResolvedCheckpoint, resolveCheckpoint } from "../journal/checkpoint.ts";
import type { PendingApproval } from "../journal/events.ts";
import { Journal } from "../journal/journal.ts";
import { replayRecords } from "../journal/run-state.ts";
import type { CheckpointLocation, JournalStore, StoredJournal } from "../journal/store.ts";
import { checkOutputPath, checkStore } from "./options.ts";
import { getCheckpointKey } from "./output-directory/layout.ts";
import { checkBatchExists, locateBatch } from "./output-directory/location.ts";
import { openBatch } from "./output-directory/read-batch.ts";
import { retryWhileLocked } from "./output-directory/retry-lock.ts";
import type { ItemId } from "./result.ts";

/** One run, or a batch, with the options that it was started with. */
export type ApprovalTarget = { checkpoint: CheckpointLocation } | { out: string; store?: JournalStore };

/** `id` is the item's, in a batch. */
export type ItemApproval = PendingApproval & { id?: ItemId };

/** Decisions by item id, then by `callId`, which is unique only within one item. */
export type BatchApprovals = Record<ItemId, Approvals>;

export async function listPendingCalls(target: ApprovalTarget): Promise<ItemApproval[]> {
  checkTarget(target);
  if ("checkpoint" in target) {
    const { records } = await readCheckpoint(resolveCheckpoint(target.checkpoint));
    return replayRecords(records).getPendingApprovals();
  }
  const batch = await openBatch(target.out, target.store);
  try {
    const pendingCalls: ItemApproval[] = [];
    for (const { id, result, checkpointKey } of batch.readItems()) {
      if (result && result.status !== "awaiting_approval") continue;
      // The result does not reflect the decisions that were recorded after it.
      const journal = await batch.store.readJournal(checkpointKey).catch((error) => {
        // A corrupt checkpoint must not block the decisions for other items.
        if (error?.reason !== "damaged") throw error;
      });
      for (const call of replayRecords(journal?.records ?? []).getPendingApprovals())
        pendingCalls.push({ id, ...call });
    }
    return pendingCalls;
  } finally {
    await batch.close();
  }
}

/** Validates all the decisions before it records any. With `signal`, waits while another process holds a checkpoint. */
export async function storeDecisions(
  target: ApprovalTarget,
  approvals: Approvals | BatchApprovals,
  signal?: AbortSignal,
): Promise<void> {
  checkTarget(target);
  checkValue("approvals", approvals, "an object", isRecord(approvals));
  const runs: [ResolvedCheckpoint, Approvals][] = [];
  if ("checkpoint" in target) runs.push([resolveCheckpoint(target.checkpoint), approvals as Approvals]);
  else {
    const location = locateBatch(target.out, target.store);
    await checkBatchExists(location);
    for (const [id, itemApprovals] of Object.entries(approvals as BatchApprovals)) {
      checkValue(
        `approvals[${JSON.stringify(id)}]`,
        itemApprovals,
        "an object with a decision for each callId of that item",
        isRecord(itemApprovals),
      );
      runs.push([
        { store: location.store, key: getCheckpointKey(id), name: `of item ${JSON.stringify(id)}` },
        itemApprovals,
      ]);
    }
  }
  const undecidedRuns: typeof runs = [];
  for (const [checkpoint, runApprovals] of runs) {
    checkApprovals(runApprovals);
    const state = replayRecords((await readCheckpoint(checkpoint)).records);
    const decisions = await findNewDecisions(state, runApprovals);
    if (Object.keys(decisions).length > 0) undecidedRuns.push([checkpoint, decisions]);
  }
  for (const [checkpoint, decisions] of undecidedRuns) {
    const appendToCheckpoint = () => appendDecisions(checkpoint, decisions);
    await (signal ? retryWhileLocked(appendToCheckpoint, signal) : appendToCheckpoint());
  }
}

async function appendDecisions(checkpoint: ResolvedCheckpoint, approvals: Approvals): Promise<void> {
  const previousJournal = await readCheckpoint(checkpoint);
  // `flush()` reports a failed write.
  const options = {
    task: previousJournal.task,
    previous: previousJournal,
    signal: new AbortController().signal,
    onFailure: () => {},
  };
  const writer = await checkpoint.store.openWriter(checkpoint.key, options);
  try {
    // Another process may have decided before this one had the lease.
    const journal = new Journal(replayRecords(writer.journal.records), writer);
    recordDecisions(journal, await findNewDecisions(journal.state, approvals));
    await writer.flush();
  } finally {
    await writer.close();
  }
}

async function readCheckpoint({ store, key, name }: ResolvedCheckpoint): Promise<StoredJournal> {
  const journal = await store.readJournal(key);
  if (!journal) throw new ConfigurationError(`The checkpoint ${name} does not exist`);
  return journal;
}

function checkTarget(target: ApprovalTarget): void {
  checkValue("target", target, "{ checkpoint } or { out, store }", isRecord(target));
  checkKeys("target", target, "checkpoint" in target ? ["checkpoint"] : ["out", "store"]);
  if ("checkpoint" in target) return;
  checkOutputPath(target.out);
  checkStore(target.store);
}
