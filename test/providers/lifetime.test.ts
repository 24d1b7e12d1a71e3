import { getEventListeners, once } from "node:events";
import { createServer } from "node:net";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { Message } from "anyharness";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { collectItems, getRejection, waitUntil } from "../support/async.ts";
import { runInChildProcess } from "./child.ts";
import {
  createChatChunk,
  formatSseFrames,
  GREETING,
  listenOnLoopback,
  sendJson,
  sendOkReply,
  sendSse,
  startHttpServer,
} from "./server.ts";

const getPrompt = (request) => request.body.messages[0].content;
const createMessages = (text) => [Message.human(text)];

/** Starts a server whose behaviour is selected by the first message. */
const startCommandServer = () =>
  startHttpServer((serverResponse, request) => {
    const command = getPrompt(request);
    if (command === "stream")
      sendSse(serverResponse, [createChatChunk({ content: "a" }), createChatChunk({ content: "b" })]);
    else if (command === "fail") sendJson(serverResponse, {}, 400);
    else if (command === "wait") sendJson(serverResponse, {}, 429, { "retry-after": "60" });
    else if (command !== "hang") sendOkReply(serverResponse, request);
  });

describe("maxConcurrency", () => {
  test("limits concurrent requests, in FIFO order, and reuses connections", async () => {
    let [activeCount, maxActiveCount] = [0, 0];
    const { llm, requests, connections } = await startHttpServer(async (serverResponse, request, index) => {
      maxActiveCount = Math.max(maxActiveCount, ++activeCount);
      await waitUntil(() => expect(requests.length).toBeGreaterThanOrEqual(Math.min(index + 3, 20)));
      activeCount--;
      sendOkReply(serverResponse, request);
    });
    const limitedProvider = llm("chat", { maxConcurrency: 3 });
    await Promise.all(
      Array.from({ length: 20 }, (_, index) => limitedProvider.generate(createMessages(String(index)))),
    );
    expect([maxActiveCount, connections()]).toEqual([3, 3]);
    expect(requests.filter((request, index) => Math.abs(Number(getPrompt(request)) - index) >= 3)).toEqual([]);
  });

  test("a slot is held through retries", async () => {
    const { llm, requests } = await startHttpServer((serverResponse, request, index) =>
      index < 2 ? sendJson(serverResponse, {}, 429, { "retry-after-ms": "20" }) : sendOkReply(serverResponse, request),
    );
    const limitedProvider = llm("chat", { maxConcurrency: 1, maxRetries: 2 });
    await Promise.all([
      limitedProvider.generate(createMessages("first")),
      limitedProvider.generate(createMessages("second")),
    ]);
    expect(requests.map(getPrompt)).toEqual(["first", "first", "first", "second"]);
  });

  test.each(["stream", "streamEvents"])(
    "a slot is held through a %s, and freed with its socket by break",
    async (methodName) => {
      const { llm, requests, sockets } = await startCommandServer();
      const limitedProvider = llm("chat", { maxConcurrency: 1 });
      let nextCall: unknown;
      for await (const _ of limitedProvider[methodName](createMessages("stream"))) {
        nextCall = limitedProvider.generate(createMessages("fail")).catch(() => limitedProvider.generate(GREETING));
        await sleep(50);
        expect(requests).toHaveLength(1);
        break;
      }
      expect(await nextCall).toMatchObject({ content: "ok" });
      await waitUntil(() => expect(sockets.size).toBe(1));
    },
  );

  test("a stream that is never read takes no slot and sends nothing", async () => {
    const { llm, requests } = await startCommandServer();
    const limitedProvider = llm("chat", { maxConcurrency: 1 });
    limitedProvider.stream(createMessages("stream"));
    await limitedProvider.generate(GREETING);
    expect(requests.map(getPrompt)).toEqual(["Hi"]);
  });
});

describe("an abort", () => {
  const reason = { why: "any value" };

  test.each(["hang", "wait", "stream"])("during %s rejects with its reason, and is not retried", async (command) => {
    const { llm, requests, sockets } = await startCommandServer();
    const limitedProvider = llm("chat", { maxConcurrency: 1, maxRetries: 5 });
    const controller = new AbortController();
    const { signal } = controller;
    const runningCall = getRejection(collectItems(limitedProvider.stream(createMessages(command), { signal })));
    const queuedCall = getRejection(limitedProvider.generate(createMessages("queued"), { signal }));
    await waitUntil(() => expect(requests).toHaveLength(1));
    await sleep(20);
    controller.abort(reason);
    expect(await runningCall).toBe(reason);
    expect(await queuedCall).toBe(reason);
    await limitedProvider.generate(GREETING);
    expect(requests.map(getPrompt)).toEqual([command, "Hi"]);
    expect(getEventListeners(signal, "abort")).toEqual([]);
    await waitUntil(() => expect(sockets.size).toBe(1));
  });

  test("before the call sends no request", async () => {
    const { llm, connections } = await startCommandServer();
    const signal = AbortSignal.abort(reason);
    expect(await getRejection(llm().generate(GREETING, { signal }))).toBe(reason);
    expect(await getRejection(collectItems(llm().stream(GREETING, { signal })))).toBe(reason);
    expect(connections()).toBe(0);
  });

  test("drops the events that have not been read", async () => {
    const { llm } = await startCommandServer();
    const controller = new AbortController();
    const stream = llm().stream(createMessages("stream"), { signal: controller.signal })[Symbol.asyncIterator]();
    await stream.next();
    controller.abort(reason);
    expect(await getRejection(stream.next())).toBe(reason);
  });
});

