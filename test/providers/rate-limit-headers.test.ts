import { expect, test } from "vitest";
import { getRejection } from "../support/async.ts";
import { createChatCompletion, GREETING, sendJson, startHttpServer } from "./server.ts";

test.each([
  [{}, undefined],
  [{ "x-ratelimit-remaining-tokens": "-1", "x-ratelimit-limit-tokens": "-1" }, undefined],
  [
    {
      "x-ratelimit-limit-requests": "60",
      "x-ratelimit-remaining-requests": "0",
      "x-ratelimit-reset-requests": "6m0.5s",
      "x-ratelimit-remaining-tokens": "900",
      "x-ratelimit-reset-tokens": "20ms",
    },
    { requests: { limit: 60, remaining: 0, resetMs: 360_500 }, tokens: { remaining: 900, resetMs: 20 } },
  ],
  [
    { "x-ratelimit-remaining-tokens": "5", "x-ratelimit-reset-tokens": "10" },
    { tokens: { remaining: 5, resetMs: 10_000 } },
  ],
  [
    {
      "anthropic-ratelimit-input-tokens-limit": "8000",
      "anthropic-ratelimit-input-tokens-remaining": "7000",
      "anthropic-ratelimit-input-tokens-reset": "2001-01-01T00:00:00Z",
      "anthropic-ratelimit-output-tokens-remaining": "1000",
    },
    { inputTokens: { limit: 8000, remaining: 7000, resetMs: 0 }, outputTokens: { remaining: 1000 } },
  ],
])("rateLimit on a response and on an error reflects the headers %j", async (headers, expected) => {
  const { llm } = await startHttpServer((serverResponse, _, requestIndex) =>
    sendJson(serverResponse, createChatCompletion({ content: "ok" }), requestIndex === 0 ? 200 : 429, headers),
  );
  expect((await llm().generate(GREETING)).rateLimit).toEqual(expected);
  expect((await getRejection(llm().generate(GREETING))).rateLimit).toEqual(expected);
});
