import { inspect } from "node:util";
import { configureLogging, runAgent, streamAgent, tool } from "anyharness";
import { createPostgresStore } from "anyharness/postgres";
import { createStoreConformanceTests, ScriptedLLM } from "anyharness/testing";
import { Graph } from "anyharness/workflows";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { collectItems, getRejection, waitUntil } from "../support/async.ts";
import { runPageExample } from "../support/page-examples.ts";
import { PASSWORD, startPostgres } from "./postgres-server.mjs";

configureLogging({ level: "silent" });

let server;
let connectionString;
beforeAll(async () => {
  server = await startPostgres();
  connectionString = await server.createDatabase();
});
afterAll(() => server?.close());

function createStore(options = {}) {
  const store = createPostgresStore(options.pool ? options : { connectionString, ...options });
  onTestFinished(() => store.close());
  return store;
}

/** Creates a `pg.Pool` whose statements pass through `interceptQuery(config, sendQuery)`. */
function createInterceptedPool(interceptQuery) {
  const pool = new pg.Pool({ connectionString });
  const originalQuery = pool.query.bind(pool);
  pool.query = (config) => interceptQuery(config, () => originalQuery(config));
  onTestFinished(() => pool.end());
  return pool;
}

const openWriter = (store, key, onFailure = () => {}) =>
  store.openWriter(key, { task: { prompt: "p" }, signal: new AbortController().signal, onFailure });
const readRecordTypes = async (store, key) => (await store.readJournal(key)).records.map(({ type }) => type);
const isAppend = ({ text }) => text.includes("INSERT INTO anyharness_records");

function createTask(stepCount, runStep) {
  const stepTool = tool({ name: "step", description: "Step.", input: z.object({ index: z.number() }), run: runStep });
  const submitTool = tool({ name: "submit", description: "Submit.", input: z.object({}), run: () => "ok" });
  const llm = new ScriptedLLM(({ messages }) => {
    const index = messages.filter(({ role }) => role === "tool").length;
    return { toolCalls: [index < stepCount ? { name: "step", arguments: { index } } : { name: "submit" }] };
  });
  return { prompt: "Go.", tools: [stepTool, submitTool], submitTool: submitTool, llm };
}

describe("conformance", () => {
  for (const { name, run } of createStoreConformanceTests(createStore)) test(name, run);
});

describe("migrations", () => {
  test("eight stores start concurrently on an empty database", async () => {
    const url = await server.createDatabase();
    const stores = Array.from({ length: 8 }, () => createStore({ connectionString: url }));
    await Promise.all(stores.map((store, index) => openWriter(store, `run-${index}`)));
    expect(await collectItems(stores[0].listKeys())).toHaveLength(8);
    expect(await server.query(url, "SELECT version FROM anyharness_migrations")).toEqual([{ version: 1 }]);

    await server.query(url, "INSERT INTO anyharness_migrations VALUES (99)");
    const error = await getRejection(createStore({ connectionString: url }).readJournal("run-0"));
    expect(error).toMatchObject({ reason: "newer_format", message: expect.stringContaining("version 99") });
  });
});

describe("leases", () => {
  test("a writer of another store gets in_use, with the holder", async () => {
    await openWriter(createStore({ leaseMs: 3_000 }), "held");
    const error = await getRejection(openWriter(createStore(), "held"));
    expect(error).toMatchObject({ reason: "in_use", holder: expect.stringContaining(`process ${process.pid}`) });
  });

  test("a paused writer that resumes after a takeover stores nothing", async () => {
    let pausePromise;
    let resumeQueries;
    const pool = createInterceptedPool(async (_config, sendQuery) => pausePromise?.then(sendQuery) ?? sendQuery());
    const onFailure = vi.fn();
    const pausedWriter = await openWriter(createStore({ pool, leaseMs: 300 }), "paused", onFailure);
    pausedWriter.appendRecord({ type: "before" });
    await pausedWriter.flush();
    pausePromise = new Promise((resolve) => (resumeQueries = resolve));
    pausedWriter.appendRecord({ type: "stale" });

    const store = createStore();
    // A renewal that was already in flight makes the first attempt fail.
    const writer = await waitUntil(() => openWriter(store, "paused"));
    resumeQueries();
    expect(await getRejection(pausedWriter.flush())).toMatchObject({ reason: "lease_lost" });
    expect(onFailure).toHaveBeenCalledOnce();
    await pausedWriter.close();
    writer.appendRecord({ type: "after" });
    await writer.flush();
    expect(await readRecordTypes(store, "paused")).toEqual(["before", "after"]);
  });

  test("an idle writer detects a takeover when it renews its lease", async () => {
    const onFailure = vi.fn();
    await openWriter(createStore({ leaseMs: 300 }), "idle", onFailure);
    await server.query(connectionString, "UPDATE anyharness_journals SET lease_token = 'other' WHERE key = 'idle'");
    await waitUntil(() => expect(onFailure.mock.calls[0][0].reason).toBe("lease_lost"));
  });
});

