// Replies that the model server does not write, from a bare HTTP server.
import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { createChatChunk, KEY, sendJson, sendSse, startHttpServer } from "../../providers/server.ts";
import { createStubTool } from "../fixture.ts";
import { CHAINING_ENV, CHAT_ENV, createRunner } from "./fixture.ts";

const createCallItem = (name, id, fields = {}) => ({
  type: "function_call",
  call_id: id,
  name,
  arguments: "{}",
  ...fields,
});
const createCompletedEvent = (output, fields = {}) => ({
  type: "response.completed",
  response: { id: "resp_1", status: "completed", output, ...fields },
});
const createChatCallDelta = (name, id) => ({ tool_calls: [{ index: 0, id, function: { name, arguments: "{}" } }] });
const SUBMIT_EVENTS = [createCompletedEvent([createCallItem("submit", "last")])];

const runWithEnv = (env, options) => createRunner(env).run(options);

/** Answers each request with the next reply: a list of events, or a function of the response. */
async function startScriptedServer(...replies) {
  const { url, requests } = await startHttpServer((response, _request, index) =>
    Array.isArray(replies[index]) ? sendSse(response, replies[index]).end() : replies[index](response),
  );
  return { url, requests, env: { OPENAI_BASE_URL: url, OPENAI_API_KEY: KEY } };
}

test.each([
  [
    "Chat ends without a finish reason",
    CHAT_ENV,
    [createChatChunk(createChatCallDelta("act", "a"))],
    [createChatChunk(createChatCallDelta("submit", "b"), "stop")],
  ],
  [
    "Responses ends without its last event",
    {},
    [{ type: "response.output_item.done", output_index: 0, item: createCallItem("act", "a") }],
    SUBMIT_EVENTS,
  ],
])(
  "when %s, its syntactically complete call does not run, and the request is repeated",
  async (_name, modeEnv, truncatedEvents, completeEvents) => {
    const { env, requests } = await startScriptedServer(truncatedEvents, completeEvents);
    const executedCalls = [];
    const result = await runWithEnv(
      { ...env, ...modeEnv },
      { tools: [createStubTool("act", () => executedCalls.push("act"))] },
    );
    expect(result).toMatchObject({ turns: 1, usageComplete: false });
    expect(executedCalls).toEqual([]);
    expect(requests[1].body).toEqual(requests[0].body);
  },
);

test.each([
  ["incomplete", createCompletedEvent([createCallItem("submit", "a", { status: "incomplete" })])],
  [
    "steered",
    createCompletedEvent([createCallItem("submit", "a")], {
      status: "incomplete",
      incomplete_details: { reason: "steered" },
    }),
  ],
])("a submit in a reply that is %s is not accepted, and the error gives the reason", async (reason, event) => {
  const { env } = await startScriptedServer([event]);
  await expect(runWithEnv(env)).rejects.toMatchObject({
    reason: "incompleteReply",
    message: expect.stringContaining(reason),
  });
});

test.each([
  ["no output", []],
  ["reasoning alone", [{ type: "reasoning", id: "rs_1", summary: [], encrypted_content: "encrypted" }]],
  ["an item of a hosted tool", [{ type: "shell_call", call_id: "s", action: { commands: ["ls"] } }]],
])("a reply with %s is followed by a nudge, and is not sent back", async (_name, output) => {
  const { env, requests } = await startScriptedServer([createCompletedEvent(output, { store: false })], SUBMIT_EVENTS);
  expect((await runWithEnv(env)).turns).toBe(2);
  expect(requests[1].body.input.map(({ role }) => role)).toEqual(["user", "user"]);
  expect(requests[1].body).not.toHaveProperty("previous_response_id");
});