test("close() and `await using` reject the active calls", async () => {
  const { llm, requests, sockets } = await startCommandServer();
  const provider = llm("chat", { maxConcurrency: 1 });
  const calls = [getRejection(provider.generate(createMessages("hang"))), getRejection(provider.generate(GREETING))];
  await waitUntil(() => expect(requests).toHaveLength(1));
  await provider[Symbol.asyncDispose]();
  expect(await Promise.all(calls)).toMatchObject([{ name: "AbortError" }, { name: "AbortError" }]);
  await waitUntil(() => expect(sockets.size).toBe(0));
});

test("no request is sent after close(), by a call in its backoff or by a new call", async () => {
  const { llm, requests } = await startCommandServer();
  const provider = llm("chat", { maxRetries: 5 });
  const retryingCall = getRejection(provider.generate(createMessages("wait")));
  await waitUntil(() => expect(requests).toHaveLength(1));
  await provider.close();
  const laterCalls = [provider.generate(GREETING), collectItems(provider.stream(GREETING))].map(getRejection);
  expect(await Promise.all([retryingCall, ...laterCalls])).toMatchObject(Array(3).fill({ name: "AbortError" }));
  expect(requests).toHaveLength(1);
});

test("a process exits without close() after a response, an error, an abort and a break", async () => {
  const { url } = await startCommandServer();
  const lines = await runInChildProcess(
    url,
    `const provider = llm({ maxRetries: 2, maxConcurrency: 2 });
     const ask = (text, options) => provider.generate([lib.Message.human(text)], options);
     for (const order of ["hang", "wait"]) printJson(await ask(order, { signal: AbortSignal.timeout(200) }).catch((e) => e.name));
     for await (const text of provider.stream([lib.Message.human("stream")])) { printJson(text); break; }
     printJson(await ask("fail").catch((error) => error.kind));
     const { signal } = new AbortController();
     printJson((await Promise.all(Array.from({ length: 30 }, () => ask("Hi", { signal })))).length);`,
  );
  expect(lines).toEqual(["TimeoutError", "TimeoutError", "a", "invalid_request", 30]);
});

test("a 413 before the upload ends leaves no open handle", async () => {
  const rejectUpload = (socket) =>
    socket.once("data", () => socket.pause().write("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n"));
  const { url } = await listenOnLoopback(createServer(rejectUpload));
  const [error] = await runInChildProcess(
    url,
    `printJson(await getOutcome(llm().generate([lib.Message.human("x".repeat(4e7))])));`,
  );
  expect(error).toMatchObject({ kind: "context_length", status: 413 });
});

test("a slow consumer applies backpressure, and does not trigger idleTimeoutMs", async () => {
  const batch = formatSseFrames(Array(100).fill(createChatChunk({ content: "x".repeat(1000) })));
  const batchCount = 500;
  let writtenCount = 0;
  const { llm } = await startHttpServer(async (serverResponse) => {
    for (sendSse(serverResponse, []); writtenCount < batchCount; writtenCount++)
      await new Promise((resolve) => serverResponse.write(batch, resolve));
    serverResponse.end(formatSseFrames([createChatChunk({}, "stop")]));
  });
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "hrtime"] });
  onTestFinished(() => vi.useRealTimers());
  let length = 0;
  for await (const text of llm("chat", { idleTimeoutMs: 1500 }).stream(GREETING)) {
    if (length === 0) {
      // Without backpressure, the server would write a batch on almost every event loop iteration.
      for (let iteration = 0; iteration < 20 * batchCount; iteration++) await setImmediate();
      vi.advanceTimersByTime(2000);
      await setImmediate();
      expect(writtenCount).toBeLessThan(batchCount / 2);
    }
    length += text.length;
  }
  expect(length).toBe(batchCount * 100 * 1000);
});

test("a connection stays open while in use, and closes after one idle minute", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => vi.useRealTimers());
  const sockets = new Set();
  const { llm } = await startHttpServer((serverResponse, request) => {
    sockets.add(serverResponse.socket);
    sendOkReply(serverResponse, request);
  });
  const provider = llm();
  for (let call = 0; call < 3; call++) {
    await provider.generate(GREETING);
    await setImmediate();
    vi.advanceTimersByTime(30_000);
  }
  expect([...sockets].map((socket) => socket.destroyed)).toEqual([false]);
  vi.advanceTimersByTime(30_000);
  await once([...sockets][0], "close");
});

test("stream() joins unread text, and streamEvents() keeps separate events", async () => {
  const { llm } = await startHttpServer((serverResponse) =>
    serverResponse.end(
      formatSseFrames([..."abcd"].map((content) => createChatChunk({ content }, content === "d" ? "stop" : null))),
    ),
  );
  const [chunks, events] = [[], []];
  for await (const text of llm().stream(GREETING)) chunks.push(text);
  for await (const { text } of llm().streamEvents(GREETING)) events.push(text);
  expect(chunks).toEqual(["a", "bcd"]);
  expect(events).toEqual([..."abcd", undefined]);
});
