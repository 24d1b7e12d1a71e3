import { join } from "node:path";
import { startModelServer } from "anyharness/testing";
import { expect, test } from "vitest";
import { mockClock } from "../conformance/clock.ts";
import { createCall, createCallReply, getToolResults, getUserText } from "../conformance/suite.ts";
import { AWS_KEYS, isolateCredentialChains } from "../providers/clouds-fixture.ts";
import { waitUntil } from "../support/async.ts";
import { createTempDirectory } from "../support/files.ts";
import { createRunner, setUpFixture, startRawServer } from "./claude/fixture.ts";
import { getCloudEnvs, setUpCloudFixture } from "./cloud-fixture.ts";
import { createStubTool, STEP_REPLY, SUBMIT_REPLY } from "./fixture.ts";

isolateCredentialChains();

const AWS_PROFILE_TEXT = "[work]\naws_access_key_id = AKIADUMMY\naws_secret_access_key = dummy-aws-secret\n";
const SIGV4_HEADER_PATTERN = /^AWS4-HMAC-SHA256 Credential=AKIADUMMY\/\d+\/eu-west-1\/bedrock/;

test.each([
  ["keys", () => AWS_KEYS, SIGV4_HEADER_PATTERN],
  [
    "a profile",
    () => ({ HOME: createTempDirectory({ ".aws/credentials": AWS_PROFILE_TEXT }), AWS_PROFILE: "work" }),
    SIGV4_HEADER_PATTERN,
  ],
  ["a bearer token", () => ({ AWS_BEARER_TOKEN_BEDROCK: "dummy-token" }), /^Bearer dummy-token$/],
])("Bedrock authenticates with %s, and receives one request for each turn", async (_name, env, authorization) => {
  const { run, cloudRequests } = await setUpCloudFixture("bedrock", [STEP_REPLY, SUBMIT_REPLY]);
  expect(await run({ env: env() })).toMatchObject({ turns: 2, usageComplete: true });
  expect(cloudRequests).toMatchObject(
    Array(2).fill({
      url: "/model/eu.anthropic.claude-sonnet-5/invoke-with-response-stream",
      headers: { authorization: expect.stringMatching(authorization) },
    }),
  );
});

test.each([
  ["native", "azure/prod", "responses"],
  ["openai", "azure/prod", "responses"],
  ["deepseek", "azure/prod", "chat"],
  ["native", "azure/anthropic/prod", "anthropic"],
  ["claude", "azure/claude-sonnet-5", "anthropic"],
  ["native", "bedrock/claude-sonnet-5", "anthropic"],
  ["native", "vertex/claude-sonnet-5", "anthropic"],
  ["openai", "bedrock/openai.gpt-6-luna", "responses"],
  ["deepseek", "bedrock/qwen.qwen3-32b-v1:0", "chat"],
  ["openai", "vertex/meta/llama-4", "chat"],
  ["native", "vertex/gemini-3-pro", "gemini"],
])("the %s harness runs %s with that cloud's key", async (harness, model, wire) => {
  const { run, requests } = await setUpFixture([STEP_REPLY, SUBMIT_REPLY]);
  expect(await run({ harness, model, env: { GOOGLE_CLOUD_PROJECT: "p" } })).toMatchObject({ turns: 2 });
  expect(requests[1].wire).toBe(wire);
  expect(JSON.stringify(requests[1].headers)).toContain(`-for-${model.split("/")[0]}`);
  expect(JSON.stringify(requests[1].headers)).not.toContain("placeholder");
});

test.each([
  ["claude", "bedrock"],
  ["claude", "vertex"],
  ["native", "bedrock"],
  ["native", "vertex"],
])("after a restart, %s on %s repeats the interrupted request exactly, and no tool call", async (harness, cloud) => {
  const abortController = new AbortController();
  const { run, getEvents, requests, cloudRequests } = await setUpCloudFixture(cloud, () => {
    if (requests.length === 2) abortController.abort(new Error("interrupted"));
    return requests.length === 1 ? { thinking: "First a step.", ...STEP_REPLY } : SUBMIT_REPLY;
  });
  const checkpoint = join(createTempDirectory(), "run.jsonl");
  const options = { harness, model: `${cloud}/claude-sonnet-5`, env: AWS_KEYS, checkpoint };
  await expect(run({ ...options, signal: abortController.signal })).rejects.toThrow();
  await run(options);
  // `metadata` holds Claude Code's session id.
  const bodies = cloudRequests.map(({ body }) => JSON.stringify({ ...JSON.parse(body), metadata: undefined }));
  expect(bodies).toHaveLength(3);
  expect(bodies[2]).toBe(bodies[1]);
  expect(bodies[2]).toContain("First a step.");
  expect(getEvents("tool_started").map(({ name }) => name)).toEqual(["step", "submit"]);
});

