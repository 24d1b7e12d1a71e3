import { Agent, ConfigurationError, ModelPool, parseModelPool, runAgent, runBatch } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { Graph } from "anyharness/workflows";
import { expect, test } from "vitest";
import { z } from "zod";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { createCheckpointPath } from "../checkpoints/support.ts";
import { getRejection } from "../support/async.ts";
import { skipWaits } from "../support/fake-timers.ts";
import { createTempDirectory } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";
import { createMemoryCheckpoint, getResultContents, submitTool, truncateCheckpoint } from "./support.ts";

const usage = { promptTokens: 10, completionTokens: 0 };
const CHILD_NAMES = ["a", "b", "c"];

/** Creates a parent task whose one tool starts three children. Each child makes two calls with effects, then submits. */
function createParentTask({ isConcurrent = false, resumable = true } = {}) {
  const effects = [];
  const saveTool = createStubTool("save", ({ id }) => void effects.push(id));
  function createReply(request) {
    const prompt = request.messages[0].content;
    const resultCount = getResultContents(request).length;
    if (prompt === "Delegate.") return { ...createCallReply(resultCount === 0 ? "delegate" : "submit"), usage };
    return {
      ...createCallReply(resultCount < 2 ? ["save", { id: `${prompt}${resultCount}` }] : ["submit", { prompt }]),
      usage,
    };
  }
  const llm = new ScriptedLLM(createReply);
  const childTask = { tools: [saveTool, submitTool], submitTool };
  async function runSubAgent(_input, ctx) {
    const startChild = (name) => runAgent({ ...childTask, parent: ctx, label: name, prompt: name });
    const results = [];
    if (isConcurrent) results.push(...(await Promise.all(CHILD_NAMES.map(startChild))));
    else for (const name of CHILD_NAMES) results.push(await startChild(name));
    return results.map(({ submitted }) => submitted.prompt).join();
  }
  const tools = [createStubTool("delegate", runSubAgent, { resumable }), submitTool];
  const runTask = (options) => runAgent({ prompt: "Delegate.", tools, submitTool, llm, ...options });
  return { runTask, effects, llm, childTask, createReply };
}

test("children use their parent's model, and count in its usage and cost but not in its turns or events", async () => {
  const { runTask, llm } = createParentTask();
  const events = [];
  const result = await runTask({
    prices: { scripted: { input: 1e6, output: 0 } },
    onEvent: (event) => events.push(event),
  });
  expect(result).toMatchObject({ turns: 2, usage: { totalTokens: 110 }, costUsd: 110 });
  expect(getResultContents(llm.requests.at(-1))).toEqual(["a,b,c"]);
  expect(events.filter(({ type }) => type === "turn_finished" || type === "finished")).toHaveLength(3);
});

test.each([false, true])(
  "a kill in any request repeats no finished call or effect (concurrent: %s)",
  async (isConcurrent) => {
    const checkpoint = createMemoryCheckpoint();
    await createParentTask({ isConcurrent }).runTask({ checkpoint });
    const { records } = checkpoint.storedJournal;
    expect(records.filter(({ type, scope }) => type === "run_started" && scope).map(({ label }) => label)).toEqual(
      CHILD_NAMES,
    );

    for (const [index, { type }] of records.entries()) {
      if (type !== "turn_started") continue;
      const storedRecords = records.slice(0, index + 1);
      const countRecords = (predicate) => storedRecords.filter(predicate).length;
      const { runTask, effects, llm } = createParentTask({ isConcurrent });
      const result = await runTask({ checkpoint: truncateCheckpoint(checkpoint, index + 1) });
      expect(result.usage.totalTokens).toBe(110);
      expect(llm.requests.length + countRecords((record) => record.type === "turn_finished")).toBe(11);
      expect(effects.length + countRecords((record) => record.type === "tool_started" && record.name === "save")).toBe(
        6,
      );
    }
  },
);

