import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, AgentApprovalError, builtinTools, runAgent, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { DeepResearch, Graph } from "anyharness/workflows";
import { describe, expect, test, vi } from "vitest";
import { getRejection, waitUntil } from "../support/async.ts";
import { createTempDirectory } from "../support/files.ts";
import { createResearchScript } from "./research-script.ts";

const createCheckpointPath = () => join(createTempDirectory(), "workflow.jsonl");
const createTool = (run, options) =>
  tool({ name: "act", description: "Act.", input: { type: "object" }, run, ...options });
const TOOL_REPLY = { toolCalls: [{ name: "act" }] };
const callToolOnce = ({ messages }) => (messages.at(-1).role === "tool" ? "done" : TOOL_REPLY);

/** Builds a chain of the nodes, or with `isParallel` one wave of them. */
function buildGraph(nodes, { isParallel = false } = {}) {
  const graph = new Graph({ reducers: { log: (a, b) => [...a, ...b] } });
  const names = Object.keys(nodes);
  for (const [index, name] of names.entries()) {
    graph.add(name, nodes[name], { start: isParallel || index === 0 });
    if (!isParallel && index > 0) graph.connect(names[index - 1], name);
  }
  return graph.build();
}

const createAgentNode = (agent, name) => async (_state, context) => {
  const { output } = await agent.run(name, { parent: context });
  return { log: [`${name} ${output}`] };
};

