import { ConfigurationError, Fallback, ProviderError } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { getRejection } from "../support/async.ts";
import { CALL_METHODS, createMessages, useFakeClock } from "./support.ts";

afterEach(() => vi.useRealTimers());

const createFailingLLM = (error) => new ScriptedLLM(() => Promise.reject(error));
const getCombinedError = (...details) => {
  const llms = details.map((detail) => createFailingLLM(new ProviderError(detail.kind, detail)));
  return getRejection(new Fallback(llms).generate(createMessages()));
};

describe.each(CALL_METHODS)("%s", (_method, callLLM) => {
  test("tries the models in order, and reports each fallback", async () => {
    const llms = [[{ fault: "auth" }], [{ fault: "server" }], ["third"], ["fourth"]].map(
      (script) => new ScriptedLLM(script),
    );
    const fallbacks = [];
    const onFallback = ({ error, from, to }) => fallbacks.push([error.kind, llms.indexOf(from), llms.indexOf(to)]);
    expect(await callLLM(new Fallback(llms, { onFallback }), createMessages())).toBe("third");
    expect(fallbacks).toEqual([
      ["auth", 0, 1],
      ["server", 1, 2],
    ]);
    expect(llms[3].requests).toEqual([]);
  });

  test("rethrows an error that is not a ProviderError unless `on` accepts it", async () => {
    const typeError = new TypeError("oops");
    const llms = [createFailingLLM(typeError), new ScriptedLLM(["backup"])];
    await expect(callLLM(new Fallback(llms), createMessages())).rejects.toBe(typeError);
    expect(await callLLM(new Fallback(llms, { on: (error) => error === typeError }), createMessages())).toBe("backup");
  });

  test("falls back after a failure that followed only thinking and whitespace", async () => {
    const primaryLLM = new ScriptedLLM([{ fault: "connection" }]);
    primaryLLM.streamEvents = async function* () {
      yield { type: "thinking_delta", text: "hm" };
      yield { type: "text_delta", text: "\n" };
      throw new ProviderError("connection reset", { kind: "connection", outputBegan: true });
    };
    expect(await callLLM(new Fallback([primaryLLM, new ScriptedLLM(["backup"])]), createMessages())).toBe("backup");
  });

  test.each([new ConfigurationError("audio is unsupported"), new TypeError("defect")])(
    "reports the retryable error when a backup throws %s",
    async (cause) => {
      const llm = new Fallback([new ScriptedLLM([{ fault: "overloaded" }]), createFailingLLM(cause)]);
      await expect(callLLM(llm, createMessages())).rejects.toMatchObject({ kind: "overloaded", cause });
    },
  );

  test("skips a backup that does not support the request, but not the primary", async () => {
    const error = new ConfigurationError("audio is unsupported");
    const llms = [new ScriptedLLM([{ fault: "server" }]), createFailingLLM(error), new ScriptedLLM(["third"])];
    expect(await callLLM(new Fallback(llms), createMessages())).toBe("third");
    await expect(callLLM(new Fallback(llms.slice(1)), createMessages())).rejects.toBe(error);
  });

  test.each(["invalid_request", "context_length", "malformed", "permission"])(
    "%s starts no cooldown",
    async (fault) => {
      const llms = [new ScriptedLLM([{ fault }, "primary"]), new ScriptedLLM(() => "backup")];
      const llm = new Fallback(llms, { cooldownMs: Infinity });
      expect([await callLLM(llm, createMessages()), await callLLM(llm, createMessages())]).toEqual([
        "backup",
        "primary",
      ]);
    },
  );

  test.each(["on", "onFallback"])("a rejected promise from %s rejects the call", async (callbackName) => {
    const error = new Error("callback failed");
    const llms = [new ScriptedLLM([{ fault: "server" }]), new ScriptedLLM(["backup"])];
    await expect(
      callLLM(new Fallback(llms, { [callbackName]: () => Promise.reject(error) }), createMessages()),
    ).rejects.toBe(error);
  });

  test("awaits an async `on`", async () => {
    const llms = [new ScriptedLLM([{ fault: "auth" }]), new ScriptedLLM(["backup"])];
    await expect(callLLM(new Fallback(llms, { on: async () => false }), createMessages())).rejects.toMatchObject({
      kind: "auth",
    });
  });

  test("does not fall back after close()", async () => {
    const llms = [new ScriptedLLM([{ fault: "server" }]), new ScriptedLLM(["backup"])];
    const llm = new Fallback(llms, { onFallback: () => llm.close() });
    await expect(callLLM(llm, createMessages())).rejects.toMatchObject({ name: "AbortError" });
    expect(llms[1].requests).toEqual([]);
  });

  test("when all fail, one error counts them and has the last as its cause", async () => {
    const onFallback = vi.fn();
    const llms = [new ScriptedLLM([{ fault: "rate_limit", retryAfterMs: 900 }]), new ScriptedLLM([{ fault: "auth" }])];
    const error = await getRejection(callLLM(new Fallback(llms, { onFallback }), createMessages()));
    expect(error).toBeInstanceOf(ProviderError);
    expect(error).toMatchObject({ kind: "rate_limit", retryAfterMs: 900, cause: { kind: "auth" } });
    expect(error.message).toMatch(/2 tried.*rate_limit.*auth/);
    expect(onFallback).toHaveBeenCalledTimes(1);
  });

  test("an abort neither falls back nor starts a cooldown, for any abort reason", async () => {
    const [primaryLLM, backupLLM] = [new ScriptedLLM([{ fault: "stall" }, "primary"]), new ScriptedLLM([])];
    const llm = new Fallback([primaryLLM, backupLLM], { on: () => true, cooldownMs: Infinity });
    const abortController = new AbortController();
    const reason = new ProviderError("a sibling failed", { kind: "server" });
    const rejection = getRejection(callLLM(llm, createMessages(), { signal: abortController.signal }));
    await vi.waitUntil(() => primaryLLM.requests.length === 1);
    abortController.abort(reason);
    expect(await rejection).toBe(reason);
    expect(await callLLM(llm, createMessages())).toBe("primary");
    expect(backupLLM.requests).toEqual([]);
  });

  test("a failed model is tried last for cooldownMs", async () => {
    useFakeClock();
    const primaryLLM = new ScriptedLLM([{ fault: "server" }, "last resort", "recovered"]);
    const backupLLM = new ScriptedLLM(["one", "two", { fault: "server" }]);
    const llm = new Fallback([primaryLLM, backupLLM], { cooldownMs: 1000 });
    expect(await callLLM(llm, createMessages())).toBe("one");
    vi.advanceTimersByTime(999);
    expect(await callLLM(llm, createMessages())).toBe("two");
    expect(await callLLM(llm, createMessages())).toBe("last resort");
    vi.advanceTimersByTime(2000);
    expect(await callLLM(llm, createMessages())).toBe("recovered");
  });
});

