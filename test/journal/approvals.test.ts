import { existsSync } from "node:fs";
import { Agent, AgentApprovalError, ConfigurationError, loadSession, runAgent, saveSession } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { Graph } from "anyharness/workflows";
import { expect, test } from "vitest";
import { z } from "zod";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { createCheckpointPath } from "../checkpoints/support.ts";
import { describeEachBackend } from "../conformance/suite.ts";
import { getRejection } from "../support/async.ts";
import { getResultContents, submitTool } from "./support.ts";

function createRefundTool() {
  const refunds = [];
  const refund = createStubTool("refund", ({ amount }) => refunds.push(amount) && `refunded ${amount}`, {
    input: z.object({ amount: z.number().positive() }),
    needsApproval: async ({ amount }) => amount > 10,
  });
  return { refund, refunds };
}

const createRefundReply = (...amounts) => createCallReply(...amounts.map((amount) => ["refund", { amount }]));
const createApprovals = ({ pending }, decision = true) =>
  Object.fromEntries(pending.map(({ callId }) => [callId, decision]));

function createTask(script) {
  const { refund, refunds } = createRefundTool();
  const llm = new ScriptedLLM(script);
  const checkpoint = createCheckpointPath();
  const runTask = (options) =>
    runAgent({ prompt: "Refund.", tools: [refund, submitTool], submitTool, llm, checkpoint, ...options });
  return { runTask, refunds, llm, checkpoint };
}

describeEachBackend((setUpFixture) => {
  test("a run stops before the call, and continues after its approval with no model call repeated", async () => {
    const { refund, refunds } = createRefundTool();
    const { run, getRunError, requests } = await setUpFixture([
      createRefundReply(5, 50),
      createCallReply(["submit", { answer: "right" }]),
    ]);
    const options = { tools: [refund], checkpoint: createCheckpointPath() };
    const error = await getRunError(options);
    expect(error).toBeInstanceOf(AgentApprovalError);
    expect(error.pending).toEqual([{ callId: expect.any(String), name: "refund", arguments: { amount: 50 } }]);
    expect([refunds, existsSync(`${options.checkpoint}.lock`)]).toEqual([[5], false]);

    expect(await run({ ...options, approvals: createApprovals(error) })).toMatchObject({
      turns: 2,
      usageComplete: true,
    });
    expect([refunds, requests.length]).toEqual([[5, 50], 2]);
  });
});

test.each([
  [false, [], /not approved/],
  [{ reason: "Too much" }, [], /not approved.*Too much/],
  [{ arguments: { amount: 20 } }, [20], /edited arguments: \{"amount":20\}.*refunded 20/s],
])("the model receives the decision %j", async (decision, expectedRefunds, expectedResult) => {
  const { runTask, refunds, llm } = createTask([createRefundReply(50), createCallReply("submit")]);
  await runTask({ approvals: createApprovals(await getRejection(runTask()), decision) });
  expect(refunds).toEqual(expectedRefunds);
  expect(getResultContents(llm.requests[1])).toEqual([expect.stringMatching(expectedResult)]);
});

test("an unknown callId, a malformed decision and invalid edited arguments leave the call pending", async () => {
  const { runTask, refunds } = createTask([createRefundReply(50), createCallReply("submit")]);
  const error = await getRejection(runTask());
  for (const approvals of [
    { other: true },
    createApprovals(error, "yes"),
    createApprovals(error, { arguments: { amount: -1 } }),
  ]) {
    await expect(runTask({ approvals })).rejects.toThrow(ConfigurationError);
  }
  expect((await getRejection(runTask())).pending).toEqual(error.pending);
  expect(refunds).toEqual([]);
});

test("all calls of a reply are listed together, and run in order", async () => {
  const { runTask, refunds } = createTask([createRefundReply(50, 5, 60), createCallReply("submit")]);
  const { pending } = await getRejection(runTask());
  expect(pending.map((call) => call.arguments.amount)).toEqual([50, 60]);
  expect((await getRejection(runTask({ approvals: { [pending[1].callId]: true } }))).pending).toEqual([pending[0]]);
  expect(refunds).toEqual([]);
  await runTask({ approvals: { [pending[0].callId]: true } });
  expect(refunds).toEqual([50, 5, 60]);
});

test("a decision applies once, also if a later call has the same id", async () => {
  const reply = { toolCalls: [{ id: "call_0", name: "refund", arguments: { amount: 50 } }] };
  const { runTask, refunds } = createTask([reply, { fault: "context_length" }, reply, createCallReply("submit")]);
  const approvals = createApprovals(await getRejection(runTask()));
  const secondError = await getRejection(runTask({ approvals }));
  expect((await getRejection(runTask({ approvals }))).pending).toEqual(secondError.pending);
  expect(refunds).toEqual([50]);
  await expect(runTask({ approvals: { call_0: false } })).rejects.toThrow(/already has/);
  await runTask({ approvals: createApprovals(secondError) });
  expect(refunds).toEqual([50, 50]);
});

