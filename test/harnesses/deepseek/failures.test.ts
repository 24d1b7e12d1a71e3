// Replies that the runtime's own model plug-ins misread.
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { mockClock } from "../../conformance/clock.ts";
import { createChatChunk, KEY, sendJson, sendSse, startHttpServer } from "../../providers/server.ts";
import { getRejection } from "../../support/async.ts";
import { createStubTool } from "../fixture.ts";
import { createRunner } from "./fixture.ts";

const createCallDelta = (id, name, input = "{}", index = 0) =>
  createChatChunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: input } }] });
const TOOL_CALLS_FINISH = createChatChunk({}, "tool_calls");
const createStreamReply = (events) => (response) => sendSse(response, events).end();
const createErrorReply = (status, error, headers) => (response) => sendJson(response, { error }, status, headers);

/** Starts a server that sends `replies`, and then a submit call. */
async function setUpRawFixture(...replies) {
  const submitReply = createStreamReply([createCallDelta("last", "submit"), TOOL_CALLS_FINISH, "[DONE]"]);
  const { url, requests } = await startHttpServer((response, _request, index) =>
    (replies[index] ?? submitReply)(response),
  );
  const { run, events, getEvents } = createRunner({ DEEPSEEK_BASE_URL: url, DEEPSEEK_API_KEY: KEY });
  return { requests, events, run, getRequestErrors: () => getEvents("request_failed").map(({ error }) => error) };
}

test.each([
  ["a 404 that names the model x-500", createErrorReply(404, { message: "No model x-500" }), "unknown_model"],
  ["a 403", createErrorReply(403, { message: "Not in your region" }), "permission"],
  ["Ark's AccountOverdueError", createErrorReply(403, { code: "AccountOverdueError", message: "Overdue" }), "quota"],
  ["a low balance", createErrorReply(402, { message: "Insufficient Balance" }), "quota"],
  [
    "a 429 with the code insufficient_quota",
    createErrorReply(429, { code: "insufficient_quota", message: "No." }),
    "quota",
  ],
  ["an error inside a stream", createStreamReply([{ error: { code: 401, message: "Revoked" } }, "[DONE]"]), "auth"],
  [
    "an event that is not JSON",
    createStreamReply([createChatChunk({ content: "a" }), "{oops", TOOL_CALLS_FINISH, "[DONE]"]),
    "protocol",
  ],
])("%s is thrown after one request", async (_name, reply, kind) => {
  const { run, requests } = await setUpRawFixture(reply);
  expect(await getRejection(run())).toMatchObject({ name: "ProviderError", kind, vendor: "deepseek" });
  expect(requests).toHaveLength(1);
});

test.each([
  ["a throttle that mentions a quota", createErrorReply(429, { message: "Per-minute quota exceeded" }), "rate_limit"],
  ["a 503", createErrorReply(503, { message: "Busy" }), "overloaded"],
  [
    "DeepSeek's insufficient_system_resource",
    createStreamReply([createChatChunk({}, "insufficient_system_resource"), "[DONE]"]),
    "overloaded",
  ],
  [
    "a stream that ends after a complete call",
    createStreamReply([createCallDelta("a", "submit", '{"cut":1}')]),
    "connection",
  ],
  [
    "[DONE] with no finish reason",
    createStreamReply([createCallDelta("a", "submit", '{"cut":1}'), "[DONE]"]),
    "connection",
  ],
  [
    "a call that the vendor could not parse",
    createErrorReply(400, { code: "tool_use_failed", message: "No." }),
    "malformed",
  ],
])("after %s the same request is sent again, in the same turn", async (_name, reply, kind) => {
  const { run, requests, getRequestErrors } = await setUpRawFixture(reply);
  const { submitted, turns } = await run();
  expect({ submitted, turns }).toEqual({ submitted: {}, turns: 1 });
  expect(getRequestErrors()).toMatchObject([{ kind }]);
  expect(requests.map(({ raw }) => raw)).toEqual([requests[0].raw, requests[0].raw]);
});

test("the wait equals retry-after-ms", async () => {
  const { run, events } = await setUpRawFixture(
    createErrorReply(429, { message: "Slow down" }, { "retry-after-ms": "37" }),
  );
  await run();
  expect(events.filter(({ type }) => type === "waiting")).toMatchObject([{ kind: "rate_limit", ms: 37 }]);
});

