import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { JournalStore } from "../../journal/store.ts";
import type { ItemId, ItemResult } from "../result.ts";
import { getCheckpointKey, getLogsPath } from "./layout.ts";
import { type BatchLocation, checkBatchExists, locateBatch } from "./location.ts";
import { type LoggedItem, LogIndex, RecordReader } from "./log-index.ts";
import { LogReplica } from "./log-replica.ts";

export type BatchItem = {
  id: ItemId;
  /** The outcome of the latest run. Absent while the item is running, and if it was interrupted. */
  result?: ItemResult;
  /** The digest of the whole item at its latest record. */
  content: string;
  /** The answer of an earlier run, which no later run has replaced. */
  retainedAnswer?: ItemResult & { status: "ok" };
  /** The store has no such journal if the item failed before its run started. */
  checkpointKey: string;
};

/** A snapshot of a batch's logs. */
export type BatchReader = {
  /** Has the checkpoints. */
  store: JournalStore;
  /** Yields every item that has started. */
  readItems(): Generator<BatchItem>;
  close(): Promise<void>;
};

/**
 * Opens a batch without changing or locking anything. It may be sharded, unfinished or still running. Throws
 * `ConfigurationError` if `out` is not a batch.
 */
export async function openBatch(out: string, store?: JournalStore): Promise<BatchReader> {
  const location = locateBatch(out, store);
  await checkBatchExists(location);
  const { logIndex, close: closeLogs } = await openLogs(location);
  const reader = new RecordReader();
  return {
    store: location.store,
    *readItems() {
      for (const id of logIndex.listIds()) yield readItem(id, logIndex, reader);
    },
    async close() {
      reader.close();
      await closeLogs();
    },
  };
}

/** Reads the logs without a lease. They are empty if the batch does not exist. */
export async function openLogs({ out, store, storedName }: BatchLocation) {
  const replica =
    storedName === undefined ? undefined : new LogReplica(store, mkdtempSync(join(tmpdir(), "anyharness-")));
  await replica?.synchronizeLogs().catch(async (error) => {
    await replica.close();
    throw error;
  });
  return { logIndex: new LogIndex(out, replica?.directory ?? getLogsPath(out)), close: async () => replica?.close() };
}

function readItem(key: string, logIndex: LogIndex, reader: RecordReader): BatchItem {
  const { latestRef } = logIndex.itemsById.get(key) as LoggedItem;
  const { id, content, result } = reader.readRecord(latestRef);
  const answerRef = logIndex.getAnswer(key);
  const retainedAnswer =
    answerRef && answerRef !== latestRef
      ? (reader.readRecord(answerRef).result as BatchItem["retainedAnswer"])
      : undefined;
  return { id, content, result, retainedAnswer, checkpointKey: getCheckpointKey(id) };
}
