import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { startModelServer } from "anyharness/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createBatchFixture, createModelReply } from "../../bench/batch/fixture.mjs";
import { createModelReply as createTriageReply } from "../../examples/batch/model.ts";
import { CLI, runCli } from "../cli/cli.ts";
import { createTempDirectory } from "../support/files.ts";
import { echoPrompt, getPrompt, readResults } from "./support.ts";

const TASK = `
import { ModelPool, parseModelPool, tool } from "anyharness";
const submit = tool({ name: "submit", description: "Submit.", input: { type: "object" }, run() {} });
export default (item) => ({
  prompt: "About " + item.id, tools: [submit], submitTool: submit,
  pool: new ModelPool(parseModelPool("native:openai/gpt-6-luna")),
});`;

async function startServer(script) {
  const server = await startModelServer(script);
  onTestFinished(server.close);
  return server;
}

async function createProject(files = {}, script = echoPrompt) {
  const cwd = createTempDirectory({ "task.mjs": TASK, "items.csv": "id\na\nb\n", ...files });
  const server = await startServer(script);
  const run = (...args) => runCli(["batch", ...args], { cwd, env: server.env });
  const runBatchCommand = (...flags) => run("task.mjs", "items.csv", "--out", "out", ...flags);
  return { cwd, server, run, runBatchCommand, readOutput: () => readResults(join(cwd, "out")) };
}

test("runs the example, and prints only progress and the results path", async () => {
  const server = await startServer(createTriageReply);
  const out = join(createTempDirectory(), "out");
  const args = ["batch", "examples/batch/task.ts", "examples/batch/tickets.csv", "--out", out];
  const env = { ...server.env, MODEL: "openai/gpt-6-luna" };
  const firstPass = await runCli(args, { env });
  expect(firstPass).toMatchObject({ code: 0, stdout: `${out}/results.jsonl\n` });
  expect(firstPass.stderr).toMatch(
    /^(\d\/4 done, 0 failed, .* waiting\n)*4\/4 done, 0 failed, \d+ tokens, \$0\.\d+\n$/,
  );
  expect(readResults(out)[1]).toMatchObject({ id: "0042", submitted: { team: "shipping" } });
  expect((await runCli(args, { env })).stderr).toContain("4/4 done (4 from before)");
  expect(server.requests).toHaveLength(4);
});

describe("the task gets the command's own copy of the package", () => {
  const typeScriptTask = `enum Unused { A }\nconst ready: boolean = await Promise.resolve(true);\n${TASK}`;
  const otherPackageFiles = {
    "node_modules/anyharness/package.json": '{ "name": "anyharness", "type": "module", "exports": "./index.js" }',
    "node_modules/anyharness/index.js":
      "export class ModelPool {}; export const parseModelPool = () => [], tool = (it) => it;",
  };
  test.each([
    ["task.ts", { "task.ts": typeScriptTask }],
    ["task.js", { "task.js": TASK }],
    ["task.mjs", otherPackageFiles],
    [
      "task.ts",
      { ...otherPackageFiles, "task.ts": 'import "anyharness/testing"; export { default } from "./task.mjs";' },
    ],
    ["task.js", { ...otherPackageFiles, "task.js": TASK, "package.json": '{ "type": "module" }' }],
  ])("%s %#", async (file, files) => {
    const { run, readOutput } = await createProject(files);
    const { code, stderr } = await run(file, "items.csv", "--out", "out");
    expect([code, stderr]).toEqual([0, expect.not.stringContaining("Warning")]);
    expect(readOutput()).toMatchObject([{ status: "ok" }, { status: "ok" }]);
  });
});

test("a failed item gives exit code 1, and resumes with a higher --max-turns", async () => {
  const { runBatchCommand, readOutput, server } = await createProject({}, (request) =>
    getPrompt(request) === "About b" && !JSON.stringify(request.messages).includes("Hm") ? "Hm" : echoPrompt(request),
  );
  const { code, stderr } = await runBatchCommand("--max-turns", "1");
  expect(code).toBe(1);
  expect(stderr).toMatch(/b failed: .*--max-turns.*1\/2 done, 1 failed.*anyharness report out/s);
  expect(await runBatchCommand("--max-turns", "2", "--verbose")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("== [b] agent: resuming"),
  });
  expect(readOutput()[1]).toMatchObject({ status: "ok", turns: 2 });
  expect(server.requests).toHaveLength(3);
});

