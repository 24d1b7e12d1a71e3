import { Retrying } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { afterEach, describe, expect, test, vi } from "vitest";
import { collectItems, getRejection } from "../support/async.ts";
import { CALL_METHODS, createMessages, useFakeClock } from "./support.ts";

afterEach(() => vi.useRealTimers());

const createRetrying = (script, options) => new Retrying(new ScriptedLLM(script), { backoffMs: 0, ...options });
const usage = { promptTokens: 10, completionTokens: 1 };

describe.each(CALL_METHODS)("%s", (_method, callLLM) => {
  test("retries an empty response, and `attempts` counts the first", async () => {
    expect(await callLLM(createRetrying(["", "second"]), createMessages())).toBe("second");
    expect(await callLLM(createRetrying(["", "", "third"]), createMessages())).toBe("");
    expect(await callLLM(createRetrying(["", "", "third"], { attempts: 3 }), createMessages())).toBe("third");
  });

  test.each([
    ["a tool call", { toolCalls: [{ name: "find" }] }],
    ["a refusal", { finishReason: "content_filter" }],
    ["a truncated response", { finishReason: "length" }],
  ])("does not retry %s", async (_description, reply) => {
    expect(await callLLM(createRetrying([reply, "second"]), createMessages())).toBe("");
  });

  test("rethrows an error with the usage of the empty responses added", async () => {
    const llm = createRetrying([{ usage }, { fault: "server" }, "third"], { attempts: 3 });
    await expect(callLLM(llm, createMessages())).rejects.toMatchObject({ kind: "server", usage: { totalTokens: 11 } });
  });

  test.each([
    ["only whitespace", "\n\n"],
    ["only thinking", { thinking: "hm" }],
    ["thinking and whitespace", { thinking: "hm", text: " " }],
  ])("retries a response with %s", async (_description, reply) => {
    expect(await callLLM(createRetrying([reply, "second"]), createMessages())).toBe("second");
  });

  test("preserves the whitespace of the response that it returns", async () => {
    expect(await callLLM(createRetrying([" ", "\n a"]), createMessages())).toBe("\n a");
    expect(await callLLM(createRetrying([" ", "\n"]), createMessages())).toBe("\n");
  });

  test("close() ends the backoff, and no further request is sent", async () => {
    useFakeClock();
    const llm = createRetrying(["", "second"], { backoffMs: 1000 });
    const rejection = getRejection(callLLM(llm, createMessages()));
    await vi.advanceTimersByTimeAsync(100);
    await llm.close();
    expect(await rejection).toMatchObject({ name: "AbortError" });
    expect([llm.inner.requests.length, vi.getTimerCount()]).toEqual([1, 0]);
  });

  test("an abort ends the backoff and clears its timer", async () => {
    useFakeClock();
    const abortController = new AbortController();
    const llm = createRetrying(["", "second"], { backoffMs: 1000 });
    const rejection = getRejection(callLLM(llm, createMessages(), { signal: abortController.signal }));
    await vi.advanceTimersByTimeAsync(700);
    expect([llm.inner.requests.length, vi.getTimerCount()]).toEqual([1, 1]);
    abortController.abort("cancelled");
    expect(await rejection).toBe("cancelled");
    expect(vi.getTimerCount()).toBe(0);
  });
});

test("reports the usage of all attempts, in one completed event", async () => {
  const script = [{ usage }, { usage: null }, { text: "a", usage }];
  expect((await createRetrying(script, { attempts: 3 }).generate(createMessages())).usage.totalTokens).toBe(22);
  expect(await collectItems(createRetrying(script, { attempts: 3 }).streamEvents(createMessages()))).toMatchObject([
    { type: "text_delta", text: "a" },
    { type: "completed", response: { usage: { promptTokens: 20, completionTokens: 2 } } },
  ]);
});

test("usage that no attempt reported stays undefined", async () => {
  expect((await createRetrying([{ usage: null }, { usage: null }]).generate(createMessages())).usage).toBeUndefined();
});
