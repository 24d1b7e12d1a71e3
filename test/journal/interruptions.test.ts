import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, runAgent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { Graph } from "anyharness/workflows";
import { expect, test, vi } from "vitest";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { getRejection } from "../support/async.ts";
import { useFakeTimers } from "../support/fake-timers.ts";
import { createTempDirectory } from "../support/files.ts";
import { createMemoryCheckpoint, getResultContents, submitTool } from "./support.ts";

const readReply = createCallReply(["Read", { file_path: "LICENSE" }]);

/** Runs a task that reads LICENSE, then aborts it in a call with side effects, after `onCall` has run. */
async function interruptCall(onCall = (_editLicense) => {}) {
  const cwd = createTempDirectory({ LICENSE: "MIT" });
  const editLicense = () => writeFileSync(join(cwd, "LICENSE"), "Apache");
  const abortController = new AbortController();
  const deployTool = createStubTool("deploy", () => {
    onCall(editLicense);
    abortController.abort();
    return new Promise(() => {});
  });
  const replies = [readReply, createCallReply("deploy"), createCallReply("submit")];
  const llm = new ScriptedLLM((request) => replies[getResultContents(request).length]);
  const checkpoint = createMemoryCheckpoint();
  const task = { prompt: "Deploy.", tools: [deployTool, submitTool], submitTool, llm, cwd, checkpoint };
  await getRejection(runAgent({ ...task, signal: abortController.signal }));
  return { task, editLicense };
}

/** Truncates the journal as if the process had been killed in its last call, `ageMs` ago. */
function simulateKill({ storedJournal }, ageMs) {
  const endIndex = storedJournal.records.findLastIndex(({ type }) => type === "tool_finished");
  storedJournal.records = storedJournal.records
    .slice(0, endIndex)
    .map((record) => ({ ...record, at: record.at - ageMs }));
}

test("a change that an aborted call made does not make the checkpoint stale", async () => {
  const { task } = await interruptCall((editLicense) => editLicense());
  await sleep(50);
  expect(await runAgent(task)).toMatchObject({ turns: 3 });
});

test("a change after an aborted call makes the checkpoint stale", async () => {
  const { task, editLicense } = await interruptCall();
  await sleep(50);
  editLicense();
  expect(await getRejection(runAgent(task))).toMatchObject({ reason: "stale", differences: ["LICENSE"] });
});

test("a change long after the start of a killed call makes the checkpoint stale", async () => {
  const { task, editLicense } = await interruptCall();
  simulateKill(task.checkpoint, 60_000);
  editLicense();
  expect(await getRejection(runAgent(task))).toMatchObject({ reason: "stale", differences: ["LICENSE"] });
});

test("a change near the last heartbeat of a killed call does not make the checkpoint stale", async () => {
  useFakeTimers("setInterval", "clearInterval");
  const { task } = await interruptCall((editLicense) => {
    vi.advanceTimersByTime(5_000);
    editLicense();
  });
  expect(vi.getTimerCount()).toBe(0);
  simulateKill(task.checkpoint, 60_000);
  const heartbeat = task.checkpoint.storedJournal.records.at(-1);
  expect(heartbeat).toMatchObject({ type: "tool_running", name: "deploy" });
  heartbeat.at += 60_000;
  expect(await runAgent(task)).toMatchObject({ turns: 3 });
});

test("a change by a graph's own node does not make its checkpoint stale, and a later one does", async () => {
  const cwd = createTempDirectory({ LICENSE: "MIT" });
  const llm = new ScriptedLLM([readReply, createCallReply("submit")]);
  const task = { prompt: "Read.", tools: [submitTool], submitTool, llm, cwd };
  const graph = new Graph()
    .add("read", async (_state, parent) => ({ turns: (await runAgent({ ...task, parent })).turns }), { start: true })
    .add("write", () => writeFileSync(join(cwd, "LICENSE"), "MIT 2027"))
    .connect("read", "write")
    .build();
  const checkpoint = createMemoryCheckpoint();
  await graph.run({}, { checkpoint });
  expect(await graph.run({}, { checkpoint })).toEqual({ turns: 2 });
  writeFileSync(join(cwd, "LICENSE"), "Apache");
  expect(await getRejection(graph.run({}, { checkpoint }))).toMatchObject({ reason: "stale" });
});

test("an abort during a backoff adds no estimated charge", async () => {
  const usage = { promptTokens: 1, completionTokens: 0 };
  const llm = new ScriptedLLM([
    { fault: "rate_limit", retryAfterMs: 60_000 },
    { ...createCallReply("submit"), usage },
  ]);
  const prices = { scripted: { input: 1e6, output: 0 } };
  const task = {
    prompt: "Go.",
    tools: [submitTool],
    submitTool,
    llm,
    prices,
    checkpoint: createMemoryCheckpoint(),
  };
  const abortController = new AbortController();
  const onEvent = ({ type }) => type === "waiting" && abortController.abort();
  await getRejection(runAgent({ ...task, onEvent, signal: abortController.signal }));
  expect(await runAgent(task)).toMatchObject({ costUsd: 1, usageComplete: true });
});

test("an external change while an asTool agent runs makes the checkpoint stale", async () => {
  const cwd = createTempDirectory({ LICENSE: "MIT" });
  const childLLM = new ScriptedLLM(async () => {
    writeFileSync(join(cwd, "LICENSE"), "Apache");
    // File timestamps are coarse, and the submit call that follows has effects.
    await sleep(50);
    return "done";
  });
  const tools = [new Agent(childLLM).asTool({ name: "ask", description: "Asks." }), submitTool];
  const llm = new ScriptedLLM([readReply, createCallReply(["ask", { task: "Work." }]), createCallReply("submit")]);
  const task = { prompt: "Read.", tools, submitTool, llm, cwd, checkpoint: createMemoryCheckpoint() };
  await runAgent(task);
  expect(await getRejection(runAgent(task))).toMatchObject({ reason: "stale", differences: ["LICENSE"] });
});
