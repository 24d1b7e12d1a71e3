import { chmodSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { accept, CheckpointError, ConfigurationError, tool } from "anyharness";
import { expect, test } from "vitest";
import {
  countReplies,
  createCall,
  createCallReply,
  createKeepReply,
  getToolResults,
  getUserText,
} from "../conformance/suite.ts";
import { createTempDirectory, PNG } from "../support/files.ts";
import { createCheckpointPath, readRecords } from "./support.ts";
import { createTask, SUBMIT_REPLY } from "./task.ts";

const createTestTool = (name, run, properties = {}) =>
  tool({ name, description: name, input: { type: "object", properties }, run });

test("a finished run returns its stored result without a model, key or SDK", async () => {
  const checkpoint = join(createTempDirectory(), "new", "directory", "run.jsonl");
  const firstRun = await createTask([createKeepReply("a"), SUBMIT_REPLY], { checkpoint }).runTask();
  const bytes = readFileSync(checkpoint);
  expect(await createTask([], { checkpoint }).runTask({ llm: undefined, harness: "claude", env: {} })).toEqual(
    firstRun,
  );
  expect(readFileSync(checkpoint)).toEqual(bytes);
  expect(statSync(checkpoint).mode & 0o777).toBe(0o600);
  expect(existsSync(`${checkpoint}.lock`)).toBe(false);
});

test("a run that reached maxTurns resumes with a higher limit and an identical transcript", async () => {
  const checkpoint = createCheckpointPath();
  const firstRun = createTask(
    [{ ...createKeepReply("a"), thinking: "Hm." }, createCallReply(createCall("plot")), createKeepReply("b")],
    { checkpoint },
  );
  await expect(firstRun.runTask({ maxTurns: 3 })).rejects.toMatchObject({ reason: "maxTurns" });

  const secondTask = createTask([SUBMIT_REPLY], { checkpoint });
  await expect(secondTask.runTask({ maxTurns: 3 })).rejects.toMatchObject({
    reason: "maxTurns",
    progress: { turns: 3 },
  });
  expect(await secondTask.runTask({ maxTurns: 30 })).toMatchObject({ turns: 4, state: { pieces: ["a", "b"] } });
  const earlierMessages = firstRun.llm.requests[2].messages;
  const [{ messages }] = secondTask.llm.requests;
  expect(messages.slice(0, earlierMessages.length)).toEqual(earlierMessages);
  expect(messages.at(-1).content).toContain("27 turns left");
  expect(secondTask.handlerCalls).toEqual([]);
});

test("the token budget spans restarts, and the nudge count is reset", async () => {
  const checkpoint = createCheckpointPath();
  const usage = { promptTokens: 90, completionTokens: 10 };
  const textOnlyTask = createTask(() => ({ text: "Done.", usage }), {
    checkpoint,
    maxTotalTokens: 350,
    limits: { maxNudges: 1 },
  });
  await expect(textOnlyTask.runTask()).rejects.toMatchObject({ reason: "maxNudges", progress: { turns: 2 } });
  await expect(textOnlyTask.runTask()).rejects.toMatchObject({ reason: "maxTotalTokens", progress: { turns: 4 } });
});

test("a transcript that overflowed is not sent again", async () => {
  const checkpoint = createCheckpointPath();
  const firstRun = createTask([createKeepReply("first-piece"), { fault: "context_length" }], {
    checkpoint,
    limits: { maxContextResets: 0 },
  });
  await expect(firstRun.runTask()).rejects.toMatchObject({ reason: "maxContextResets" });
  const { runTask, llm } = createTask([SUBMIT_REPLY], { checkpoint });
  await runTask();
  expect(countReplies(llm.requests[0])).toBe(0);
  expect(getUserText(llm.requests[0])).toContain("kept first-piece");
});

test("state changes of a handler that threw are absent after a restart", async () => {
  const checkpoint = createCheckpointPath();
  await expect(
    createTask([createKeepReply("a"), createKeepReply("bad"), { fault: "auth" }], { checkpoint }).runTask(),
  ).rejects.toMatchObject({
    kind: "auth",
  });
  const result = await createTask([SUBMIT_REPLY], { checkpoint }).runTask({ state: { pieces: ["ignored"] } });
  expect(result).toMatchObject({ turns: 3, state: { pieces: ["a"] } });
});

test("calls skipped by an abort are executed on resume without a new request", async () => {
  const checkpoint = createCheckpointPath();
  const abortController = new AbortController();
  const onEvent = ({ type }) => type === "tool_finished" && abortController.abort();
  const firstRun = createTask(
    [createCallReply(createCall("keep", { piece: "a" }), createCall("keep", { piece: "b" }))],
    {
      checkpoint,
    },
  );
  await expect(firstRun.runTask({ signal: abortController.signal, onEvent })).rejects.toMatchObject({
    name: "AbortError",
  });
  const { runTask, llm } = createTask([SUBMIT_REPLY], { checkpoint });
  expect((await runTask()).state.pieces).toEqual(["a", "b"]);
  expect(getToolResults(llm.requests[0])).toEqual(["kept a", "kept b"]);
});

test("each record is written before the action that depends on it", async () => {
  const checkpoint = createCheckpointPath();
  const readLastRecordType = () => readRecords(checkpoint).at(-1).type;
  const recordTypes = [];
  const replies = [createCallReply(createCall("act")), SUBMIT_REPLY];
  const { runTask } = createTask(() => recordTypes.push(readLastRecordType()) && replies.shift(), { checkpoint });
  await runTask({
    tools: [createTestTool("act", () => recordTypes.push(readLastRecordType())), createTestTool("submit", () => "ok")],
  });
  expect(recordTypes).toEqual(["turn_started", "tool_started", "turn_started"]);
});

test.each([
  ["prompt", { prompt: "Something else." }],
  ["system", { system: "Be brief." }],
  ["submitSchema", { tools: [createTestTool("submit", () => "ok", { other: { type: "string" } })] }],
  ["cwd", { cwd: "." }],
  ["version", { version: 2 }],
])("a checkpoint with a different %s is rejected and not modified", async (fieldName, changedOptions) => {
  for (const script of [[createKeepReply("a"), { fault: "auth" }], [SUBMIT_REPLY]]) {
    const checkpoint = createCheckpointPath();
    await createTask(script, { checkpoint })
      .runTask()
      .catch(() => {});
    const bytes = readFileSync(checkpoint);
    const error = await createTask([], { checkpoint })
      .runTask(changedOptions)
      .catch((error) => error);
    expect(error).toBeInstanceOf(CheckpointError);
    expect(error).toMatchObject({ reason: "other_task", message: expect.stringContaining(`different ${fieldName}.`) });
    expect(readFileSync(checkpoint)).toEqual(bytes);
  }
});

test.each([
  ["a Date", new Date(0)],
  ["NaN", Number.NaN],
  ["a Map", new Map()],
  ["a bigint", 1n],
  ["an undefined element", [undefined]],
])("%s in a submission or in state throws instead of being stored as a different value", async (_name, value) => {
  const acceptingTool = createTestTool("submit", () => accept({ value }));
  const stateChangingTool = createTestTool("submit", (_input, { state }) => void Object.assign(state, { value }));
  for (const submitTool of [acceptingTool, stateChangingTool]) {
    const checkpoint = createCheckpointPath();
    const error = await createTask([SUBMIT_REPLY], { checkpoint, tools: [submitTool] })
      .runTask()
      .catch((error) => error);
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.message).toContain("value");
    const correctedResult = await createTask([SUBMIT_REPLY], {
      checkpoint,
      tools: [createTestTool("submit", () => accept({ omitted: undefined, retained: 1 }))],
    }).runTask();
    expect(correctedResult).toMatchObject({ submitted: { retained: 1 }, state: { pieces: [] } });
  }
});

