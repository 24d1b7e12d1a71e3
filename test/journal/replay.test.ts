import { Agent, runAgent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Journal } from "../../src/journal/journal.ts";
import { replayRecords } from "../../src/journal/run-state.ts";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { createMemoryCheckpoint, submitTool, truncateCheckpoint } from "./support.ts";

const STEP_KINDS = [
  "write",
  "read",
  "parallel",
  "reject",
  "text_only",
  "rate_limit",
  "truncated",
  "overflow",
  "delegate",
];
const stepKindsArbitrary = fc.array(fc.constantFrom(...STEP_KINDS), { minLength: 1, maxLength: 7, size: "max" });

/** Creates a task with one step for each of `stepKinds`. Its script is stateless, except that each fault occurs once. */
function createTask(stepKinds, hasFaults) {
  const effects = [];
  const faultedSteps = new Set();
  const completeStep = ({ step }, { state }) => {
    effects.push(step);
    state.steps = [...state.steps, step];
    return `completed <${step}>`;
  };
  const child = new Agent(
    new ScriptedLLM(({ messages }) => (messages.length === 1 ? createCallReply("read") : "Found.")),
    {
      tools: [createStubTool("read", () => "page", { readOnly: true })],
    },
  );
  const tools = [
    submitTool,
    createStubTool("write", completeStep),
    createStubTool("read", ({ step }) => `page ${step}`, { readOnly: true }),
    createStubTool("reject", () => Promise.reject(new Error("Rejected"))),
    child.asTool({ name: "delegate", description: "Delegate." }),
  ];
  const llm = new ScriptedLLM(({ messages }) => {
    const step = stepKinds.findIndex((_, index) => !JSON.stringify(messages).includes(`completed <${index}>`));
    if (step < 0) return createCallReply("submit");
    const kind = stepKinds[step];
    const writeCall = ["write", { step }];
    if (hasFaults && !faultedSteps.has(step)) {
      faultedSteps.add(step);
      if (kind === "text_only") return "Let me think.";
      if (kind === "rate_limit") return { fault: "rate_limit", retryAfterMs: 1 };
      if (kind === "truncated") return { text: "It goes on and", finishReason: "length" };
      if (kind === "overflow") return { fault: "context_length" };
    }
    if (kind === "parallel") return createCallReply(["read", { step }], ["read", { step: -step }], writeCall);
    if (kind === "delegate") return createCallReply(["delegate", { task: `Step ${step}` }], writeCall);
    return kind === "read" || kind === "reject"
      ? createCallReply([kind, { step }], writeCall)
      : createCallReply(writeCall);
  });
  const runTask = (checkpoint) =>
    runAgent({
      prompt: "Do each step.",
      tools,
      submitTool,
      state: { steps: [] },
      llm,
      checkpoint,
      context: { maxTokens: 1e5 },
    });
  return { runTask, effects, llm };
}

/** Serializes a `RunState` without its references to ancestors. */
function serializeState(state) {
  return JSON.stringify(state, (key, value) => {
    if (key === "parent" || key === "root" || key === "scope") return undefined;
    return value instanceof Map || value instanceof Set ? [...value] : value;
  });
}

test("replayed state equals live state after every event", async () => {
  const { record } = Journal.prototype;
  const recordSpy = vi.spyOn(Journal.prototype, "record");
  onTestFinished(() => recordSpy.mockRestore());

  const property = fc.asyncProperty(stepKindsArbitrary, async (stepKinds) => {
    const checkpoint = createMemoryCheckpoint();
    const snapshots = [];
    recordSpy.mockImplementation(function (event) {
      record.call(this, event);
      snapshots.push([checkpoint.storedJournal.records.length, serializeState(this.state.root)]);
    });
    await createTask(stepKinds, true).runTask(checkpoint);
    expect(snapshots.length).toBeGreaterThan(8);
    for (const [recordCount, liveState] of snapshots) {
      expect(
        serializeState(replayRecords(structuredClone(checkpoint.storedJournal.records.slice(0, recordCount)))),
      ).toBe(liveState);
    }
  });
  await fc.assert(property, { seed: 13, numRuns: 40 });
});

test("a kill at any record resumes to the same result, and repeats no finished effect", async () => {
  const property = fc.asyncProperty(stepKindsArbitrary, async (stepKinds) => {
    const checkpoint = createMemoryCheckpoint();
    const { submitted, state } = await createTask(stepKinds, true).runTask(checkpoint);
    const { records } = checkpoint.storedJournal;
    for (let recordCount = 0; recordCount <= records.length; recordCount++) {
      const finishedSteps = replayRecords(records.slice(0, recordCount)).toolState.state.steps ?? [];
      const { runTask, effects } = createTask(stepKinds, false);
      expect(await runTask(truncateCheckpoint(checkpoint, recordCount))).toMatchObject({ submitted, state });
      expect([...finishedSteps, ...effects]).toEqual(state.steps);
    }
  });
  await fc.assert(property, { seed: 13, numRuns: 25 });
});

test("under context.maxTokens, the first request after a kill equals the interrupted request", async () => {
  const tools = [submitTool, createStubTool("read", ({ page }) => `${page} ${"x".repeat(2000)}`, { readOnly: true })];
  function collectRequests(checkpoint, firstPage) {
    let page = firstPage;
    const llm = new ScriptedLLM(({ messages }) => ({
      ...(page < 24 ? createCallReply(["read", { page: page++ }]) : createCallReply("submit")),
      usage: { promptTokens: JSON.stringify(messages).length },
    }));
    return runAgent({
      prompt: "Read.",
      tools,
      submitTool,
      llm,
      checkpoint,
      context: { maxTokens: 12_000 },
    }).then(() => llm.requests);
  }
  const checkpoint = createMemoryCheckpoint();
  const requests = await collectRequests(checkpoint, 0);
  expect(requests[20].messages.length).toBeLessThan(20);
  for (const turn of [5, 14, 21]) {
    const recordCount =
      checkpoint.storedJournal.records.findIndex((record) => record.type === "turn_started" && record.turn === turn) +
      1;
    const [resumedRequest] = await collectRequests(truncateCheckpoint(checkpoint, recordCount), 24);
    expect(resumedRequest.messages).toEqual(requests[turn - 1].messages);
  }
});
