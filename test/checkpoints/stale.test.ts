import { readFileSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, builtinTools, runAgent, saveSession } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import * as bundle from "../../dist/index.js";
import { createCallReply, createStubTool } from "../agent/support.ts";
import { getResultContents } from "../journal/support.ts";
import { getRejection } from "../support/async.ts";
import { useFakeTimers } from "../support/fake-timers.ts";
import { createTempDirectory } from "../support/files.ts";
import {
  createBashCall,
  createMockSandbox,
  createWriteCall,
  createWritingRun,
  SUBMIT_CALL,
} from "../workspace/support.ts";
import { createCheckpointPath } from "./support.ts";

const READ_LICENSE_CALL = ["Read", { file_path: "LICENSE" }];
const createSubmitTool = (options) => createStubTool("submit", () => "accepted", options);

/** Creates a task whose script makes one of `calls` per turn, then submits their results. */
function createTask(calls, tools = []) {
  const cwd = createTempDirectory({ LICENSE: "MIT", "src/a.ts": "// TODO" });
  const checkpoint = createCheckpointPath();
  const llm = new ScriptedLLM((request) => {
    const results = getResultContents(request);
    return createCallReply(calls[results.length] ?? ["submit", { results }]);
  });
  const runTask = (options) =>
    runAgent({
      prompt: "Inspect.",
      tools: [createSubmitTool(), ...tools],
      submitTool: "submit",
      llm,
      cwd,
      checkpoint,
      ...options,
    });
  const writeFile = (path, content) => writeFileSync(join(cwd, path), content);
  return { runTask, cwd, checkpoint, llm, writeFile };
}

test.each([
  ["a file that was read changes", READ_LICENSE_CALL, "LICENSE"],
  ["a missing file appears", ["Read", { file_path: "NOTICE" }], "NOTICE"],
  ["a Glob has a new match", ["Glob", { pattern: "**/*.ts" }], "src/b.ts"],
  ["a Grep has a new match", ["Grep", { pattern: "TODO" }], "src/b.ts"],
])("a stored answer is stale when %s", async (_name, call, path) => {
  const { runTask, writeFile, llm, checkpoint } = createTask([call]);
  await runTask();
  const bytes = readFileSync(checkpoint);
  writeFile(path, "Apache TODO");
  expect(await getRejection(runTask())).toMatchObject({
    name: "CheckpointError",
    reason: "stale",
    message: expect.stringContaining(path),
  });
  expect([llm.requests.length, readFileSync(checkpoint)]).toEqual([2, bytes]);
});

test("an unfinished run does not continue on stale evidence, or in another directory", async () => {
  const { runTask, llm } = createTask([READ_LICENSE_CALL]);
  await expect(runTask({ maxTurns: 1 })).rejects.toMatchObject({ reason: "maxTurns" });
  await expect(runTask({ cwd: createTempDirectory({ LICENSE: "GPL" }) })).rejects.toMatchObject({ reason: "stale" });
  expect(llm.requests).toHaveLength(1);
});

test("the directory of builtinTools() is compared as cwd is", async () => {
  const { runTask, llm } = createTask([READ_LICENSE_CALL]);
  const runInDirectory = (files) =>
    runTask({ cwd: undefined, tools: [createSubmitTool(), ...builtinTools({ cwd: createTempDirectory(files) })] });
  const result = await runInDirectory({ LICENSE: "MIT" });
  await expect(runInDirectory({ LICENSE: "GPL" })).rejects.toMatchObject({ reason: "stale" });
  expect(await runInDirectory({ LICENSE: "MIT" })).toEqual(result);
  expect(llm.requests).toHaveLength(2);
});

test("a report or a session saved in cwd is invisible, and does not make the answer stale", async () => {
  const { runTask, cwd, checkpoint, writeFile } = createTask([["Glob", { pattern: "*" }]]);
  const result = await runTask();
  writeFile("report.html", await bundle.renderReport(checkpoint));
  await saveSession(join(cwd, "session.json"), await new Agent(new ScriptedLLM(["Hello."])).run("Hi."));
  expect(await runTask()).toEqual(result);
  expect((await runTask({ redo: "all" })).submitted.results).toEqual(["LICENSE"]);
});

test("touching a file, changing an unread one and moving the directory do not make the answer stale", async () => {
  const { runTask, cwd, writeFile, llm } = createTask([READ_LICENSE_CALL, ["Glob", { pattern: "**/*.ts" }]]);
  const result = await runTask();
  utimesSync(join(cwd, "LICENSE"), 1, 1);
  writeFile("src/a.ts", "// DONE");
  renameSync(cwd, `${cwd}-moved`);
  expect(await runTask({ cwd: `${cwd}-moved` })).toEqual(result);
  expect(llm.requests).toHaveLength(3);
});

test.each([false, true])(
  "a change by the run's own tool is not stale evidence (interrupted: %s)",
  async (isInterrupted) => {
    const abortController = new AbortController();
    const editTool = createStubTool("edit", () => {
      task.writeFile("LICENSE", "Edited");
      task.writeFile("src/b.ts", "");
      if (isInterrupted) abortController.abort();
    });
    const task = createTask([READ_LICENSE_CALL, ["Glob", { pattern: "**/*.ts" }], "edit"], [editTool]);
    if (isInterrupted)
      await expect(task.runTask({ signal: abortController.signal })).rejects.toMatchObject({ name: "AbortError" });
    const result = await task.runTask();
    expect(await task.runTask()).toEqual(result);
    task.writeFile("LICENSE", "Edited externally");
    await expect(task.runTask()).rejects.toMatchObject({ reason: "stale" });
  },
);

