import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { collectItems, getRejection, waitUntil } from "../support/async.ts";
import {
  collectStreamEvents,
  createChatChunk,
  formatSseFrames,
  GREETING,
  sendJson,
  sendOkReply,
  sendSse,
  skipRetryDelays,
  startHttpServer,
} from "./server.ts";

const SHORT_DELAY_HEADERS = { "retry-after-ms": "1" };
const errorBody = { error: { message: "No." } };
const okEvents = [createChatChunk({ content: "ok" }, "stop"), "[DONE]"];

describe("retries", () => {
  test.each([408, 409, 429, 500, 502, 503, 529])("HTTP %i is retried twice by default", async (status) => {
    const { llm, requests } = await startHttpServer((serverResponse) =>
      sendJson(serverResponse, errorBody, status, SHORT_DELAY_HEADERS),
    );
    await expect(llm("chat", { maxRetries: undefined }).generate(GREETING)).rejects.toMatchObject({ status });
    expect(requests.map(({ raw }) => raw)).toEqual(Array(3).fill(requests[0].raw));
  });

  test.each([
    ["auth", 401, errorBody],
    ["permission", 403, errorBody],
    ["unknown_model", 404, errorBody],
    ["quota", 429, { error: { type: "insufficient_quota" } }],
    ["context_length", 500, { error: { type: "exceed_context_size_error" } }],
    ["invalid_request", 400, errorBody],
    ["protocol", 200, "<html>"],
    ["malformed", 400, { error: { code: "tool_use_failed" } }],
  ])("%s is not retried", async (kind, status, body) => {
    const { llm, requests } = await startHttpServer((serverResponse) =>
      sendJson(serverResponse, body, status, SHORT_DELAY_HEADERS),
    );
    await expect(llm("chat", { maxRetries: 5 }).generate(GREETING)).rejects.toMatchObject({ kind });
    expect(requests).toHaveLength(1);
  });

  test("x-should-retry: false is obeyed", async () => {
    const { llm, requests } = await startHttpServer((serverResponse) =>
      sendJson(serverResponse, errorBody, 500, { "x-should-retry": "false" }),
    );
    await expect(llm("chat", { maxRetries: 5 }).generate(GREETING)).rejects.toMatchObject({
      kind: "server",
      shouldRetry: false,
    });
    expect(requests).toHaveLength(1);
  });

  test.each(["0", new Date(0).toUTCString()])("retry-after: %s uses the backoff", async (retryAfter) => {
    const { llm } = await startHttpServer((serverResponse) =>
      sendJson(serverResponse, errorBody, 429, { "retry-after": retryAfter }),
    );
    const delaysMs = skipRetryDelays();
    await getRejection(llm("chat", { maxRetries: 2 }).generate(GREETING));
    expect(delaysMs.map((delayMs) => Math.ceil(delayMs / 500))).toEqual([1, 2]);
  });

  test("the backoff doubles from 0.5 s to 8 s, with jitter", async () => {
    const { llm } = await startHttpServer((serverResponse, request, requestIndex) =>
      requestIndex < 7 ? sendJson(serverResponse, errorBody, 500) : sendOkReply(serverResponse, request),
    );
    const delaysMs = skipRetryDelays();
    await llm("chat", { maxRetries: 7 }).generate(GREETING);
    const ratios = [500, 1000, 2000, 4000, 8000, 8000, 8000].map((maxDelayMs, index) => delaysMs[index] / maxDelayMs);
    expect(ratios.filter((ratio) => ratio >= 0.75 && ratio <= 1)).toHaveLength(7);
    expect(new Set(ratios).size).toBeGreaterThan(1);
  });

  test("the vendor's delay is obeyed up to a minute, and a longer one is thrown", async () => {
    const delays = ["2", "60", "61"];
    const { llm, requests } = await startHttpServer((serverResponse, _, requestIndex) =>
      sendJson(serverResponse, errorBody, 429, { "retry-after": delays[requestIndex] }),
    );
    const delaysMs = skipRetryDelays();
    await expect(llm("chat", { maxRetries: 9 }).generate(GREETING)).rejects.toMatchObject({ retryAfterMs: 61_000 });
    expect([delaysMs, requests.length]).toEqual([[2000, 60_000], 3]);
  });

  test("a stream is retried only before its first delta", async () => {
    const errorEvent = { error: { code: 503, message: "Busy." } };
    const replies = [
      [createChatChunk({ role: "assistant" })],
      [errorEvent],
      [createChatChunk({ content: "Half" }), errorEvent],
      okEvents,
    ];
    const { llm, requests } = await startHttpServer((serverResponse, _, requestIndex) =>
      sendSse(serverResponse, replies[requestIndex]).end(),
    );
    skipRetryDelays();
    const receivedText = [];
    const readPromise = (async () => {
      for await (const text of llm("chat", { maxRetries: 9 }).stream(GREETING)) receivedText.push(text);
    })();
    await expect(readPromise).rejects.toMatchObject({ kind: "overloaded", outputBegan: true });
    expect([receivedText, requests.length]).toEqual([["Half"], 3]);
  });

  test("a stale keep-alive connection does not count as an attempt", async () => {
    const { llm, sockets, requests } = await startHttpServer(sendOkReply);
    await Promise.all([llm().generate(GREETING), llm().generate(GREETING), llm().generate(GREETING)]);
    for (const socket of sockets) socket.destroy();
    expect((await llm().generate(GREETING)).content).toBe("ok");
    expect(requests).toHaveLength(4);
  });
});

