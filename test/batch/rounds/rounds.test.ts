import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigurationError, createLLM, ModelPool, parseModelPool, runAgent, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, test, vi } from "vitest";
import { createTempDirectory } from "../../support/files.ts";
import { createItems, createNumberedItems, echoPrompt, getPrompt, readResults } from "../support.ts";
import { answerInTwoTurns, getTurn, MODELS, setUpRounds, submit } from "./support.ts";

vi.mock("../../../src/batch/rounds/timing.ts", () => import("./short-timing.ts"));

const [OPENAI_MODEL, ANTHROPIC_MODEL, GEMINI_MODEL] = MODELS;
const listAnswers = (out) => readResults(out).map(({ submitted }) => submitted?.echo);

describe.each(MODELS)("tier batch on %s", (model) => {
  test("runs multi-turn agents in one job for each turn", async () => {
    const { run, server, out, getJobSizes, listJobFiles } = await setUpRounds({ model });
    const progressUpdates = [];
    const summary = await run(createItems("a", "b", "c"), { onProgress: (progress) => progressUpdates.push(progress) });

    expect(listAnswers(out)).toEqual(["About a", "About b", "About c"]);
    expect([getJobSizes(), server.errors, listJobFiles()]).toEqual([[3, 3], [], []]);
    expect(server.requests.map(({ tier }) => tier)).toEqual(Array(6).fill("batch"));
    const results = readResults(out);
    expect(results.map(({ turns }) => turns)).toEqual([2, 2, 2]);
    expect(summary.tokens).toBe(results.reduce((sum, { usage }) => sum + usage.totalTokens, 0));
    expect(progressUpdates.at(-1)).toMatchObject({ done: 3, running: 0, waiting: 0, skipped: 0 });
  });

  test("puts expired and failed requests into the next round", async () => {
    const faults = ["server", "overloaded"];
    const script = (request) =>
      getPrompt(request) === "About b" && faults[0] ? { fault: faults.shift() } : echoPrompt(request);
    let jobCount = 0;
    const onBatch = (batch) => (++jobCount === 1 ? batch.expire() : undefined);
    const { run, out, getJobSizes } = await setUpRounds({ model, script, onBatch });
    await run(createItems("a", "b"));
    expect([listAnswers(out), getJobSizes()]).toEqual([
      ["About a", "About b"],
      [2, 2, 1, 1],
    ]);
  });

  test("fails an item after four failed submissions, and continues it in the next pass", async () => {
    let isFailing = true;
    const script = (request) =>
      getPrompt(request) === "About b" && isFailing ? { fault: "server" } : echoPrompt(request);
    const { run, out, getJobSizes } = await setUpRounds({ model, script });
    expect(await run(createItems("a", "b"))).toMatchObject({ done: 1, failed: 1 });
    expect(readResults(out)[1].error).toMatchObject({
      kind: "server",
      message: expect.stringContaining("4 batch jobs"),
    });
    isFailing = false;
    expect(await run(createItems("a", "b"))).toMatchObject({ done: 2, failed: 0 });
    expect(getJobSizes()).toEqual([2, 1, 1, 1, 1]);
  });

  test("classifies the error of a request, and fails only its item", async () => {
    const script = (request) => (getPrompt(request) === "About b" ? { fault: "invalid_request" } : echoPrompt(request));
    const { run, out, getJobSizes } = await setUpRounds({ model, script });
    await run(createItems("a", "b"));
    expect([readResults(out).map(({ error }) => error?.kind), getJobSizes()]).toEqual([
      [undefined, "invalid_request"],
      [2],
    ]);
  });

  test("splits a round while the vendor's queue rejects its job", async () => {
    const onBatch = ({ requests }) => (requests.length > 2 ? { fault: "queue_full" } : undefined);
    const { run, server } = await setUpRounds({ model, script: echoPrompt, onBatch });
    expect(await run(createNumberedItems(7))).toMatchObject({ done: 7 });
    expect(server.requests).toHaveLength(7);
  });
});

test("uses the Responses endpoint when the run does", async () => {
  const { run, server } = await setUpRounds();
  await run(createItems("a"), {
    taskOptions: { env: { ...server.env, MODEL: OPENAI_MODEL, OPENAI_AGENTS_API: "responses" } },
  });
  expect([server.requests.map(({ wire }) => wire), server.errors]).toEqual([["responses", "responses"], []]);
});

test("keeps the finished part of an expired job", async () => {
  const { run, server, getJobSizes } = await setUpRounds({ script: echoPrompt, onBatch: (batch) => batch.expire(2) });
  expect(await run(createNumberedItems(3))).toMatchObject({ done: 3 });
  expect([getJobSizes(), server.requests.length]).toEqual([[3, 1], 3]);
});

