import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createCallReply } from "../agent/support.ts";
import { readResults } from "../batch/support.ts";
import { createTempDirectory } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";
import { runCli } from "./cli.ts";

const TASK_SOURCE = `
import { tool } from "anyharness";
const submit = tool({ name: "submit_answer", description: "Submit.", input: { type: "object" }, run() {} });
const wait = tool({ name: "wait", description: "Wait.", input: { type: "object" }, run: () => new Promise((resolve) => setTimeout(resolve, 200, "done")) });
export default ({ id }) => ({ prompt: id, cwd: "data", denyPaths: ["task.txt"], tools: [wait, submit], submitTool: submit });`;

/** The model makes the call that `createCall` returns for its prompt, and then submits the result. */
async function createProject(ids, createCall = () => "wait") {
  const server = await startTestServer(({ messages }) => {
    const toolResult = messages.find(({ role }) => role === "tool");
    const prompt = messages.find(({ role }) => role === "user").content.split("\n")[0];
    const call = toolResult ? ["submit_answer", { answer: toolResult.content }] : createCall(prompt);
    return { ...createCallReply(call), usage: { promptTokens: 10, completionTokens: 1000 } };
  });
  const dataFiles = [".env", "flag.txt", "task.txt", "open.txt"].map((name) => [`data/${name}`, "CONTENT"]);
  const cwd = createTempDirectory({
    "task.mjs": TASK_SOURCE,
    "items.csv": ["id", ...ids].join("\n"),
    ...Object.fromEntries(dataFiles),
  });
  const env = { ...server.env, MODEL: "openai/gpt-6-luna" };
  const runBatch = (...flags) => runCli(["batch", "task.mjs", "items.csv", "--out", "out", ...flags], { cwd, env });
  return { server, cwd, env, runBatch };
}

test("--allow-path and --deny-path add to the task's own patterns", async () => {
  const ids = [".env", "flag.txt", "task.txt", "open.txt"];
  const { runBatch, cwd } = await createProject(ids, (path) => ["Read", { file_path: path }]);
  expect(await runBatch("--allow-path", ".env", "--deny-path", "flag.txt")).toMatchObject({ code: 0 });
  const resultsWithContent = readResults(join(cwd, "out")).filter(({ submitted }) =>
    submitted.answer.includes("CONTENT"),
  );
  expect(resultsWithContent.map(({ id }) => id)).toEqual([".env", "open.txt"]);
});

test("a slow tool call is logged with its item, and other calls are not", async () => {
  const { runBatch, cwd, env } = await createProject(["a"]);
  const timerStubSource =
    "const { setTimeout: set } = globalThis; globalThis.setTimeout = (run, ms, ...rest) => set(run, ms === 30000 && String(run).includes('tool_slow') ? 20 : ms, ...rest);";
  writeFileSync(join(cwd, "timers.cjs"), timerStubSource);
  env.NODE_OPTIONS = "--require ./timers.cjs";
  const { stderr } = await runBatch();
  expect(stderr).toContain("[a] agent: wait has been running for 30");
  expect(stderr).not.toContain("wait(");
});

test("batch --max-cost exits with 4, and a higher one continues", async () => {
  const { runBatch, server } = await createProject(["a", "b"]);
  expect(await runBatch("--max-cost", "0.00001")).toMatchObject({
    code: 4,
    stderr: expect.stringMatching(
      /0 failed.*Stopped at --max-cost \(\$0\.00001\), with \$0\.\d+ spent over all passes and 2 items unfinished/s,
    ),
  });
  expect(server.requests).toHaveLength(1);
  expect(await runBatch("--max-cost", "5", "--temporal", server.env.OPENAI_BASE_URL.split("/")[2])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("cannot be enforced"),
  });
  expect(await runBatch("--max-cost", "5")).toMatchObject({ code: 0 });
  expect(server.requests).toHaveLength(4);
});

test("run --max-cost exits with 4, and a higher one continues", async () => {
  const { server, cwd, env } = await createProject([], () => ["Read", { file_path: "open.txt" }]);
  const runWithCap = (usd) =>
    runCli(["run", "Read", "--cwd", "data", "--checkpoint", "run.jsonl", "--max-cost", usd], { cwd, env });
  expect(await runWithCap("0.00001")).toMatchObject({ code: 4, stderr: expect.stringContaining("--max-cost") });
  expect(await runWithCap("1,5")).toMatchObject({ code: 2 });
  expect(await runWithCap("1.5")).toMatchObject({ code: 0 });
  expect(server.requests).toHaveLength(2);
});
