// Sends the same responses to our providers and to the vendors' official SDKs, and compares what each does.
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createChatCompletion, GREETING, KEY, sendJson, startHttpServer } from "./server.ts";

const NO_RETRY = { requestCount: 1, firstDelay: "none" };
const BACKOFF_RETRIES = { requestCount: 3, firstDelay: "backoff" };
const GATEWAY_HEADER_REASON = "The SDK ignores retry headers, but a gateway may send them on any wire.";

/** Keyed by scenario, or by SDK and scenario. Every other scenario must have the same outcome in both clients. */
const DELIBERATE_DIFFERENCES = {
  "exhausted quota": { ours: NO_RETRY, reason: "A retry cannot restore credit." },
  "overflow as 500": { ours: NO_RETRY, reason: "The same request overflows again." },
  "retry-after 2 minutes": { ours: NO_RETRY, reason: "The caller can wait that long, or use another model." },
  "openai: retry-after 0": { ours: { firstDelay: "backoff" }, reason: "Immediate retries are spent in milliseconds." },
  "gemini: HTTP 409": { ours: BACKOFF_RETRIES, reason: "A conflict is transient on every wire." },
  "gemini: x-should-retry true": { ours: BACKOFF_RETRIES, reason: GATEWAY_HEADER_REASON },
  "gemini: x-should-retry false": { ours: NO_RETRY, reason: GATEWAY_HEADER_REASON },
  "gemini: retry-after 3": { ours: { firstDelay: 3000 }, reason: GATEWAY_HEADER_REASON },
  "gemini: retry-after-ms 4000": { ours: { firstDelay: 4000 }, reason: GATEWAY_HEADER_REASON },
  "anthropic: pause_turn": {
    ours: { requestCount: 2, text: "First.Second.", stopReason: "end_turn" },
    reason: "The SDK leaves the continuation to its caller.",
  },
};

const CLIENTS = {
  openai: {
    wire: "chat",
    stopReasons: ["stop", "length", "content_filter"],
    createBody: (text, stopReason = "stop") => createChatCompletion({ content: text }, stopReason),
    async callSdk(baseURL) {
      const { choices } = await new OpenAI({ baseURL, apiKey: KEY }).chat.completions.create({
        model: "m",
        messages: GREETING,
      });
      return { text: choices[0].message.content, stopReason: choices[0].finish_reason };
    },
  },
  anthropic: {
    wire: "anthropic",
    stopReasons: ["end_turn", "max_tokens", "stop_sequence", "refusal", "model_context_window_exceeded", "pause_turn"],
    createBody: (text, stop_reason = "end_turn") => ({ content: [{ type: "text", text }], stop_reason }),
    async callSdk(baseURL) {
      const client = new Anthropic({ baseURL, apiKey: KEY });
      const message = await client.messages.create({ model: "m", max_tokens: 100, messages: GREETING });
      return { text: message.content[0].text, stopReason: message.stop_reason };
    },
  },
  gemini: {
    wire: "gemini",
    stopReasons: ["STOP", "MAX_TOKENS", "SAFETY", "CONTINUATION"],
    createBody(text, finishReason = "STOP") {
      const continuationToken = finishReason === "CONTINUATION" ? btoa("next") : undefined;
      return { candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason, continuationToken }] };
    },
    async callSdk(baseUrl) {
      // This SDK retries only when asked to.
      const client = new GoogleGenAI({ apiKey: KEY, httpOptions: { baseUrl, retryOptions: { attempts: 3 } } });
      const response = await client.models.generateContent({ model: "m", contents: "Hi" });
      return { text: response.text, stopReason: response.candidates[0].finishReason };
    },
  },
};

const ERROR_SCENARIOS = [
  ...[400, 401, 403, 404, 408, 409, 413, 422, 429, 500, 502, 503, 504, 529].map((status) => [
    `HTTP ${status}`,
    { status },
  ]),
  ["x-should-retry true", { status: 400, headers: { "x-should-retry": "true" } }],
  ["x-should-retry false", { status: 500, headers: { "x-should-retry": "false" } }],
  ["retry-after 3", { status: 429, headers: { "retry-after": "3" } }],
  ["retry-after-ms 4000", { status: 429, headers: { "retry-after-ms": "4000", "retry-after": "9" } }],
  ["retry-after 0", { status: 429, headers: { "retry-after": "0" } }],
  ["retry-after in the past", { status: 429, headers: { "retry-after": new Date(0).toUTCString() } }],
  ["retry-after 2 minutes", { status: 429, headers: { "retry-after": "120" } }],
  ["exhausted quota", { status: 429, error: { code: "insufficient_quota" } }],
  ["overflow as 500", { status: 500, error: { type: "exceed_context_size_error" } }],
];

/** Runs the timers that are scheduled between two requests at once, and returns their delays. */
function skipRetryDelays() {
  const delaysMs = [];
  const setRealTimeout = setTimeout;
  const spy = vi.spyOn(globalThis, "setTimeout").mockImplementation((callback, delayMs, ...args) => {
    const isRetryDelay =
      delayMs <= 120_000 && !/undici|node:_http/.test(new Error().stack.split("\n").slice(0, 6).join());
    if (isRetryDelay) delaysMs.push(delayMs);
    return setRealTimeout(callback, isRetryDelay ? 0 : delayMs, ...args);
  });
  onTestFinished(() => spy.mockRestore());
  return delaysMs;
}

/** Clients jitter their backoff differently, so only the kind of delay is compared. */
function describeDelay(delayMs = 0) {
  if (delayMs < 100) return "none";
  return delayMs <= 2000 ? "backoff" : delayMs;
}

describe.each(Object.entries(CLIENTS))("%s", (sdkName, { wire, stopReasons, createBody, callSdk }) => {
  async function callProvider({ llm }) {
    const { content, rawFinishReason } = await llm(wire, { maxRetries: undefined, maxOutputTokens: 100 }).generate(
      GREETING,
    );
    return { text: content, stopReason: rawFinishReason };
  }

  async function compareClients(scenarioName, handleRequest) {
    const delaysMs = skipRetryDelays();
    const outcomes = [];
    for (const call of [({ url }) => callSdk(url), callProvider]) {
      const server = await startHttpServer(handleRequest);
      delaysMs.length = 0;
      const result = await call(server).catch(({ status }) => ({ status }));
      outcomes.push({ ...result, requestCount: server.requests.length, firstDelay: describeDelay(delaysMs[0]) });
    }
    const [sdkOutcome, actualOutcome] = outcomes;
    const difference = DELIBERATE_DIFFERENCES[`${sdkName}: ${scenarioName}`] ?? DELIBERATE_DIFFERENCES[scenarioName];
    if (difference) expect(sdkOutcome, difference.reason).not.toMatchObject(difference.ours);
    expect(actualOutcome).toEqual({ ...sdkOutcome, ...difference?.ours });
  }

  test.each(ERROR_SCENARIOS)("%s", (name, { status, headers, error }) =>
    compareClients(name, (serverResponse) =>
      sendJson(serverResponse, { error: { message: "No.", ...error } }, status, headers),
    ),
  );

  test.each(stopReasons)("stop reason %s", (stopReason) =>
    compareClients(stopReason, (serverResponse, _, requestIndex) =>
      sendJson(serverResponse, requestIndex === 0 ? createBody("First.", stopReason) : createBody("Second.")),
    ),
  );
});