describe("Graph", () => {
  test("a kill at any record resumes to the same state, and repeats no finished request", async () => {
    const createRun = () => {
      const llm = new ScriptedLLM(callToolOnce);
      const agent = new Agent(llm, { tools: [createTool(() => "ok", { readOnly: true })] });
      const graph = buildGraph(Object.fromEntries([..."abc"].map((name) => [name, createAgentNode(agent, name)])));
      return { llm, runGraph: (checkpoint) => graph.run({ log: [] }, { checkpoint }) };
    };
    const checkpoint = createCheckpointPath();
    const expectedState = { log: ["a done", "b done", "c done"] };
    expect(await createRun().runGraph(checkpoint)).toEqual(expectedState);
    const lines = readFileSync(checkpoint, "utf8").split(/(?<=\n)/);
    for (let lineCount = 1; lineCount <= lines.length; lineCount++) {
      const prefix = lines.slice(0, lineCount).join("");
      writeFileSync(checkpoint, prefix);
      const { llm, runGraph } = createRun();
      expect(await runGraph(checkpoint)).toEqual(expectedState);
      expect(llm.requests).toHaveLength(6 - (prefix.split('"turn_finished"').length - 1));
    }
  });

  test("after a node fails, its finished sibling does not run again", async () => {
    const checkpoint = createCheckpointPath();
    const firstNode = vi.fn(() => ({ log: ["first"], draft: undefined }));
    const secondNode = vi.fn(() => ({ log: ["second"] }));
    secondNode.mockImplementationOnce(async () => {
      await waitUntil(() => expect(readFileSync(checkpoint, "utf8")).toContain("node_finished"));
      throw new Error("offline");
    });
    const runGraph = () =>
      buildGraph({ first: firstNode, second: secondNode }, { isParallel: true }).run({ draft: "old" }, { checkpoint });
    await expect(runGraph()).rejects.toThrow("offline");
    expect(await runGraph()).toEqual({ log: ["first", "second"], draft: undefined });
    expect(firstNode).toHaveBeenCalledOnce();
  });

  test("a runAgent under an interrupted node returns its stored answer", async () => {
    const submitTool = createTool(() => "accepted");
    const llm = new ScriptedLLM([{ toolCalls: [{ name: "act", arguments: { total: 7 } }] }]);
    const publishResult = vi.fn().mockRejectedValueOnce(new Error("offline"));
    const runExtractNode = async (_state, parent) => {
      const { submitted } = await runAgent({
        prompt: "Extract.",
        llm,
        tools: [submitTool],
        submitTool: submitTool,
        parent,
      });
      await publishResult();
      return submitted;
    };
    const checkpoint = createCheckpointPath();
    await expect(buildGraph({ extract: runExtractNode }).run({}, { checkpoint })).rejects.toThrow("offline");
    expect(await buildGraph({ extract: runExtractNode }).run({}, { checkpoint })).toEqual({ total: 7 });
    expect(llm.requests).toHaveLength(1);
  });

  test("each iteration of a loop is stored separately", async () => {
    const checkpoint = createCheckpointPath();
    const increment = vi.fn(({ count }) => ({ count: count + 1 }));
    const graph = new Graph()
      .add("increment", increment, { start: true })
      .connect("increment", "increment", { loop: true, when: ({ count }) => count < 5 })
      .build();
    await expect(graph.run({ count: 0 }, { checkpoint, maxSteps: 3 })).rejects.toThrow("maxSteps");
    expect(await graph.run({ count: 0 }, { checkpoint })).toEqual({ count: 5 });
    expect(increment).toHaveBeenCalledTimes(5);
  });

  test.each([
    ["an update", {}, () => ({ rows: [{ at: new Date() }] }), "state.rows[0].at is a Date"],
    ["the initial state", { index: { byId: new Map() } }, () => {}, "state.index.byId is a Map"],
    ["an edit in place", { rows: [] }, ({ rows }) => void rows.push(1), "not extensible"],
  ])("%s that the journal cannot hold is rejected", async (_, initialState, node, message) => {
    await expect(buildGraph({ node }).run(initialState, { checkpoint: createCheckpointPath() })).rejects.toThrow(
      message,
    );
  });

  test("the checkpoint of another graph or initial state is rejected", async () => {
    const checkpoint = createCheckpointPath();
    const node = () => {};
    await buildGraph({ a: node }).run({ id: 1 }, { checkpoint });
    await expect(buildGraph({ a: node }).run({ id: 2 }, { checkpoint })).rejects.toMatchObject({
      reason: "other_task",
    });
    await expect(buildGraph({ b: node }).run({ id: 1 }, { checkpoint })).rejects.toThrow("a different graph");
  });

  test("a checkpoint of another version is rejected, or replaced under redo", async () => {
    const checkpoint = createCheckpointPath();
    const runGraph = (total, options) => buildGraph({ a: () => ({ total }) }).run({}, { checkpoint, ...options });
    await runGraph(1);
    await expect(runGraph(2, { version: 2 })).rejects.toMatchObject({ reason: "other_task", differences: ["version"] });
    expect(await runGraph(2, { version: 2, redo: "changed" })).toEqual({ total: 2 });
    expect(await runGraph(3, { version: "2" })).toEqual({ total: 2 });
    await expect(runGraph(3, { version: {} })).rejects.toThrow("version must be a string or a number");
  });

  test("a join runs again when a condition selects another branch on resume", async () => {
    const checkpoint = createCheckpointPath();
    const runGraph = (branchName) => {
      const graph = new Graph().add("start", () => {}, { start: true });
      graph.add("join", ({ branch }) => ({ summary: `after ${branch}` }));
      for (const branch of ["left", "right"]) {
        graph.add(branch, () => ({ branch })).connect(branch, "join");
        graph.connect("start", branch, { when: () => branch === branchName });
      }
      return graph.build().run({}, { checkpoint });
    };
    await runGraph("left");
    expect(await runGraph("right")).toEqual({ branch: "right", summary: "after right" });
  });

  test("a stored answer whose file has changed is stale, unless redo is set", async () => {
    const cwd = createTempDirectory({ "license.txt": "MIT" });
    const readReply = { toolCalls: [{ name: "Read", arguments: { file_path: "license.txt" } }] };
    const llm = new ScriptedLLM(({ messages }) =>
      messages.at(-1).role === "tool" ? messages.at(-1).content : readReply,
    );
    const graph = buildGraph({ read: createAgentNode(new Agent(llm, { tools: builtinTools({ cwd }) }), "read") });
    const checkpoint = createCheckpointPath();
    await graph.run({}, { checkpoint });
    writeFileSync(join(cwd, "license.txt"), "Apache");
    const staleError = { reason: "stale", message: expect.stringContaining("license.txt") };
    await expect(graph.run({}, { checkpoint })).rejects.toMatchObject(staleError);
    expect((await graph.run({}, { checkpoint, redo: "none" })).log[0]).toContain("MIT");
    expect((await graph.run({}, { checkpoint, redo: "changed" })).log[0]).toContain("Apache");
  });

  test.each([
    ["a later node without an agent", "writer", false],
    ["the node of the agent", "reader", true],
    ["a sibling that started before the read", "sibling", true],
  ])("a file change during %s (%s) makes the checkpoint stale: %s", async (_name, changingNode, isStale) => {
    const cwd = createTempDirectory({ "license.txt": "MIT" });
    const llm = new ScriptedLLM([{ toolCalls: [{ name: "Read", arguments: { file_path: "license.txt" } }] }, "MIT"]);
    const changeFile = (name) => void (name === changingNode && writeFileSync(join(cwd, "license.txt"), "Apache"));
    const runReader = async (_state, parent) => {
      await new Agent(llm, { tools: builtinTools({ cwd }) }).run("Read it.", { parent });
      changeFile("reader");
      // A change within the resolution of file timestamps would count for the next node.
      await sleep(60);
    };
    const runSibling = async () => {
      await waitUntil(() => expect(llm.requests).toHaveLength(2));
      changeFile("sibling");
    };
    const graph = new Graph().add("reader", runReader, { start: true });
    graph.add("writer", () => changeFile("writer")).connect("reader", "writer");
    if (changingNode === "sibling") graph.add("sibling", runSibling, { start: true });
    const checkpoint = createCheckpointPath();
    await graph.build().run({}, { checkpoint });
    const outcome = await graph
      .build()
      .run({}, { checkpoint })
      .catch((error) => error.reason);
    expect(outcome).toEqual(isStale ? "stale" : {});
  });

  test.each([false, true])("an approval suspends the run after the siblings finish (nested: %s)", async (isNested) => {
    const runRefund = vi.fn(() => "refunded");
    const llm = new ScriptedLLM(callToolOnce);
    const agent = new Agent(llm, { tools: [createTool(runRefund, { needsApproval: true })] });
    const innerGraph = buildGraph({ pay: createAgentNode(agent, "pay") });
    const pay = isNested ? (_state, context) => innerGraph.run({}, { parent: context }) : createAgentNode(agent, "pay");
    const sibling = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 30, { log: ["sibling"] })));
    const graph = buildGraph({ pay, sibling }, { isParallel: true });
    const checkpoint = createCheckpointPath();

    const error = await getRejection(graph.run({}, { checkpoint }));
    expect(error).toBeInstanceOf(AgentApprovalError);
    expect(runRefund).not.toHaveBeenCalled();
    await expect(graph.run({}, { checkpoint, approvals: { unknown: true } })).rejects.toThrow("unknown callId");
    const approvals = { [error.pending[0].callId]: true };
    expect(await graph.run({}, { checkpoint, approvals })).toEqual({ log: ["pay done", "sibling"] });
    expect([runRefund.mock.calls.length, sibling.mock.calls.length, llm.requests.length]).toEqual([1, 1, 2]);
  });
});

