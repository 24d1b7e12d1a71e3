import { ProviderError } from "anyharness";
import { expect, test } from "vitest";
import { getRejection } from "../support/async.ts";
import { createChatChunk, decodeReply, formatSseFrames, GREETING, sendJson, startHttpServer } from "./server.ts";

const createOpenAiError = (fields) => ({ error: { message: "No.", ...fields } });
const createMessageError = (message) => createOpenAiError({ message, type: "invalid_request_error" });
const createAnthropicError = (type, error_code, message = "No.") => ({
  type: "error",
  error: { type, message, details: { error_code } },
});
const createGoogleError = (status, ...details) => ({
  error: { message: "Check your quota and billing.", status, details },
});
const createQuotaError = (quotaId) =>
  createGoogleError("RESOURCE_EXHAUSTED", { violations: [{ quotaId }] }, { retryDelay: "36.5s" });

async function getError(status, body, headers = {}, spec = "chat") {
  const { llm } = await startHttpServer((serverResponse) => sendJson(serverResponse, body, status, headers));
  return getRejection(llm(spec).generate(GREETING));
}

const OVERFLOW_MESSAGES = [
  "Your input exceeds the context window of this model.",
  "This model's maximum context length is 8192 tokens.",
  "prompt is too long: 210000 tokens > 200000 maximum",
  "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
  "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
  "Please reduce the length of the messages or completion.",
  "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
  "Your request exceeded model token limit: 262144",
  "the request exceeds the available context size",
  "The number of tokens to keep is greater than the context length",
  "prompt too long; exceeded max context length by 4 tokens",
  "Total tokens of image and text exceed max message tokens.",
  "Too many images in the request.",
  "Invalid 'messages': array too long.",
  "InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]",
  "Input length 9001 exceeds the maximum allowed input length of 8192 tokens.",
];

