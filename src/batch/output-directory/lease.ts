import type { JournalStore, OpenWriterOptions } from "../../journal/store.ts";

export type ReleaseLease = () => Promise<void>;

/** Holds the lease of an empty journal at `key`. */
export async function acquireLease(
  store: JournalStore,
  key: string,
  options: Omit<OpenWriterOptions, "task">,
): Promise<ReleaseLease> {
  const writer = await store.openWriter(key, { ...options, task: {} });
  return async () => {
    await writer.close();
    // Rejects if another process already holds the lease, and that process deletes the journal later.
    await store.deleteKey(key).catch(() => {});
  };
}