test("prints at most 10 failures, and escapes control characters in ids", async () => {
  const ids = Array.from({ length: 40 }, (_, index) => `\x1b[2J${index}`);
  const { runBatchCommand } = await createProject({ "items.csv": `id\n${ids.join("\n")}` }, () => ({
    fault: "invalid_request",
  }));
  const { stderr } = await runBatchCommand();
  expect(stderr.match(/ failed: /g)).toHaveLength(10);
  expect(stderr).not.toContain("\x1b");
});

test("a tool's uncaught error or unhandled rejection fails only its item, and is redacted", async () => {
  const task = `
import { tool } from "anyharness";
const error = new Error("postgres://app:hunter2@db is down");
const handlers = {
  thrower: () => new Promise(() => setTimeout(() => { throw error; })),
  rejecter: () => new Promise(() => { Promise.reject(error); }),
};
export default ({ id }) => ({
  prompt: "About " + id, model: "openai/gpt-6-luna", submitTool: "submit",
  tools: [tool({ name: "submit", description: "Submit.", input: { type: "object" }, run: () => handlers[id]?.() })],
});`;
  const { runBatchCommand, readOutput } = await createProject({
    "task.mjs": task,
    "items.csv": "id\nthrower\nrejecter\nhealthy\n",
  });
  const { code, stderr } = await runBatchCommand();
  expect(code).toBe(1);
  for (const id of ["thrower", "rejecter"]) expect(stderr).toMatch(new RegExp(`${id} failed: .*tool submit.*is down`));
  expect(readOutput().map(({ error }) => error?.name)).toEqual(["UncaughtError", "UncaughtError", undefined]);
  expect(stderr + JSON.stringify(readOutput())).not.toContain("hunter2");
});

test("too many changed items are a usage error that names --redo", async () => {
  const { cwd, runBatchCommand, server } = await createProject({ "items.csv": `id\n${[..."abcdefghijk"].join("\n")}` });
  await runBatchCommand();
  writeFileSync(join(cwd, "task.mjs"), TASK.replace("About", "On"));
  expect(await runBatchCommand()).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/prompt changed: 11.*--redo changed/),
  });
  expect(await runBatchCommand("--redo", "none")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("11 answers marked"),
  });
  expect(server.requests).toHaveLength(11);
});

test("a revoked key gives exit code 1", async () => {
  const { runBatchCommand } = await createProject({}, () => ({ fault: "auth" }));
  expect(await runBatchCommand()).toMatchObject({ code: 1, stderr: expect.stringContaining("anyharness: ") });
});

