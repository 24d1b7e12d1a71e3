import { once } from "node:events";
import { createServer } from "node:http";
import { ModelPool, parseModelPool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { streamEncoders } from "../../bench/lib/protocols.mjs";
import { SharedLimiter } from "../../src/batch/rate-limit/shared-limiter.ts";
import { runTask } from "../../src/run/run-task.ts";
import { createItems, createNumberedItems, echoPrompt, getPrompt, readResults, setUpBatch, submit } from "./support.ts";

const [FIRST_MODEL, SECOND_MODEL] = ["openai/gpt-6-luna", "anthropic/claude-sonnet-5"];
const createPool = () => new ModelPool(parseModelPool(`native:${FIRST_MODEL},native:${SECOND_MODEL}`));
const readModels = (out) => readResults(out).map(({ effectiveConfig }) => effectiveConfig.model);
const countRequests = (server, vendor) => server.requests.filter((request) => request.vendor === vendor).length;

test.each([
  ["never submits", "No tool call."],
  ["always gets a 5xx", { fault: "server" }],
])("an item that %s does not advance the pool of other items", async (_, reply) => {
  const { run, out } = await setUpBatch((request) =>
    getPrompt(request) === "About hard" && request.vendor === "openai" ? reply : echoPrompt(request),
  );
  const taskOptions = { pool: createPool(), limits: { outageMs: 100, maxBackoffMs: 5 } };
  await run(createItems("hard", "a", "b"), { taskOptions, concurrency: 1 });
  expect(readModels(out)).toEqual([SECOND_MODEL, FIRST_MODEL, FIRST_MODEL]);
});

describe("disabled candidates", () => {
  test.each([
    ["auth", 1],
    ["quota", 1],
    ["permission", 3],
    ["unknown_model", 3],
  ])("%s disables the candidate after %i requests", async (fault, requestCount) => {
    const { run, out, server } = await setUpBatch((request) =>
      request.vendor === "openai" ? { fault } : echoPrompt(request),
    );
    let dropped;
    await run(createNumberedItems(4), {
      taskOptions: { pool: createPool() },
      concurrency: 1,
      onProgress: (progress) => ({ dropped } = progress),
    });
    expect(readModels(out)).toEqual(Array(4).fill(SECOND_MODEL));
    expect(countRequests(server, "openai")).toBe(requestCount);
    expect(Object.keys(dropped)).toEqual([`native:${FIRST_MODEL}`]);
  });

  describe.each(["permission", "unknown_model"])("%s caused by item content", (fault) => {
    const rejectedIds = Array.from({ length: 10 }, (_, index) => `hard ${index}`);
    const script = (request) =>
      getPrompt(request).includes("hard") && request.vendor !== "anthropic" ? { fault } : echoPrompt(request);

    test("sends no probe for an isolated error", async () => {
      const { run, listPrompts } = await setUpBatch(script);
      expect(await run(createItems("hard 1", "a", "hard 2", "b"), { concurrency: 1 })).toMatchObject({
        done: 2,
        failed: 2,
      });
      expect(listPrompts()).toHaveLength(4);
    });

    test.each([1, 8])("does not fail other items on either pass at concurrency %i", async (concurrency) => {
      const { run } = await setUpBatch(script);
      expect(await run(createItems(...rejectedIds, "a"), { concurrency })).toMatchObject({ done: 1, failed: 10 });
      expect(await run(createItems(...rejectedIds, "a", "b"), { concurrency })).toMatchObject({ done: 2, failed: 10 });
    });

    test("does not advance the pool of other items", async () => {
      const { run, out } = await setUpBatch(script);
      await run(createItems(...rejectedIds, "a"), { taskOptions: { pool: createPool() }, concurrency: 1 });
      expect(readModels(out)).toEqual([...rejectedIds.map(() => SECOND_MODEL), FIRST_MODEL]);
    });

    test("does not fail other items with the llm option", async () => {
      const options = { taskOptions: { llm: new ScriptedLLM(script) }, concurrency: 1 };
      expect(await (await setUpBatch()).run(createItems(...rejectedIds, "a"), options)).toMatchObject({
        done: 1,
        failed: 10,
      });
    });
  });

  test.each([
    ["native", FIRST_MODEL],
    ["openai", FIRST_MODEL],
    ["claude", SECOND_MODEL],
    ["deepseek", "deepseek/deepseek-v4-flash"],
  ])("a 403 for every request stops the batch on %s", { timeout: 120_000 }, async (harness, model) => {
    const { run, listPrompts } = await setUpBatch(() => ({ fault: "permission" }));
    const batchPromise = run(createNumberedItems(50), { taskOptions: { harness, model }, concurrency: 2 });
    await expect(batchPromise).rejects.toMatchObject({ kind: "permission" });
    expect(listPrompts().length).toBeLessThanOrEqual(4);
  });

  test("the batch stops when every candidate is disabled, and resumes with valid keys", async () => {
    let isRevoked = true;
    const { run, out, server } = await setUpBatch((request) =>
      isRevoked && getPrompt(request) !== "About 0" ? { fault: "auth" } : echoPrompt(request),
    );
    const options = { taskOptions: { pool: createPool() }, concurrency: 1 };
    await expect(run(createNumberedItems(5), options)).rejects.toMatchObject({
      kind: "auth",
      message: expect.stringContaining("All 2 candidates"),
    });
    expect(readResults(out).map(({ status }) => status)).toEqual(["ok", "failed"]);
    expect(server.requests).toHaveLength(3);
    isRevoked = false;
    expect(await run(createNumberedItems(5), options)).toMatchObject({ done: 5, skipped: 1 });
  });

  test("a missing API key stops the batch and names the variable", async () => {
    const { run, out } = await setUpBatch();
    await expect(
      run(createNumberedItems(50), { taskOptions: { env: { MODEL: FIRST_MODEL } }, concurrency: 2 }),
    ).rejects.toThrow("OPENAI_API_KEY");
    expect(readResults(out).length).toBeLessThanOrEqual(2);
  });

  test("a vendor without the flex tier stops the batch", async () => {
    const { run, out } = await setUpBatch();
    const options = { taskOptions: { model: SECOND_MODEL }, tier: "flex", concurrency: 1 };
    await expect(run(createNumberedItems(5), options)).rejects.toMatchObject({ option: "tier" });
    expect(readResults(out)).toHaveLength(1);
  });

  test("an unreachable address stops the batch", async () => {
    const closedServer = createServer().listen(0, "127.0.0.1");
    await once(closedServer, "listening");
    const env = {
      MODEL: FIRST_MODEL,
      OPENAI_API_KEY: "dummy",
      OPENAI_BASE_URL: `http://127.0.0.1:${closedServer.address().port}`,
    };
    await once(closedServer.close(), "close");
    const { run, out } = await setUpBatch();
    await expect(
      run(createNumberedItems(50), { taskOptions: { env, limits: { maxBackoffMs: 5 } }, concurrency: 4 }),
    ).rejects.toMatchObject({
      unreachable: true,
    });
    expect(readResults(out).length).toBeLessThanOrEqual(4);
  });

  test.each([
    ["auth", 1],
    ["permission", 3],
  ])("%s with the llm option stops the batch", async (fault, requestCount) => {
    const llm = new ScriptedLLM(() => ({ fault }));
    await expect(
      (await setUpBatch()).run(createNumberedItems(5), { taskOptions: { llm }, concurrency: 1 }),
    ).rejects.toMatchObject({
      kind: fault,
    });
    expect(llm.requests).toHaveLength(requestCount);
  });

  test("an item's invalid API key does not disable other keys", async () => {
    const { run, out, server } = await setUpBatch((request) =>
      request.headers.authorization.endsWith("of-b") ? { fault: "auth" } : echoPrompt(request),
    );
    const taskOptions = ({ id }) => ({ env: { ...server.env, MODEL: FIRST_MODEL, OPENAI_API_KEY: `key-of-${id}` } });
    await run(createItems("a", "b", "c"), { taskOptions, concurrency: 1 });
    await run(createItems("a", "b", "c", "d"), { taskOptions, concurrency: 1 });
    expect(readResults(out).map(({ status }) => status)).toEqual(["ok", "failed", "ok", "ok"]);
  });
});

describe("throttling", () => {
  test("a long Retry-After pauses all runs, and AgentWaitError reports maxTotalWaitMs", async () => {
    const { run, out, server } = await setUpBatch(() => ({ fault: "rate_limit", retryAfterMs: 3_600_000 }));
    await run(createNumberedItems(4), { taskOptions: { limits: { maxTotalWaitMs: 60_000 } }, concurrency: 1 });
    expect(server.requests).toHaveLength(1);
    expect(readResults(out).map(({ error }) => error.name)).toEqual(Array(4).fill("AgentWaitError"));
  });

  test("rate-limit headers pause all runs before any 429", async () => {
    let requestCount = 0;
    const server = createServer((request, response) => {
      requestCount++;
      request.resume();
      response.writeHead(200, {
        "content-type": "text/event-stream",
        "x-ratelimit-limit-requests": "1",
        "x-ratelimit-remaining-requests": "0",
        "x-ratelimit-reset-requests": "1h0m0s",
      });
      response.end(streamEncoders.chat({ call: { id: "call_1", name: "submit" }, chunks: ['{"echo":"x"}'] }).join(""));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close());
    const baseUrl = `http://127.0.0.1:${server.address().port}`;
    const env = { MODEL: "deepseek/deepseek-v4-flash", DEEPSEEK_API_KEY: "dummy", DEEPSEEK_BASE_URL: baseUrl };
    const { run, out } = await setUpBatch();
    await run(createNumberedItems(2), { taskOptions: { env, limits: { maxTotalWaitMs: 60_000 } }, concurrency: 1 });
    expect(requestCount).toBe(1);
    expect(readResults(out)).toMatchObject([{ status: "ok" }, { error: { name: "AgentWaitError" } }]);
  });

  test("items that always get a 5xx and come first do not block the healthy items", async () => {
    const { run } = await setUpBatch((request) =>
      getPrompt(request).includes("bad") ? { fault: "server" } : echoPrompt(request),
    );
    const abortController = new AbortController();
    let finishedCount = 0;
    const onResult = ({ status }) => {
      if (status === "ok" && ++finishedCount === 20) abortController.abort();
    };
    const items = [...createItems("bad 1", "bad 2", "bad 3", "bad 4", "bad 5"), ...createNumberedItems(20)];
    const batchPromise = run(items, { concurrency: 6, onResult, signal: abortController.signal });
    await expect(batchPromise).rejects.toMatchObject({ name: "AbortError" });
  });

  test("outageMs is measured across all runs", async () => {
    const { run, out, server } = await setUpBatch((request) =>
      request.vendor === "openai" ? { fault: "server" } : echoPrompt(request),
    );
    const startedAtMs = performance.now();
    await run(createNumberedItems(60), { taskOptions: { pool: createPool(), limits: { outageMs: 200 } } });
    expect(readModels(out)).toEqual(Array(60).fill(SECOND_MODEL));
    // An open circuit sends first attempts at least 40 ms apart.
    expect(countRequests(server, "openai")).toBeLessThan(16 + (performance.now() - startedAtMs) / 40);
  });

  test.each(["rate_limit", "overloaded"])("%s never advances a pool", async (fault) => {
    let failureCount = 6;
    const { run, out } = await setUpBatch((request) =>
      failureCount-- > 0 ? { fault, retryAfterMs: 20 } : echoPrompt(request),
    );
    await run(createNumberedItems(8), { taskOptions: { pool: createPool(), limits: { outageMs: 1 } } });
    expect(readModels(out)).toEqual(Array(8).fill(FIRST_MODEL));
  });
});

test.each([
  ["openai", "openai/gpt-6-luna"],
  ["claude", "anthropic/claude-sonnet-5"],
  ["deepseek", "deepseek/deepseek-v4-flash"],
])("runs on the %s harness are throttled and then finish", { timeout: 120_000 }, async (harness, model) => {
  let failureCount = 2;
  const { run, out, server } = await setUpBatch((request) =>
    failureCount-- > 0 ? { fault: "rate_limit", retryAfterMs: 50 } : echoPrompt(request),
  );
  await run(createItems("a", "b"), { taskOptions: { harness, model } });
  const effectiveConfig = { harness, model };
  expect(readResults(out)).toMatchObject(
    ["a", "b"].map((id) => ({ submitted: { echo: `About ${id}` }, effectiveConfig, turns: 1 })),
  );
  expect(server.requests).toHaveLength(4);
});

// A batch rejects with the error of whichever item ends first, which a test of the whole batch cannot choose.
test("a run that finds its candidate disabled gets an error of the same class, with the same fields", async () => {
  const limiter = new SharedLimiter();
  const options = { prompt: "Hello", tools: [submit], submitTool: submit, env: {} };
  const getRejection = () =>
    runTask(
      options,
      limiter.createRunLimiter(options, () => {}),
    ).catch((error) => error);
  const firstError = await getRejection();
  const secondError = await getRejection();
  expect(secondError.cause).toBe(firstError);
  expect([secondError.constructor, { ...secondError }]).toEqual([firstError.constructor, { ...firstError }]);
});
