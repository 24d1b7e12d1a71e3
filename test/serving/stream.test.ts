import { join } from "node:path";
import {
  Agent,
  AgentApprovalError,
  createFileStore,
  streamAgent,
  toClientEvent,
  toEventStreamResponse,
  tool,
} from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { createParser } from "eventsource-parser";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { collectItems, getRejection, waitForever, waitUntil } from "../support/async.ts";
import { createTempDirectory } from "../support/files.ts";

const defineTool = (name, run, options = {}) =>
  tool({ name, description: "A tool.", input: z.object({ value: z.string().optional() }), run, ...options });
const submit = defineTool("submit", () => "ok");
const createCall = (name, value?, reply = {}) => ({ ...reply, toolCalls: [{ name, arguments: { value } }] });
const createCheckpoint = () => ({ store: createFileStore(createTempDirectory()), key: "run.jsonl" });
const getIds = (events) => events.flatMap(({ id }) => id ?? []);
const createRange = (firstValue, lastValue) =>
  Array.from({ length: lastValue - firstValue + 1 }, (_, index) => firstValue + index);
const countRecords = async ({ store, key }) => (await store.readJournal(key)).records.length;

function createTask(replies, tools = []) {
  const llm = new ScriptedLLM([...replies, createCall("submit")], { record: replies.length < 10 });
  return { prompt: "Go.", llm, tools: [...tools, submit], submitTool: submit, checkpoint: createCheckpoint() };
}

/** A task whose one tool call blocks until `release` is called. */
function createBlockedTask() {
  let resolveCall;
  const callPromise = new Promise((resolve) => (resolveCall = resolve));
  const runTool = vi.fn(() => callPromise);
  const task = createTask([createCall("wait", "", { text: "Waiting." })], [defineTool("wait", runTool)]);
  return { task, release: () => resolveCall("done"), waitForCall: () => waitUntil(() => expect(runTool).toBeCalled()) };
}

async function readMessages(response) {
  const messages = [];
  const onEvent = ({ id, data }) => messages.push({ ...(id && { id: Number(id) }), ...JSON.parse(data) });
  createParser({ onEvent }).feed(await response.text());
  return messages;
}

const readServedMessages = (options, responseOptions?) =>
  readMessages(toEventStreamResponse(streamAgent(options), responseOptions));

function createDelegatingTask() {
  const runRefund = vi.fn(() => "PRIVATE result");
  const childLlm = new ScriptedLLM([createCall("refund", "order 7", { text: "Child text." }), "Refunded."]);
  const childAgent = new Agent(childLlm, {
    system: "PRIVATE child system",
    tools: [defineTool("refund", runRefund, { needsApproval: true })],
  });
  const delegateTool = defineTool(
    "delegate",
    async (_, parent) => (await childAgent.run("PRIVATE task", { parent })).output,
    {
      resumable: true,
    },
  );
  const failTool = defineTool("fail", () => Promise.reject(new Error("PRIVATE exception")));
  const replies = [
    createCall("fail", "PRIVATE argument", { text: "Hello\n\ndata: there", thinking: "PRIVATE reasoning" }),
    createCall("delegate"),
  ];
  return {
    task: { ...createTask(replies, [failTool, delegateTool]), system: "PRIVATE system" },
    refund: runRefund,
    childLlm,
  };
}