describe("timeouts", () => {
  test.each([
    ["before the headers", () => {}],
    ["in the body", (serverResponse) => serverResponse.write("{")],
  ])("timeoutMs ends a call that hangs %s, and closes its socket", async (_, handleRequest) => {
    const { llm, sockets } = await startHttpServer(handleRequest);
    const error = await getRejection(llm("chat", { timeoutMs: 50 }).generate(GREETING));
    expect(error).toMatchObject({ kind: "timeout", message: expect.stringContaining("50 ms (timeoutMs)") });
    await waitUntil(() => expect(sockets.size).toBe(0));
  });

  test("timeoutMs ends a stream that sends only keep-alive comments", async () => {
    const { llm } = await startHttpServer(async (serverResponse) => {
      for (sendSse(serverResponse, []); !serverResponse.destroyed; await sleep(5))
        serverResponse.write(": still here\n\n");
    });
    await expect(collectStreamEvents(llm("chat", { timeoutMs: 100 }))).rejects.toThrow("(timeoutMs)");
  });

  test.each([
    ["output restarts timeoutMs", { content: "a" }, { content: "aaaaa" }],
    ["empty deltas do not restart timeoutMs", {}, { kind: "timeout" }],
  ])("in a stream, %s", async (_, delta, expected) => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "hrtime"] });
    onTestFinished(() => vi.useRealTimers());
    const { llm } = await startHttpServer(async (serverResponse) => {
      sendSse(serverResponse, []);
      for (let eventCount = 0; eventCount < 5; eventCount++) {
        await new Promise((resolve) => serverResponse.write(formatSseFrames([createChatChunk(delta)]), resolve));
        for (let iteration = 0; iteration < 10; iteration++) await setImmediate();
        if (!vi.isFakeTimers()) return;
        vi.advanceTimersByTime(4 * 60_000);
      }
      for (let iteration = 0; iteration < 10; iteration++) await setImmediate();
      serverResponse.end(formatSseFrames([createChatChunk({}, "stop")]));
    });
    expect(await collectStreamEvents(llm()).catch((error) => error)).toMatchObject(expected);
  });

  test("idleTimeoutMs ends an idle stream, which is then retried", async () => {
    const { llm } = await startHttpServer((serverResponse, { headers }) =>
      headers.stall ? sendSse(serverResponse, []) : sendSse(serverResponse, okEvents).end(),
    );
    await expect(collectStreamEvents(llm("chat", { idleTimeoutMs: 30, headers: { stall: "1" } }))).rejects.toThrow(
      "idleTimeoutMs",
    );

    const secondServer = await startHttpServer((serverResponse, _, requestIndex) =>
      requestIndex === 0 ? sendSse(serverResponse, []) : sendSse(serverResponse, okEvents).end(),
    );
    skipRetryDelays();
    expect((await collectStreamEvents(secondServer.llm("chat", { idleTimeoutMs: 100, maxRetries: 50 }))).content).toBe(
      "ok",
    );
  });

  test("idleTimeoutMs does not apply to a reply that is not streamed", async () => {
    const { llm } = await startHttpServer((serverResponse, request) =>
      sleep(60).then(() => sendOkReply(serverResponse, request)),
    );
    expect((await llm("chat", { idleTimeoutMs: 1 }).generate(GREETING)).content).toBe("ok");
  });

  test("extraBody.stream turns off Anthropic's internal streaming, and its idle timeout", async () => {
    const { llm, requests } = await startHttpServer((serverResponse, request) =>
      sleep(60).then(() => sendOkReply(serverResponse, request)),
    );
    await llm("anthropic", { idleTimeoutMs: 1, extraBody: { stream: undefined } }).generate(GREETING);
    expect(requests[0].body).not.toHaveProperty("stream");
  });

  test("timeoutMs defaults to 15 minutes, and idleTimeoutMs to 5", async () => {
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "hrtime"] });
    onTestFinished(() => vi.useRealTimers());
    const { llm } = await startHttpServer(() => {});
    const calls = [getRejection(collectStreamEvents(llm())), getRejection(llm().generate(GREETING))];
    await vi.advanceTimersByTimeAsync(300_000);
    expect((await calls[0]).message).toContain("no data for 300000 ms");
    await vi.advanceTimersByTimeAsync(600_000);
    expect((await calls[1]).message).toContain("within 900000 ms");
  });

  test.each([
    ["stays open after its last event", (serverResponse) => sendSse(serverResponse, okEvents)],
    [
      "is reset after its finish reason",
      (serverResponse) =>
        sendSse(serverResponse, []).write(formatSseFrames([okEvents[0]]), () => serverResponse.destroy()),
    ],
  ])("a stream that %s is a complete response", async (_, handleRequest) => {
    const { llm, sockets } = await startHttpServer(handleRequest);
    expect(await collectItems(llm().stream(GREETING))).toEqual(["ok"]);
    await waitUntil(() => expect(sockets.size).toBe(0));
  });
});