describe("DeepResearch", () => {
  test("a rate-limited request is retried", async () => {
    const research = vi.fn(() => "found").mockReturnValueOnce({ fault: "rate_limit", retryAfterMs: 1 });
    const { findings } = await new DeepResearch(new ScriptedLLM(createResearchScript({ plan: ["a"], research }))).run(
      "Why?",
    );
    expect(findings).toMatchObject([{ status: "ok", answer: "found" }]);
    expect(research).toHaveBeenCalledTimes(2);
  });

  test("a resumed run continues an interrupted researcher, restarts one without an answer, and keeps the rest", async () => {
    let isFailing = true;
    const failures = { interrupted: { fault: "server" }, empty: "" };
    const research = (question, results) =>
      results.length ? ((isFailing ? failures[question] : undefined) ?? "found") : TOOL_REPLY;
    const llm = new ScriptedLLM(createResearchScript({ plan: ["finished", "interrupted", "empty"], research }));
    const checkpoint = createCheckpointPath();
    const runResearch = (query = "Why?", version = undefined) =>
      new DeepResearch(llm, { tools: [createTool(() => "ok")] }).run(query, { checkpoint, version });

    await expect(runResearch()).rejects.toThrow("2 of 3 researchers failed");
    expect(llm.requests).toHaveLength(7);
    isFailing = false;
    const result = await runResearch();
    expect(result.findings.map(({ answer }) => answer)).toEqual(["found", "found", "found"]);
    // One request for the interrupted researcher, two for the restarted one, and one for the writer.
    expect(llm.requests).toHaveLength(11);
    expect(await runResearch()).toEqual(result);
    expect(llm.requests).toHaveLength(11);
    await expect(runResearch("How?")).rejects.toMatchObject({ reason: "other_task" });
    await expect(runResearch("Why?", 2)).rejects.toMatchObject({ reason: "other_task", differences: ["version"] });
  });

  test("a researcher's approval suspends the run", async () => {
    const runTool = vi.fn(() => "ok");
    const research = (_question, results) => (results.length ? "found" : TOOL_REPLY);
    const llm = new ScriptedLLM(createResearchScript({ plan: ["a"], research }));
    const deepResearch = new DeepResearch(llm, { tools: [createTool(runTool, { needsApproval: true })] });
    const checkpoint = createCheckpointPath();
    const { pending } = await getRejection(deepResearch.run("Why?", { checkpoint }));
    const { findings } = await deepResearch.run("Why?", { checkpoint, approvals: { [pending[0].callId]: true } });
    expect([findings[0].answer, runTool.mock.calls.length, llm.requests.length]).toEqual(["found", 1, 4]);
  });
});