test("an abort reaches the child, and a tool that is not resumable is not entered again", async () => {
  const checkpoint = createCheckpointPath();
  const abortController = new AbortController();
  const firstTask = createParentTask({ resumable: false });
  firstTask.effects.push = () => abortController.abort("Stop");
  await expect(firstTask.runTask({ checkpoint, signal: abortController.signal })).rejects.toBe("Stop");
  expect(firstTask.llm.requests).toHaveLength(2);

  const { runTask, llm } = createParentTask({ resumable: false });
  await runTask({ checkpoint });
  expect(llm.requests.map(getResultContents)).toEqual([[expect.stringContaining("interrupted")]]);
});

test("the parent's maxTotalTokens stops its children, and raising it repeats no request", async () => {
  const checkpoint = createCheckpointPath();
  const { runTask, llm, effects } = createParentTask();
  expect(await getRejection(runTask({ checkpoint, maxTotalTokens: 50 }))).toMatchObject({ reason: "maxTotalTokens" });
  expect(llm.requests).toHaveLength(5);
  await runTask({ checkpoint });
  expect([llm.requests.length, effects.length]).toEqual([11, 6]);
});

const createParentLLM = () =>
  new ScriptedLLM(({ messages }) =>
    messages.length === 1 ? createCallReply(["ask", { task: "Search." }]) : createCallReply("submit"),
  );

test("a rate limit in an asTool agent is retried after its delay, under runAgent and under Agent", async () => {
  const createChildTool = () =>
    new Agent(new ScriptedLLM([{ fault: "rate_limit", retryAfterMs: 5 }, "Found."])).asTool({
      name: "ask",
      description: "Ask.",
    });
  const runLLM = createParentLLM();
  await runAgent({ prompt: "Go.", tools: [createChildTool(), submitTool], submitTool, llm: runLLM });
  const agentLLM = createParentLLM();
  await new Agent(agentLLM, { tools: [createChildTool(), submitTool], maxTurns: 2 }).run("Go.");
  expect([runLLM, agentLLM].map(({ requests }) => getResultContents(requests[1]))).toEqual([["Found."], ["Found."]]);
});

test("a child's wait is not working time of its parent", async () => {
  const onEvent = skipWaits();
  const child = new Agent(new ScriptedLLM([{ fault: "rate_limit", retryAfterMs: 1500 }, "Found."]));
  const askTool = createStubTool(
    "ask",
    async ({ task }, parent) => (await child.run(task, { parent, onEvent })).output,
  );
  const result = await runAgent({
    prompt: "Go.",
    tools: [askTool, submitTool],
    submitTool,
    llm: createParentLLM(),
    limits: { wallMs: 1400 },
  });
  expect(result.turns).toBe(2);
});

test("a finished Agent returns its stored answer, also one that JSON cannot hold", async () => {
  function runParent(checkpoint, childScript) {
    const child = new Agent(new ScriptedLLM(childScript), {
      label: "dates",
      output: z.object({ due: z.coerce.date() }),
    });
    const llm = createParentLLM();
    const askTool = createStubTool(
      "ask",
      async ({ task }, ctx) => (await child.run(task, { parent: ctx })).output.due.getUTCFullYear(),
      { resumable: true },
    );
    return runAgent({ prompt: "Go.", tools: [askTool, submitTool], submitTool, llm, checkpoint }).then(() =>
      getResultContents(llm.requests.at(-1)),
    );
  }
  const checkpoint = createMemoryCheckpoint();
  expect(await runParent(checkpoint, [createCallReply(["submit_answer", { due: "2031-05-06T00:00:00Z" }])])).toEqual([
    "2031",
  ]);
  const recordCount = checkpoint.storedJournal.records.findIndex(
    ({ type, name }) => type === "tool_finished" && name === "ask",
  );
  expect(await runParent(truncateCheckpoint(checkpoint, recordCount), [])).toEqual(["2031"]);
});

