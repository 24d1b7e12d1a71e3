import { join } from "node:path";
import { expect, test } from "vitest";
import { createCall, createCallReply, getToolResults, getUserText } from "../../conformance/suite.ts";
import { createTempDirectory } from "../../support/files.ts";
import { STEP_REPLY, SUBMIT_REPLY } from "../fixture.ts";
import { createRunner, setUpFixture, startRawServer } from "./fixture.ts";

const API_KEY = "dummy-secret-key";
const JSON_HEADERS = { "content-type": "application/json" };

test.each([
  ["ANTHROPIC_API_KEY", { "x-api-key": API_KEY }],
  ["ANTHROPIC_AUTH_TOKEN", { authorization: `Bearer ${API_KEY}` }],
  [
    "CLAUDE_CODE_OAUTH_TOKEN",
    { authorization: `Bearer ${API_KEY}`, "anthropic-beta": expect.stringContaining("oauth") },
  ],
])("%s authenticates", async (name, headers) => {
  const { server, requests } = await setUpFixture([SUBMIT_REPLY]);
  await createRunner({ ANTHROPIC_BASE_URL: server.url, [name]: `${API_KEY}\n` }).run();
  expect(requests).toMatchObject([{ headers }]);
});

test("without credentials, the error names the variables", async () => {
  const { server } = await setUpFixture([]);
  await expect(createRunner({ ANTHROPIC_BASE_URL: server.url }).run()).rejects.toThrow(
    "Set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN or CLAUDE_CODE_OAUTH_TOKEN",
  );
});

test("a gateway receives its path, query and headers, and echoed secrets are redacted", async () => {
  const { url, requests } = await startRawServer((response, { headers }) => {
    const message = `No entry for ${headers["x-api-key"]} with ${headers["x-gateway-token"]}`;
    response.writeHead(401, JSON_HEADERS).end(JSON.stringify({ error: { message } }));
  });
  const { run } = createRunner({
    ANTHROPIC_BASE_URL: `${url}/team/v1?tenant=a`,
    ANTHROPIC_API_KEY: API_KEY,
    ANTHROPIC_CUSTOM_HEADERS: "X-Gateway-Token: dummy-gateway-token",
  });
  await expect(run()).rejects.toMatchObject({ kind: "auth", message: "No entry for [redacted] with [redacted]" });
  expect(requests).toMatchObject([{ url: "/team/v1/messages?beta=true&tenant=a" }]);
});

test("a gateway may respond without streaming, and reuse call ids", async () => {
  const { url, requests } = await startRawServer((response, _request, requestNumber) => {
    const content = [
      { type: "thinking", thinking: "Hm.", signature: "signature" },
      { type: "text", text: "Next." },
      { type: "tool_use", id: "call_0", name: requestNumber < 3 ? "step" : "submit", input: { requestNumber } },
    ];
    const message = {
      id: `msg_${requestNumber}`,
      role: "assistant",
      model: "claude-sonnet-5",
      stop_reason: "tool_use",
      content,
    };
    response
      .writeHead(200, JSON_HEADERS)
      .end(JSON.stringify({ ...message, usage: { input_tokens: 5, output_tokens: 2 } }));
  });
  const result = await createRunner({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: API_KEY }).run();
  expect(result).toMatchObject({ submitted: { requestNumber: 3 }, usage: { totalTokens: 21 } });
  const replies = JSON.parse(requests[2].body).messages.filter(({ role }) => role === "assistant");
  expect(replies.map(({ content }) => content)).toMatchObject(
    [1, 2].map((requestNumber) => [
      { thinking: "Hm.", signature: "signature" },
      { text: "Next." },
      { input: { requestNumber } },
    ]),
  );
  expect(replies[1].content[2].id).not.toBe("call_0");
});

test("a failed request is repeated unchanged, and only by the host", async () => {
  const faults = [{ fault: "overloaded", text: "Half" }, { fault: "connection" }, { fault: "rate_limit" }];
  const { run, requests } = await setUpFixture([STEP_REPLY, ...faults, SUBMIT_REPLY]);
  await run();
  expect(requests.slice(2).map(({ body }) => body)).toEqual(Array(3).fill(requests[1].body));
});

test.each(["invalid_request", "unknown_model", "protocol", "auth"])(
  "a request that fails with %s is sent once",
  async (fault) => {
    const { run, requests } = await setUpFixture(() => ({ fault }));
    await expect(run()).rejects.toMatchObject({ kind: fault });
    expect(requests).toHaveLength(1);
  },
);

test("Claude Code's continuation of a cut-off reply is a turn, with its notice and within the budget", async () => {
  const { run, requests } = await setUpFixture(() => ({ text: "On and on", ...SUBMIT_REPLY, finishReason: "length" }));
  await expect(run({ maxTurns: 2 })).rejects.toMatchObject({ reason: "maxTurns" });
  expect(requests).toHaveLength(2);
  expect(requests[1].messages.filter(({ role }) => role === "assistant")).toEqual([
    { role: "assistant", content: "On and on" },
  ]);
  expect(getUserText(requests[1])).toContain("1 turn left");
});

test("an overflow that Claude Code detects starts a new session without compaction", async () => {
  const { run, getEvents, requests } = await setUpFixture([
    { ...STEP_REPLY, usage: { promptTokens: 999_000 } },
    SUBMIT_REPLY,
  ]);
  await run();
  expect(getEvents("reset")).toMatchObject([{ reason: "context_length" }]);
  expect(getToolResults(requests[1])).toEqual([]);
});