test("splits a round at the size limit of a job", async () => {
  const { run, getJobSizes } = await setUpRounds({ model: GEMINI_MODEL, script: echoPrompt });
  const taskOptions = ({ id }) => ({ prompt: `About ${id}\n${"x".repeat(7_000_000)}` });
  expect(await run(createNumberedItems(3), { taskOptions })).toMatchObject({ done: 3 });
  expect(getJobSizes()).toEqual([2, 1]);
});

test("reads an item file again in each round, and retains the items of an iterable", async () => {
  const path = join(createTempDirectory(), "items.csv");
  writeFileSync(path, "id\na\nb\n");
  const script = (request) => (getPrompt(request) === "About a" ? echoPrompt(request) : answerInTwoTurns(request));
  for (const items of [path, createItems("a", "b").values()]) {
    const { run, out, getJobSizes } = await setUpRounds({ script });
    await run(items);
    expect([listAnswers(out), getJobSizes()]).toEqual([
      ["About a", "About b"],
      [2, 1],
    ]);
  }
});

test("gives items with the same prompt a request each, and redo all new ones", async () => {
  const { run, getJobSizes } = await setUpRounds();
  await run(createItems("a", "b"), { taskOptions: { prompt: "Same" } });
  await run(createItems("a", "b"), { taskOptions: { prompt: "Same" }, redo: "all" });
  expect(getJobSizes()).toEqual([2, 2, 2, 2]);
});

test("keeps the limits of a run across rounds", async () => {
  const { run, out, server } = await setUpRounds({ script: () => "No call." });
  await run(createItems("a"));
  expect([readResults(out)[0].error.reason, server.requests.length]).toEqual(["maxNudges", 3]);
});

test("sends a request again after a malformed reply", async () => {
  const replies = [{ fault: "malformed" }];
  const script = (request) => replies.shift() ?? echoPrompt(request);
  const { run, getJobSizes } = await setUpRounds({ model: GEMINI_MODEL, script });
  expect(await run(createItems("a"))).toMatchObject({ done: 1 });
  expect(getJobSizes()).toEqual([1, 1]);
});

test("runs the turns of child runs in the same rounds", async () => {
  const script = (request) => {
    if (getPrompt(request).startsWith("Child")) return echoPrompt(request);
    if (getTurn(request) > 1)
      return { toolCalls: [{ name: "submit", arguments: { echo: request.messages.at(-1).content } }] };
    return { toolCalls: [{ name: "delegate" }] };
  };
  const { run, out, getJobSizes } = await setUpRounds({ script });
  const delegate = tool({
    name: "delegate",
    description: "Start a child run.",
    resumable: true,
    input: { type: "object" },
    run: async (_input, parent) =>
      (await runAgent({ parent, prompt: "Child", tools: [submit], submitTool: submit })).submitted.echo,
  });
  await run(createItems("a", "b"), { taskOptions: { tools: [delegate, submit] } });
  expect([listAnswers(out), getJobSizes()]).toEqual([
    ["Child", "Child"],
    [2, 2, 2],
  ]);
});

test("moves to the next candidate when a vendor rejects the key", async () => {
  const onBatch = ({ api }) => (api === "openai" ? { fault: "auth" } : undefined);
  const { run, server } = await setUpRounds({ script: echoPrompt, onBatch });
  const pool = new ModelPool(parseModelPool(`native:${OPENAI_MODEL},native:${ANTHROPIC_MODEL}`));
  expect(await run(createItems("a", "b"), { taskOptions: { pool } })).toMatchObject({ done: 2 });
  expect(server.batches.map(({ api }) => api)).toEqual(["anthropic"]);
});

test("stops at an exhausted balance, and submits the failed requests again in the next pass", async () => {
  let hasBalance = false;
  const script = (request) => (hasBalance ? echoPrompt(request) : { fault: "quota" });
  const { run } = await setUpRounds({ model: ANTHROPIC_MODEL, script });
  await expect(run(createNumberedItems(5), { concurrency: 1 })).rejects.toMatchObject({ kind: "quota" });
  hasBalance = true;
  expect(await run(createNumberedItems(5), { concurrency: 1 })).toMatchObject({ done: 5 });
});

test("stops with the vendor's error when it rejects a job as invalid", async () => {
  const { run } = await setUpRounds({ onBatch: () => ({ fault: "invalid_request" }) });
  await expect(run(createItems("a"))).rejects.toMatchObject({ name: "ProviderError", kind: "invalid_request" });
});

