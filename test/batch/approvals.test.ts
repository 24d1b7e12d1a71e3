import { join } from "node:path";
import { decideApprovals, listApprovals, runAgent, tool } from "anyharness";
import { expect, test, vi } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createItems, getPrompt, readResults, setUpBatch, submit } from "./support.ts";
import "./disable-pacing.ts";

/** Every item's call has the id `call`. The item `small` needs no approval. The answer is the tool's result. */
async function setUpRefunds() {
  const batch = await setUpBatch((request) => {
    const toolResult = request.messages.find(({ role }) => role === "tool");
    if (toolResult) return { toolCalls: [{ name: "submit", arguments: { echo: toolResult.content } }] };
    return {
      toolCalls: [{ id: "call", name: "refund", arguments: { amount: getPrompt(request) === "About small" ? 1 : 50 } }],
    };
  });
  const runRefund = vi.fn(({ amount }) => `Refunded ${amount}`);
  const input = { type: "object", properties: { amount: { type: "number" } }, required: ["amount"] };
  const refundTool = tool({
    name: "refund",
    description: "Refund.",
    input,
    needsApproval: ({ amount }) => amount > 20,
    run: runRefund,
  });
  const taskOptions = { tools: [refundTool, submit] };
  return { ...batch, taskOptions, runRefund, run: (items, options) => batch.run(items, { taskOptions, ...options }) };
}

const PENDING_CALL = { callId: "call", name: "refund", arguments: { amount: 50 } };

test("an item awaits approval while the others continue, and a decision applies to that item only", async () => {
  const { run, out, server, runRefund } = await setUpRefunds();
  const items = createItems("a", "b", "c", 4, "small");
  for (const skipped of [0, 1]) {
    expect(await run(items, { concurrency: 1 })).toMatchObject({
      done: 1,
      skipped,
      failed: 0,
      awaitingApproval: 4,
      unfinished: 0,
    });
    expect(readResults(out)[0]).toMatchObject({
      status: "awaiting_approval",
      pending: [PENDING_CALL],
      turns: 1,
      costUsd: expect.any(Number),
    });
    expect(server.requests).toHaveLength(6);
  }

  await decideApprovals({ out }, { a: { call: true } });
  expect(await listApprovals({ out })).toEqual(["b", "c", 4].map((id) => ({ id, ...PENDING_CALL })));
  const approvals = { b: { call: { reason: "Too late" } }, 4: { call: { arguments: { amount: 30 } } } };
  for (const skipped of [1, 4])
    expect(await run(items, { approvals })).toMatchObject({ done: 4, skipped, awaitingApproval: 1 });
  expect(readResults(out).map(({ submitted }) => submitted?.echo)).toEqual([
    "Refunded 50",
    expect.stringContaining("Too late"),
    undefined,
    expect.stringContaining("Refunded 30"),
    "Refunded 1",
  ]);
  expect(runRefund).toHaveBeenCalledTimes(3);
  expect(server.requests).toHaveLength(9);
});

test.each([
  [{ missing: { call: true } }, 'item "missing" does not exist'],
  [{ b: { other: true } }, "unknown callId"],
  [{ b: true }, "a decision for each callId of that item"],
  [{ b: { call: "yes" } }, "true, false, { reason } or { arguments }"],
])("approvals with %j record nothing", async (invalidApprovals, message) => {
  const { run, out } = await setUpRefunds();
  await run(createItems("a", "b"));
  await expect(run(createItems("a", "b"), { approvals: { a: { call: true }, ...invalidApprovals } })).rejects.toThrow(
    message,
  );
  expect(await listApprovals({ out })).toHaveLength(2);
});

test("a recorded decision does not carry over to the new run of a changed item", async () => {
  const { run, out, taskOptions, runRefund } = await setUpRefunds();
  await run(createItems("a"));
  await decideApprovals({ out }, { a: { call: true } });
  expect(await run(createItems("a"), { taskOptions: { ...taskOptions, version: 2 } })).toMatchObject({
    awaitingApproval: 1,
  });
  expect(runRefund).not.toHaveBeenCalled();
});

test("invalid edited arguments never reach the tool", async () => {
  const { run, runRefund } = await setUpRefunds();
  await run(createItems("a"));
  await run(createItems("a"), { approvals: { a: { call: { arguments: { amount: "all" } } } } });
  expect(runRefund).not.toHaveBeenCalled();
});

test("the functions also decide for the checkpoint of one run", async () => {
  const { task, taskOptions } = await setUpRefunds();
  const checkpoint = join(createTempDirectory(), "run.jsonl");
  const options = { ...task({ id: "a" }, taskOptions), checkpoint };
  await expect(runAgent(options)).rejects.toMatchObject({ name: "AgentApprovalError" });
  expect(await listApprovals({ checkpoint })).toEqual([PENDING_CALL]);
  await decideApprovals({ checkpoint }, { call: true });
  await expect(decideApprovals({ checkpoint }, { call: false })).rejects.toThrow("differs from the decision");
  expect((await runAgent(options)).submitted).toEqual({ echo: "Refunded 50" });
});
