import { createFileStore } from "anyharness";
import { createStoreConformanceTests } from "anyharness/testing";
import { describe, expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";

const createStore = () => createFileStore(createTempDirectory());

describe("the file store", () => {
  for (const { name, run } of createStoreConformanceTests(createStore)) test(name, run);
});

test("the conformance suite fails for a store that sorts the keys of records", async () => {
  const store = createStore();
  const sortKeys = (record) => Object.fromEntries(Object.entries(record).sort());
  async function readJournal(key) {
    const journal = await store.readJournal(key);
    return journal && { ...journal, records: journal.records.map(sortKeys) };
  }
  const failedNames = [];
  for (const { name, run } of createStoreConformanceTests(() => ({ ...store, readJournal }))) {
    await run().catch(() => failedNames.push(name));
  }
  expect(failedNames).toContainEqual(expect.stringContaining("key order"));
});