describe("streamAgent", () => {
  test("yields deltas and numbered events without a checkpoint, those of sub-agents included", async () => {
    const childAgent = new Agent(new ScriptedLLM(["Child text."]));
    const delegateTool = defineTool(
      "delegate",
      async (_, parent) => (await childAgent.run("Help.", { parent })).output,
    );
    const task = createTask([createCall("delegate", "", { text: "One moment." })], [delegateTool]);
    const stream = streamAgent({ ...task, checkpoint: undefined });
    const events = await collectItems(stream);
    expect(events.flatMap((event) => (event.type === "text_delta" ? event.text : [])).join("")).toBe("One moment.");
    expect(getIds(events)).toEqual(createRange(1, events.at(-1).id));
    expect(events.find(({ type, scope }) => scope && type === "turn_finished").response.content).toBe("Child text.");
    expect((await stream.result).turns).toBe(2);
  });

  test("throws the run's error after the last event", async () => {
    const stream = streamAgent(createDelegatingTask().task);
    expect(await getRejection(collectItems(stream))).toBeInstanceOf(AgentApprovalError);
    expect(await getRejection(stream.result)).toBeInstanceOf(AgentApprovalError);
  });

  test("replays a finished run from each event id, with no model call even for redo: all", async () => {
    const task = createTask([]);
    const events = await collectItems(streamAgent(task));
    expect(getIds(await collectItems(streamAgent(task)))).toEqual(getIds(events));
    for (const lastEventId of createRange(0, events.length)) {
      const replayedEvents = await collectItems(
        streamAgent({ ...task, redo: "all", lastEventId: String(lastEventId) }),
      );
      expect(replayedEvents).toEqual(events.slice(lastEventId));
    }
    expect(task.llm.requests).toHaveLength(1);
  });

  test("a reconnection follows a run that is in use, to its result", async () => {
    const { task, release: resolveCall, waitForCall } = createBlockedTask();
    const originalStream = streamAgent(task);
    await waitForCall();
    const followerStream = streamAgent({ ...task, lastEventId: 2 });
    const events = [];
    for await (const event of followerStream) {
      events.push(event);
      if (event.type === "tool_started") resolveCall();
    }
    expect(getIds(events)).toEqual(createRange(3, await countRecords(task.checkpoint)));
    expect(await followerStream.result).toEqual(await originalStream.result);
    expect(task.llm.requests).toHaveLength(2);
  });

  test("a follower stops polling when its iteration ends", async () => {
    const { task, release: resolveCall, waitForCall } = createBlockedTask();
    const originalStream = streamAgent(task);
    await waitForCall();
    const followerStream = streamAgent({ ...task, lastEventId: 0 });
    for await (const _event of followerStream) break;
    expect(await getRejection(followerStream.result)).toMatchObject({ reason: "in_use" });
    resolveCall();
    await originalStream.result;
  });

  test("a reconnection continues a run whose process was killed", async () => {
    const { task, release: resolveCall, waitForCall } = createBlockedTask();
    const originalStream = streamAgent(task);
    await waitForCall();
    const storedJournal = await task.checkpoint.store.readJournal(task.checkpoint.key);
    const checkpoint = createCheckpoint();
    const writer = await checkpoint.store.openWriter(checkpoint.key, { task: storedJournal.task, onFailure() {} });
    for (const record of storedJournal.records) writer.appendRecord(record);
    await writer.close();

    const llm = new ScriptedLLM([createCall("submit")]);
    const events = await collectItems(streamAgent({ ...task, llm, checkpoint, lastEventId: 1 }));
    expect(getIds(events)).toEqual(createRange(2, await countRecords(checkpoint)));
    expect(events.at(-1).type).toBe("finished");
    resolveCall();
    await originalStream.result;
  });

  test("a reconnection does not restart a failed run", async () => {
    const task = createTask([{ fault: "auth" }]);
    await getRejection(streamAgent(task).result);
    await expect(collectItems(streamAgent({ ...task, lastEventId: 1 }))).rejects.toThrow("The run has failed");
    expect(task.llm.requests).toHaveLength(1);
  });

  describe("with a reader that is over 1,000 events behind", () => {
    function createLongTask() {
      const replies = createRange(1, 300).map((index) => createCall("step", String(index)));
      return { ...createTask(replies, [defineTool("step", ({ value }) => value, { readOnly: true })]), maxTurns: 400 };
    }

    test("the run does not wait, and the reader catches up from the journal", async () => {
      const task = createLongTask();
      const stream = streamAgent(task);
      await stream.result;
      const readJournal = vi.spyOn(task.checkpoint.store, "readJournal");
      const ids = getIds(await collectItems(stream));
      expect(readJournal).toHaveBeenCalled();
      expect(ids).toEqual(createRange(1, await countRecords(task.checkpoint)));
    });

    test("the iteration fails without a checkpoint, and the result is kept", async () => {
      const stream = streamAgent({ ...createLongTask(), checkpoint: undefined });
      expect((await stream.result).turns).toBe(301);
      await expect(collectItems(stream)).rejects.toThrow("more than 1000 events behind");
    });

    test("a reader that does not lag needs no checkpoint", async () => {
      const response = toEventStreamResponse(streamAgent({ ...createLongTask(), checkpoint: undefined }));
      expect((await readMessages(response)).at(-1)).toEqual({ type: "end", status: "finished" });
    });
  });
});

