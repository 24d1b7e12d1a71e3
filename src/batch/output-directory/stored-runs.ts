import { ConfigurationError } from "../../core/errors.ts";
import type { JournalStore } from "../../journal/store.ts";
import { SHARD_LEASE_PREFIX } from "./layout.ts";
import { BATCHES_PREFIX, isBatch, locateBatch, MARKER_KEY } from "./location.ts";

export type StoredRunEntry = { type: "run" | "batch"; name: string };

/** Yields each checkpoint that belongs to no batch, and each batch once. */
export async function* listStoredRuns(store: JournalStore): AsyncGenerator<StoredRunEntry> {
  for await (const key of store.listKeys()) {
    const [encodedName = "", ...segments] = key.slice(BATCHES_PREFIX.length).split("/");
    if (!key.startsWith(BATCHES_PREFIX) || segments.length === 0) yield { type: "run", name: key };
    else if (segments.join("/") === MARKER_KEY) yield { type: "batch", name: decodeURIComponent(encodedName) };
  }
}

/** Deletes the checkpoint or the whole batch that has `name`. Rejects with `in_use` while it is running. */
export async function deleteStoredRun(store: JournalStore, name: string): Promise<void> {
  if (!(await isBatch(name, store))) {
    if (await store.readJournal(name).then(Boolean, () => true)) return store.deleteKey(name);
    throw new ConfigurationError(`The store has no run or batch named ${JSON.stringify(name)}`);
  }
  const batchStore = locateBatch(name, store).store;
  // The leases come first, so that a running batch loses nothing. The marker comes last, so that a repeat can finish.
  for (const prefix of [SHARD_LEASE_PREFIX, ""]) {
    for await (const key of batchStore.listKeys(prefix)) if (key !== MARKER_KEY) await batchStore.deleteKey(key);
  }
  await batchStore.deleteKey(MARKER_KEY);
}