test.each([
  [400, "Previous response cannot be used for this organization due to Zero Data Retention."],
  [404, "Response with id 'resp_1' not found."],
  [404, "resp_1 has expired"],
  [400, "No tool call found for function call output with call_id a."],
])("after HTTP %i, %j, the whole history is sent", async (status, message) => {
  const sendError = (response) => sendJson(response, { error: { message } }, status);
  const { env, requests } = await startScriptedServer(
    [createCompletedEvent([createCallItem("step", "a")])],
    sendError,
    SUBMIT_EVENTS,
  );
  expect((await runWithEnv({ ...env, ...CHAINING_ENV })).turns).toBe(2);
  expect(requests.map(({ body }) => body.input.length)).toEqual([1, 1, 3]);
});

test("all items are sent back when a gateway reuses item ids across replies", async () => {
  const createReply = (n) => {
    const reasoning = { type: "reasoning", id: "rs_0", summary: [], encrypted_content: `encrypted ${n}` };
    const message = { type: "message", id: "msg_0", content: [{ type: "output_text", text: `text ${n}` }] };
    return [
      createCompletedEvent([reasoning, message, createCallItem("step", `call${n}`, { id: "fc_0" })], { store: false }),
    ];
  };
  const { env, requests } = await startScriptedServer(createReply(1), createReply(2), SUBMIT_EVENTS);
  await runWithEnv(env);
  const getExpectedItems = (n) => [
    { id: "rs_0", encrypted_content: `encrypted ${n}` },
    { content: [{ text: `text ${n}` }] },
    { type: "function_call", call_id: `call${n}` },
    { type: "function_call_output", call_id: `call${n}` },
  ];
  expect(requests[2].body.input).toMatchObject([{ role: "user" }, ...getExpectedItems(1), ...getExpectedItems(2)]);
});

test("a message's phase is sent back", async () => {
  const message = {
    type: "message",
    id: "msg_1",
    phase: "commentary",
    content: [{ type: "output_text", text: "So." }],
  };
  const { env, requests } = await startScriptedServer(
    [createCompletedEvent([message, createCallItem("step", "a")], { store: false })],
    SUBMIT_EVENTS,
  );
  await runWithEnv(env);
  expect(requests[1].body.input[1]).toMatchObject({
    role: "assistant",
    phase: "commentary",
    content: "So.",
  });
});

describe.each([[{}], [CHAT_ENV]])("with %j", (modeEnv) => {
  test("a key that the vendor echoes is in no error or event", async () => {
    const { env } = await startScriptedServer(
      [{ error: { message: `Try again, ${KEY} at ?token=query-secret`, code: 500 } }],
      (response) => sendJson(response, { error: { message: `Incorrect API key provided: ${KEY}` } }, 401),
    );
    const events = [];
    const error = await runWithEnv(
      { ...env, ...modeEnv, OPENAI_BASE_URL: `${env.OPENAI_BASE_URL}?token=query-secret` },
      { onEvent: (event) => events.push(event) },
    ).catch((error) => error);
    expect(error).toMatchObject({ kind: "auth", status: 401, message: "Incorrect API key provided: [redacted]" });
    expect(inspect([error, events], { depth: null, showHidden: true })).not.toMatch(new RegExp(`${KEY}|query-secret`));
  });

  test("requests go through the proxy in env, with the base URL's query", async () => {
    const proxyServer = await startScriptedServer(
      modeEnv === CHAT_ENV ? [createChatChunk(createChatCallDelta("submit", "a"), "stop")] : SUBMIT_EVENTS,
    );
    const vendorServer = await startScriptedServer();
    await runWithEnv({
      ...vendorServer.env,
      ...modeEnv,
      OPENAI_BASE_URL: `${vendorServer.url}/v1/?api-version=1`,
      HTTP_PROXY: proxyServer.url,
      NO_PROXY: "<-loopback>",
    });
    const path = modeEnv === CHAT_ENV ? "chat/completions" : "responses";
    expect(proxyServer.requests.map(({ url }) => url)).toEqual([`${vendorServer.url}/v1/${path}?api-version=1`]);
    expect(vendorServer.requests).toEqual([]);
  });
});
