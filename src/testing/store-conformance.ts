import { randomUUID } from "node:crypto";
import type { JournalRecord, JournalStore, JournalWriter, OpenWriterOptions } from "../journal/store.ts";

/** `run` rejects with an assertion error if the store breaks the rule that `name` states. */
export type StoreConformanceTest = { name: string; run(): Promise<void> };

type Assert = typeof import("node:assert/strict");
type TestContext = {
  store: JournalStore;
  /** A prefix that no other test uses, and one key under it. */
  prefix: string;
  key: string;
  openWriter(key: string, options?: Partial<OpenWriterOptions>): Promise<JournalWriter>;
  writeJournal(key: string, records: JournalRecord[]): Promise<void>;
  listKeys(prefix: string): Promise<string[]>;
};

const TASK = { prompt: "a1", system: "b2" };
const IN_USE_ERROR = { name: "CheckpointError", reason: "in_use" };

const createRecords = (count: number, type = "note") => Array.from({ length: count }, (_, index) => ({ type, index }));

const defineTests = (assert: Assert): Record<string, (context: TestContext) => Promise<void>> => ({
  async "a missing key has no journal, and reading does not create one"({ store, key, prefix, listKeys }) {
    assert.equal(await store.readJournal(key), undefined);
    assert.deepEqual(await listKeys(prefix), []);
  },

  async "flushed records are readable in order while the writer is open"({ store, key, openWriter }) {
    const writer = await openWriter(key);
    assert.deepEqual(writer.journal, { task: TASK, records: [] });
    const records = createRecords(300);
    const flushes = [];
    for (const record of records) {
      writer.appendRecord(record);
      if (record.index % 7 === 0) flushes.push(writer.flush());
      if (record.index % 50 === 0) await new Promise(setImmediate);
    }
    await Promise.all([...flushes, writer.flush()]);
    assert.deepEqual(await store.readJournal(key), { task: TASK, records });
    if (store.readRecords) assert.deepEqual(await store.readRecords(key, 10, 5), records.slice(10, 15));
  },

  async "a second writer continues the journal, which keeps its task"({ store, key, openWriter, writeJournal }) {
    await writeJournal(key, [{ type: "first" }]);
    const writer = await openWriter(key, { task: { prompt: "other" } });
    assert.deepEqual(writer.journal, { task: TASK, records: [{ type: "first" }] });
    writer.appendRecord({ type: "second" });
    await writer.close();
    assert.deepEqual(await store.readJournal(key), { task: TASK, records: [{ type: "first" }, { type: "second" }] });
  },

  async "an outdated previous journal is not reused"({ store, key, openWriter, writeJournal }) {
    await writeJournal(key, [{ type: "first" }]);
    const previous = await store.readJournal(key);
    await writeJournal(key, [{ type: "second" }]);
    const writer = await openWriter(key, { previous });
    assert.deepEqual(writer.journal.records, [{ type: "first" }, { type: "second" }]);
  },

  async "key order, NUL characters, lone surrogates and line breaks are preserved"({ store, key, writeJournal }) {
    const text = "\0 \ud800 \r\n \u2028 \\u0000 ' \" $1 😀";
    const records = [{ type: "note", zebra: 1e21, apple: { b: null, a: [text] }, scope: "/1.0:a-0", [text]: 0.1 }];
    await writeJournal(key, records);
    assert.equal(JSON.stringify((await store.readJournal(key))?.records), JSON.stringify(records));
  },

  async "a record is serialized when it is appended"({ store, key, openWriter }) {
    const writer = await openWriter(key);
    const record = { type: "note", value: "original" };
    writer.appendRecord(record);
    record.value = "changed";
    await writer.close();
    assert.deepEqual((await store.readJournal(key))?.records, [{ type: "note", value: "original" }]);
  },

  async "a 10 MB attachment is preserved"({ store, key, writeJournal }) {
    const content = [{ type: "image", mediaType: "image/png", data: "QUJD".repeat(2_500_000) }];
    const records = [{ type: "tool_finished", result: { content, isError: false } }, { type: "note" }];
    await writeJournal(key, records);
    const isEqual = JSON.stringify((await store.readJournal(key))?.records) === JSON.stringify(records);
    assert.ok(isEqual, "The records that were read differ from those that were written");
  },

  async "exactly one of several concurrent writers gets the lease"({ key, openWriter }) {
    const results = await Promise.allSettled(Array.from({ length: 5 }, () => openWriter(key)));
    const outcomes = results.map((result) => (result.status === "fulfilled" ? "opened" : result.reason.reason));
    assert.deepEqual(outcomes.sort(), ["in_use", "in_use", "in_use", "in_use", "opened"]);
  },

  async "a closed writer refuses records, and closing it again keeps the next lease"({ key, openWriter }) {
    const writer = await openWriter(key);
    await writer.close();
    assert.throws(() => writer.appendRecord({ type: "late" }), { name: "CheckpointError" });
    await openWriter(key);
    await writer.close();
    await assert.rejects(openWriter(key), IN_USE_ERROR);
  },

  async "listKeys matches the prefix literally"({ prefix, writeJournal, listKeys }) {
    const keys = ["a%/1", "a_/1", "ab/1", "ab/2", "é"].map((name) => prefix + name);
    for (const key of keys) await writeJournal(key, createRecords(1));
    assert.deepEqual(await listKeys(prefix), keys);
    assert.deepEqual(await listKeys(`${prefix}a%`), [`${prefix}a%/1`]);
    assert.deepEqual(await listKeys(`${prefix}a_`), [`${prefix}a_/1`]);
    assert.deepEqual(await listKeys(`${prefix}ab/`), [`${prefix}ab/1`, `${prefix}ab/2`]);
  },

  async "renameKey replaces the target, and does nothing without a source"({ store, key, prefix, writeJournal }) {
    const toKey = `${prefix}target`;
    await writeJournal(key, createRecords(2, "source"));
    await writeJournal(toKey, createRecords(3, "target"));
    await store.renameKey(key, toKey);
    await store.renameKey(key, toKey);
    assert.equal(await store.readJournal(key), undefined);
    assert.deepEqual((await store.readJournal(toKey))?.records, createRecords(2, "source"));
  },

  async "a deleted key starts empty"({ store, key, prefix, openWriter, writeJournal, listKeys }) {
    await writeJournal(key, createRecords(2));
    await store.deleteKey(key);
    await store.deleteKey(key);
    assert.deepEqual(await listKeys(prefix), []);
    assert.deepEqual((await openWriter(key)).journal.records, []);
  },

  async "a key with a writer cannot be renamed, replaced or deleted"({ store, key, prefix, openWriter, writeJournal }) {
    const otherKey = `${prefix}other`;
    await writeJournal(otherKey, createRecords(1));
    await (await openWriter(key)).flush();
    await assert.rejects(store.renameKey(key, otherKey), IN_USE_ERROR);
    await assert.rejects(store.renameKey(otherKey, key), IN_USE_ERROR);
    await assert.rejects(store.deleteKey(key), IN_USE_ERROR);
    assert.deepEqual((await openWriter(otherKey)).journal.records, createRecords(1));
  },
});