test("parent must be a ctx, and excludes checkpoint", async () => {
  const options = { prompt: "Go.", tools: [submitTool], submitTool, llm: new ScriptedLLM([]) };
  await expect(runAgent({ ...options, parent: {} })).rejects.toThrow(ConfigurationError);
  const startChild = (_input, ctx) => runAgent({ ...options, parent: ctx, checkpoint: createCheckpointPath() });
  const llm = createParentLLM();
  await runAgent({ ...options, llm, tools: [createStubTool("ask", startChild), submitTool] });
  expect(getResultContents(llm.requests[1])[0]).toContain("checkpoint cannot be used with parent");
});

/** Returns a pool on a model server whose first candidate fails with `auth` after `failureIndex` requests. */
async function createFailingPool(script, failureIndex) {
  let requestCount = 0;
  const server = await startTestServer((request) =>
    request.model === "first" && requestCount++ >= failureIndex ? { fault: "auth" } : script(request),
  );
  const pool = new ModelPool(parseModelPool("native:groq/first,deepseek:deepseek/deepseek-flash"));
  return { server, options: { pool, env: server.env } };
}

test.each([0, 2, 5, 9, 10])(
  "a fallback at request %i of a parent with three children repeats no effect",
  async (index) => {
    const { runTask, effects, createReply } = createParentTask();
    const { server, options } = await createFailingPool(createReply, index);
    const result = await runTask({ ...options, llm: undefined });
    expect(result).toMatchObject({ effectiveConfig: { harness: "deepseek" } });
    expect(effects).toEqual(["a0", "a1", "b0", "b1", "c0", "c1"]);
    expect([server.requests.length, server.errors]).toEqual([11 + 1, []]);
  },
);

test.each([0, 4, 8])("a fallback at request %i of a three-node Graph repeats no effect", async (index) => {
  const { childTask, effects, createReply } = createParentTask();
  const { server, options } = await createFailingPool(createReply, index);
  const graph = new Graph();
  for (const name of CHILD_NAMES) {
    const runNode = async (_state, parent) => void (await runAgent({ ...childTask, ...options, prompt: name, parent }));
    graph.add(name, runNode, { start: name === "a" });
  }
  await graph.connect("a", "b").connect("b", "c").build().run({}, { checkpoint: createMemoryCheckpoint() });
  expect(effects).toEqual(["a0", "a1", "b0", "b1", "c0", "c1"]);
  expect([server.requests.length, server.errors]).toEqual([9 + 1, []]);
});

test("a child inherits its parent's limits", async () => {
  const childLLM = new ScriptedLLM(() => "No call.");
  const startChild = (_input, parent) =>
    runAgent({ prompt: "Work.", tools: [submitTool], submitTool, llm: childLLM, parent });
  const tools = [createStubTool("ask", startChild), submitTool];
  await runAgent({ prompt: "Go.", tools, submitTool, llm: createParentLLM(), limits: { maxNudges: 4 } });
  expect(childLLM.requests).toHaveLength(5);
});

test("a child uses its batch's limiter, so its fatal error disables the candidate for later items", async () => {
  const { childTask, createReply } = createParentTask();
  const { server, options } = await createFailingPool(createReply, 0);
  const createPool = () => new ModelPool(options.pool.candidates);
  const startChild = (_input, parent) => runAgent({ ...childTask, prompt: "a", pool: createPool(), parent });
  const tools = [createStubTool("ask", startChild), submitTool];
  const task = () => ({ prompt: "Go.", tools, submitTool, llm: createParentLLM(), env: server.env });
  await runBatch({ items: [{ id: 1 }, { id: 2 }], task, out: createTempDirectory(), concurrency: 1 });
  const childModels = Array(3).fill("deepseek-flash");
  expect(server.requests.map(({ model }) => model)).toEqual(["first", ...childModels, ...childModels]);
});