const RESPONSES_BY_KIND = {
  auth: [
    [401, ""],
    [400, createGoogleError("INVALID_ARGUMENT", { reason: "API_KEY_INVALID" })],
    [400, { error: "Incorrect API key provided" }],
  ],
  permission: [
    [403, createOpenAiError({ code: "unsupported_country_region_territory" })],
    ...[
      "organization_on_hold",
      "cmek_not_approved",
      "cmek_key_network_blocked",
      "claude_code_key_creator_not_member",
    ].map((code) => [400, createAnthropicError("invalid_request_error", code)]),
    [400, createGoogleError("FAILED_PRECONDITION")],
    [400, createMessageError("This organization has been disabled.")],
  ],
  unknown_model: [
    [404, createOpenAiError({ code: "model_not_found" })],
    [404, createAnthropicError("not_found_error")],
    [404, [createGoogleError("NOT_FOUND")]],
    [400, createOpenAiError({ code: "model_decommissioned" })],
    [400, createMessageError("m is not a valid model ID")],
  ],
  quota: [
    [402, ""],
    [429, createOpenAiError({ type: "insufficient_quota" })],
    ...[
      "credit_balance_exhausted",
      "organization_spend_limit_exceeded",
      "project_spend_limit_exceeded",
      "organization_usage_limit_exceeded",
    ].map((code) => [429, createOpenAiError({ code })]),
    [400, createAnthropicError("billing_error")],
    ...["enforced", "contract", "linked_organization"].map((prefix) => [
      429,
      createAnthropicError("rate_limit_error", `${prefix}_spend_limit_reached`),
    ]),
    [400, createMessageError("You have reached your specified API usage limits.")],
    [400, createMessageError("Your credit balance is too low.")],
    [429, createQuotaError("GenerateRequestsPerDayPerProject")],
    [403, createOpenAiError({ code: "AccountOverdueError" })],
    [400, createOpenAiError({ code: "Arrearage" })],
    [429, createOpenAiError({ code: "1113", message: "Insufficient balance. Please recharge." })],
    [429, createOpenAiError({ code: 429, message: "Rate limit exceeded: free-models-per-day." })],
    [429, createOpenAiError({ message: "You have reached your weekly usage limit." })],
  ],
  rate_limit: [
    [429, ""],
    [429, createOpenAiError({ code: "slow_down" })],
    [429, createOpenAiError({ message: "The limit is 20 requests per minute and 1000 per day." })],
    [
      429,
      createOpenAiError({
        code: "insufficient_quota",
        message: "Quota exceeded. See https://docs.test/errors#token-limit",
      }),
    ],
    [429, createOpenAiError({ code: "insufficient_quota", message: "Quota of 1000 tokens per minute exceeded." })],
    [429, createOpenAiError({ message: "Rate limit reached on tokens per day (TPD). Please try again in 7m12s." })],
    [429, createAnthropicError("rate_limit_error", "ramp_limit_exceeded")],
    [429, createQuotaError("GenerateRequestsPerMinutePerProject")],
    [
      429,
      createOpenAiError({
        code: "rate_limit_exceeded",
        message: "Upgrade under billing, or reduce the length of the messages.",
      }),
    ],
  ],
  overloaded: [
    [529, createAnthropicError("overloaded_error")],
    [503, createGoogleError("UNAVAILABLE")],
    [500, createOpenAiError({ code: "server_is_overloaded" })],
    [498, ""],
  ],
  server: [
    [500, createAnthropicError("api_error")],
    [504, createAnthropicError("timeout_error")],
    [500, createGoogleError("INTERNAL")],
    [502, "<html>Bad gateway</html>"],
  ],
  timeout: [[408, ""]],
  context_length: [
    ...OVERFLOW_MESSAGES.map((message) => [400, createMessageError(message)]),
    [400, createOpenAiError({ code: "context_length_exceeded" })],
    [400, createOpenAiError({ code: "OutofContextError" })],
    [500, createOpenAiError({ type: "exceed_context_size_error" })],
    [500, createOpenAiError({ type: "api_error", message: "no user query found in messages" })],
    [413, createAnthropicError("request_too_large")],
    [413, "<html>Too large</html>"],
    [400, createAnthropicError("invalid_request_error", "request_json_values_limit_exceeded")],
    [
      400,
      createOpenAiError({
        code: 400,
        metadata: { raw: JSON.stringify(createOpenAiError({ code: "context_length_exceeded" })) },
      }),
    ],
  ],
  invalid_request: [
    [400, ""],
    [400, createMessageError("Invalid 'messages[2].tool_call_id': string too long.")],
    [404, createMessageError("Item with id 'rs_1' not found.")],
    [
      413,
      createOpenAiError({
        code: "rate_limit_exceeded",
        message: "Request too large. Please reduce the length of the messages.",
      }),
    ],
    [500, createOpenAiError({ message: "image input is not supported - hint: provide the mmproj" })],
    [422, { detail: [{ msg: "Extra inputs are not permitted" }] }],
  ],
  protocol: [
    [404, "<html>Not found</html>"],
    [404, { detail: "Not Found" }],
    [404, createOpenAiError({ code: 404, type: "not_found_error", message: "File Not Found" })],
    [405, ""],
    [200, { error: "Unexpected endpoint or method." }],
  ],
  malformed: [
    [400, createOpenAiError({ code: "tool_use_failed" })],
    [500, createOpenAiError({ message: "Failed to parse input at pos 22: x" })],
  ],
};

test.each(Object.entries(RESPONSES_BY_KIND))(
  "classifies the statuses, codes and messages of %s",
  async (kind, responses) => {
    for (const [status, body] of responses) {
      expect((await getError(status, body)).kind, `${status} ${JSON.stringify(body)}`).toBe(kind);
    }
  },
);

test("an empty 400 is an overflow only on Cerebras", async () => {
  expect((await getError(400, "", {}, "cerebras/m")).kind).toBe("context_length");
});

test.each([
  [createOpenAiError(), "No."],
  [createAnthropicError("x"), "No."],
  [[createOpenAiError()], "No."],
  [createOpenAiError({ metadata: { raw: "Upstream." } }), "No.: Upstream."],
  [{ object: "error", message: { detail: "No." } }, '{"detail":"No."}'],
  [{ detail: "No." }, "No."],
  [{ error: "No." }, "No."],
  ["No.\n", "No."],
  ["", "HTTP 400 with no message (invalid_request)"],
])("extracts the vendor message from %j", async (body, message) => {
  expect((await getError(400, body)).message).toBe(message);
});

test("an error has its kind, status, vendor, delay and request id", async () => {
  const error = await getError(429, createOpenAiError(), { "retry-after": "3", "x-request-id": "req_1" }, "groq/m");
  expect(error).toBeInstanceOf(ProviderError);
  expect({ ...error }).toEqual({
    name: "ProviderError",
    kind: "rate_limit",
    status: 429,
    vendor: "groq",
    retryAfterMs: 3000,
    requestId: "req_1",
  });
  expect((await getError(500, "", { "request-id": "req_2" })).requestId).toBe("req_2");
  expect((await getError(500, { ...createAnthropicError("api_error"), request_id: "req_3" })).requestId).toBe("req_3");
});