test("a suspension keeps the recovery counters", async () => {
  const { runTask } = createTask(["Done.", "Done.", createRefundReply(50), "Done."]);
  const error = await getRejection(runTask({ approvals: createApprovals(await getRejection(runTask())) }));
  expect(error).toMatchObject({ reason: "maxNudges", progress: { turns: 4 } });
});

test("without a checkpoint, runAgent rejects before any request", async () => {
  const { runTask, llm } = createTask([createRefundReply(50)]);
  await expect(runTask({ checkpoint: undefined })).rejects.toThrow(/needs a checkpoint/);
  expect(llm.requests).toEqual([]);
});

function createBillingAgent() {
  const { refund, refunds } = createRefundTool();
  const llm = new ScriptedLLM((request) =>
    getResultContents(request).length === 0 ? createRefundReply(Number(request.messages[0].content)) : "Refunded.",
  );
  return { agent: new Agent(llm, { tools: [refund] }), refunds, llm };
}

test("an Agent continues from a saved session, through a sub-agent", async () => {
  const billingFixture = createBillingAgent();
  const llm = new ScriptedLLM([createCallReply(["billing", { task: "50" }]), "Done."]);
  const agent = new Agent(llm, { tools: [billingFixture.agent.asTool({ name: "billing", description: "Billing." })] });
  const error = await getRejection(agent.run("Refund."));
  const path = createCheckpointPath();
  await saveSession(path, error.progress);

  const result = await agent.run([], { from: await loadSession(path), approvals: createApprovals(error) });
  expect(result).toMatchObject({ output: "Done.", turns: 2 });
  expect(result).not.toHaveProperty("journal");
  expect([billingFixture.refunds, billingFixture.llm.requests.length, getResultContents(result)]).toEqual([
    [50],
    2,
    ["Refunded."],
  ]);
});

test("concurrent children finish or suspend before their parent does", async () => {
  const billingFixture = createBillingAgent();
  const refundConcurrently = (_input, ctx) =>
    Promise.all(["50", "5", "60"].map((amount) => billingFixture.agent.run(amount, { parent: ctx }))).then(() => "ok");
  const { runTask } = createTask([createCallReply("refund_all"), createCallReply("submit")]);
  const tools = [createStubTool("refund_all", refundConcurrently, { resumable: true }), submitTool];
  const error = await getRejection(runTask({ tools }));
  expect(new Set(error.pending.map(({ callId }) => callId)).size).toBe(2);
  await runTask({ tools, approvals: createApprovals(error) });
  expect([billingFixture.refunds.toSorted(), billingFixture.llm.requests.length]).toEqual([[5, 50, 60], 6]);
});

test("a tool whose sub-agent needs approval must be resumable", async () => {
  const billingFixture = createBillingAgent();
  const { runTask } = createTask([createCallReply("delegate")]);
  const tools = [
    createStubTool("delegate", (_input, ctx) => billingFixture.agent.run("50", { parent: ctx })),
    submitTool,
  ];
  await expect(runTask({ tools })).rejects.toThrow(/resumable: true/);
});

test.each([
  ["rejects them once", () => false],
  ["throws once", () => JSON.parse("{")],
])("a call whose schema %s gets an error result, and does not run unapproved", async (_name, validateFirst) => {
  let validationCount = 0;
  const validateInput = async (value) =>
    validationCount++ > 0 || validateFirst() ? { value } : { issues: [{ message: "no such order" }] };
  const jsonSchema = { input: () => ({ type: "object" }), output: () => ({ type: "object" }) };
  const input = { "~standard": { version: 1, vendor: "test", validate: validateInput, jsonSchema } };
  let callCount = 0;
  const refund = createStubTool("refund", () => callCount++, { input, needsApproval: true });
  const { runTask, llm } = createTask([createCallReply("refund"), createCallReply("submit")]);
  await runTask({ tools: [refund, submitTool] });
  expect(callCount).toBe(0);
  expect(llm.requests[1].messages.at(-1)).toMatchObject({ isError: true });
});

test("a graph without a checkpoint throws ConfigurationError for a call that needs approval", async () => {
  const agent = new Agent(new ScriptedLLM([createRefundReply(50)]), { tools: [createRefundTool().refund] });
  const graph = new Graph().add("refund", (_state, parent) => agent.run("Refund.", { parent }), { start: true });
  expect(await getRejection(graph.build().run({}))).toMatchObject({ name: "ConfigurationError", option: "checkpoint" });
});

test("each continuation of one Agent progress gives the handler the same callId", async () => {
  const callIds = [];
  const payTool = createStubTool("pay", (_input, { callId }) => callIds.push(callId), { needsApproval: true });
  const agent = new Agent(new ScriptedLLM([createCallReply("pay"), "Paid.", "Paid."]), { tools: [payTool] });
  const error = await getRejection(agent.run("Pay."));
  const options = { from: error.progress, approvals: createApprovals(error) };
  await agent.run([], options);
  await agent.run([], options);
  expect(callIds).toEqual(Array(2).fill(error.pending[0].callId));
});
