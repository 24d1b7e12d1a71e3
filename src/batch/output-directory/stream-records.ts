import type { JournalRecord, JournalStore } from "../../journal/store.ts";

const RECORDS_PER_PAGE = 200;

/** Yields the records of `key` from `startIndex` on. Only one page is in memory if the store has `readRecords`. */
export async function* streamRecords(store: JournalStore, key: string, startIndex = 0): AsyncGenerator<JournalRecord> {
  if (!store.readRecords) return yield* (await store.readJournal(key))?.records.slice(startIndex) ?? [];
  for (let index = startIndex; ; index += RECORDS_PER_PAGE) {
    const page = await store.readRecords(key, index, RECORDS_PER_PAGE);
    yield* page;
    if (page.length < RECORDS_PER_PAGE) return;
  }
}