test("the file stores only changes, and stores an image once", async () => {
  async function measureFileSize(turns) {
    const checkpoint = createCheckpointPath();
    const replies = Array.from({ length: turns - 1 }, (_, index) =>
      createCallReply(createCall("keep", { piece: `${index}`.repeat(20) }), createCall("plot")),
    );
    await createTask([...replies, SUBMIT_REPLY], { checkpoint, maxTurns: turns }).runTask();
    const text = readFileSync(checkpoint, "utf8");
    expect(text.split(PNG)).toHaveLength(2);
    return text.length;
  }
  expect((await measureFileSize(400)) / (await measureFileSize(40))).toBeLessThan(11.5);
});

test("an invalid checkpoint path throws before any request", async () => {
  const rootDirectory = createTempDirectory({ "notes.txt": "My notes\n", "data.json": '{"a":1}' });
  for (const [name, message] of [
    ["", /regular file/],
    ["notes.txt", /not an anyharness checkpoint/],
    ["data.json", /not an anyharness checkpoint/],
    ["notes.txt/run.jsonl", /cannot be used/],
  ]) {
    await expect(createTask([], { checkpoint: join(rootDirectory, name) }).runTask()).rejects.toThrow(message);
  }
  expect(readFileSync(join(rootDirectory, "data.json"), "utf8")).toBe('{"a":1}');
});

test("an existing empty file gets owner-only permissions", async () => {
  const checkpoint = createCheckpointPath();
  writeFileSync(checkpoint, "");
  chmodSync(checkpoint, 0o644);
  await createTask([SUBMIT_REPLY], { checkpoint }).runTask({ cwd: dirname(checkpoint) });
  expect(statSync(checkpoint).mode & 0o777).toBe(0o600);
});

test("the failed record has no credential of the error that ended the run", async () => {
  const checkpoint = createCheckpointPath();
  const briefing = () => Promise.reject(new Error("connect postgres://app:hunter2@db/main"));
  await expect(createTask([{ fault: "context_length" }], { checkpoint, briefing }).runTask()).rejects.toThrow(
    /connect/,
  );
  const error = { message: expect.stringContaining("postgres://app:[redacted]@db/main") };
  expect(readRecords(checkpoint).at(-1)).toMatchObject({ type: "failed", error });
  expect(readFileSync(checkpoint, "utf8")).not.toContain("hunter2");
});
