import { spawnSync } from "node:child_process";
import { existsSync, openSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { startModelServer } from "anyharness/testing";
import { describe, expect, test, vi } from "vitest";
import { createCallReply } from "../agent/support.ts";
import { createTempDirectory } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";
import { CLI, runCli, startCli } from "./cli.ts";

const createSubmitReply = (input) => createCallReply(["submit_answer", input]);
const MODEL_FLAGS = ["--model", "openai/test"];

/** Reads note.txt, then submits its content. */
const submitNoteContent = ({ messages }) => {
  const readResult = messages.find(({ role }) => role === "tool");
  return readResult
    ? createSubmitReply({ answer: readResult.content })
    : createCallReply(["Read", { file_path: "note.txt" }]);
};

test.each([
  ["chat", "native", "groq/test"],
  ["responses", "native", "openai/test"],
  ["anthropic", "native", "anthropic/test"],
  ["gemini", "native", "gemini/test"],
])("prints only the answer to stdout, over %s", async (wire, harness, model) => {
  const { env, requests } = await startTestServer(submitNoteContent);
  env.OPENAI_AGENTS_API = "responses";
  const cwd = createTempDirectory({ "note.txt": "héllo 🌍" });
  const result = await runCli(["run", "What does it say?", "--cwd", cwd, "--harness", harness, "--model", model], {
    env,
  });
  expect(result.code).toBe(0);
  expect(JSON.parse(result.stdout)).toEqual({ answer: "héllo 🌍" });
  expect(result.stderr).toContain("== agent: Read(note.txt)");
  expect(requests.map((request) => request.wire)).toEqual([wire, wire]);
});

describe("--schema", () => {
  const schema = { type: "object", properties: { größe: { type: "integer" } }, required: ["größe"] };
  const schemaText = JSON.stringify({ $schema: "http://json-schema.org/draft-07/schema#", ...schema }, null, 2);
  const runWithSchema = (content, env = {}) =>
    runCli(["run", "How big?", "--schema", "s.json", ...MODEL_FLAGS], {
      env,
      cwd: createTempDirectory({ "s.json": content }),
    });

  test.each([
    ["plain", schemaText],
    ["with a BOM and CRLF", `\ufeff${schemaText.replaceAll("\n", "\r\n")}\r\n`],
    ["as UTF-16", Buffer.from(`\ufeff${schemaText}`, "utf16le")],
  ])("saved %s rejects an invalid answer", async (_name, content) => {
    const { env } = await startTestServer([createSubmitReply({ größe: "seven" }), createSubmitReply({ größe: 7 })]);
    expect(JSON.parse((await runWithSchema(content, env)).stdout)).toEqual({ größe: 7 });
  });

  test("may describe a list", async () => {
    const { env } = await startTestServer([createSubmitReply({ answer: [1, 2] })]);
    const { stdout } = await runWithSchema('{ "type": "array", "items": { "type": "number" } }', env);
    expect(JSON.parse(stdout)).toEqual([1, 2]);
  });

  test.each([
    ["no text", "", "is not JSON"],
    ["a trailing comma", '{ "type": "object", }', "is not JSON"],
    ["Latin-1", Buffer.from(schemaText, "latin1"), "is not UTF-8"],
    ["a sample answer", '{ "name": "string" }', "is not a JSON Schema"],
    ["a vendor's wrapper", JSON.stringify({ name: "answer", schema }), "is not a JSON Schema"],
    ["an unknown type", '{ "type": "str" }', "type must be a JSON Schema type"],
    ["a reference to another file", '{ "type": "array", "items": { "$ref": "item.json" } }', "item.json"],
    ["over 1 MiB", " ".repeat(2 ** 20 + 1), "1 MiB"],
  ])("with %s is rejected before any request", async (_name, content, message) => {
    const { env, requests } = await startTestServer([]);
    const { code, stderr } = await runWithSchema(content, env);
    expect(stderr).toMatch(/^anyharness: --schema s\.json .*\n$/);
    expect(stderr).toContain(message);
    expect([code, requests.length]).toEqual([2, 0]);
  });
});

test.each([
  [["x", ...MODEL_FLAGS], "There is no API key for openai. Set OPENAI_API_KEY."],
  [["x", "--cwd", "nowhere"], '--cwd must be a directory, received "nowhere"'],
  [["x", "--prompt-file", "README.md"], "Give either a prompt or --prompt-file, not both"],
  [
    ["x", "--store", "db", "--checkpoint", "a"],
    "--store must start with postgres:// or postgresql://, received another string of length 2",
  ],
  [["x", "--schema", "nowhere.json"], "--schema nowhere.json does not exist. Check the path."],
  [["x", "--schema", '{"type":"object"}'], "--schema must be a file path, received JSON. Save the schema in a file."],
  [["--prompt-file", "docs"], "--prompt-file docs is a directory, expected a file"],
  [["x", "--pool", ","], '--pool must be models separated by commas, such as "openai/a,anthropic/b", received ","'],
  [["x", "--checkpoint", "docs"], `The checkpoint ${resolve("docs")} must be a regular file`],
  [[" "], 'prompt must be a non-empty string, received " "'],
])("run %j prints one error message", async (args, message) => {
  expect(await runCli(["run", ...args])).toMatchObject({ code: 2, stdout: "", stderr: `anyharness: ${message}\n` });
});

test("a task that fails exits 1, and names the variable to raise", async () => {
  const { env } = await startTestServer(() => "I would rather not.");
  const { code, stdout, stderr } = await runCli(["run", "x", ...MODEL_FLAGS], { env });
  expect([code, stdout]).toEqual([1, ""]);
  expect(stderr).toMatch(/\nanyharness: The model kept stopping .*\(variable: OPENAI_AGENTS_MAX_NUDGES\)\n$/);
});

test("control characters from the model reach neither stream, and the answer keeps them", async () => {
  const answer = "\u001b[2J\u009b\u007f\u202e\r\n";
  const { env } = await startTestServer([createSubmitReply({ answer })]);
  const { stdout, stderr } = await runCli(["run", "x", ...MODEL_FLAGS], { env });
  expect(JSON.parse(stdout)).toEqual({ answer });
  expect(stdout + stderr).toMatch(/^[ -~\n]+$/);
});

describe("a large answer", () => {
  const answer = "0123456789".repeat(300_000);

  test("is written completely to a slow reader", async () => {
    const { env } = await startTestServer([createSubmitReply({ answer })]);
    const { child, output, ended } = startCli(["run", "x", ...MODEL_FLAGS], { env });
    child.stdout.pause();
    await vi.waitFor(() => expect(output.stderr).toContain("done in"), 50_000);
    setTimeout(() => child.stdout.resume(), 300);
    expect(JSON.parse((await ended).stdout).answer.length).toBe(answer.length);
  });

  test.each(["stdout", "stderr"])("exits 0 when the reader of %s closes the pipe", async (stream) => {
    const { env } = await startTestServer([createSubmitReply({ answer })]);
    const { child, ended } = startCli(["run", "x", ...MODEL_FLAGS], { env });
    child[stream].destroy();
    expect(await ended).toMatchObject({ code: 0, stderr: expect.not.stringContaining("EPIPE") });
  });
});

test("a result that cannot be written is a failure", () => {
  const stdio = ["ignore", openSync(join(createTempDirectory({ out: "" }), "out"), "r"), "pipe"];
  const { status, stderr } = spawnSync(process.execPath, [CLI, "--version"], { stdio, encoding: "utf8" });
  expect(status).toBe(1);
  expect(stderr).toMatch(/^anyharness: The result could not be written: .*\n$/);
});

describe("--checkpoint", () => {
  const args = ["run", "What does it say?", "--cwd", ".", "--checkpoint", "runs/a.jsonl", ...MODEL_FLAGS];

  test.concurrent.each([
    ["SIGKILL", null],
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ])("resumes after %s, and repeats only the request in flight", async (signal, code) => {
    await using server = await startModelServer((request) =>
      requests.length === 2 ? { fault: "stall" } : submitNoteContent(request),
    );
    const { env, requests } = server;
    const cwd = createTempDirectory({ "note.txt": "content" });
    const firstRun = startCli(args, { env, cwd });
    await vi.waitFor(() => expect(requests).toHaveLength(2), 50_000);
    firstRun.child.kill(signal);
    expect(await firstRun.ended).toMatchObject({ code, stdout: "" });
    expect(existsSync(join(cwd, "runs/a.jsonl.lock"))).toBe(signal === "SIGKILL");

    const secondRun = await runCli(args, { env, cwd });
    expect(JSON.parse(secondRun.stdout)).toEqual({ answer: "content" });
    expect(secondRun.stderr).not.toContain("Read(");
    // Once finished, it needs no key and no model.
    expect(await runCli(args, { cwd })).toMatchObject({ code: 0, stdout: secondRun.stdout });
    expect(requests).toHaveLength(3);
  });

  test("resumes with a higher --max-turns, and rejects a different task", async () => {
    const { env, requests } = await startTestServer(submitNoteContent);
    const cwd = createTempDirectory({ "note.txt": "content", "s.json": '{ "type": "object" }' });
    const turnLimitResult = await runCli([...args, "--max-turns", "1"], { env, cwd });
    expect(turnLimitResult).toMatchObject({ code: 1, stderr: expect.stringContaining("(flag: --max-turns)") });
    const otherTaskResult = await runCli([...args, "--schema", "s.json"], { env, cwd });
    expect(otherTaskResult).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("with a different submitSchema"),
    });
    expect(await runCli([...args, "--max-turns", "2"], { env, cwd })).toMatchObject({ code: 0 });
    expect(requests).toHaveLength(2);
  });
});

