import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";
import { runCli } from "./cli.ts";

const REFUND_ANSWER = { customer: "Example Cafe", orderNumber: "A-1042", request: "refund" };
const QUESTION_ANSWER = { customer: "Sample Bakery", orderNumber: null, request: "information" };

function answerFromAttachment({ messages }) {
  const answer = [REFUND_ANSWER, QUESTION_ANSWER].find(({ customer }) => JSON.stringify(messages).includes(customer));
  return { toolCalls: [{ name: "submit_answer", arguments: answer }] };
}

test("the printed commands run as written, with one key and no installed package", async () => {
  const server = await startTestServer(answerFromAttachment);
  const env = { ANTHROPIC_API_KEY: "dummy-key", ANTHROPIC_BASE_URL: server.env.ANTHROPIC_BASE_URL };
  const parentDirectory = createTempDirectory();
  const initResult = await runCli(["init", "new/my project"], { cwd: parentDirectory, env });
  expect(initResult).toMatchObject({
    code: 0,
    stderr: "",
    stdout: expect.stringContaining("Next, in new/my project:"),
  });

  const cwd = join(parentDirectory, "new/my project");
  const [, model] = initResult.stdout.match(/^ {2}export MODEL=(\S+)$/m);
  const commands = [...initResult.stdout.matchAll(/^ {2}anyharness (.*)$/gm)].map(([, line]) => line.split(" "));
  expect(commands.map(([name]) => name)).toEqual(["run", "batch", "batch"]);
  const [runResult, ...batchResults] = await Promise.all(
    commands.map((args) => runCli(args, { cwd, env: { ...env, MODEL: model } })),
  );
  expect([runResult.code, JSON.parse(runResult.stdout)]).toEqual([0, REFUND_ANSWER]);
  for (const { code, stdout } of batchResults) {
    const lines = readFileSync(resolve(cwd, stdout.trim()), "utf8").trim().split("\n");
    expect([code, lines.map((line) => JSON.parse(line).submitted)]).toEqual([0, [REFUND_ANSWER, QUESTION_ANSWER]]);
  }
  expect([server.requests.length, server.errors]).toEqual([5, []]);
});

test("writes nothing if one of its files exists, also as a dangling link", async () => {
  const cwd = createTempDirectory({ "schema.json": "existing content" });
  symlinkSync("missing.mjs", join(cwd, "task.mjs"));
  const { code, stderr } = await runCli(["init"], { cwd });
  expect([code, stderr]).toEqual([2, expect.stringContaining("does not overwrite schema.json, task.mjs")]);
  expect(readdirSync(cwd).sort()).toEqual(["schema.json", "task.mjs"]);
  expect(readFileSync(join(cwd, "schema.json"), "utf8")).toBe("existing content");
});

test("writes nothing if a file has the name of one of its directories", async () => {
  const cwd = createTempDirectory({ messages: "existing content" });
  const { code, stderr } = await runCli(["init"], { cwd });
  expect([code, stderr]).toEqual([2, expect.stringContaining('needs a writable directory, received "."')]);
  expect(readdirSync(cwd)).toEqual(["messages"]);
});

test.each([
  [["messages", "--prompt-file", "prompt.md"], "--model"],
  [["task.mjs", "messages"], "model"],
])("batch %j with no model named suggests one for the key that is set", async (args, parameterName) => {
  const cwd = createTempDirectory();
  await runCli(["init"], { cwd });
  const { code, stderr } = await runCli(["batch", ...args, "--out", "out"], {
    cwd,
    env: { GROQ_API_KEY: "dummy-key" },
  });
  expect(code).toBe(2);
  expect(stderr).toMatch(
    new RegExp(`^anyharness: ${parameterName} is not set.*"groq/\\S+" \\(GROQ_API_KEY is set\\)\\n$`),
  );
});