/** The rules of `JournalStore` as tests for any test runner. Each writes under `conformance-…/`, and deletes its keys. */
export function createStoreConformanceTests(
  getStore: () => JournalStore | Promise<JournalStore>,
): StoreConformanceTest[] {
  const tests = defineTests(process.getBuiltinModule("node:assert/strict"));
  return Object.entries(tests).map(([name, test]) => ({ name, run: async () => runTest(await getStore(), test) }));
}

async function runTest(store: JournalStore, test: (context: TestContext) => Promise<void>): Promise<void> {
  const prefix = `conformance-${randomUUID()}/`;
  const writers: JournalWriter[] = [];

  async function openWriter(key: string, options?: Partial<OpenWriterOptions>): Promise<JournalWriter> {
    const { signal } = new AbortController();
    const writer = await store.openWriter(key, { task: TASK, signal, onFailure() {}, ...options });
    writers.push(writer);
    return writer;
  }

  async function writeJournal(key: string, records: JournalRecord[]): Promise<void> {
    const writer = await openWriter(key);
    for (const record of records) writer.appendRecord(record);
    await writer.close();
  }

  async function listKeys(keyPrefix: string): Promise<string[]> {
    const keys = [];
    for await (const key of store.listKeys(keyPrefix)) keys.push(key);
    return keys.sort();
  }

  try {
    await test({ store, prefix, key: `${prefix}run`, openWriter, writeJournal, listKeys });
  } finally {
    for (const writer of writers) await writer.close();
    for (const key of await listKeys(prefix)) await store.deleteKey(key);
  }
}