test("a stale checkpoint is a usage error, and --redo keeps or replaces its answer", async () => {
  const { env, requests } = await startTestServer(submitNoteContent);
  const cwd = createTempDirectory({ "note.txt": "old" });
  const runWithFlags = (...flags) =>
    runCli(["run", "x", "--cwd", ".", "--checkpoint", "c.jsonl", ...MODEL_FLAGS, ...flags], { env, cwd });
  await runWithFlags();
  writeFileSync(join(cwd, "note.txt"), "new");
  expect(await runWithFlags()).toMatchObject({ code: 2, stderr: expect.stringMatching(/note\.txt.*--redo changed/) });
  expect((await runWithFlags("--redo", "none")).stdout).toContain("old");
  expect((await runWithFlags("--redo", "changed")).stdout).toContain("new");
  expect(requests).toHaveLength(4);
});

test("--allow-path and --deny-path are repeatable", async () => {
  const paths = [".env", ".npmrc", "a.txt", "b.txt"];
  const { env } = await startTestServer(({ messages }) => {
    const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    if (results.length > 0) return createSubmitReply({ answer: results.join() });
    return createCallReply(...paths.map((file_path) => ["Read", { file_path }]));
  });
  const cwd = createTempDirectory(Object.fromEntries(paths.map((path, index) => [path, `content${index}`])));
  const flags = paths.flatMap((path, index) => [index < 2 ? "--allow-path" : "--deny-path", path]);
  const { stdout } = await runCli(["run", "x", "--cwd", ".", ...MODEL_FLAGS, ...flags], { env, cwd });
  expect(stdout.match(/content\d/g)).toEqual(["content0", "content1"]);
});

test("without a model and a key, the error explains how to select a model", async () => {
  const { code, stderr } = await runCli(["run", "Hello"], { env: {} });
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/^anyharness: --model is not set.*ARK_API_KEY.*No other API key is set/),
  ]);
});

test.each([
  [["--model", "llama3"], {}, "--model"],
  [["--pool", "llama3"], {}, "--pool"],
  [[], { MODEL: "llama3" }, "MODEL"],
])("an invalid model in %j %j is reported under the name of its source", async (flags, env, source) => {
  const { stderr } = await runCli(["run", "x", ...flags], { env });
  expect(stderr).toMatch(new RegExp(`^anyharness: ${source} must be written as vendor/model.*"llama3"`));
});
