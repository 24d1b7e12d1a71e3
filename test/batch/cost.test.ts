import { readFileSync, writeFileSync } from "node:fs";
import { ModelPool, parseModelPool, tool } from "anyharness";
import { describe, expect, test, vi } from "vitest";
import {
  createItems,
  createNumberedItems,
  echoPrompt,
  getPrompt,
  listFiles,
  readResults,
  setUpBatch,
  submit,
} from "./support.ts";
import "./disable-pacing.ts";

const MODEL = "openai/gpt-6-luna";
/** Every reply costs exactly $1, and the reserve for a request is $1 too. */
const usage = { promptTokens: 0, completionTokens: 1000 };
const prices = { [MODEL]: { input: 0, output: 1000 } };
const stepTool = tool({ name: "step", description: "Take a step.", input: { type: "object" }, run: () => "done" });
const taskOptions = { prices, tools: [stepTool, submit] };

/** Each item takes two turns, and so costs $2. */
const replyInTwoTurns = (request) => ({
  ...(request.messages.some(({ role }) => role === "tool")
    ? echoPrompt(request)
    : { toolCalls: [{ name: "step", arguments: {} }] }),
  usage,
});

describe("cost", () => {
  test("is on each line, failed ones too, and in the progress and the summary of every pass", async () => {
    const { run, out } = await setUpBatch(replyInTwoTurns);
    const onProgress = vi.fn();
    const options = { taskOptions: ({ id }) => ({ ...taskOptions, maxTurns: id === "b" ? 1 : 2 }), onProgress };
    for (const skipped of [0, 1]) {
      const summary = await run(createItems("a", "b"), options);
      expect(summary).toMatchObject({ skipped, failed: 1, costUsd: 3, models: { [MODEL]: { items: 2, costUsd: 3 } } });
      expect(summary).not.toHaveProperty("costEstimated");
      expect(readResults(out)).toMatchObject([
        { status: "ok", costUsd: 2 },
        { status: "failed", costUsd: 1 },
      ]);
      expect(onProgress.mock.lastCall[0].costUsd).toBe(3);
    }
  });

  test("is marked as estimated after an interrupted request", async () => {
    const abortController = new AbortController();
    const { run, out } = await setUpBatch((request) => {
      if (abortController.signal.aborted) return echoPrompt(request);
      abortController.abort(new Error("stopped"));
      return { fault: "stall" };
    });
    await expect(run(createItems("a"), { signal: abortController.signal })).rejects.toThrow("stopped");
    expect(await run(createItems("a"))).toMatchObject({ costEstimated: true });
    expect(readResults(out)).toMatchObject([{ costEstimated: true }]);
  });

  test("is absent, not zero, for a model without a price", async () => {
    const { run, out } = await setUpBatch();
    const { costUsd, models } = await run(createItems("a"), { taskOptions: { model: "openai/unlisted" } });
    expect([costUsd, models]).toEqual([undefined, { "openai/unlisted": { items: 1 } }]);
    expect(readResults(out)[0]).not.toHaveProperty("costUsd");
  });

  test("of an escalated item is split between its models", async () => {
    const { run } = await setUpBatch((request) => ({
      toolCalls: [
        { name: "check", arguments: { by: request.model, prompt: getPrompt(request), turn: request.messages.length } },
      ],
      usage,
    }));
    const checkTool = tool({
      name: "check",
      description: "Submit.",
      input: { type: "object" },
      run: ({ by, prompt }) => {
        if (prompt === "About hard" && by === "cheap") throw new Error("Wrong answer");
      },
    });
    const { models } = await run(createItems("easy", "hard"), {
      taskOptions: {
        tools: [checkTool],
        submitTool: checkTool,
        pool: new ModelPool(parseModelPool("native:openai/cheap,native:openai/strong")),
        limits: { maxRejectedSubmissions: 2 },
        prices: { cheap: { input: 0, output: 1000 }, strong: { input: 0, output: 10_000 } },
      },
    });
    expect(models).toEqual({ "openai/cheap": { items: 1, costUsd: 3 }, "openai/strong": { items: 1, costUsd: 10 } });
  });
});

