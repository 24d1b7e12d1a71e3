import { Caching, ConfigurationError, Fallback, RateLimited, Retrying } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, test, vi } from "vitest";
import { CALL_METHODS, createMessages } from "./support.ts";

const createStack = (...llms) =>
  new Caching(new RateLimited(new Retrying(new Fallback(llms), { backoffMs: 0 }), { rps: 1000 }));

test.each(CALL_METHODS)("%s passes its options through all four wrappers", async (_method, callLLM) => {
  const primaryLLM = new ScriptedLLM(["", { fault: "overloaded" }]);
  const backupLLM = new ScriptedLLM(["answer"]);
  const llm = createStack(primaryLLM, backupLLM);
  const options = { tools: [{ name: "find", description: "", inputSchema: { type: "object" } }], toolChoice: "none" };
  expect([await callLLM(llm, createMessages(), options), await callLLM(llm, createMessages(), options)]).toEqual([
    "answer",
    "answer",
  ]);
  expect(backupLLM.requests).toEqual([{ messages: createMessages(), ...options }]);
});

test("the `inner` chain ends at the model, and disposal closes it", async () => {
  const model = new ScriptedLLM([]);
  const close = vi.spyOn(model, "close");
  const llm = createStack(model);
  expect(llm.inner.inner.inner.inner).toBe(model);
  await llm[Symbol.asyncDispose]();
  expect(close).toHaveBeenCalledTimes(1);
});

test("breaking out of a stream ends the model's stream", async () => {
  const model = new ScriptedLLM([]);
  let hasEnded = false;
  model.streamEvents = async function* () {
    try {
      for (;;) yield { type: "text_delta", text: "more" };
    } finally {
      hasEnded = true;
    }
  };
  for await (const _text of createStack(model).stream(createMessages())) break;
  expect(hasEnded).toBe(true);
});

describe.each([
  ["Caching", (llm) => new Caching(llm)],
  ["Fallback", (llm) => new Fallback([llm])],
  ["RateLimited", (llm) => new RateLimited(llm, { rps: 1 })],
  ["Retrying", (llm) => new Retrying(llm)],
])("%s", (_name, wrapLLM) => {
  test.each(CALL_METHODS)("%s sends nothing after close()", async (_method, callLLM) => {
    const llm = wrapLLM(new ScriptedLLM(["answer"]));
    await llm.close();
    await expect(callLLM(llm, createMessages())).rejects.toMatchObject({ name: "AbortError" });
    expect(llm.inner.requests).toEqual([]);
  });
});

const model = new ScriptedLLM([]);
test.each([
  ["an LLM", () => new Caching("gpt-5")],
  ["maxSize", () => new Caching(model, { maxSize: 0 })],
  ["ttlMs", () => new Caching(model, { ttlMs: "1000" })],
  ['"ttl"', () => new Caching(model, { ttl: 1000 })],
  ["rps", () => new RateLimited(model)],
  ["rps", () => new RateLimited(model, { rps: 0 })],
  ["rps", () => new RateLimited(model, { rps: Number.NaN })],
  ["burst", () => new RateLimited(model, { rps: 1, burst: 0 })],
  ["attempts", () => new Retrying(model, { attempts: 0 })],
  ["backoffMs", () => new Retrying(model, { backoffMs: -1 })],
  ["cooldownMs", () => new Fallback([model], { cooldownMs: -1 })],
  ['"on"', () => new Fallback([model], { on: ["server"] })],
])("an invalid option throws an error that names %s", (name, createWrapper) => {
  expect(createWrapper).toThrow(ConfigurationError);
  expect(createWrapper).toThrow(name);
});
