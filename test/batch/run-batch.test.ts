import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ConfigurationError, runBatch, tool } from "anyharness";
import { describe, expect, test, vi } from "vitest";
import { createDeferred } from "../../src/core/async.ts";
import { createTempDirectory } from "../support/files.ts";
import {
  createItems,
  createNumberedItems,
  echoPrompt,
  getPrompt,
  listFiles,
  readIds,
  readResults,
  setUpBatch,
  submit,
} from "./support.ts";
import "./disable-pacing.ts";

const noteTool = tool({
  name: "note",
  description: "Store a note.",
  input: { type: "object" },
  run(_input, { state }) {
    state.notes = (state.notes ?? 0) + 1;
  },
});
const NOTE_REPLY = { toolCalls: [{ name: "note" }] };

describe("results", () => {
  test("writes one line per item in input order, regardless of completion order", async () => {
    const otherItemEnded = createDeferred();
    const { run, out } = await setUpBatch(async (request) => {
      if (getPrompt(request) === "About a") await otherItemEnded.promise;
      return getPrompt(request) === "About b" ? NOTE_REPLY : echoPrompt(request);
    });
    const summary = await run(createItems("a", "b", 3), {
      taskOptions: { tools: [submit, noteTool], maxTurns: 2 },
      onResult: ({ id }) => id === "b" && otherItemEnded.resolve(),
    });

    const effectiveConfig = { harness: "native", model: "openai/gpt-6-luna" };
    const usage = expect.objectContaining({ totalTokens: expect.any(Number) });
    const costUsd = expect.any(Number);
    const error = { name: "AgentIncompleteError", reason: "maxTurns", message: expect.stringContaining("2 turns") };
    expect(readResults(out)).toEqual([
      { id: "a", index: 0, status: "ok", submitted: { echo: "About a" }, effectiveConfig, turns: 1, usage, costUsd },
      { id: "b", index: 1, status: "failed", error, effectiveConfig, turns: 2, usage, costUsd, state: { notes: 2 } },
      { id: 3, index: 2, status: "ok", submitted: { echo: "About 3" }, effectiveConfig, turns: 1, usage, costUsd },
    ]);
    const tokens = readResults(out).reduce((sum, result) => sum + result.usage.totalTokens, 0);
    const results = join(out, "results.jsonl");
    expect(summary).toEqual({
      awaitingApproval: 0,
      unfinished: 0,
      costUsd,
      models: { "openai/gpt-6-luna": { items: 3, costUsd } },
      total: 3,
      done: 2,
      failed: 1,
      skipped: 0,
      tokens,
      repeats: 0,
      removed: 0,
      kept: 0,
      stale: 0,
      changed: { count: 0, reasons: {} },
      missing: 0,
      results,
    });
  });

  test("an empty input writes an empty file", async () => {
    const { run, out } = await setUpBatch();
    expect(await run([])).toMatchObject({ total: 0 });
    expect(readResults(out)).toEqual([]);
  });
});

