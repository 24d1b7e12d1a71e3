import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { ErrorRecord } from "../../core/errors.ts";
import { checkValue } from "../../core/options.ts";
import { resolveCheckpoint } from "../../journal/checkpoint.ts";
import type { JournalRecord, JournalStore } from "../../journal/store.ts";
import { type InputItem, readInputItems } from "../output-directory/input-items.ts";
import { getCheckpointKey } from "../output-directory/layout.ts";
import { isBatch, locateBatch } from "../output-directory/location.ts";
import { type BatchItem, openBatch } from "../output-directory/read-batch.ts";
import type { ItemId, ItemResult } from "../result.ts";
import type { ItemStatus } from "./types.ts";

const ITEMS_PER_YIELD = 64;
/** Matches a result of `getCheckpointPath`. The groups are the output directory and the key. */
const ITEM_CHECKPOINT_PATH = /^(.+)\/(runs\/[\da-f]{3}\/[\da-f]{32}\.jsonl)$/;

export type StoredItem = {
  id: ItemId;
  status: ItemStatus;
  /** Present if it was requested, and the output directory stores its input. */
  input?: unknown;
  /** The outcome of the latest run. */
  result?: ItemResult;
  /** Present if `status` is `ok` or `stale`. */
  answer?: ItemResult & { status: "ok" };
  /** The error of the latest run. A stale item can have one too. */
  error?: ErrorRecord;
};

/** `content` is the digest of the item at its latest run. */
type StartedItem = { item: StoredItem; content: string; isInInput: boolean };

export type ReadOptions = {
  /** The store that was given to `runBatch`, if any. */
  store?: JournalStore;
  signal?: AbortSignal;
};

/** The paths in `records` are relative to `directory`. */
export type StoredCheckpoint = { records: JournalRecord[]; directory?: string };

/** Resolves to no records if the item has no checkpoint. */
export type JournalReader = (id: ItemId) => Promise<JournalRecord[]>;

/**
 * Returns a batch's items in input order. An item without an id occurs as often as in the input. Nothing is changed or
 * locked, so the batch may be running.
 */
export async function readItems(
  out: string,
  { store, signal }: ReadOptions,
  { includesInput = false } = {},
): Promise<StoredItem[]> {
  checkValue("out", out, "a directory path", typeof out === "string" && out !== "");
  const startedItems = new Map<string, StartedItem>();
  const batch = await openBatch(out, store);
  try {
    for (const batchItem of batch.readItems()) {
      await yieldPeriodically(startedItems.size, signal);
      startedItems.set(String(batchItem.id), {
        item: toStoredItem(batchItem),
        content: batchItem.content,
        isInInput: false,
      });
    }
  } finally {
    await batch.close();
  }

  const items: StoredItem[] = [];
  for await (const input of readInputItems(locateBatch(out, store))) {
    await yieldPeriodically(items.length, signal);
    const startedItem = startedItems.get(String(input.id));
    const item = matchInput(input, startedItem);
    if (includesInput) item.input = input.item;
    if (startedItem) startedItem.isInInput = true;
    items.push(item);
  }
  for (const { item, isInInput } of startedItems.values()) if (!isInInput) items.push(item);
  return items;
}

export function listUniqueItems(items: StoredItem[]): StoredItem[] {
  return [...new Map(items.map((item) => [String(item.id), item])).values()];
}

export function createJournalReader(out: string, options: ReadOptions): JournalReader {
  const { store } = locateBatch(out, options.store);
  return async (id) => (await store.readJournal(getCheckpointKey(id)))?.records ?? [];
}

/** The path that `readCheckpoint` takes. Without a store, it is also the path of the file. */
export const getCheckpointPath = (out: string, id: ItemId) => join(out, getCheckpointKey(id));

/** `path` is a file or, with a store, a key. A result of `getCheckpointPath` is resolved in its batch's store. */
export async function readCheckpoint(path: string, options: ReadOptions): Promise<StoredCheckpoint | undefined> {
  const { store } = options;
  const [, out] = path.match(ITEM_CHECKPOINT_PATH) ?? [];
  if (out !== undefined && (await isBatch(out, store))) return readItemCheckpoint(path, options);
  return readStoredCheckpoint(store ? { store, key: path } : path);
}

/** `path` must be a result of `getCheckpointPath`. */
export function readItemCheckpoint(path: string, { store }: ReadOptions): Promise<StoredCheckpoint | undefined> {
  const [, out = ".", key = path] = path.match(ITEM_CHECKPOINT_PATH) ?? [];
  return readStoredCheckpoint({ store: locateBatch(out, store).store, key });
}

async function readStoredCheckpoint(location: string | { store: JournalStore; key: string }) {
  const { store, key, directory } = resolveCheckpoint(location);
  const journal = await store.readJournal(key);
  return journal && { records: journal.records, directory };
}

/** Lets signal handlers and timers run during a loop that does only synchronous I/O. */
export async function yieldPeriodically(index: number, signal: AbortSignal | undefined): Promise<void> {
  if (index % ITEMS_PER_YIELD === 0) await setImmediate();
  signal?.throwIfAborted();
}

/** An item that has changed since its latest run has a stale answer, or is pending again. */
function matchInput({ id, content }: InputItem, startedItem: StartedItem | undefined): StoredItem {
  if (!startedItem) return { id, status: "pending" };
  const { item } = startedItem;
  if (startedItem.content === content) return item;
  return item.answer ? { ...item, status: "stale" } : { id, status: "pending" };
}

/** As in `results.jsonl`, an answer is stale if a later run has started or failed. */
function toStoredItem({ id, result, retainedAnswer }: BatchItem): StoredItem {
  if (result?.status === "ok") {
    return { id, status: result.stale ? "stale" : "ok", result, answer: result };
  }
  if (result?.status === "awaiting_approval") return { id, status: result.status, result };
  const status = retainedAnswer ? "stale" : (result?.status ?? "unfinished");
  return { id, status, result, answer: retainedAnswer, error: result?.error };
}
