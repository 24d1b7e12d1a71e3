import { getEventListeners } from "node:events";
import { RateLimited } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { getRejection } from "../support/async.ts";
import { CALL_METHODS, createMessages, useFakeClock } from "./support.ts";

beforeEach(useFakeClock);
afterEach(() => vi.useRealTimers());

/** `log` gets "prompt@time" as each call reaches the model. */
function createRateLimited(options) {
  const log = [];
  const startMs = performance.now();
  const model = new ScriptedLLM(({ messages }) => {
    log.push(`${messages[0].content}@${performance.now() - startMs}`);
    return "ok";
  });
  return { llm: new RateLimited(model, options), log };
}

test.each(CALL_METHODS)("%s: starts a burst at once, then queued calls in order at rps", async (_method, callLLM) => {
  const { llm, log } = createRateLimited({ rps: 2, burst: 2 });
  const calls = [..."abcd"].map((text) => callLLM(llm, createMessages(text)));
  await vi.runAllTimersAsync();
  await Promise.all(calls);
  expect(log).toEqual(["a@0", "b@0", "c@500", "d@1000"]);
});

test("an idle period refills at most `burst` tokens", async () => {
  const { llm, log } = createRateLimited({ rps: 0.5 });
  vi.advanceTimersByTime(60_000);
  for (const text of "ab") llm.generate(createMessages(text));
  await vi.runAllTimersAsync();
  expect(log).toEqual(["a@60000", "b@62000"]);
});

test("maintains a rate above the timer resolution", async () => {
  const { llm, log } = createRateLimited({ rps: 4000 });
  for (let index = 0; index <= 400; index++) llm.generate(createMessages(String(index)));
  await vi.runAllTimersAsync();
  expect(log.at(-1)).toBe("400@100");
});

test.each(CALL_METHODS)("%s: an aborted call leaves the queue and consumes no token", async (_method, callLLM) => {
  const { llm, log } = createRateLimited({ rps: 1 });
  const abortController = new AbortController();
  callLLM(llm, createMessages("a"));
  const rejection = getRejection(callLLM(llm, createMessages("b"), { signal: abortController.signal }));
  callLLM(llm, createMessages("c"));
  await vi.advanceTimersByTimeAsync(400);
  abortController.abort("cancelled");
  expect(await rejection).toBe("cancelled");
  await vi.runAllTimersAsync();
  expect(log).toEqual(["a@0", "c@1000"]);
});

test("a call that is already aborted consumes no token", async () => {
  const { llm, log } = createRateLimited({ rps: 1 });
  await expect(llm.generate(createMessages("a"), { signal: AbortSignal.abort("cancelled") })).rejects.toBe("cancelled");
  await llm.generate(createMessages("b"));
  expect(log).toEqual(["b@0"]);
});

test.each(["abort", "close"])("%s rejects the waiters, and leaves no timer or listener", async (trigger) => {
  const { llm } = createRateLimited({ rps: 1 });
  const abortController = new AbortController();
  const calls = [..."abc"].map((text) => llm.generate(createMessages(text), { signal: abortController.signal }));
  await calls[0];
  expect(vi.getTimerCount()).toBe(1);
  if (trigger === "abort") abortController.abort();
  else llm.close();
  expect((await Promise.allSettled(calls)).map(({ status }) => status)).toEqual(["fulfilled", "rejected", "rejected"]);
  expect(vi.getTimerCount()).toBe(0);
  expect(getEventListeners(abortController.signal, "abort")).toEqual([]);
});

test("an infinite rate never waits", async () => {
  const { llm, log } = createRateLimited({ rps: Infinity });
  await Promise.all([..."abc"].map((text) => llm.generate(createMessages(text))));
  expect(log).toEqual(["a@0", "b@0", "c@0"]);
});