test("Ark's context overflow message starts a new session", async () => {
  const { run, events } = await setUpRawFixture(
    createErrorReply(400, { message: "Total tokens exceed max message tokens" }),
  );
  await run();
  expect(events.filter(({ type }) => type === "reset")).toMatchObject([{ reason: "context_length" }]);
});

test("a finished reply needs no [DONE]", async () => {
  const { run, requests } = await setUpRawFixture(
    createStreamReply([createCallDelta("a", "submit", '{"n":1}'), TOOL_CALLS_FINISH]),
  );
  expect((await run()).submitted).toEqual({ n: 1 });
  expect(requests).toHaveLength(1);
});

test("a stream that sends only keep-alive comments is ended by requestTimeoutMs", async () => {
  const advanceClock = mockClock();
  const { run, getRequestErrors } = await setUpRawFixture((response) => {
    sendSse(response, []);
    const timer = setInterval(() => response.write(": keep-alive\n\n", () => advanceClock(5)), 10);
    response.on("close", () => clearInterval(timer));
  });
  expect((await run({ limits: { requestTimeoutMs: 30_000 } })).turns).toBe(1);
  expect(getRequestErrors()[0]).toMatchObject({ kind: "timeout", message: expect.stringContaining("did not finish") });
});

test("five interrupted streams in a row end the run", async () => {
  const { run, requests } = await setUpRawFixture(
    ...Array(9).fill(createStreamReply([createChatChunk({ content: "Half a rep" })])),
  );
  expect(await getRejection(run())).toMatchObject({ reason: "repeatedFailures", cause: { outputBegan: true } });
  expect(requests).toHaveLength(5);
});

test("a key that the vendor echoes is in no error or event", async () => {
  const { run, events } = await setUpRawFixture(
    createStreamReply([{ error: { code: 500, message: `No worker for ${KEY}` } }]),
    createErrorReply(401, { message: `Bad key ${KEY}` }, { "x-request-id": KEY }),
  );
  const error = await getRejection(run());
  expect(error.message).toContain("Bad key [redacted]");
  expect(inspect([error, events], { depth: null, showHidden: true })).not.toContain(KEY);
});

test("calls with empty or repeated ids each get their own result", async () => {
  const createEchoReply = (...ids) =>
    createStreamReply([
      ...ids.map((id, index) => createCallDelta(id, "echo", `{"n":${index}}`, index)),
      TOOL_CALLS_FINISH,
      "[DONE]",
    ]);
  const { run, requests } = await setUpRawFixture(createEchoReply("", "same", "same", ""), createEchoReply("same"));
  await run({ tools: [createStubTool("echo", ({ n }) => `got ${n}`)] });
  const { messages } = requests[2].body;
  const ids = messages.flatMap((message) => message.tool_calls ?? []).map(({ id }) => id);
  expect(new Set(ids.filter(Boolean)).size).toBe(5);
  expect(messages.filter(({ role }) => role === "tool")).toEqual(
    [0, 1, 2, 3, 0].map((n, index) => ({ role: "tool", tool_call_id: ids[index], content: `got ${n}` })),
  );
});

test("a call with no name fails with unknown_tool", async () => {
  const { run, requests, events } = await setUpRawFixture(
    createStreamReply([createCallDelta("a", ""), TOOL_CALLS_FINISH]),
  );
  await run();
  const { failure, result } = events.find(({ type }) => type === "tool_finished");
  expect(failure).toBe("unknown_tool");
  expect(requests[1].body.messages.at(-1)).toEqual({ role: "tool", tool_call_id: "a", content: result.content });
});

test("-0, which the runtime's log refuses, breaks neither a call nor its reasoning", async () => {
  const { run, requests } = await setUpRawFixture(
    createStreamReply([
      '{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.encrypted","data":"x","index":-0}]}}]}',
      createCallDelta("a", "echo", '{"n":-0}'),
      TOOL_CALLS_FINISH,
    ]),
  );
  await run({ tools: [createStubTool("echo", () => "ran")] });
  expect(requests[1].body.messages.slice(1)).toMatchObject([
    { reasoning_details: [{ data: "x" }] },
    { content: "ran" },
  ]);
});