describe("outages", () => {
  test("a statement whose reply is lost is stored once", async () => {
    const sentConfigs = new WeakSet();
    const pool = createInterceptedPool(async (config, sendQuery) => {
      const result = await sendQuery();
      if (sentConfigs.has(config) || !config.values) return result;
      sentConfigs.add(config);
      throw new Error("Connection terminated unexpectedly");
    });
    const store = createStore({ pool });
    const writer = await openWriter(store, "lost-reply");
    for (const type of ["first", "second"]) {
      writer.appendRecord({ type });
      await writer.flush();
    }
    expect(await readRecordTypes(store, "lost-reply")).toEqual(["first", "second"]);
  });

  test("a database crash during a run loses and duplicates no record", async () => {
    const store = createStore();
    const stepIndexes = [];
    let restartPromise;
    const task = createTask(6, async ({ index }) => {
      stepIndexes.push(index);
      if (index === 2) await server.crash();
      if (index === 2) restartPromise = server.start();
      return "done";
    });
    const eventTypes = [];
    const onEvent = (event) => event.at && eventTypes.push(event.type);
    await runAgent({ ...task, checkpoint: { store, key: "crash" }, onEvent });
    await restartPromise;
    expect(stepIndexes).toEqual([0, 1, 2, 3, 4, 5]);
    expect(await readRecordTypes(store, "crash")).toEqual(eventTypes);
    await runAgent({ ...task, checkpoint: { store, key: "crash" } });
    expect(task.llm.requests).toHaveLength(7);
  });

  test("an outage longer than maxOutageMs fails the run before a tool with effects starts", async () => {
    const pool = createInterceptedPool((config, sendQuery) =>
      isAppend(config) ? Promise.reject(new Error("connect ECONNREFUSED")) : sendQuery(),
    );
    const runStep = vi.fn();
    const checkpoint = { store: createStore({ pool, maxOutageMs: 100 }), key: "outage" };
    expect(await getRejection(runAgent({ ...createTask(1, runStep), checkpoint }))).toMatchObject({ reason: "io" });
    expect(runStep).not.toHaveBeenCalled();
  });

  test("a missing record gives CheckpointError with reason damaged", async () => {
    const store = createStore();
    const writer = await openWriter(store, "gap");
    for (const type of ["first", "removed", "third"]) writer.appendRecord({ type });
    await writer.close();
    await server.query(connectionString, `DELETE FROM anyharness_records WHERE record = '{"type":"removed"}'`);
    expect(await getRejection(store.readJournal("gap"))).toMatchObject({ reason: "damaged" });
  });
});

describe("a stream that follows the run of another store", () => {
  async function startRunAndFollower(key) {
    let finishStep;
    const task = createTask(1, () => new Promise((resolve) => (finishStep = resolve)));
    const abortController = new AbortController();
    const store = createStore();
    const run = runAgent({ ...task, checkpoint: { store, key }, signal: abortController.signal }).catch(() => {});
    await waitUntil(() => expect(finishStep).toBeDefined());
    let isWaitingForLease = false;
    const pool = createInterceptedPool((config, sendQuery) => {
      isWaitingForLease ||= config.text.includes("AS holder");
      return sendQuery();
    });
    const follower = streamAgent({ ...task, checkpoint: { store: createStore({ pool }), key }, lastEventId: 1 });
    await waitUntil(() => expect(isWaitingForLease).toBe(true));
    return { store, run, follower, controller: abortController, finishStep, llm: task.llm };
  }

  test("gets each later record once", async () => {
    const { store, follower, finishStep, llm } = await startRunAndFollower("followed");
    const events = collectItems(follower);
    finishStep("done");
    expect((await events).map(({ type }) => type)).toEqual((await readRecordTypes(store, "followed")).slice(1));
    expect(llm.requests).toHaveLength(2);
  });

  test("does not restart a run that fails while it waits for the lease", async () => {
    const { run, follower, controller: abortController, llm } = await startRunAndFollower("followed-failure");
    abortController.abort(new Error("Cancelled"));
    await run;
    await expect(collectItems(follower)).rejects.toThrow("The run has failed: Cancelled");
    expect(llm.requests).toHaveLength(1);
  });
});

