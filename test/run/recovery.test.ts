import { setTimeout as sleep } from "node:timers/promises";
import { createLLM, Fallback, ModelPool, parseModelPool, Retrying, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test, vi } from "vitest";
import { createCheckpointPath, runSumProcess } from "../checkpoints/support.ts";
import {
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  FALLBACK_CONFIG,
  repeatLastReply,
} from "../conformance/suite.ts";
import { skipWaits } from "../support/fake-timers.ts";
import { setUpFixture } from "./native-fixture.ts";

const createPool = (...ids) => new ModelPool(parseModelPool(ids.map((id) => `native:groq/${id}`).join()));
const createLLMOptions = (llm) => ({ llm, harness: undefined, model: undefined });
const getWaitDurations = (listener) =>
  listener.mock.calls.flatMap(([event]) => (event.type === "waiting" ? event.ms : []));

test("concurrent failures advance a pool by one candidate, permanently", async () => {
  const { run, requests } = await setUpFixture(({ model }) =>
    model === "a" ? { fault: "auth" } : createSubmitReply(model),
  );
  const pool = createPool("a", "b", "c");
  const results = await Promise.all(Array.from({ length: 8 }, () => run({ pool })));
  expect(new Set(results.map(({ submitted }) => submitted.answer))).toEqual(new Set(["b"]));
  requests.length = 0;
  await run({ pool });
  expect(requests.map(({ model }) => model)).toEqual(["b"]);
  expect(createPool("a", "b").current.model).toBe("groq/a");
});

test("an exhausted pool reports each candidate's failure reason", async () => {
  const { getRunError } = await setUpFixture(
    ({ model }) => ({ a: { fault: "auth" }, b: "Done.", c: { fault: "quota" } })[model],
  );
  const error = await getRunError({ pool: createPool("a", "b", "c") });
  expect(error.message).toMatch(/groq\/a: .*key.*\n.*groq\/b: .*maxNudges.*\n.*groq\/c: .*quota/);
  expect(error).toMatchObject({ name: "ProviderError", kind: "quota", progress: { turns: 5 } });
});

test("waits and failed requests do not count as working time", async () => {
  const onEvent = skipWaits();
  function createDelayedFault() {
    vi.advanceTimersByTime(700);
    return { fault: "server" };
  }
  const replies = [
    createDelayedFault,
    createDelayedFault,
    createDelayedFault,
    () => ({ fault: "rate_limit", retryAfterMs: 2000 }),
    () => createSubmitReply("right"),
  ];
  const { run } = await setUpFixture([]);
  const llm = new ScriptedLLM(() => replies.shift()());
  expect((await run({ ...createLLMOptions(llm), limits: { wallMs: 1900 }, onEvent })).turns).toBe(1);
});

test("backoff grows up to maxBackoffMs, and a vendor may request a longer delay", async () => {
  const onEvent = vi.fn(skipWaits());
  const { getRunError } = await setUpFixture(
    repeatLastReply(
      { fault: "server" },
      { fault: "server" },
      { fault: "server" },
      { fault: "rate_limit", retryAfterMs: 13 * 3_600_000 },
    ),
  );
  expect(await getRunError({ limits: { maxBackoffMs: 1000 }, onEvent })).toMatchObject({
    name: "AgentWaitError",
    message: expect.stringContaining("12.0 h"),
  });
  const delaysMs = getWaitDurations(onEvent);
  expect(delaysMs[0]).toBeLessThanOrEqual(500);
  expect(delaysMs[1]).toBeGreaterThan(500);
  expect(delaysMs[2]).toBeLessThanOrEqual(1000);
});

test("limits are read from the environment, and arguments override them", async () => {
  const { getRunError, server } = await setUpFixture(() => "Done.");
  const env = { ...server.env, OPENAI_AGENTS_MAX_NUDGES: "0", AGENT_WALL_MIN: "0" };
  expect((await getRunError({ env })).progress.turns).toBe(1);
  expect((await getRunError({ env, limits: { maxNudges: 3 } })).progress.turns).toBe(4);

  const hangingTool = tool({
    name: "hang",
    description: "Hang.",
    input: { type: "object" },
    run: () => new Promise(() => {}),
  });
  const hangingFixture = await setUpFixture([createCallReply(createCall("hang"))]);
  const error = await hangingFixture.getRunError({
    tools: [hangingTool],
    env: { ...hangingFixture.server.env, AGENT_WALL_MIN: "0.005" },
  });
  expect(error).toMatchObject({ name: "AgentTimeoutError", message: expect.stringMatching(/300 ms/) });
});

test("refused connections are retried for an endpoint that has responded to this process", async () => {
  const { run, getRunError, server } = await setUpFixture([createSubmitReply("right")]);
  await run();
  await server.close();
  const onEvent = vi.fn(skipWaits());
  const limits = { maxTotalWaitMs: 2000, maxBackoffMs: 200 };
  expect((await getRunError({ limits, onEvent })).name).toBe("AgentWaitError");
  expect(getWaitDurations(onEvent).length).toBeGreaterThan(4);
});

test("refused connections are retried for an endpoint with a response in the checkpoint", async () => {
  const { server } = await setUpFixture([createCallReply(createCall("read_status"))]);
  const settings = { valueCount: 0, checkpoint: createCheckpointPath(), model: "groq/any" };
  await runSumProcess({ ...settings, killToolName: "read_status" }, server.env);
  await server.close();
  const limits = { maxTotalWaitMs: 300, maxBackoffMs: 5 };
  expect(await runSumProcess({ ...settings, limits }, server.env)).toMatchObject({ name: "AgentWaitError" });
});