test('redo "none" keeps a stale answer and marks it, "changed" replaces it, and "all" replaces a valid one', async () => {
  const { runTask, writeFile, llm } = createTask([READ_LICENSE_CALL]);
  await runTask();
  expect(await runTask({ redo: "changed" })).not.toHaveProperty("stale");
  writeFile("LICENSE", "Apache");
  expect(await runTask({ redo: "none" })).toMatchObject({ submitted: { results: ["MIT"] }, stale: true });
  expect(llm.requests).toHaveLength(2);
  expect((await runTask({ redo: "changed" })).submitted).toEqual({ results: ["Apache"] });
  await runTask({ redo: "changed", prompt: "Inspect again." });
  await runTask({ redo: "all", prompt: "Inspect again." });
  expect(llm.requests).toHaveLength(8);
});

test("a stored answer must pass the current schema, and the current check if that is readOnly", async () => {
  const { runTask } = createTask([READ_LICENSE_CALL]);
  const input = z.object({ results: z.array(z.string()) });
  const runWith = (options) => runTask({ tools: [createSubmitTool({ input, ...options })] });
  const rejectAnswer = () => Promise.reject(new Error("Not an SPDX id"));
  const result = await runWith();
  expect(await runWith({ run: rejectAnswer })).toEqual(result);
  for (const options of [
    { run: rejectAnswer, readOnly: true },
    { input: input.refine(() => false, "Not an SPDX id") },
  ]) {
    await expect(runWith(options)).rejects.toMatchObject({
      reason: "stale",
      message: expect.stringContaining("Not an SPDX id"),
    });
  }
});

test("a submission with a date is stored as its arguments, and returned as a Date again", async () => {
  const { runTask } = createTask([["submit", { due: "2031-05-06T00:00:00Z" }]]);
  const tools = [createSubmitTool({ input: z.object({ due: z.coerce.date() }) })];
  const expected = { due: new Date("2031-05-06T00:00:00Z") };
  expect([(await runTask({ tools })).submitted, (await runTask({ tools })).submitted]).toEqual([expected, expected]);
});

function runWithDefault(runTask, defaultValue) {
  return runTask({ tools: [createSubmitTool({ input: z.object({ field: z.any().default(defaultValue) }) })] });
}

test.each([
  ["an ISO date", () => new Date().toISOString().slice(0, 10)],
  ["a name with a date", () => `report-${new Date().toISOString().slice(0, 10).replaceAll("-", "")}`],
  ["a formatted date", () => new Date().toDateString()],
  ["a year", () => new Date().getFullYear()],
])("a function default that returns %s does not change the task's identity", async (_name, getDefault) => {
  useFakeTimers("Date");
  const { runTask, llm } = createTask([["submit", {}]]);
  const result = await runWithDefault(runTask, getDefault);
  vi.setSystemTime(Date.now() + 400 * 24 * 3_600_000);
  expect([await runWithDefault(runTask, getDefault), llm.requests.length]).toEqual([result, 1]);
});

test.each([
  [true, false],
  [1000, 5000],
  ["2020-01-01", "2020-04-01"],
])("changing a static default from %j to %j changes the task's identity", async (oldDefault, newDefault) => {
  const { runTask } = createTask([["submit", {}]]);
  await runWithDefault(runTask, oldDefault);
  await expect(runWithDefault(runTask, newDefault)).rejects.toMatchObject({ reason: "other_task" });
});

test("the result of a call names the paths that changed while it ran, if the run has read them", async () => {
  const tools = [
    createStubTool("notify", () => "notified"),
    createStubTool("edit", () => {
      for (const path of ["LICENSE", "src/b.ts", "unread.txt"]) task.writeFile(path, "Apache");
      return "edited";
    }),
  ];
  const task = createTask([READ_LICENSE_CALL, ["Glob", { pattern: "**/*.ts" }], "notify", "edit"], tools);
  const { results } = (await task.runTask()).submitted;
  expect(results.slice(2)).toEqual(["notified", expect.stringMatching(/^edited\s.*changed.*LICENSE.*src\/b\.ts/)]);
  expect(results[3]).not.toContain("unread.txt");
});

test("a change during a readOnly call adds no notice, and makes the stored answer stale", async () => {
  const readOnlyTool = createStubTool(
    "query",
    async () => {
      task.writeFile("LICENSE", "Apache");
      // File timestamps are coarse, and the submit call that follows has effects.
      return sleep(50, "queried");
    },
    { readOnly: true },
  );
  const task = createTask([READ_LICENSE_CALL, "query"], [readOnlyTool]);
  expect((await task.runTask()).submitted.results).toEqual(["MIT", "queried"]);
  await expect(task.runTask()).rejects.toMatchObject({ reason: "stale", differences: ["LICENSE"] });
});

test("a command's result names the files that changed after they were read, and an edit does not name its own", async () => {
  const sandbox = createMockSandbox({ format: ({ cwd }) => writeFileSync(join(cwd, "b.txt"), "formatted") });
  const { run } = createWritingRun({ "a.txt": "a", "b.txt": "b" }, { sandbox });
  const readReplies = ["a.txt", "b.txt"].map((file_path) => createCallReply(["Read", { file_path }]));
  const { toolResults } = await run([
    ...readReplies,
    createWriteCall("a.txt", "new"),
    createBashCall("format"),
    SUBMIT_CALL,
  ]);
  expect(toolResults[2]).toBe("Replaced a.txt");
  expect(toolResults[3]).toMatch(/changed during this call.*: b\.txt\]$/);
});