test.each([
  [{ "retry-after-ms": "250", "retry-after": "1" }, "", 250],
  [{ "retry-after": "1.5" }, "", 1500],
  [{ "retry-after": new Date(0).toUTCString() }, "", undefined],
  [{ "retry-after": "0" }, "", undefined],
  [{ "retry-after-ms": "0" }, "", undefined],
  [{ "retry-after": "-1" }, "", undefined],
  [{ "retry-after": "soon" }, "", undefined],
  [{}, createQuotaError("PerMinute"), 36_500],
  [{}, createQuotaError("PerDay"), undefined],
])("the delay in %j or the body is read (%#)", async (headers, body, expectedDelayMs) => {
  expect((await getError(429, body, headers)).retryAfterMs).toBe(expectedDelayMs);
});

test("a delay can be a date, in a header or in a spend limit's message", async () => {
  const getResetHour = (error) => Math.round((error.retryAfterMs + Date.now() - Date.UTC(2200, 0)) / 3_600_000) + 0;
  expect(getResetHour(await getError(429, "", { "retry-after": "Wed, 01 Jan 2200 02:00:00 GMT" }))).toBe(2);
  const spendLimitError = createMessageError(
    "You have reached your specified API usage limits. You will regain access on 2200-01-01 at 05:00 UTC.",
  );
  expect(getResetHour(await getError(400, spendLimitError))).toBe(5);
});

const createFailedEvents = (code) => [
  { type: "response.failed", response: { status: "failed", error: { code, message: "No." } } },
];

test.each([
  ["chat", createOpenAiError({ code: 429 }), "rate_limit"],
  ["chat", [createChatChunk({ content: "Ha" }), createOpenAiError({ code: 402 })], "quota"],
  ["chat", [{ choices: [{ finish_reason: "error", ...createOpenAiError({ code: 503 }) }] }], "overloaded"],
  ["chat", [{ error: "No." }], "server"],
  ["chat", "event: error\ndata: No.\n\n", "server"],
  ["chat", [{ object: "error", message: "No.", code: 400 }], "invalid_request"],
  ["responses", createFailedEvents("context_length_exceeded"), "context_length"],
  ["responses", createFailedEvents("rate_limit_exceeded"), "rate_limit"],
  ["responses", createFailedEvents("server_error"), "server"],
  ...["invalid_prompt", "bio_policy", "empty_image_file", "failed_to_download_image", "data_residency_mismatch"].map(
    (code) => ["responses", createFailedEvents(code), "invalid_request"],
  ),
  ["responses", [{ type: "error", code: "insufficient_quota", message: "No." }], "quota"],
  ["responses", [{ type: "error", ...createOpenAiError({ code: "context_length_exceeded" }) }], "context_length"],
  ["anthropic", `event: error\n${formatSseFrames([createAnthropicError("rate_limit_error")])}`, "rate_limit"],
  ["anthropic", [createAnthropicError("invalid_request_error")], "invalid_request"],
  ["gemini", JSON.stringify(createOpenAiError({ code: 503 }), null, 2), "overloaded"],
  [
    "gemini",
    formatSseFrames([{ candidates: [] }]) + JSON.stringify(createOpenAiError({ code: 429 }), null, 2),
    "rate_limit",
  ],
])("an error inside HTTP 200 on %s (%#)", async (wire, reply, kind) => {
  await expect(decodeReply(wire, reply)).rejects.toMatchObject({ kind, message: "No." });
});

test("the status is kept when the error body is truncated", async () => {
  const { llm } = await startHttpServer((serverResponse) =>
    serverResponse.writeHead(401).write('{"err', () => serverResponse.destroy()),
  );
  await expect(llm().generate(GREETING)).rejects.toMatchObject({ kind: "auth", status: 401 });
});

test("the error for a wrong URL includes the address", async () => {
  const { message } = await getError(404, "404 page not found");
  expect(message).toMatch(/check the base URL.*POST http:\/\/127.0.0.1:\d+\/chat\/completions/);
});

test("classifies an error with a very long code and message", async () => {
  const longCode = `${"a_image_".repeat(300_000)}!`;
  const error = await getRejection(
    decodeReply("chat", [{ error: { code: longCode, message: "input token count ".repeat(200_000) } }]),
  );
  expect(error.kind).toBe("server");
  expect(error.message.length).toBeLessThanOrEqual(2001);
});
