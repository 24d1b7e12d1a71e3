import { Agent, ConfigurationError, runAgent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { Graph } from "anyharness/workflows";
import { expect, test } from "vitest";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { getRejection } from "../support/async.ts";
import { createTempDirectory } from "../support/files.ts";
import { createMemoryCheckpoint, getResultContents, submitTool } from "./support.ts";

const usage = { promptTokens: 100, completionTokens: 0 };
const childTask = { prompt: "Work.", tools: [submitTool], submitTool };

/** Creates a task that calls `runDelegate` as a resumable tool, and submits its result. */
function createParentTask(runDelegate) {
  const llm = new ScriptedLLM((request) => {
    const [result] = getResultContents(request);
    return { ...createCallReply(result === undefined ? "delegate" : ["submit", { result }]), usage };
  });
  const tools = [createStubTool("delegate", runDelegate, { resumable: true }), submitTool];
  return { prompt: "Delegate.", tools, submitTool, llm, checkpoint: createMemoryCheckpoint() };
}

const STALLED_CHILD_STARTERS = {
  runAgent: (parent) => runAgent({ ...childTask, parent, llm: new ScriptedLLM([{ fault: "stall" }]) }),
  Agent: (parent) => new Agent(new ScriptedLLM([{ fault: "stall" }])).run("Work.", { parent }),
  Graph: (parent) =>
    new Graph()
      .add("wait", () => new Promise(() => {}), { start: true })
      .build()
      .run({}, { parent }),
};

test.each(Object.keys(STALLED_CHILD_STARTERS))("a child %s ends with the handler that started it", async (kind) => {
  let child;
  const task = createParentTask((_input, ctx) => {
    child = STALLED_CHILD_STARTERS[kind](ctx);
    return Promise.all([child, runAgent({ ...childTask, parent: ctx, llm: new ScriptedLLM([{ fault: "auth" }]) })]);
  });
  await runAgent(task);
  expect((await getRejection(child)).message).toMatch(/parent of this run has ended/);
  const { records } = task.checkpoint.storedJournal;
  const callEndIndex = records.findIndex(({ type, scope }) => type === "tool_finished" && !scope);
  expect(records.slice(callEndIndex).filter(({ scope }) => scope)).toEqual([]);
});

test.each([
  ["a tool", (agent) => async (_input, parent) => String((await agent.run("Work.", { parent })).output)],
  [
    "a graph node",
    (agent) => async (_input, ctx) => {
      const runWorkNode = async (_state, parent) => ({ output: String((await agent.run("Work.", { parent })).output) });
      const graph = new Graph().add("work", runWorkNode, { start: true }).build();
      return (await graph.run({}, { parent: ctx })).output;
    },
  ],
])(
  "a child that a shared budget stopped continues, although %s returned without an error",
  async (_name, createRun) => {
    const llm = new ScriptedLLM((request) => {
      const index = getResultContents(request).length;
      return { ...(index < 4 ? createCallReply(["step", { index }]) : { text: "complete" }), usage };
    });
    const task = createParentTask(createRun(new Agent(llm, { tools: [createStubTool("step", () => "done")] })));
    expect(await getRejection(runAgent({ ...task, maxTotalTokens: 300 }))).toMatchObject({ reason: "maxTotalTokens" });
    expect((await runAgent(task)).submitted).toEqual({ result: "complete" });
    expect(llm.requests).toHaveLength(5);
  },
);

test.each(["cwd", "state"])(
  "children that differ only in %s keep their results when they start in another order",
  async (field) => {
    const values = { a: { name: "a" }, b: { name: "b" } };
    if (field === "cwd") for (const name of ["a", "b"]) values[name] = createTempDirectory({ NAME: name });
    const abortController = new AbortController();
    const results = {};
    const task = createParentTask(async (_input, parent) => {
      for (const name of abortController.signal.aborted ? ["b", "a"] : ["a", "b"]) {
        const llm = new ScriptedLLM([createCallReply(["submit", { name }])]);
        results[name] = (await runAgent({ ...childTask, [field]: values[name], llm, parent })).submitted.name;
      }
      abortController.abort();
    });
    await getRejection(runAgent({ ...task, signal: abortController.signal }));
    await runAgent(task);
    expect(results).toEqual({ a: "a", b: "b" });
  },
);

test("a suspended child that the handler does not start again does not suspend the run", async () => {
  const payTool = createStubTool("pay", () => "paid", { needsApproval: true });
  let entryCount = 0;
  const task = createParentTask(async (_input, parent) => {
    const name = entryCount++ === 0 ? "pay" : "submit";
    const llm = new ScriptedLLM([createCallReply(name)]);
    await runAgent({ prompt: name, tools: [payTool, submitTool], submitTool, llm, parent });
    return name;
  });
  const { pending } = await getRejection(runAgent(task));
  const { submitted } = await runAgent({ ...task, approvals: { [pending[0].callId]: true } });
  expect(submitted).toEqual({ result: "submit" });
});

test("an Agent throws ConfigurationError if the child of a tool that is not resumable is suspended", async () => {
  const payTool = createStubTool("pay", () => "paid", { needsApproval: true });
  const child = new Agent(new ScriptedLLM([createCallReply("pay")]), { tools: [payTool] });
  const runDelegate = createStubTool("delegate", (_input, parent) => child.run("Pay.", { parent }), { readOnly: true });
  const error = await getRejection(
    new Agent(new ScriptedLLM([createCallReply("delegate")]), { tools: [runDelegate] }).run("Go."),
  );
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toMatch(/resumable: true/);
});

test("a check that ran a sub-agent is not repeated on a stored answer", async () => {
  const graderLLM = new ScriptedLLM(() => createCallReply("submit"));
  const runGrader = async (_input, parent) => void (await runAgent({ ...childTask, llm: graderLLM, parent }));
  const answerTool = createStubTool("answer", runGrader, { readOnly: true });
  const llm = new ScriptedLLM([createCallReply("answer")]);
  const task = {
    prompt: "Answer.",
    tools: [answerTool],
    submitTool: answerTool,
    llm,
    checkpoint: createMemoryCheckpoint(),
  };
  expect(await runAgent(task)).toEqual(await runAgent(task));
  expect(graderLLM.requests).toHaveLength(1);
});

test("a child whose reply was truncated makes no request when its handler is re-entered", async () => {
  const llm = new ScriptedLLM(() => ({ text: "The first half", finishReason: "length" }));
  const abortController = new AbortController();
  const task = createParentTask(async (_input, parent) => {
    const { stopReason } = await new Agent(llm).run("Work.", { parent });
    abortController.abort();
    return stopReason;
  });
  await getRejection(runAgent({ ...task, signal: abortController.signal }));
  expect((await runAgent(task)).submitted).toEqual({ result: "truncated" });
  expect(llm.requests).toHaveLength(1);
});
