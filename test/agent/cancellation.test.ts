import { execFile } from "node:child_process";
import { getEventListeners } from "node:events";
import { promisify } from "node:util";
import { Agent, BaseLLM, ProviderError } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, test, vi } from "vitest";
import { collectItems, getRejection, waitForever, waitUntil } from "../support/async.ts";
import { createCallReply, createServedLLM, createStubTool, flushPendingWork, MODELS } from "./support.ts";

const countTool = createStubTool("count", (_, { state }) => (state.count = (state.count ?? 0) + 1));
const toolCallReply = { ...createCallReply("count"), usage: { promptTokens: 10, completionTokens: 2 } };
const expectedProgress = { state: { count: 1 }, usage: { totalTokens: 12 }, messages: [{}, {}, { role: "tool" }] };

describe.each(MODELS)("with %s", (model) => {
  // With one concurrency slot, a later run finishes only if the earlier run released it.
  const setUpAgent = async (secondReply) => {
    const { llm, server } = await createServedLLM(model, [toolCallReply, secondReply, "One."], { maxConcurrency: 1 });
    const agent = new Agent(llm, { tools: [countTool] });
    const expectResumable = async (from) => {
      await waitUntil(() => expect(server.connections()).toBe(0));
      expect(from).toMatchObject(expectedProgress);
      expect(await agent.run([], { from })).toMatchObject({ output: "One.", state: { count: 1 }, turns: 1 });
      expect(server.errors).toEqual([]);
    };
    return { agent, server, expectResumable };
  };

  test("a provider error carries the progress, and the run resumes from it", async () => {
    const { agent, expectResumable } = await setUpAgent({ fault: "overloaded" });
    const runPromise = agent.run("Count.");
    const error = await runPromise.catch((error) => error);
    expect(error).toBeInstanceOf(ProviderError);
    expect(error.progress).toEqual(runPromise.soFar());
    await expectResumable(error.progress);
  });

  test("an abort rejects with its reason and cancels the request, and the run resumes from soFar()", async () => {
    const { agent, server, expectResumable } = await setUpAgent({ fault: "stall" });
    const abortController = new AbortController();
    const runPromise = agent.run("Count.", { signal: abortController.signal });
    await waitUntil(() => expect(server.requests).toHaveLength(2));
    abortController.abort("Cancelled");
    await expect(runPromise).rejects.toBe("Cancelled");
    expect(getEventListeners(abortController.signal, "abort")).toEqual([]);
    await expectResumable(runPromise.soFar());
  });

  test("breaking out of a stream cancels the request, and the run is resumable", async () => {
    const { agent, expectResumable } = await setUpAgent({ text: "It is", fault: "stall" });
    const { signal } = new AbortController();
    const stream = agent.stream("Count.", { signal });
    for await (const _ of stream) break;
    expect(getEventListeners(signal, "abort")).toEqual([]);
    await expectResumable(stream.soFar());
  });

  test("an interrupted stream yields the received text, then throws", async () => {
    const { agent, expectResumable } = await setUpAgent({ text: "It is", fault: "connection" });
    const stream = agent.stream("Count.");
    expect((await stream.next()).value).toMatch(/^I/);
    await expect(collectItems(stream)).rejects.toMatchObject({ kind: "connection" });
    await expectResumable(stream.soFar());
  });

  test("a request resumed after a truncated reply does not end with an assistant message", async () => {
    const { agent, server } = await setUpAgent({ text: "It is", finishReason: "length" });
    expect((await agent.run([], { from: await agent.run("Count.") })).output).toBe("One.");
    expect(server.requests[2].messages.slice(-2)).toMatchObject([{ role: "assistant" }, { role: "user" }]);
  });
});

test("an already aborted signal prevents all requests", async () => {
  const llm = new ScriptedLLM([]);
  const signal = AbortSignal.abort("Already cancelled");
  await expect(new Agent(llm).run("Go.", { signal })).rejects.toBe("Already cancelled");
  await expect(collectItems(new Agent(llm).stream("Go.", { signal }))).rejects.toBe("Already cancelled");
  expect(llm.requests).toEqual([]);
});

test("an abort does not wait for a provider that ignores the signal, or mutate a shared abort reason", async () => {
  const reason = new ProviderError("Another run's key was revoked", { kind: "auth" });
  const abortController = new AbortController();
  class SignalIgnoringLLM extends BaseLLM {
    generate = waitForever;
  }
  const runs = Array.from({ length: 50 }, () =>
    new Agent(new SignalIgnoringLLM()).run("Go.", { signal: abortController.signal }),
  );
  await flushPendingWork();
  expect(getEventListeners(abortController.signal, "abort")).toHaveLength(1);
  abortController.abort(reason);
  expect(new Set(await Promise.all(runs.map(getRejection)))).toEqual(new Set([reason]));
  expect(reason.progress).toBeUndefined();
});

test("breaking out of the event stream aborts the running tool", async () => {
  const handler = vi.fn(waitForever);
  const llm = new ScriptedLLM([createCallReply("wait")]);
  for await (const { type } of new Agent(llm, { tools: [createStubTool("wait", handler)] }).streamEvents("Go.")) {
    if (type !== "tool_started") continue;
    await waitUntil(() => expect(handler).toHaveBeenCalled());
    break;
  }
  expect(handler.mock.calls[0][1].signal.aborted).toBe(true);
  expect(llm.requests).toHaveLength(1);
});

test("a stream starts on the first read, and applies backpressure", async () => {
  const llm = new ScriptedLLM(() => ({ text: "Working.", ...createCallReply("count") }));
  const abortController = new AbortController();
  const events = new Agent(llm, { tools: [countTool] }).streamEvents("Count.", { signal: abortController.signal });
  await flushPendingWork();
  expect(llm.requests).toHaveLength(0);
  await events.next();
  await flushPendingWork();
  expect(llm.requests).toHaveLength(1);
  expect(events.soFar().state).toEqual({});

  // An abort ends the run even when the stream has no reader.
  abortController.abort("Cancelled");
  await waitUntil(() => expect(getEventListeners(abortController.signal, "abort")).toEqual([]));
  await expect(collectItems(events)).rejects.toBe("Cancelled");
});

test("an abort and a break leave no open handle or unhandled rejection", async () => {
  const { server } = await createServedLLM(MODELS[0], () => ({ text: "It is", fault: "stall" }));
  const program = `
    import { Agent, createLLM } from "anyharness";
    const agent = new Agent(createLLM("openai/gpt-5"));
    for await (const chunk of agent.stream("Go.")) break;
    const abortController = new AbortController();
    const onEvent = ({ type }) => type === "text_delta" && abortController.abort("aborted");
    await agent.run("Go.", { signal: abortController.signal, onEvent }).catch(console.log);`;
  const exitResult = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program], {
    env: server.env,
    timeout: 50_000,
  });
  expect(exitResult).toEqual({ stdout: "aborted\n", stderr: "" });
});

test("soFar() before the first event has the prompt and a copy of the state", async () => {
  const state = { count: 1 };
  const runPromise = new Agent(new ScriptedLLM(["Done."])).run("Go.", { state });
  state.count = 2;
  const messages = [{ role: "user", content: "Go." }];
  expect(runPromise.soFar()).toMatchObject({ messages, state: { count: 1 }, turns: 0, usage: { totalTokens: 0 } });
  expect((await runPromise).state).toEqual({ count: 1 });
  expect(runPromise.soFar().turns).toBe(1);
});