test("with CLAUDE_CODE_USE_BEDROCK, an alias is resolved, and Anthropic's key and first-party betas are not sent", async () => {
  const { run, cloudRequests } = await setUpCloudFixture("bedrock", [SUBMIT_REPLY]);
  await run({ model: "opus", env: { ...AWS_KEYS, ANTHROPIC_API_KEY: "key-for-anthropic" } });
  const [{ url, headers, body }] = cloudRequests;
  expect(url).toMatch(/^\/model\/eu\.anthropic\.claude-opus-/);
  expect(JSON.stringify(headers)).not.toMatch(/key-for-anthropic|placeholder/);
  const { anthropic_version, anthropic_beta } = JSON.parse(body);
  expect(anthropic_version).toBe("bedrock-2023-05-31");
  expect(anthropic_beta.join()).not.toContain("claude-code");
});

test("on Vertex a run has deltas, file tools, its notice and its cost, and calls no other host", async () => {
  const firstReply = {
    text: "Looking.",
    ...createCallReply(createCall("Read", { file_path: "a.txt" }), createCall("step")),
  };
  const { run, getEvents, cloudRequests, requests } = await setUpCloudFixture("vertex", [firstReply, SUBMIT_REPLY]);
  const result = await run({ cwd: createTempDirectory({ "a.txt": "hello" }), maxTurns: 2 });
  expect(result).toMatchObject({ turns: 2, usageComplete: true, costUsd: expect.any(Number) });
  expect(
    getEvents("text_delta")
      .map(({ text }) => text)
      .join(""),
  ).toBe("Looking.");
  expect(getEvents("tool_finished").map((event) => event.result.content)).toEqual(["hello", "done", "accepted"]);
  expect(getUserText(requests[1])).toContain("1 turn left");
  const path = "/projects/my-project/locations/us-east5/publishers/anthropic/models/claude-sonnet-5:streamRawPredict";
  expect(cloudRequests.map(({ url }) => url)).toEqual([path, path]);
});

test("twenty 429s from a cloud leave the messages unchanged", async () => {
  const { run, getEvents, requests } = await setUpCloudFixture("vertex", [
    STEP_REPLY,
    ...Array(20).fill({ fault: "rate_limit" }),
    SUBMIT_REPLY,
  ]);
  expect(await run()).toMatchObject({ turns: 2, usageComplete: true });
  expect(getEvents("waiting").map(({ kind }) => kind)).toEqual(Array(20).fill("rate_limit"));
  expect(requests[21].body.messages).toEqual(requests[1].body.messages);
});

test("each transient fault from a cloud is one failed request, and the session continues", async () => {
  const cases = [
    { reply: { fault: "server" }, isUnbilled: true },
    { reply: { fault: "overloaded" }, isUnbilled: true },
    { reply: { fault: "overloaded", text: "Half" }, isUnbilled: false },
    { reply: { fault: "connection", text: "Half" }, isUnbilled: false },
    { reply: { fault: "malformed" }, isUnbilled: false },
  ];
  const replies = cases.flatMap(({ reply }, index) => [createCallReply(createCall("step", { index })), reply]);
  const { run, getEvents, requests } = await setUpCloudFixture("vertex", [...replies, SUBMIT_REPLY]);
  expect(await run()).toMatchObject({ turns: cases.length + 1 });
  expect(getEvents("request_failed").map(({ error, usage }) => [error.kind, usage?.totalTokens === 0])).toEqual(
    cases.map(({ reply, isUnbilled }) => [reply.fault, isUnbilled]),
  );
  for (const index of cases.keys())
    expect(getToolResults(requests[2 * index + 2])).toEqual(Array(index + 1).fill("done"));
});