test("a turn with one tool call takes at most two statements", async () => {
  let appendCount = 0;
  const pool = createInterceptedPool((config, sendQuery) => {
    if (isAppend(config)) appendCount++;
    return sendQuery();
  });
  const checkpoint = { store: createStore({ pool }), key: "round-trips" };
  const { turns } = await runAgent({ ...createTask(19, () => "done"), checkpoint });
  expect(turns).toBe(20);
  expect(appendCount).toBeGreaterThanOrEqual(turns);
  expect(appendCount).toBeLessThanOrEqual(2 * turns);
});

test("a Graph continues from another store without repeating a finished node", async () => {
  const firstNode = vi.fn(() => ({ first: 1 }));
  const secondNode = vi.fn(() => ({ second: 2 })).mockRejectedValueOnce(new Error("Unavailable"));
  const graph = new Graph()
    .add("first", firstNode, { start: true })
    .add("second", secondNode)
    .connect("first", "second")
    .build();
  const runGraph = () => graph.run({}, { checkpoint: { store: createStore(), key: "graph" } });
  await expect(runGraph()).rejects.toThrow("Unavailable");
  expect(await runGraph()).toEqual({ first: 1, second: 2 });
  expect(firstNode).toHaveBeenCalledOnce();
});

test("listKeys pages through more than 1,000 keys", async () => {
  const store = createStore();
  await store.readJournal("migrate");
  const insertStatement =
    "INSERT INTO anyharness_journals (key, task) SELECT 'page/' || n, '{}' FROM generate_series(1, 2000) n";
  await server.query(connectionString, insertStatement);
  expect(new Set(await collectItems(store.listKeys("page/"))).size).toBe(2000);
});

test("close flushes writers, releases their leases and leaves the caller's pool open", async () => {
  const pool = createInterceptedPool((_config, sendQuery) => sendQuery());
  const store = createStore({ pool });
  (await openWriter(store, "closed")).appendRecord({ type: "last" });
  await store.close();
  await expect(store.readJournal("closed")).rejects.toThrow("has been closed");
  expect((await openWriter(createStore({ pool }), "closed")).journal.records).toEqual([{ type: "last" }]);
});

test.each([
  ["a wrong password", (url) => url.replace("w0rd", "w0rd-2"), /password authentication failed/],
  ["a missing database", (url) => `${url}_missing`, /does not exist/],
  ["an invalid port", (url) => url.replace(/:\d+\//, ":port/"), /Invalid URL/],
  ["another scheme", (url) => url.replace("postgres", "mysql"), /must start with postgres/],
])("the error for %s contains no password", async (_name, changeUrl, expectedMessage) => {
  const readJournal = async () => createStore({ connectionString: changeUrl(connectionString) }).readJournal("run");
  const error = await getRejection(readJournal());
  expect(error.message).toMatch(expectedMessage);
  expect(inspect(error, { depth: 10, showHidden: true })).not.toContain(PASSWORD.slice(-4));
});

test.each(["", "a\0b", "\ud800", "k".repeat(2001)])("rejects invalid key %#", async (key) => {
  await expect(createStore().readJournal(key)).rejects.toThrow("key must be a well-formed string");
});

test("the example of docs/stores.md runs as written", async () => {
  const output = await runPageExample("stores", 1, { DATABASE_URL: connectionString });
  expect(output).toEqual({ stdout: "Summarized.\n", requestCount: 1 });
  expect((await readRecordTypes(createStore(), "tickets/4711")).at(-1)).toBe("finished");
});