test.concurrent.for([
  [["nothing.ts", "items.csv"], "There is no task file nothing.ts"],
  [["items.csv", "task.mjs"], "The task must be a .ts, .js or .mjs module"],
  [["broken.ts", "items.csv"], /broken\.ts cannot be loaded: .*Unexpected token/s],
  [["needs.mjs", "items.csv"], "not-installed"],
  [["plain.mjs", "items.csv"], "must have a default export"],
  [["task.mjs", "bad.jsonl"], "bad.jsonl, line 2: this is not JSON"],
  [["task.mjs", "items.csv", "--shard", "3/3"], "I from 0 to N-1"],
  [["task.mjs", "items.csv", "--concurrency", "0"], "at least 1"],
  [["task.mjs", "items.csv", "--temporal", "http://localhost:7233"], "must be host:port"],
  [["items.csv", "--prompt-file", "prompt.md", "--temporal", "127.0.0.1:1"], "--temporal needs a task module"],
  [["task.mjs", "items.csv"], "anyharness: There is no API key for openai. Set OPENAI_API_KEY."],
])("%j is a usage error", async ([args, message], { expect }) => {
  const cwd = createTempDirectory({
    "task.mjs": TASK,
    "items.csv": "id\na\n",
    "bad.jsonl": "{}\n{",
    "broken.ts": "export default (",
    "needs.mjs": 'import "not-installed";',
    "plain.mjs": "export const task = 1;",
    "prompt.md": "About {{id}}",
  });
  const { code, stderr } = await runCli(["batch", ...args, "--out", "out"], { cwd });
  expect(code).toBe(2);
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("without the Temporal packages, the error has the command that installs them", async () => {
  const { cwd } = await createProject();
  const packagePath = join(cwd, "node_modules/anyharness");
  for (const name of ["dist", "package.json"]) cpSync(name, join(packagePath, name), { recursive: true });
  for (const name of Object.keys(JSON.parse(readFileSync("package.json", "utf8")).dependencies)) {
    mkdirSync(dirname(join(cwd, "node_modules", name)), { recursive: true });
    symlinkSync(resolve("node_modules", name), join(cwd, "node_modules", name));
  }
  for (const args of [
    ["worker", "task.mjs"],
    ["batch", "task.mjs", "items.csv", "--out", "out"],
  ]) {
    const command = [join(packagePath, "dist/cli.js"), ...args, "--temporal", "127.0.0.1:1"];
    await expect(promisify(execFile)(process.execPath, command, { cwd })).rejects.toMatchObject({
      code: 2,
      stderr: expect.stringContaining(
        "npm install @temporalio/activity@1 @temporalio/client@1 @temporalio/worker@1 @temporalio/workflow@1",
      ),
    });
  }
});

test("a terminal gets a bar, with the time left once an item has ended", async () => {
  const terminalScript = "Object.assign(process.stderr, { isTTY: true, columns: 100 })";
  let stderrText = "";
  const { cwd, server } = await createProject({ "terminal.cjs": terminalScript }, async (request) => {
    if (getPrompt(request) === "About b") await vi.waitUntil(() => stderrText.includes(" left"), 50_000);
    return echoPrompt(request);
  });
  const args = ["-r", "./terminal.cjs", CLI, "batch", "task.mjs", "items.csv", "--out", "out"];
  const commandPromise = promisify(execFile)(process.execPath, args, { cwd, env: server.env });
  commandPromise.child.stderr.on("data", (text) => (stderrText += text));
  const { stderr } = await commandPromise;
  expect(stderr).toMatch(
    /░{10} 0\/2 done, 0 failed, 0 tokens, 0 waiting.*2\/2 done, 0 failed, \d+ tokens, \$0\.\d+\n$/s,
  );
  expect(stderr).toMatch(/█{5}░{5} 1\/2 done, 0 failed, .+ left, \d+ tokens, \$0\.\d+, 0 waiting/);
});

test("a kill while writing results.jsonl leaves the previous file intact, and repeats no request", async () => {
  const killScript = `const { promises } = require("node:fs");
    const { rename } = promises;
    promises.rename = (from, to) => to.endsWith("results.jsonl") ? process.kill(process.pid, "SIGKILL") : rename(from, to);
    require("node:module").syncBuiltinESMExports();`;
  const { cwd, server, runBatchCommand, run, readOutput } = await createProject({
    "kill.cjs": killScript,
    "more.csv": "id\na\nb\nc\n",
  });
  await runBatchCommand();
  const args = ["task.mjs", "more.csv", "--out", "out"];
  const commandPromise = promisify(execFile)(process.execPath, ["-r", "./kill.cjs", CLI, "batch", ...args], {
    cwd,
    env: server.env,
  });
  await expect(commandPromise).rejects.toMatchObject({ signal: "SIGKILL" });
  expect(readOutput()).toHaveLength(2);
  expect(await run(...args)).toMatchObject({ code: 0, stderr: expect.stringContaining("(3 from before)") });
  expect(readOutput()).toHaveLength(3);
  expect(readdirSync(join(cwd, "out")).sort()).toEqual(["batch.json", "results.jsonl", "runs", "shards"]);
  expect(server.requests).toHaveLength(3);
});

test.each([
  ["SIGINT", 130],
  ["SIGTERM", 143],
])("%s stops it without waiting for the model, and the same command continues", async (signal, code) => {
  let [answerCount, stallCount, shouldStall] = [0, 0, true];
  const server = await startServer((request) => {
    if (shouldStall && answerCount >= 17 && ++stallCount) return { fault: "stall" };
    answerCount++;
    return createModelReply(request);
  });
  const batch = createBatchFixture(createTempDirectory(), { count: 10, turns: 3 });
  const { child, ended } = batch.startCommand(server.env, "--concurrency", 2);
  await vi.waitUntil(() => stallCount === 2, 50_000);
  child.kill(signal);
  expect(await ended).toMatchObject({ code });
  expect(readResults(batch.out).length).toBeGreaterThanOrEqual(4);
  shouldStall = false;
  batch.checkResults(await batch.startCommand(server.env).ended);
  expect(answerCount).toBe(30);
});

test("three concurrent shards produce one complete results file", async () => {
  const server = await startServer(createModelReply);
  const batch = createBatchFixture(createTempDirectory(), { count: 45, turns: 2 });
  const exits = await Promise.all(
    [0, 1, 2].map((index) => batch.startCommand(server.env, "--shard", `${index}/3`).ended),
  );
  for (const exit of exits) batch.checkResults(exit);
  expect(server.requests).toHaveLength(90);
});