describe("resuming", () => {
  test("skips finished items, and resumes failed items from their last turn", async () => {
    const { run, out, listPrompts } = await setUpBatch((request) =>
      getPrompt(request) === "About b" && request.messages.length < 5 ? NOTE_REPLY : echoPrompt(request),
    );
    await run(createItems("a", "b"), { taskOptions: { tools: [submit, noteTool], maxTurns: 2 } });
    expect(await run(createItems("a", "b"), { taskOptions: { tools: [submit, noteTool] } })).toMatchObject({
      done: 2,
      skipped: 1,
    });
    expect(listPrompts().sort()).toEqual(["About a", "About b", "About b", "About b"]);
    expect(readResults(out)[1]).toMatchObject({ status: "ok", turns: 3 });
  });

  test("changes no file and needs no key when all items are finished", async () => {
    const { run, out } = await setUpBatch();
    await run(createNumberedItems(3));
    const takeSnapshot = () => listFiles(out, ".").map((path) => [path, readFileSync(path, "utf8")]);
    const resultsBefore = takeSnapshot();
    expect(await run(createNumberedItems(3), { taskOptions: { env: {} } })).toMatchObject({ skipped: 3 });
    expect(takeSnapshot()).toEqual(resultsBefore);
  });

  test.each([
    ["by id", createItems("a", "b"), createItems("c", "b", "a")],
    ["by content", [{ text: "a", n: 1 }, "b"], ["c", "b", { n: 1, text: "a" }]],
  ])("reordering and adding items redoes nothing: %s", async (_, firstResult, secondResult) => {
    const { run, out, server } = await setUpBatch();
    await run(firstResult);
    await run(secondResult);
    expect(server.requests).toHaveLength(3);
    expect(readResults(out).map(({ submitted }) => submitted.echo)).toEqual(["About c", "About b", "About a"]);
  });

  test("a removed item loses its line, and is restored without a request", async () => {
    const { run, out, server } = await setUpBatch();
    await run(createItems("a", "b"));
    expect(await run(createItems("b"))).toMatchObject({ removed: 1 });
    expect(readIds(out)).toEqual(["b"]);
    await run(createItems("a", "b"));
    expect(readIds(out)).toEqual(["a", "b"]);
    expect(server.requests).toHaveLength(2);
  });

  test.each([
    ["prompt", [{ id: "a", threshold: 1 }], { prompt: "Another" }],
    ["version", [{ id: "a", threshold: 1 }], { version: 2 }],
  ])("a change of %s archives the old checkpoint", async (_, items, taskOptions) => {
    const { run, out, server } = await setUpBatch();
    await run([{ id: "a", threshold: 1 }]);
    const oldCheckpoint = readFileSync(listFiles(out, "runs")[0], "utf8");
    expect(await run(items, { taskOptions })).toMatchObject({ done: 1, skipped: 0 });
    expect(server.requests).toHaveLength(2);
    expect(listFiles(out, "set-aside").map((path) => readFileSync(path, "utf8"))).toEqual([oldCheckpoint]);
    expect(readResults(out).map(({ submitted }) => submitted.echo)).toEqual([taskOptions.prompt ?? "About a"]);
  });

  test.each([
    ["prompt", { id: "a" }, { prompt: "Another" }],
    ["version", { id: "a" }, { version: 2 }],
  ])("a change of %s that is undone or reapplied sends no request", async (_, item, taskOptions) => {
    const { run, out, server } = await setUpBatch();
    await run(createItems("a"));
    const firstResult = readResults(out);
    await run([item], { taskOptions });
    expect(await run(createItems("a"))).toMatchObject({ skipped: 1 });
    expect(readResults(out)).toEqual(firstResult);
    expect(await run([item], { taskOptions })).toMatchObject({ skipped: 1 });
    expect(server.requests).toHaveLength(2);
  });

  test("a task that now throws retains every answer, and marks those of edited items stale", async () => {
    const { run, out } = await setUpBatch();
    await run(createItems("a", "b"));
    const [firstResult, secondResult] = readResults(out);
    const task = () => Promise.reject(new Error("a typo"));
    expect(await run([{ id: "a" }, { id: "b", more: 1 }], { task })).toMatchObject({ done: 0, failed: 2, kept: 2 });
    expect(readResults(out)).toEqual([firstResult, { ...secondResult, stale: true }]);
  });

  test("a missing, empty or truncated item file loses no answer", async () => {
    const files = createTempDirectory({
      "all.csv": "id,n\na,10\nb,20\nc,30\n",
      "empty.csv": "",
      "cut.csv": "id,n\na,10\nb,2",
    });
    const { run, out, listPrompts } = await setUpBatch();
    await run(join(files, "all.csv"));
    const resultsBefore = readResults(out);
    await expect(run(join(files, "typo.csv"))).rejects.toThrow("must be an existing file");
    await expect(run(join(files, "empty.csv"))).rejects.toThrow("contains no items");
    expect(readResults(out)).toEqual(resultsBefore);
    expect(await run(join(files, "cut.csv"))).toMatchObject({ removed: 1 });
    expect(await run(join(files, "all.csv"))).toMatchObject({ skipped: 3 });
    expect(readResults(out)).toEqual(resultsBefore);
    expect(listPrompts()).toHaveLength(3);
  });

  test("the checkpoints restore a missing results file and a corrupt log", async () => {
    const { run, out, server } = await setUpBatch();
    await run(createNumberedItems(4));
    const resultsBefore = readResults(out);
    const [log] = listFiles(out, "shards");
    writeFileSync(log, `\0\0${readFileSync(log, "utf8").slice(0, -40)}`);
    renameSync(join(out, "results.jsonl"), join(out, "results.jsonl.1.x.tmp"));
    await run(createNumberedItems(4));
    expect(readdirSync(out).sort()).toEqual(["batch.json", "results.jsonl", "runs", "shards"]);
    expect(readResults(out)).toEqual(resultsBefore);
    expect(server.requests).toHaveLength(4);
  });

  test("a corrupt checkpoint fails only its item, whose line and file are retained", async () => {
    const { run, out } = await setUpBatch();
    await run(createItems("a"));
    const [path] = listFiles(out, "runs");
    writeFileSync(path, "nonsense\n");
    const reportedResults = {};
    await run(createItems("a", "b"), { onResult: (result) => (reportedResults[result.id] = result) });
    expect(reportedResults).toMatchObject({ a: { error: { reason: "damaged" } }, b: { status: "ok" } });
    expect(readResults(out)).toMatchObject([{ submitted: { echo: "About a" } }, { status: "ok" }]);
    expect(readFileSync(path, "utf8")).toBe("nonsense\n");
  });
});

