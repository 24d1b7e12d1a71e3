import { Agent, accept, ConfigurationError, configureLogging, runAgent } from "anyharness";
import { callTool, ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { createCallReply, createStubTool, deepFreeze, runCalls } from "../agent/support.ts";
import { getRejection, waitForever } from "../support/async.ts";
import { createTempDirectory } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";

const appendTool = createStubTool("append", ({ item }, { state }) => state.items.push(item));
const createNestedObject = (depth) => JSON.parse(`${'{"a":'.repeat(depth)}{}${"}".repeat(depth)}`);

test("ctx has the call's id, a signal, the deps option and an empty state", async () => {
  const deps = { connection: new URL("db://never-saved") };
  const capturedContext = {};
  const captureTool = createStubTool(
    "capture",
    (_, ctx) => void Object.assign(capturedContext, ctx, { state: { ...ctx.state } }),
  );
  const events = [];
  const { llm, ...result } = await runCalls({ tools: [captureTool] }, ["capture"], {
    deps,
    onEvent: (event) => events.push(event),
  });
  expect(capturedContext).toMatchObject({ callId: result.results[0].callId, signal: expect.any(AbortSignal) });
  expect(capturedContext.deps).toBe(deps);
  expect([capturedContext.state, result.state]).toEqual([{}, {}]);
  expect(JSON.stringify([result, events, llm.requests])).not.toContain("never-saved");
});

test("each call receives the state that earlier calls committed, and the state option is not mutated", async () => {
  const calls = ["a", "b"].map((item) => ["append", { item }]);
  const { state, results } = await runCalls({ tools: [appendTool] }, calls, { state: deepFreeze({ items: [] }) });
  expect(results.map(({ content }) => content)).toEqual(["1", "2"]);
  expect(state).toEqual({ items: ["a", "b"] });
});

test.each([
  ["throws", () => Promise.reject(new Error("No.")), {}, /No\./],
  ["returns an error", () => ({ content: [{ type: "text", text: "No." }], isError: true }), {}, /No\./],
  ["is readOnly", () => "Yes.", { readOnly: true }, /readOnly, so it cannot change state/],
  ["replaces the state", (ctx) => (ctx.state = {}), {}, /cannot be replaced/],
])("the changes of a call that %s are discarded", async (_, finishCall, options, message) => {
  const failingTool = createStubTool("fail", (_, ctx) => ctx.state.items.push("discarded") && finishCall(ctx), options);
  const calls = [["append", { item: "a" }], "fail", ["append", { item: "b" }]];
  const { state, results } = await runCalls({ tools: [appendTool, failingTool] }, calls, { state: { items: [] } });
  expect(results[1]).toMatchObject({ isError: true, content: expect.stringMatching(message) });
  expect(state).toEqual({ items: ["a", "b"] });
});

test("the changes of an aborted call are discarded, even if the handler succeeds", async () => {
  const abortController = new AbortController();
  let handlerPromise = waitForever();
  const mutateAfterAbort = async (state) => {
    state.items.push("before");
    abortController.abort();
    await new Promise(setImmediate);
    state.items.push("after");
  };
  const tools = [appendTool, createStubTool("late", (_, { state }) => (handlerPromise = mutateAfterAbort(state)))];
  const agent = new Agent(new ScriptedLLM([createCallReply(["append", { item: "a" }], "late")]), { tools });
  const runPromise = agent.run("Go.", { state: { items: [] }, signal: abortController.signal });
  await expect(runPromise).rejects.toThrow(/abort/);
  await handlerPromise;
  await new Promise(setImmediate);
  expect(runPromise.soFar().state).toEqual({ items: ["a"] });
});

test("committed state shares no object with the handler or the transcript", async () => {
  const counter = { n: 1 };
  const tools = [
    createStubTool("put", (args, { state }) => void Object.assign(state, { stored: Object.assign(args, { counter }) })),
    createStubTool("change", () => counter.n++),
  ];
  const { state, messages } = await runCalls({ tools }, [["put", { a: 1 }], "change"]);
  expect([state, counter]).toEqual([{ stored: { a: 1, counter: { n: 1 } } }, { n: 2 }]);
  expect(messages[1].toolCalls[0].arguments).toEqual({ a: 1 });
});

test("parts of the state can be returned and submitted", async () => {
  const state = { items: [{ id: 1 }] };
  const showTool = createStubTool("show", (_, ctx) => ({ all: ctx.state.items }));
  const submitTool = createStubTool("finish", (_, ctx) => accept({ all: ctx.state.items }));
  expect((await callTool(showTool, {}, { state })).content).toBe('{"all":[{"id":1}]}');
  expect(structuredClone((await callTool(submitTool, {}, { state })).submitted)).toEqual({ all: state.items });
});

test("a field set to undefined is dropped", async () => {
  const clearTool = createStubTool(
    "clear",
    (_, { state }) => void Object.assign(state, { a: undefined, b: { c: undefined } }),
  );
  expect((await callTool(clearTool, {}, { state: { a: 1 } })).state).toStrictEqual({ b: {} });
});

test.each([
  [() => new Date(), /state\.invalid is a Date/],
  [() => new Set(), /state\.invalid is a Set/],
  [() => ({ mean: 0 / 0 }), /state\.invalid\.mean is NaN/],
  [() => [undefined], /state\.invalid\[0\] is undefined/],
  [() => createNestedObject(600), /nested over 512 deep/],
  [(state) => state, /contains itself/],
])(
  "a value that JSON would change ends the run with an error that names the field (%#)",
  async (createValue, message) => {
    const tools = [createStubTool("put", (_, { state }) => void Object.assign(state, { invalid: createValue(state) }))];
    const error = await runCalls({ tools }, ["put"]).catch((error) => error);
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toMatch(message);

    const state = {};
    state.invalid = createValue(state);
    await expect(new Agent(new ScriptedLLM([])).run("Go.", { state })).rejects.toThrow(message);
  },
);

test("the nesting limit applies to the whole state, not to each change", async () => {
  const nestTool = createStubTool("nest", (_, ctx) => {
    let leaf = ctx.state;
    while (leaf.a) leaf = leaf.a;
    leaf.a = createNestedObject(300);
  });
  await expect(callTool(nestTool, {}, { state: createNestedObject(300) })).rejects.toThrow(/nested over 512 deep/);
});

test("__proto__ is an ordinary key in arguments and in the state", async () => {
  const text = '{"__proto__":{"polluted":true},"constructor":{"prototype":{"polluted":true}}}';
  const tools = [
    createStubTool("put", (args, { state }) => void Object.assign(state, { stored: args })),
    createStubTool("update", (_, { state }) => void Object.assign(state.stored, { more: 1 })),
  ];
  const { state } = await runCalls({ tools }, [["put", text], "update"], { state: { initial: JSON.parse(text) } });
  expect(JSON.stringify(state)).toBe(`{"initial":${text},"stored":${text.slice(0, -1)},"more":1}}`);
  expect([{}.polluted, state.stored.polluted, state.initial.polluted]).toEqual([undefined, undefined, undefined]);
});

test("a handler that assigns to the key __proto__ fails without changing the state", async () => {
  const indexTool = createStubTool("index", ({ key }, { state }) => (state.byKey[key] = { polluted: true }));
  const { isError, state } = await callTool(indexTool, { key: "__proto__" }, { state: { byKey: {} } });
  expect([isError, state, state.byKey.polluted]).toEqual([true, { byKey: {} }, undefined]);
});

test("a submission nested over 512 deep cannot be checkpointed", async () => {
  configureLogging({ level: "silent" });
  const { env } = await startTestServer([createCallReply("submit")]);
  const tools = [createStubTool("submit", () => accept(createNestedObject(600)))];
  const checkpoint = `${createTempDirectory()}/run.jsonl`;
  const error = await getRejection(
    runAgent({ prompt: "Go.", tools, submitTool: "submit", model: "groq/m", env, checkpoint }),
  );
  expect(error).toBeInstanceOf(ConfigurationError);
  expect(error.message).toMatch(/^submitted.*nested over 512 deep/);
});
