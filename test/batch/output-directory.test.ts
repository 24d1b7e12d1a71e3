import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { openBatch } from "../../src/batch/output-directory/read-batch.ts";
import { createDeferred } from "../../src/core/async.ts";
import { createTempDirectory } from "../support/files.ts";
import {
  createItems,
  createNumberedItems,
  echoPrompt,
  listFiles,
  readIds,
  readResults,
  setUpBatch,
} from "./support.ts";
import "./disable-pacing.ts";

const createShards = (count) => Array.from({ length: count }, (_, index) => ({ index, count }));
const ALL_IDS = createNumberedItems(24).map(({ id }) => id);

async function readItems(out) {
  const batch = await openBatch(out);
  const items = [...batch.readItems()];
  await batch.close();
  return items;
}

/** A model that responds only after `unblockModel()` is called. */
function createBlockedModel() {
  const responseAllowed = createDeferred();
  return {
    unblockModel: responseAllowed.resolve,
    script: (request) => responseAllowed.promise.then(() => echoPrompt(request)),
  };
}

describe("shards", () => {
  test("that finish simultaneously write one complete file", async () => {
    const { unblockModel, script } = createBlockedModel();
    const { run, out, server } = await setUpBatch(script);
    const shardPromises = createShards(6).map((shard) => run(createNumberedItems(24), { shard, concurrency: 24 }));
    await vi.waitUntil(() => server.requests.length === 24, 50_000);
    unblockModel();
    const totals = (await Promise.all(shardPromises)).map(({ total }) => total);
    expect(totals.reduce((sum, total) => sum + total)).toBe(24);
    expect(readIds(out)).toEqual(ALL_IDS);
    expect(listFiles(out, ".").filter((path) => !/\.jsonl?$/.test(path))).toEqual([]);
  });

  test("are assigned the same items in every release, regardless of input order", async () => {
    const { run, out } = await setUpBatch();
    await run(createNumberedItems(10).reverse(), { shard: { index: 1, count: 3 } });
    expect(readIds(out)).toMatchInlineSnapshot(`
      [
        9,
        6,
        4,
        3,
        2,
      ]
    `);
  });

  test("may change in number: nothing is redone, and the later result counts", async () => {
    let shouldFail = true;
    const { run, out, server } = await setUpBatch((request) =>
      shouldFail ? { fault: "invalid_request" } : echoPrompt(request),
    );
    const { failed } = await run(createNumberedItems(24), { shard: { index: 4, count: 5 } });
    shouldFail = false;
    await run(createNumberedItems(24), { shard: { index: 0, count: 5 } });
    // Simulates a host whose clock is behind that of the previous host.
    const clock = vi.spyOn(Date, "now").mockReturnValue(1000);
    for (const shard of createShards(2)) await run(createNumberedItems(24), { shard });
    clock.mockRestore();
    expect(failed).toBeGreaterThan(0);
    expect(readResults(out)).toMatchObject(ALL_IDS.map((id) => ({ id, status: "ok" })));
    expect(server.requests).toHaveLength(24 + failed);
  });

  test("that were given different items lose none of each other's results", async () => {
    const { run, out } = await setUpBatch();
    const [first, second] = createShards(2);
    const { total, missing } = await run(createNumberedItems(24), { shard: second });
    expect(missing).toBe(24 - total);
    const otherShardIds = readIds(out);
    expect(await run(createNumberedItems(6), { shard: first })).toMatchObject({ removed: 0, missing: 0 });
    expect(readIds(out)).toEqual(expect.arrayContaining(otherShardIds));
    await run(createNumberedItems(24), { shard: first });
    expect(readIds(out)).toEqual(ALL_IDS);
    for (const shard of createShards(2)) await run(createNumberedItems(6), { shard });
    expect(readIds(out)).toEqual(ALL_IDS.slice(0, 6));
  });

  test("that overlap wait for each other's leases, and send each request once", async () => {
    const { unblockModel, script } = createBlockedModel();
    const { run, task, out, server } = await setUpBatch(script);
    const fullRun = run(createNumberedItems(6));
    await vi.waitUntil(() => server.requests.length === 6, 50_000);
    const taskSpy = vi.fn(task);
    const shardRun = run(createNumberedItems(6), { shard: { index: 0, count: 2 }, task: taskSpy });
    await vi.waitUntil(() => taskSpy.mock.calls.length > 0, 50_000);
    unblockModel();
    expect(await Promise.all([fullRun, shardRun])).toMatchObject([{ done: 6 }, { failed: 0 }]);
    expect(readResults(out).map(({ status }) => status)).toEqual(Array(6).fill("ok"));
    expect(server.requests).toHaveLength(6);
  });
});

test("a locked output directory is rejected, but can be read", async () => {
  const { unblockModel, script } = createBlockedModel();
  const { run, out, server } = await setUpBatch(script);
  const first = run(createItems("a", "b"), { concurrency: 1 });
  await vi.waitUntil(() => server.requests.length === 1, 50_000);
  await expect(run(createItems("a"))).rejects.toThrow(`is being run by process ${process.pid}`);
  expect(await readItems(out)).toEqual([
    {
      id: "a",
      content: expect.any(String),
      result: undefined,
      checkpointKey: relative(out, listFiles(out, "runs").sort()[0]),
    },
  ]);
  unblockModel();
  expect(await first).toMatchObject({ done: 2 });
});

test("openBatch follows the order of the latest input", async () => {
  const { run, out } = await setUpBatch();
  await run(createItems("a", "b", "c"));
  await run(createItems("c", "a"));
  expect((await readItems(out)).map(({ result }) => result)).toEqual(readResults(out));
});

test.each([
  [{ "results.jsonl": "mine\n" }, "would be overwritten"],
  [{ "batch.json": '{"jobs":[]}' }, "was not written by anyharness"],
  [{ "batch.json": '{"type":"anyharness-batch","version":3}' }, "layout version 3"],
])("a directory with %j is rejected and left unchanged", async (files, message) => {
  const out = createTempDirectory(files);
  await expect((await setUpBatch()).run(createItems("a"), { out })).rejects.toThrow(message);
  expect(listFiles(out, ".").map((path) => readFileSync(path, "utf8"))).toEqual(Object.values(files));
});

test("rejects an output path that is a file", async () => {
  const out = join(createTempDirectory(), "taken");
  writeFileSync(out, "");
  await expect((await setUpBatch()).run(createItems("a"), { out })).rejects.toThrow(
    `out must be a usable directory, received ${out}`,
  );
});

// The fixture must never change. It has two shards, a failed item and an interrupted item.
test("a directory of layout version 1 opens and resumes", async () => {
  const out = join(createTempDirectory(), "v1");
  cpSync("test/fixtures/batches/v1", out, { recursive: true });
  const storedItems = await readItems(out);
  expect(storedItems.map(({ result }) => result?.status)).toEqual(["ok", "ok", "failed", undefined]);
  expect(storedItems.every(({ checkpointKey }) => existsSync(join(out, checkpointKey)))).toBe(true);

  const { run, listPrompts } = await setUpBatch();
  await run([{ id: "done", size: 1.5, tags: ["é"] }, { text: "no id" }, { id: 7 }, { id: "interrupted" }], { out });
  expect(listPrompts().sort()).toEqual(["About 7", "About interrupted"]);
  expect(readResults(out).map(({ id, status }) => [id, status])).toEqual(storedItems.map(({ id }) => [id, "ok"]));
});