describe("toEventStreamResponse", () => {
  test("sends only text, tool names, statuses and approvals, across an approval in a sub-agent", async () => {
    const { task, refund: runRefund, childLlm } = createDelegatingTask();
    const messagesBeforeApproval = await readServedMessages(task);
    const { pending } = messagesBeforeApproval.at(-1);
    expect(pending).toEqual([{ callId: expect.any(String), name: "refund", arguments: { value: "order 7" } }]);
    expect(messagesBeforeApproval).toContainEqual({
      id: expect.any(Number),
      type: "text",
      text: "Hello\n\ndata: there",
    });
    expect(messagesBeforeApproval).toContainEqual(
      expect.objectContaining({ type: "tool", name: "fail", status: "failed" }),
    );
    expect(messagesBeforeApproval).toContainEqual(
      expect.objectContaining({ text: "Child text.", scope: expect.any(String) }),
    );

    const lastEventId = getIds(messagesBeforeApproval).at(-1);
    const recordCount = await countRecords(task.checkpoint);
    expect(await readServedMessages({ ...task, lastEventId })).toEqual([
      { type: "end", status: "awaiting_approval", pending },
    ]);
    expect(await countRecords(task.checkpoint)).toBe(recordCount);

    const messagesAfterApproval = await readServedMessages({
      ...task,
      lastEventId,
      approvals: { [pending[0].callId]: true },
    });
    expect(messagesAfterApproval).toContainEqual(expect.objectContaining({ type: "approval_decided", approved: true }));
    expect(messagesAfterApproval.at(-1)).toEqual({ type: "end", status: "finished" });
    expect(JSON.stringify([messagesBeforeApproval, messagesAfterApproval])).not.toContain("PRIVATE");
    expect([runRefund.mock.calls.length, childLlm.requests.length, task.llm.requests.length]).toEqual([1, 2, 3]);

    const selectNumberedMessages = (messages) => messages.filter(({ id }) => id);
    expect(selectNumberedMessages(await readServedMessages({ ...task, lastEventId: 0 }))).toEqual(
      selectNumberedMessages([...messagesBeforeApproval, ...messagesAfterApproval]),
    );
  });

  test("gives the error's text to onError only", async () => {
    const onError = vi.fn();
    const messages = await readServedMessages(createTask([{ fault: "auth" }]), { onError });
    expect(messages.at(-1)).toEqual({ type: "end", status: "error", code: "failed", message: "The run failed." });
    expect(onError.mock.calls[0][0].message).toContain("Scripted fault");
    expect(JSON.stringify(messages)).not.toContain("Scripted fault");
  });

  test("an async view is awaited, and a rejection of view or onError ends only the response", async () => {
    const view = async ({ type }) => {
      if (type === "turn_started") throw new Error("The view failed");
      return { type };
    };
    const reportedMessages = [];
    const onError = async ({ message }) => {
      reportedMessages.push(message);
      throw new Error("The report failed");
    };
    const messages = await readServedMessages(createTask([{ fault: "auth" }]), { view, onError });
    expect(messages[0]).toMatchObject({ type: "run_started" });
    expect(messages.at(-1)).toMatchObject({ type: "end", code: "failed" });
    expect(reportedMessages).toEqual(["The view failed"]);
  });

  test("a second request for a running key gets in_use and no events", async () => {
    const { task, release: resolveCall, waitForCall } = createBlockedTask();
    const originalStream = streamAgent(task);
    await waitForCall();
    expect(await readServedMessages(task)).toEqual([
      expect.objectContaining({ type: "end", status: "error", code: "in_use" }),
    ]);
    resolveCall();
    await originalStream.result;
  });

  test.each(["abc", "-1", "1.5", "7"])("Last-Event-ID %s is rejected before any model call", async (lastEventId) => {
    const task = createTask([]);
    expect(await readServedMessages({ ...task, lastEventId })).toEqual([
      expect.objectContaining({ code: "invalid_event_id" }),
    ]);
    expect(task.llm.requests).toEqual([]);
  });

  test("the run finishes after the client disconnects", async () => {
    const { task, release: resolveCall, waitForCall } = createBlockedTask();
    const stream = streamAgent(task);
    const reader = toEventStreamResponse(stream).body.getReader();
    const readPromise = (async () => {
      while (!(await reader.read()).done);
    })();
    await waitForCall();
    await reader.cancel();
    await readPromise;
    resolveCall();
    expect((await stream.result).turns).toBe(2);
  });

  test("view and headers replace the defaults", async () => {
    const view = (event) => (event.type === "finished" ? { turns: event.result.turns } : toClientEvent(event));
    const stream = streamAgent({ ...createTask([]), checkpoint: join(createTempDirectory(), "run.jsonl") });
    const response = toEventStreamResponse(stream, { view, headers: { "Cache-Control": "private" } });
    expect(response.headers.get("content-type")).toMatch(/^text\/event-stream/);
    expect(response.headers.get("cache-control")).toBe("private");
    expect((await readMessages(response)).at(-2)).toMatchObject({ turns: 1 });
  });

  test("sends a comment while the run emits no event", async () => {
    vi.useFakeTimers();
    const reader = toEventStreamResponse({ [Symbol.asyncIterator]: () => ({ next: waitForever }) }).body.getReader();
    await reader.read();
    await vi.advanceTimersByTimeAsync(15_000);
    vi.useRealTimers();
    expect(new TextDecoder().decode((await reader.read()).value)).toBe(":\n\n");
  });
});