test("a cloud's stalled reply times out, and the request is repeated", async () => {
  const advanceClock = mockClock();
  const { run, getEvents, requests } = await setUpCloudFixture("vertex", [
    { fault: "stall", text: "Half" },
    SUBMIT_REPLY,
  ]);
  const runPromise = run({ limits: { requestTimeoutMs: 30_000 } });
  await waitUntil(() => expect(getEvents("text_delta")).not.toEqual([]));
  advanceClock(30);
  expect(await runPromise).toMatchObject({ turns: 1 });
  expect(getEvents("request_failed")[0].error.kind).toBe("timeout");
  expect(requests[1].body).toEqual(requests[0].body);
});

test.each(["auth", "permission", "unknown_model", "quota", "invalid_request", "protocol"])(
  "%s from a cloud is thrown with that kind",
  async (fault) => {
    const { run } = await setUpCloudFixture("vertex", () => ({ fault }));
    await expect(run()).rejects.toMatchObject({ name: "ProviderError", kind: fault });
  },
);

test("a context overflow on a cloud starts a new session", async () => {
  const { run, getEvents } = await setUpCloudFixture("vertex", [STEP_REPLY, { fault: "context_length" }, SUBMIT_REPLY]);
  await run();
  expect(getEvents("reset")).toMatchObject([{ reason: "context_length" }]);
});

test("a cloud endpoint that has never responded is not retried", async () => {
  const closedServer = await startModelServer([]);
  await closedServer.close();
  // `localhost` is another origin than 127.0.0.1, where an earlier test's server may have used this port.
  await expect(
    createRunner(getCloudEnvs(closedServer.url.replace("127.0.0.1", "localhost")).vertex).run(),
  ).rejects.toMatchObject({
    kind: "connection",
    unreachable: true,
  });
});

test("on a cloud, cut-off calls do not run, and no continuation exceeds maxTurns", async () => {
  const truncatedReplies = [{ ...SUBMIT_REPLY, finishReason: "length" }];
  const { run, requests } = await setUpCloudFixture(
    "vertex",
    () => truncatedReplies.pop() ?? { text: "On", finishReason: "length" },
  );
  await expect(run({ maxTurns: 2 })).rejects.toMatchObject({ reason: "maxTurns", progress: { turns: 2 } });
  expect(requests).toHaveLength(2);
});

test("a complete call in a cloud's interrupted stream does not run", async () => {
  const formatEvent = (type, fields) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
  const { url } = await startRawServer((response, _request, requestNumber) => {
    const message = {
      id: `msg_${requestNumber}`,
      role: "assistant",
      content: [],
      usage: { input_tokens: 5, output_tokens: 1 },
    };
    const content_block = {
      type: "tool_use",
      id: `call_${requestNumber}`,
      name: requestNumber === 1 ? "effect" : "submit",
      input: {},
    };
    response.writeHead(200, { "content-type": "text/event-stream" }).write(formatEvent("message_start", { message }));
    response.write(formatEvent("content_block_start", { index: 0, content_block }));
    response.write(formatEvent("content_block_stop", { index: 0 }));
    const finalEvents =
      formatEvent("message_delta", { delta: { stop_reason: "tool_use" }, usage: {} }) + formatEvent("message_stop");
    response.end(requestNumber === 1 ? "" : finalEvents);
  });
  const { run, getEvents } = createRunner(getCloudEnvs(url).vertex);
  expect(await run({ tools: [createStubTool("effect", () => "ran")] })).toMatchObject({ turns: 1 });
  expect(getEvents("tool_started").map(({ name }) => name)).toEqual(["submit"]);
  expect(getEvents("request_failed")).toMatchObject([{ error: { kind: "connection" } }]);
});

test("a secret that a cloud echoes is redacted from the error", async () => {
  const { url } = await startRawServer((response) =>
    response.writeHead(400, { "content-type": "application/json" }).end('{"message":"Bad: dummy-session-token"}'),
  );
  const env = { ...AWS_KEYS, AWS_SESSION_TOKEN: "dummy-session-token" };
  await expect(createRunner(getCloudEnvs(url).bedrock).run({ env })).rejects.toThrow("Bad: [redacted]");
});

test("on a cloud, the model receives the result of a call that it wrote as text", async () => {
  const textCall = '<tool_call>{"name": "step", "arguments": {}}</tool_call>';
  const { run, requests } = await setUpCloudFixture("vertex", [textCall, SUBMIT_REPLY]);
  expect(await run()).toMatchObject({ turns: 2 });
  expect(getToolResults(requests[1])).toEqual(["done"]);
});
