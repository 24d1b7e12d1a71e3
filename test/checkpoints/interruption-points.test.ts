import { writeFileSync } from "node:fs";
import { ConfigurationError, ModelPool, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import {
  BACKENDS,
  countReplies,
  createCall,
  createCallReply,
  createFixture,
  createKeepReply,
  createSubmitReply,
  FALLBACK_CONFIG,
  getToolResults,
  getUserText,
} from "../conformance/suite.ts";
import { setUpFixture } from "../run/native-fixture.ts";
import { useFakeTimers } from "../support/fake-timers.ts";
import { createCheckpointPath, readLines, readRecords } from "./support.ts";

const PIECES = ["one", "two", "three", "four", "five"];
const FAULT_REPLIES = [
  [{ fault: "server", text: "Half a rep" }, { fault: "rate_limit" }],
  ["Done."],
  [{ fault: "context_length" }],
  [{ text: "It goes on and", finishReason: "length" }],
  [{ fault: "auth" }],
];

/** Requests the first piece that has no result in the transcript, so lost progress causes a repeated call. */
function createSuccessReply({ messages }) {
  const piece = PIECES.find((name) => !JSON.stringify(messages).includes(`kept ${name}`));
  return piece ? createKeepReply(piece) : createSubmitReply("right");
}

/** Sets up a run with an outage, a nudge, both resets and a fallback. */
const setUpFaultyRun = () =>
  setUpFixture([
    ...PIECES.flatMap((piece, index) => [createKeepReply(piece), ...FAULT_REPLIES[index]]),
    createSubmitReply("right"),
  ]);

async function recordFaultyRun() {
  const checkpoint = createCheckpointPath();
  await (await setUpFaultyRun()).run({ checkpoint, fallback: FALLBACK_CONFIG });
  return readLines(checkpoint);
}

/** Writes the checkpoint that a kill after the first `lineCount` lines would leave. */
function writeTruncatedCheckpoint(lines, lineCount) {
  const checkpoint = createCheckpointPath();
  writeFileSync(checkpoint, `${lines.slice(0, lineCount).join("\n")}\n`);
  return checkpoint;
}

/** Asserts that each piece was stored once, and requested again only after an interrupted handler. */
function expectNoLostProgress(checkpoint, result) {
  const records = readRecords(checkpoint);
  const requestedCalls = records.flatMap(({ response }) => response?.toolCalls ?? []);
  const interruptedRecords = records.filter(({ failure }) => failure === "interrupted");
  expect(result).toMatchObject({ submitted: { answer: "right" }, state: { pieces: PIECES } });
  expect(requestedCalls).toHaveLength(PIECES.length + 1 + interruptedRecords.length);
}

test("a kill after any record loses no progress, with a still-failing first candidate and a second stop", async () => {
  const lines = await recordFaultyRun();
  const { run, server } = await setUpFixture((request) =>
    request.model === "first" ? { fault: "auth" } : createSuccessReply(request),
  );
  async function expectResumable(_line, lineIndex) {
    const checkpoint = writeTruncatedCheckpoint(lines, lineIndex + 1);
    await run({ checkpoint }).catch((error) => expect(error.kind).toBe("auth"));
    expectNoLostProgress(checkpoint, await run({ checkpoint, fallback: FALLBACK_CONFIG }));
  }
  await Promise.all(lines.map(expectResumable));
  expect(server.errors).toEqual([]);
});

test.each(BACKENDS)("$name resumes after a wait, a nudge, a reset and a fallback", async ({ harness, model }) => {
  const lines = await recordFaultyRun();
  const server = await startModelServer(createSuccessReply);
  onTestFinished(() => server.close());
  const { run } = createFixture(server, { harness, model });
  for (const type of ["waiting", "prompted", "reset", "fallback"]) {
    const checkpoint = writeTruncatedCheckpoint(lines, lines.findIndex((line) => JSON.parse(line).type === type) + 1);
    expectNoLostProgress(checkpoint, await run({ checkpoint }));
  }
  expect(server.errors).toEqual([]);
});

test("an abort at any event loses no progress", async () => {
  const referenceFixture = await setUpFaultyRun();
  await referenceFixture.run({ fallback: FALLBACK_CONFIG });
  const { run, server } = await setUpFixture(createSuccessReply);
  async function expectResumable(_event, eventIndex) {
    const checkpoint = createCheckpointPath();
    const abortController = new AbortController();
    let remainingEvents = eventIndex + 1;
    const onEvent = () => --remainingEvents === 0 && abortController.abort();
    await (await setUpFaultyRun())
      .run({ checkpoint, fallback: FALLBACK_CONFIG, signal: abortController.signal, onEvent })
      .catch((error) => expect(error).toBe(abortController.signal.reason));
    expect(abortController.signal.aborted).toBe(true);
    expectNoLostProgress(checkpoint, await run({ checkpoint }));
  }
  await Promise.all(referenceFixture.events.map(expectResumable));
  expect(server.errors).toEqual([]);
});

test("a result that the protocol cannot encode is replaced by a note", async () => {
  const checkpoint = createCheckpointPath();
  const audioBlock = { type: "document", mediaType: "audio/wav", data: "AAAA" };
  const listenTool = tool({
    name: "listen",
    description: "Listen.",
    input: { type: "object" },
    run: () => [audioBlock],
  });
  const { run, requests } = await setUpFixture([
    createKeepReply("one"),
    createCallReply(createCall("listen")),
    createSubmitReply("right"),
  ]);

  expect((await run({ checkpoint, tools: [listenTool] })).state.pieces).toEqual(["one"]);
  expect(getToolResults(requests[2])).toEqual(["kept one", expect.stringContaining("audio/wav")]);
});

test("after a missing key or an outage, the transcript is valid for another model and other tools", async () => {
  const checkpoint = createCheckpointPath();
  const extraTool = tool({ name: "extra", description: "Extra.", input: { type: "object" }, run: () => "ok" });
  const script = [
    { ...createCallReply(createCall("extra")), thinking: "Hm." },
    { fault: "server" },
    createSubmitReply("right"),
  ];
  const { run, getRunError, requests, server } = await setUpFixture(script);
  const waitLimitError = await getRunError({ checkpoint, tools: [extraTool], limits: { maxTotalWaitMs: 0 } });
  expect(waitLimitError).toMatchObject({ name: "AgentWaitError", progress: { turns: 2 } });
  expect(await getRunError({ checkpoint, env: { GROQ_BASE_URL: server.url } })).toBeInstanceOf(ConfigurationError);
  const pool = new ModelPool([{ harness: "native", model: "gemini/gemini-3-pro" }]);
  expect(await run({ checkpoint, pool })).toMatchObject({ turns: 2, usageComplete: true });
  expect([countReplies(requests[2]), server.errors]).toEqual([1, []]);
});

test.each([
  [30, "28 turns left"],
  [Infinity, "any number of turns left"],
])("a model that did not submit on its last turn is notified that maxTurns is now %d", async (maxTurns, sentText) => {
  const checkpoint = createCheckpointPath();
  const { run, getRunError, requests } = await setUpFixture([
    createKeepReply("one"),
    "I am out of turns.",
    createSubmitReply("right"),
  ]);
  expect(await getRunError({ checkpoint, maxTurns: 2 })).toMatchObject({ reason: "maxTurns" });
  await run({ checkpoint, maxTurns });
  expect(getUserText(requests[2])).toMatch(new RegExp(`${sentText}.*no call of submit`, "s"));
});

test("a run that timed out in a handler resumes with a new timeout, and the model is notified", async () => {
  const checkpoint = createCheckpointPath();
  useFakeTimers("setTimeout", "clearTimeout");
  const exceedWallTime = () => new Promise(() => vi.advanceTimersByTime(180 * 60_000));
  const tools = [tool({ name: "hang", description: "Hang.", input: { type: "object" }, run: exceedWallTime })];
  const fixture = await setUpFixture([
    createKeepReply("one"),
    createCallReply(createCall("hang")),
    createSubmitReply("right"),
  ]);
  expect(await fixture.getRunError({ checkpoint, tools })).toMatchObject({ name: "AgentTimeoutError" });
  expect(await fixture.run({ checkpoint, tools })).toMatchObject({ turns: 3, state: { pieces: ["one"] } });
  expect(getToolResults(fixture.requests[2])).toEqual(["kept one", expect.stringContaining("interrupted")]);
});