describe("identity", () => {
  test("an id is never used as a file path", async () => {
    const ids = ["../x", "/etc/x", "a/b", "A/B", "..", "con", "nul\0l", "__proto__", "x".repeat(1000), 'a"\n'];
    const { run, out } = await setUpBatch();
    await run(createItems(...ids));
    expect(readIds(out)).toEqual(ids);
    expect(readdirSync(dirname(out))).toEqual(["out"]);
    const names = listFiles(out, "runs").map((path) => path.slice(out.length));
    expect(names).toEqual(ids.map(() => expect.stringMatching(/^\/runs\/[\da-f]{3}\/[\da-f]{32}\.jsonl$/)));
  });

  test("a duplicate item runs once, and has a line per occurrence if it has no id", async () => {
    const { run, out, server } = await setUpBatch();
    expect(await run([{ id: "a" }, "b", { id: "a" }, "b"])).toMatchObject({ total: 2, repeats: 2 });
    expect(readResults(out).map(({ submitted }) => submitted.echo)).toEqual(["About a", "About b", "About b"]);
    expect(server.requests).toHaveLength(2);
  });

  test("the item digest distinguishes Date, binary and BigInt values", async () => {
    const values = [new Date(0), new Date(1), Buffer.of(1), Buffer.of(2), 2n ** 60n, 2n ** 60n + 1n, null, Number.NaN];
    const { run } = await setUpBatch();
    expect(await run(values.map((value) => ({ value })))).toMatchObject({ done: 8, repeats: 0 });
  });

  const cyclicItem = {};
  cyclicItem.self = cyclicItem;
  test.each([
    [
      [{ id: 7, a: 1 }, { id: 8 }, { id: "7", a: 2 }],
      'items[2] has the id "7", and so does a different item: items[0]',
    ],
    [[{ id: "a" }, { id: 2 ** 60 }], /items\[1\]: id must be a safe integer, .* Make it a string/],
    [[{ id: { a: 1 } }], "must be a string or a number"],
    [[{ id: "x".repeat(5000) }], "at most 4096 characters"],
    [[{ id: "a" }, undefined], "items[1] is undefined"],
    [[{ tags: new Set([1]) }], "received a Set"],
    [[cyclicItem], "circular reference"],
  ])("rejects an invalid item before any request: %#", async (items, message) => {
    const { run, server } = await setUpBatch();
    await expect(run(items)).rejects.toThrow(message);
    expect(server.requests).toEqual([]);
  });
});

describe("the task", () => {
  test.each([
    ["throws", () => Promise.reject(new RangeError("no such file")), "no such file"],
    ["returns nothing", () => {}, "must return runAgent's options"],
    ["sets checkpoint", (options) => ({ ...options, checkpoint: "mine.jsonl" }), "must not set checkpoint"],
    ["misspells an option", (options) => ({ ...options, maxturns: 3 }), 'no option "maxturns"'],
    ["gives an aborted signal", (options) => ({ ...options, signal: AbortSignal.abort("too late") }), "too late"],
  ])("a task that %s fails only its item", async (_, corruptOptions, message) => {
    const { run, task, out } = await setUpBatch();
    await run(createItems("a", "b"), { task: (item) => (item.id === "a" ? corruptOptions(task(item)) : task(item)) });
    const error = { message: expect.stringContaining(message) };
    expect(readResults(out)).toMatchObject([{ error, turns: 0, effectiveConfig: null, state: {} }, { status: "ok" }]);
  });

  test("the task's signal aborts only its run, and the result has the run's state", async () => {
    const itemController = new AbortController();
    const { run, out } = await setUpBatch((request) => {
      if (getPrompt(request) === "About b") return echoPrompt(request);
      if (request.messages.length === 1) return NOTE_REPLY;
      itemController.abort(new Error("item aborted"));
      return { fault: "stall" };
    });
    await run(createItems("a", "b"), {
      taskOptions: ({ id }) => ({ tools: [submit, noteTool], ...(id === "a" && { signal: itemController.signal }) }),
    });
    expect(readResults(out)).toMatchObject([
      { error: { message: "item aborted" }, state: { notes: 1 } },
      { status: "ok" },
    ]);
  });

  test("the task's onEvent receives the run's events, labelled with the id", async () => {
    const events = [];
    await (await setUpBatch()).run(createItems("a"), { taskOptions: { onEvent: (event) => events.push(event) } });
    expect([events[0], events.at(-1)]).toMatchObject([{ type: "run_started", label: "a" }, { type: "finished" }]);
  });
});