test("a caller-supplied LLM uses the same recovery policy, and is not closed", async () => {
  const { run, server } = await setUpFixture(({ model }) => (model === "a" ? { fault: "auth" } : getNextReply()));
  const getNextReply = repeatLastReply(createKeepReply("a"), { fault: "context_length" }, createSubmitReply("right"));
  const llm = new Retrying(new Fallback(["a", "b"].map((id) => createLLM(`groq/${id}`, { env: server.env }))));
  expect(await run(createLLMOptions(llm))).toMatchObject({
    effectiveConfig: { harness: "native", model: "b" },
    state: { pieces: ["a"] },
  });
  expect((await llm.generate([{ role: "user", content: "Again" }])).toolCalls).toHaveLength(1);
});

test("context.maxTokens limits the requests of the native harness", async () => {
  const replies = Array.from({ length: 20 }, (_, index) => createKeepReply(`${index}`.repeat(300)));
  const { run, requests } = await setUpFixture([...replies, createSubmitReply("right")]);
  expect((await run({ context: { maxTokens: 2000 } })).state.pieces).toHaveLength(20);
  expect(requests.at(-1).messages.length).toBeLessThan(15);
});

test("an outage with some interrupted replies is retried until it ends", async () => {
  const outageReplies = Array(8).fill([{ fault: "connection", text: "Half a rep" }, { fault: "server" }]);
  const { run } = await setUpFixture([createKeepReply("a"), ...outageReplies.flat(), createSubmitReply("right")]);
  expect(await run()).toMatchObject({ turns: 2, state: { pieces: ["a"] } });
});

test("an outage does not reset the count of model failures", async () => {
  const { getRunError, requests } = await setUpFixture(() =>
    requests.length % 2 ? createSubmitReply("wrong") : { fault: "server" },
  );
  expect(await getRunError()).toMatchObject({ reason: "repeatedFailures", progress: { turns: 5 } });
});

test("a run keeps its candidate when another run advances the pool, and rejoins the pool on failure", async () => {
  const pool = createPool("a", "b", "c");
  const otherFixture = await setUpFixture(({ model }) => (model === "c" ? createSubmitReply("c") : { fault: "auth" }));
  const replies = [
    () => otherFixture.run({ pool }).then(() => createKeepReply("a")),
    () => ({ fault: "auth" }),
    () => createSubmitReply("right"),
  ];
  const { run, requests } = await setUpFixture(() => replies.shift()());
  expect((await run({ pool })).state.pieces).toEqual(["a"]);
  expect(requests.map(({ model }) => model)).toEqual(["a", "a", "c"]);
});

test("reset counts are cleared when state changes", async () => {
  const faultReplies = [{ fault: "context_length" }, { text: "It goes on and", finishReason: "length" }];
  const { run, getEvents } = await setUpFixture([
    ...faultReplies,
    createKeepReply("a"),
    ...faultReplies,
    createSubmitReply("right"),
  ]);
  await run({ limits: { maxContextResets: 1, maxOutputResets: 1 } });
  expect(getEvents("reset")).toHaveLength(4);
});

test("every limit may be Infinity", async () => {
  const durationLimitNames = ["wallMs", "maxBackoffMs", "maxTotalWaitMs", "outageMs", "requestTimeoutMs"];
  const limitNames = [...durationLimitNames, "maxNudges", "maxContextResets", "maxOutputResets"];
  const limits = Object.fromEntries(limitNames.map((name) => [name, Infinity]));
  const faults = [{ fault: "server", retryAfterMs: 5 }, "Done.", { fault: "context_length" }];
  const { run, getEvents } = await setUpFixture(() => sleep(20, faults.shift() ?? createSubmitReply("right")));
  expect((await run({ limits, maxTurns: Infinity, maxTotalTokens: Infinity, fallback: FALLBACK_CONFIG })).turns).toBe(
    3,
  );
  expect(getEvents("request_failed")).toHaveLength(2);
});

test.each([
  ["OPENAI_AGENTS_MAX_CONTEXT_RESETS", "0", { fault: "context_length" }, { reason: "maxContextResets" }],
  ["OPENAI_AGENTS_MAX_OUTPUT_RESETS", "0", { text: "It", finishReason: "length" }, { reason: "maxOutputResets" }],
  ["AGENT_LIMIT_WAIT_MAX_H", "0.5", { fault: "rate_limit", retryAfterMs: 1_900_000 }, { name: "AgentWaitError" }],
])("%s=%s is applied", async (name, value, reply, error) => {
  const { getRunError, server } = await setUpFixture([reply]);
  expect(await getRunError({ env: { ...server.env, [name]: value } })).toMatchObject(error);
});

test("the request timeout is parsed as seconds, and the maximum backoff as minutes", async () => {
  const { getRunError, server } = await setUpFixture(() => ({ fault: "stall" }));
  const env = { ...server.env, OPENAI_AGENTS_REQUEST_TIMEOUT_S: "0.05", AGENT_LIMIT_WAIT_MIN: "0.001" };
  const abortController = new AbortController();
  const receivedEvents = [];
  const onEvent = (event) => receivedEvents.push(event) && event.type === "waiting" && abortController.abort();
  await getRunError({ env, limits: { maxBackoffMs: undefined }, signal: abortController.signal, onEvent });
  expect(receivedEvents.find(({ type }) => type === "request_failed").error.message).toContain("50 ms");
  expect(receivedEvents.find(({ type }) => type === "waiting").ms).toSatisfy(
    (delayMs) => delayMs >= 45 && delayMs <= 60,
  );
});

test("a run has 30 turns by default", async () => {
  const { getRunError } = await setUpFixture(() => createKeepReply("a"));
  expect(await getRunError()).toMatchObject({ reason: "maxTurns", progress: { turns: 30 } });
});