describe("maxCostUsd", () => {
  test.each([1, 8])(
    "at concurrency %i leaves items unfinished, and a higher cap repays nothing",
    async (concurrency) => {
      const { run, out, server } = await setUpBatch(replyInTwoTurns);
      const runWithCap = (maxCostUsd) => run(createNumberedItems(10), { taskOptions, concurrency, maxCostUsd });
      for (const maxCostUsd of [7, 7, 12]) {
        const summary = await runWithCap(maxCostUsd);
        expect(summary).toMatchObject({
          failed: 0,
          unfinished: 10 - summary.done,
          costUsd: maxCostUsd,
          costCap: { limitUsd: maxCostUsd, spentUsd: maxCostUsd },
        });
        expect(readResults(out).map(({ status }) => status)).toEqual(Array(summary.done).fill("ok"));
        expect(server.requests).toHaveLength(maxCostUsd);
      }
      const summary = await runWithCap(20);
      expect(summary).toMatchObject({ done: 10, unfinished: 0, costUsd: 20 });
      expect(summary).not.toHaveProperty("costCap");
      expect(server.requests).toHaveLength(20);
    },
  );

  test("counts redone and removed items, and discards no answer that it cannot replace", async () => {
    const { run, out, server } = await setUpBatch(replyInTwoTurns);
    await run(createItems("a", "b"), { taskOptions });
    await run(createItems("a"), { taskOptions, redo: "all" });
    expect(await run(createItems("a"), { taskOptions, redo: "all", maxCostUsd: 6 })).toMatchObject({
      stale: 0,
      costCap: { spentUsd: 6 },
    });
    expect(await run(createItems("a"), { taskOptions, maxCostUsd: 6 })).toMatchObject({ skipped: 1, unfinished: 0 });
    expect(readResults(out)).toMatchObject([{ id: "a", status: "ok" }]);
    expect(server.requests).toHaveLength(6);
  });

  test("counts the request that a kill interrupted, once", async () => {
    const { run, out } = await setUpBatch(replyInTwoTurns);
    const options = {
      taskOptions: { ...taskOptions, prices: { [MODEL]: { input: 1000, output: 1000 } } },
      concurrency: 1,
    };
    await run(createItems("a"), options);
    const [path] = listFiles(out, "runs");
    const text = readFileSync(path, "utf8");
    writeFileSync(path, text.slice(0, text.indexOf("\n", text.lastIndexOf('"turn_started"')) + 1));

    const { costCap } = await run(createItems("a"), { ...options, maxCostUsd: 1 });
    expect(costCap.spentUsd).toBeGreaterThan(1);
    const resumedSummary = await run(createItems("a", "b"), { ...options, maxCostUsd: 2 });
    expect(resumedSummary.costCap.spentUsd).toBeCloseTo(costCap.spentUsd + 1, 9);
    expect(readResults(out)[0].costUsd).toBeCloseTo(costCap.spentUsd + 1, 9);
  });

  test("stops an endless iterable", async () => {
    const { run, server } = await setUpBatch(replyInTwoTurns);
    function* generateItems() {
      for (let id = 0; ; id++) yield { id };
    }
    for (const maxCostUsd of [5, 9]) {
      expect(await run(generateItems(), { taskOptions, maxCostUsd })).toMatchObject({ failed: 0, removed: 0 });
      expect(server.requests).toHaveLength(maxCostUsd);
    }
  });

  test("holds over concurrent shards, also after their number changes", async () => {
    const { run, server } = await setUpBatch(replyInTwoTurns);
    const runShard = (index, count, maxCostUsd) =>
      run(createNumberedItems(40), { taskOptions, maxCostUsd, shard: { index, count } });
    await runShard(0, 4, 32);
    expect(server.requests).toHaveLength(8);
    await Promise.all([0, 1].map((index) => runShard(index, 2, 12)));
    expect(server.requests).toHaveLength(12);
  });

  test("of the task fails only its own item", async () => {
    const { run, out } = await setUpBatch(replyInTwoTurns);
    const summary = await run(createItems("a", "b"), {
      taskOptions: ({ id }) => ({ ...taskOptions, maxCostUsd: id === "a" ? 1 : 5 }),
      maxCostUsd: 100,
    });
    expect(summary).toMatchObject({ done: 1, failed: 1, unfinished: 0 });
    expect(readResults(out)[0].error.reason).toBe("maxCostUsd");
  });

  test("on a model without a price is refused before any request", async () => {
    const { run, server } = await setUpBatch();
    const batchPromise = run(createNumberedItems(20), { taskOptions: { model: "openai/unlisted" }, maxCostUsd: 5 });
    await expect(batchPromise).rejects.toMatchObject({ name: "ConfigurationError", option: "prices" });
    expect(server.requests).toEqual([]);
  });
});