test.each([
  [{ reasoningEffort: "low" }, { output_config: { effort: "low" }, thinking: { display: "summarized" } }],
  [
    { reasoningEffort: "none", maxOutputTokens: 1234 },
    { thinking: { type: "disabled" }, max_tokens: 1234 },
  ],
  [{ reasoningEffort: "high", model: "claude-haiku-4-5" }, { thinking: { type: "enabled" } }],
  [{ model: "opus" }, { model: expect.stringMatching(/^claude-opus-/) }],
  [{ model: "opus", env: { ANTHROPIC_DEFAULT_OPUS_MODEL: "claude-opus-4-8" } }, { model: "claude-opus-4-8" }],
])("%j reaches the request", async (options, body) => {
  const { run, requests } = await setUpFixture([SUBMIT_REPLY]);
  await run(options);
  expect(requests[0].body).toMatchObject(body);
});

test("an unsupported reasoningEffort is rejected", async () => {
  const { run } = await setUpFixture([]);
  await expect(run({ reasoningEffort: "huge" })).rejects.toThrow(
    /reasoningEffort must be one of none, .*received "huge"/,
  );
});

test("thinking blocks that are bound to their prefix stay valid after a notice", async () => {
  const { run } = await setUpFixture([
    { thinking: "First.", ...STEP_REPLY },
    { thinking: "Then.", ...STEP_REPLY },
    SUBMIT_REPLY,
  ]);
  expect(await run({ model: "claude-sonnet-5-6", maxTurns: 3 })).toMatchObject({ turns: 3 });
});

const usage = { promptTokens: 1000, completionTokens: 100 };
const addUsage = (...replies) => replies.map((reply) => ({ usage, ...reply }));

test("the cost covers nudges, continuations and new sessions once each", async () => {
  const singleTurnResult = await (await setUpFixture(addUsage(SUBMIT_REPLY))).run();
  expect(singleTurnResult.costUsd).toBeGreaterThan(0);
  const replies = addUsage(
    { text: "Done." },
    { text: "On", finishReason: "length" },
    createCallReply(createCall("step")),
  );
  const fiveTurnResult = await (
    await setUpFixture([...replies, { fault: "context_length" }, ...addUsage(STEP_REPLY, SUBMIT_REPLY)])
  ).run();
  expect(fiveTurnResult.costUsd).toBeCloseTo(5 * singleTurnResult.costUsd, 9);
});

test("there is no cost for a model that Claude Code has no price for", async () => {
  const result = await (await setUpFixture(addUsage(SUBMIT_REPLY))).run({ model: "my-own-model" });
  expect(result).toMatchObject({ usageComplete: true });
  expect(result).not.toHaveProperty("costUsd");
});

test("the cost includes a billed failed request, which Claude Code never received", async () => {
  const { url } = await startRawServer((response, _request, requestNumber) => {
    const content = [{ type: "tool_use", id: "call", name: "submit", input: {} }];
    const stop_reason = requestNumber === 1 ? "schema_enforcement_failed" : "tool_use";
    const reply = { id: "msg", model: "claude-sonnet-5", stop_reason, content, usage: { input_tokens: 5 } };
    response.writeHead(200, JSON_HEADERS).end(JSON.stringify(reply));
  });
  const result = await createRunner({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: API_KEY }).run();
  expect(result).toMatchObject({ usageComplete: true, usage: { promptTokens: 10 } });
  // Ten input tokens at the list price of $2 per million.
  expect(result.costUsd).toBeCloseTo(0.00002, 9);
});

test("the request has Claude Code's system blocks and a cache mark, and only the recorded messages", async () => {
  const { run, requests } = await setUpFixture([STEP_REPLY, SUBMIT_REPLY]);
  await run({ system: "Be exact." });
  const { system, messages, tools } = requests[1].body;
  expect(system.map(({ text }) => text).join("\n")).toMatch(/Claude Agent SDK.*Be exact\./s);
  expect(messages).toMatchObject([
    { role: "user", content: "Go." },
    { role: "assistant", content: [{ name: "step" }] },
    { role: "user", content: [{ content: "done", cache_control: { type: "ephemeral" } }] },
  ]);
  expect(tools.map(({ name }) => name)).toEqual(["step", "submit"]);
  expect(requests[0].body.cache_control).toEqual({ type: "ephemeral" });
});

test("a transcript with thinking that is bound to another harness's prefix continues", async () => {
  const checkpoint = join(createTempDirectory(), "run.jsonl");
  const options = { model: "anthropic/claude-sonnet-5-6", checkpoint, reasoningEffort: "high" };
  const { run, requests } = await setUpFixture([
    { thinking: "First.", ...STEP_REPLY },
    { fault: "auth" },
    SUBMIT_REPLY,
  ]);
  await expect(run({ ...options, harness: "native" })).rejects.toMatchObject({ kind: "auth" });
  await run(options);
  expect(getToolResults(requests[2])).toEqual(["done"]);
});

test.each([
  ["max_tokens", "max_tokens: 64000 > 8192, which is the maximum", 8192],
  ["context_management", "context_management: Extra inputs are not permitted", undefined],
])("Claude Code's own %s is adjusted for the session after a gateway rejects it", async (field, message, expected) => {
  const { url, requests } = await startRawServer((response, { body }, requestNumber) => {
    if (JSON.parse(body)[field] !== expected) {
      return response.writeHead(400, JSON_HEADERS).end(JSON.stringify({ error: { message } }));
    }
    const content = [{ type: "tool_use", id: "call", name: requestNumber === 2 ? "step" : "submit", input: {} }];
    response.writeHead(200, JSON_HEADERS).end(JSON.stringify({ content, stop_reason: "tool_use" }));
  });
  expect(await createRunner({ ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: API_KEY }).run()).toMatchObject({ turns: 2 });
  expect(requests).toHaveLength(3);
});
