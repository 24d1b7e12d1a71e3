import { BaseLLM, Caching, Message, ProviderError, Text, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { collectItems, getRejection } from "../support/async.ts";
import { CALL_METHODS, createMessages, useFakeClock } from "./support.ts";

afterEach(() => vi.useRealTimers());

const ZERO_USAGE = {
  promptTokens: 0,
  completionTokens: 0,
  totalTokens: 0,
  cachedTokens: 0,
  cacheWriteTokens: 0,
  reasoningTokens: 0,
};

/** Responds with "1", "2", "3", ... */
function createCountingCache(options) {
  let count = 0;
  return new Caching(new ScriptedLLM(() => String(++count)), options);
}
const generateText = async (llm, text) => (await llm.generate(createMessages(text))).content;

test.each(CALL_METHODS)("a response cached by %s serves every call method", async (_method, callLLM) => {
  const llm = createCountingCache();
  await callLLM(llm, createMessages());
  for (const [, repeatCall] of CALL_METHODS) expect(await repeatCall(llm, createMessages())).toBe("1");
  expect([llm.hits, llm.misses]).toEqual([3, 1]);
});

test("the key is the messages, the tool schemas and toolChoice", async () => {
  const createFindTool = (input) => tool({ name: "find", description: "", input, run() {} });
  const createImageMessages = (data) => [Message.human(["Hi", { type: "image", mediaType: "image/png", data }])];
  const createRequests = () => [
    [createMessages()],
    [[Message.system("Hi")]],
    [createMessages("\ud800")],
    [createMessages("\ud801")],
    [createImageMessages(`${"A".repeat(100_000)}A`)],
    [createImageMessages(`${"A".repeat(100_000)}B`)],
    [createMessages(), { tools: [createFindTool(z.object({ a: z.string() }))] }],
    [createMessages(), { tools: [createFindTool(z.object({ a: z.number() }))] }],
    [createMessages(), { tools: [createFindTool(z.object({ a: z.number() }))], toolChoice: "required" }],
  ];
  const llm = createCountingCache();
  for (const [messages, options] of [...createRequests(), ...createRequests()]) {
    await llm.generate(messages, { ...options, signal: new AbortController().signal });
  }
  expect([llm.hits, llm.misses]).toEqual([9, 9]);
});

test("mutating a message or a response does not alter the cache", async () => {
  const llm = new Caching(new ScriptedLLM([{ toolCalls: [{ name: "find", arguments: { ids: [1] } }] }, "other"]));
  const messages = createMessages();
  for (let iteration = 0; iteration < 3; iteration++) {
    const { ids } = (await llm.generate(messages)).toolCalls[0].arguments;
    expect(ids).toEqual([1]);
    ids.push(2);
  }
  messages[0].content = "Changed";
  expect((await llm.generate(messages)).content).toBe("other");
});

test("a streamed hit replays in block order and ends with a completed event with zero usage", async () => {
  const blocks = [Text("a"), { type: "thinking", text: "b" }, Text("c")];
  const usage = { promptTokens: 1, completionTokens: 2, totalTokens: 3 };
  const response = { content: "ac", thinking: "b", blocks, toolCalls: [], finishReason: "stop", usage, model: "m" };
  class FixedLLM extends BaseLLM {
    generate = async () => response;
  }
  const llm = new Caching(new FixedLLM());
  await llm.generate(createMessages());
  expect(await collectItems(llm.streamEvents(createMessages()))).toEqual([
    { type: "text_delta", text: "a" },
    { type: "thinking_delta", text: "b" },
    { type: "text_delta", text: "c" },
    { type: "completed", response: { ...response, usage: ZERO_USAGE } },
  ]);
  expect(llm.hits).toBe(1);
});

test("a repeated conversation hits on every turn, since a hit keeps its call ids", async () => {
  const llm = new Caching(new ScriptedLLM([{ toolCalls: [{ name: "find" }] }, "found"]));
  for (let iteration = 0; iteration < 2; iteration++) {
    const reply = await llm.generate(createMessages());
    const result = Message.tool("here", { callId: reply.toolCalls[0].id, name: "find" });
    await llm.generate([...createMessages(), Message.ai(reply), result]);
  }
  expect([llm.hits, llm.misses]).toEqual([2, 2]);
});

test("errors, empty replies and abandoned streams are not stored", async () => {
  const llm = new Caching(new ScriptedLLM([{ fault: "server" }, "", { thinking: "hm" }, "abandoned", "kept"]));
  await expect(llm.generate(createMessages())).rejects.toMatchObject({ kind: "server" });
  await llm.generate(createMessages());
  await collectItems(llm.stream(createMessages()));
  for await (const _text of llm.stream(createMessages())) break;
  for await (const event of llm.streamEvents(createMessages())) if (event.type === "completed") break;
  expect(await generateText(llm)).toBe("kept");
});

test("evicts the least recently used response", async () => {
  const llm = createCountingCache({ maxSize: 2 });
  const answers = [];
  for (const text of "abacab") answers.push(await generateText(llm, text));
  expect(answers.join("")).toBe("121314");
});

test("a reply expires after ttlMs, however often it is read, with no timer", async () => {
  useFakeClock();
  const llm = createCountingCache({ ttlMs: 1000, maxSize: Infinity });
  await generateText(llm);
  vi.advanceTimersByTime(999);
  expect(await generateText(llm)).toBe("1");
  expect(vi.getTimerCount()).toBe(0);
  vi.advanceTimersByTime(2);
  expect(await generateText(llm)).toBe("2");
});

test("clear() removes cached responses and does not cache those in flight", async () => {
  const llm = createCountingCache();
  await generateText(llm, "stored");
  const pendingCall = generateText(llm, "late");
  llm.clear();
  await pendingCall;
  expect([await generateText(llm, "stored"), await generateText(llm, "late")]).toEqual(["3", "4"]);
});

test.each(CALL_METHODS)("%s with an aborted signal rejects even when the reply is stored", async (_method, callLLM) => {
  const llm = createCountingCache();
  await generateText(llm);
  await expect(callLLM(llm, createMessages(), { signal: AbortSignal.abort("cancelled") })).rejects.toBe("cancelled");
});

describe.each(CALL_METHODS)("%s does not cache", (_method, callLLM) => {
  test.each([
    ["a truncated response", { text: "par", finishReason: "length" }],
    ["a filtered response", { text: "par", finishReason: "content_filter" }],
    ["a tool call with invalid JSON", { toolCalls: [{ name: "find", arguments: "{" }] }],
  ])("%s", async (_description, reply) => {
    const llm = new Caching(new ScriptedLLM([reply, "complete"]));
    await callLLM(llm, createMessages());
    expect([await callLLM(llm, createMessages()), await callLLM(llm, createMessages())]).toEqual([
      "complete",
      "complete",
    ]);
  });
});

describe("identical concurrent calls", () => {
  const usage = { promptTokens: 10, completionTokens: 1 };

  /** Returns a cache whose model responds once `respond` is called, and the signal of each request. */
  function createBlockedCache() {
    const signals = [];
    let releaseResponse: (value?: unknown) => void;
    const responseAllowed = new Promise((resolve) => {
      releaseResponse = resolve;
    });
    class BlockedLLM extends BaseLLM {
      async generate(messages, { signal }) {
        signals.push(signal);
        await responseAllowed;
        return new ScriptedLLM([{ text: "shared", usage }]).generate(messages);
      }
    }
    return { llm: new Caching(new BlockedLLM()), signals, respond: releaseResponse };
  }

  test.each(CALL_METHODS)("share the request that %s started", async (_method, callLLM) => {
    const llm = createCountingCache();
    const calls = [callLLM, ...CALL_METHODS.map(([, otherCall]) => otherCall)].map((startCall) =>
      startCall(llm, createMessages()),
    );
    expect(await Promise.all(calls)).toEqual(["1", "1", "1", "1"]);
    expect([llm.hits, llm.misses, llm.inner.requests.length]).toEqual([3, 1, 1]);
  });

  test("get separate copies, and report the usage once", async () => {
    const llm = new Caching(new ScriptedLLM([{ text: "a", usage }]));
    const responses = await Promise.all([llm.generate(createMessages()), llm.generate(createMessages())]);
    expect(responses.map((response) => response.usage.totalTokens).sort()).toEqual([0, 11]);
    expect(responses[0].blocks).not.toBe(responses[1].blocks);
  });

  test("get separate errors, and report the usage once", async () => {
    const error = new ProviderError("unavailable", { kind: "server", usage });
    const llm = new Caching(new ScriptedLLM(() => Promise.reject(error)));
    const errors = await Promise.all([
      getRejection(llm.generate(createMessages())),
      getRejection(llm.generate(createMessages())),
    ]);
    expect(errors.map(({ kind }) => kind)).toEqual(["server", "server"]);
    expect(errors.filter((rejection) => rejection.usage)).toHaveLength(1);
    expect(llm.inner.requests).toHaveLength(1);
  });

  test.each(CALL_METHODS)(
    "continue, and report the usage, after the first caller aborts its %s",
    async (_method, callLLM) => {
      const { llm, signals, respond: releaseResponse } = createBlockedCache();
      const abortController = new AbortController();
      const rejection = getRejection(callLLM(llm, createMessages(), { signal: abortController.signal }));
      const secondCall = llm.generate(createMessages());
      abortController.abort("cancelled");
      expect(await rejection).toBe("cancelled");
      releaseResponse();
      expect(await secondCall).toMatchObject({ content: "shared", usage });
      expect(signals.map(({ aborted }) => aborted)).toEqual([false]);
    },
  );

  test("abort the request when every caller has aborted", async () => {
    const { llm, signals, respond: releaseResponse } = createBlockedCache();
    const abortController = new AbortController();
    const rejections = [1, 2].map(() =>
      getRejection(llm.generate(createMessages(), { signal: abortController.signal })),
    );
    abortController.abort("cancelled");
    await Promise.all(rejections);
    releaseResponse();
    expect(await generateText(llm)).toBe("shared");
    expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
  });

  test("are not blocked by a stream whose reader has paused", async () => {
    const llm = createCountingCache();
    await llm.stream(createMessages())[Symbol.asyncIterator]().next();
    expect(await generateText(llm)).toBe("1");
  });
});