describe("concurrency and progress", () => {
  test("reads an iterable only as slots become free, with a default concurrency of 8", async () => {
    const allSlotsBusy = createDeferred();
    let [pulledCount, endedCount, maxReadAhead, requestCount] = [0, 0, 0, 0];
    const { run, out } = await setUpBatch(async (request) => {
      if (++requestCount === 8) allSlotsBusy.resolve();
      await allSlotsBusy.promise;
      return echoPrompt(request);
    });
    async function* items() {
      for (const item of createNumberedItems(20)) {
        maxReadAhead = Math.max(maxReadAhead, ++pulledCount - endedCount);
        yield item;
      }
    }
    const snapshots = [];
    await run(items(), { onResult: () => endedCount++, onProgress: (progress) => snapshots.push(progress) });
    expect(maxReadAhead).toBe(8);
    expect(readIds(out)).toEqual(createNumberedItems(20).map(({ id }) => id));
    expect(snapshots[0]).toMatchObject({ total: undefined, done: 0 });
    expect(snapshots.at(-1)).toMatchObject({ total: 20, done: 20, running: 0, waiting: 0 });
  });

  test("progress has the waiting count and the error kind", async () => {
    let latestProgress;
    const { run } = await setUpBatch((request) =>
      latestProgress.waiting > 0 || waitingProgress ? echoPrompt(request) : { fault: "rate_limit", retryAfterMs: 300 },
    );
    let waitingProgress;
    await run(createItems("a"), {
      onProgress(progress) {
        latestProgress = progress;
        if (progress.waiting > 0) waitingProgress = progress;
      },
    });
    expect(waitingProgress).toMatchObject({ total: 1, running: 1, waiting: 1, waitingFor: "rate_limit" });
    expect(latestProgress).toMatchObject({ done: 1, waiting: 0, waitingFor: undefined });
  });
});

describe("stopping early", () => {
  test.each([
    ["an array", (items) => items],
    ["an iterator", (items) => items.values()],
  ])("an abort keeps every result, of this pass and of earlier ones: %s", async (_, toSource) => {
    const controller = new AbortController();
    const { run, out, listPrompts } = await setUpBatch((request) => {
      if (getPrompt(request) !== "About stall" || controller.signal.aborted) return echoPrompt(request);
      controller.abort(new Error("stop"));
      return { fault: "stall" };
    });
    await run(createItems("y", "z"));
    const items = createItems("a", "stall", "y", "z");
    await expect(run(toSource(items), { signal: controller.signal, concurrency: 1 })).rejects.toThrow("stop");
    expect(readIds(out)).toEqual(["a", "y", "z"]);
    await run(toSource(items));
    expect(readIds(out)).toEqual(["a", "stall", "y", "z"]);
    expect(listPrompts()).toHaveLength(5);
  });

  test("an abort does not wait for a hanging iterable or task", async () => {
    const controller = new AbortController();
    async function* items() {
      yield { id: "a" };
      controller.abort(new Error("stop"));
      await new Promise(() => {});
    }
    const { run } = await setUpBatch();
    await expect(run(items(), { signal: controller.signal, task: () => new Promise(() => {}) })).rejects.toThrow(
      "stop",
    );
  });

  test("when the iterable throws, running items finish first", async () => {
    function* items() {
      yield* createItems("a", "b");
      throw new Error("database disconnected");
    }
    const { run, out } = await setUpBatch();
    await expect(run(items())).rejects.toThrow("database disconnected");
    expect(readIds(out)).toEqual(["a", "b"]);
  });

  test("a callback that throws stops the batch without losing a result", async () => {
    const { run, out } = await setUpBatch();
    const onResult = vi.fn().mockImplementation(() => JSON.parse("{"));
    await expect(run(createNumberedItems(5), { onResult, concurrency: 1 })).rejects.toThrow(SyntaxError);
    expect(readIds(out)).toEqual([0]);
  });
});

test.each([
  [{ items: 3 }, "items must be an iterable"],
  [{ task: {} }, "task must be a function"],
  [{ out: "" }, "out must be a directory path"],
  [{ concurrency: 0 }, "concurrency must be a whole number of at least 1"],
  [{ shard: { index: 3, count: 3 } }, "index from 0"],
  [{ shard: "0/3" }, "shard must be { index, count }"],
  [{ redo: "yes" }, "redo must be"],
  [{ concurency: 2 }, 'no option "concurency"'],
])("throws ConfigurationError for %j", async (options, message) => {
  const error = await runBatch({ items: [], task() {}, out: process.env.TMPDIR, ...options }).catch((error) => error);
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toContain(message);
});