test("a stream that fails after answer text throws, and starts the cooldown", async () => {
  const primaryLLM = new ScriptedLLM([{ fault: "connection", text: "Half" }]);
  const llm = new Fallback([primaryLLM, new ScriptedLLM(["whole"])], { cooldownMs: Infinity });
  let text = "";
  const readStream = async () => {
    for await (const delta of llm.stream(createMessages())) text += delta;
  };
  await expect(readStream()).rejects.toMatchObject({ kind: "connection", outputBegan: true });
  expect(text).toBe("Half");
  expect((await llm.generate(createMessages())).content).toBe("whole");
});

describe("the combined error", () => {
  test("has the shortest wait", async () => {
    const createRateLimit = (retryAfterMs) => ({ kind: "rate_limit", retryAfterMs });
    expect(
      (await getCombinedError(createRateLimit(9000), createRateLimit(200), createRateLimit(5000))).retryAfterMs,
    ).toBe(200);
    expect((await getCombinedError({ kind: "server" }, createRateLimit(9000))).retryAfterMs).toBeUndefined();
  });

  test("is unreachable only if every model was", async () => {
    const connectionError = { kind: "connection", unreachable: true };
    expect((await getCombinedError(connectionError, connectionError)).unreachable).toBe(true);
    expect((await getCombinedError({ kind: "auth" }, connectionError)).unreachable).toBeUndefined();
    expect(await getCombinedError({ kind: "overloaded" }, connectionError)).toMatchObject({ kind: "overloaded" });
  });

  test("prefers a recoverable failure to a permanent one", async () => {
    expect((await getCombinedError({ kind: "context_length" }, { kind: "auth" })).kind).toBe("context_length");
    expect((await getCombinedError({ kind: "quota", retryAfterMs: 7 }, { kind: "auth" })).retryAfterMs).toBe(7);
    expect((await getCombinedError({ kind: "context_length" }, { kind: "invalid_request" })).kind).toBe(
      "context_length",
    );
    expect((await getCombinedError({ kind: "timeout" }, { kind: "server", shouldRetry: false })).kind).toBe("timeout");
    expect((await getCombinedError({ kind: "quota" }, { kind: "auth" })).kind).toBe("auth");
  });

  test("sums usage and preserves outputBegan", async () => {
    const usage = { promptTokens: 3, completionTokens: 1, totalTokens: 4 };
    const error = await getCombinedError({ kind: "malformed", usage, outputBegan: true }, { kind: "server", usage });
    expect(error).toMatchObject({ kind: "server", outputBegan: true, usage: { totalTokens: 8 } });
  });
});

test("close() closes every model once, even when one fails to close", async () => {
  const [firstLLM, secondLLM] = [new ScriptedLLM([]), new ScriptedLLM([])];
  firstLLM.close = () => Promise.reject(new Error("stuck"));
  secondLLM.close = vi.fn(async () => {});
  await expect(new Fallback([firstLLM, secondLLM, secondLLM]).close()).rejects.toThrow("stuck");
  expect(secondLLM.close).toHaveBeenCalledTimes(1);
});

test("llms must be a non-empty array of LLMs", () => {
  const llm = new ScriptedLLM([]);
  for (const llms of [[], llm, [llm, "gpt-5"]]) expect(() => new Fallback(llms)).toThrow(ConfigurationError);
});