describe("one request writes a shared prefix before the others read it", () => {
  const sharedText = "A shared rule.\n".repeat(1000);

  test.each([
    ["system prompt", () => ({ system: sharedText })],
    ["start of the prompt", ({ id }) => ({ prompt: `${sharedText}About ${id}` })],
  ])("in the %s", async (_name, taskOptions) => {
    const { run, server } = await setUpRounds({ model: ANTHROPIC_MODEL });
    await run(createNumberedItems(6), { taskOptions, concurrency: 1 });
    const markedBlock = JSON.stringify({ type: "text", text: sharedText, cache_control: {} }).slice(0, -2);
    const countMarks = ({ requests }) =>
      requests.filter(({ body }) => JSON.stringify(body).includes(markedBlock)).length;
    expect(server.batches).toHaveLength(3);
    expect(countMarks(server.batches[0])).toBe(1);
    expect(countMarks(server.batches[1])).toBeGreaterThanOrEqual(5);
  });
});

test("tier flex applies to every run, and tier batch overrides a task's flex", async () => {
  const { run, server } = await setUpRounds({ script: echoPrompt });
  await run(createItems("a"), { tier: "flex" });
  await run(createItems("b"), { taskOptions: { tier: "flex" } });
  expect(server.requests.map(({ tier, body }) => [tier, body.service_tier])).toEqual([
    ["flex", "flex"],
    ["batch", undefined],
  ]);
});

test("fails an item whose request differs in every round", async () => {
  const { run, out, server } = await setUpRounds({ script: echoPrompt });
  let callCount = 0;
  await run(createItems("a"), { taskOptions: () => ({ prompt: `Call ${callCount++}` }) });
  expect([readResults(out)[0].error.message, server.requests.length]).toEqual([
    expect.stringContaining("the same request"),
    2,
  ]);
});

describe("throws ConfigurationError before any request", () => {
  test.each([
    ["a vendor without the tier", { model: "groq/some-model" }, /received groq/],
    ["another harness", { harness: "claude", model: ANTHROPIC_MODEL }, /native harness/],
    [
      "a later candidate",
      { pool: new ModelPool(parseModelPool(`native:${OPENAI_MODEL},native:groq/m`)) },
      /received groq/,
    ],
    ["a task with llm", { llm: new ScriptedLLM([]) }, /received one with llm/],
  ])("for %s", async (_name, options, message) => {
    const { run, server } = await setUpRounds();
    const rejection = run(createItems("a", "b"), { taskOptions: ({ id }) => (id === "b" ? options : {}) });
    await expect(rejection).rejects.toMatchObject({
      name: "ConfigurationError",
      message: expect.stringMatching(message),
    });
    expect([server.batches, server.requests]).toEqual([[], []]);
  });

  test("for a single run or provider", async () => {
    const { server } = await setUpRounds();
    const options = { env: server.env, tier: "batch" };
    const result = runAgent({ ...options, model: OPENAI_MODEL, prompt: "p", tools: [submit], submitTool: submit });
    await expect(result).rejects.toThrow(ConfigurationError);
    expect(() => createLLM(OPENAI_MODEL, options)).toThrow(ConfigurationError);
    expect(server.requests).toEqual([]);
  });
});

test.each(MODELS)(
  "%s receives the conversation of the standard tier, with images and a trimmed context",
  async (model) => {
    const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    const readPage = tool({
      name: "read_page",
      description: "Read a page.",
      input: { type: "object" },
      run: ({ page }) => [
        { type: "text", text: `Page ${page} `.repeat(600) },
        { type: "image", mediaType: "image/png", data: pixel },
      ],
    });
    const taskOptions = { tools: [readPage, submit], context: { maxTokens: 8000 }, maxTurns: 10 };
    const conversations = [];
    for (const tier of [undefined, "batch"]) {
      let page = 0;
      const script = (request) =>
        ++page < 10
          ? { toolCalls: [{ id: `call${page}`, name: "read_page", arguments: { page } }] }
          : echoPrompt(request);
      const { run, server } = await setUpRounds({ model, script });
      expect(await run(createItems("a"), { tier, taskOptions })).toMatchObject({ done: 1 });
      conversations.push(server.requests.map(({ messages }) => messages));
    }
    expect(conversations[1]).toEqual(conversations[0]);
    expect(JSON.stringify(conversations[1].at(-1))).not.toContain("Page 2 Page 2");
  },
);

test("adjusts a rejected default in the next round, and pays for each turn once", async () => {
  function script(request) {
    if (request.body.max_tokens > 8192) throw new Error(`max_tokens: ${request.body.max_tokens} > 8192`);
    return answerInTwoTurns(request);
  }
  const { run, server } = await setUpRounds({ model: ANTHROPIC_MODEL, script });
  expect(await run(createItems("a"))).toMatchObject({ done: 1 });
  expect(server.requests.map(({ body }) => body.max_tokens)).toEqual([64_000, 8192, 64_000, 8192]);
});
