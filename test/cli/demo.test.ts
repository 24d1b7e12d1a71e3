import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { configureLogging, runAgent } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { describe, expect, test } from "vitest";
import { createDemoScript } from "../../src/cli/demo/model.ts";
import { createSubmitTool, PROMPT } from "../../src/cli/demo/task.ts";
import { createTempDirectory } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";
import { runCli } from "./cli.ts";

configureLogging({ level: "silent" });

const createFiles = (count, getName) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [getName(index), "x"]));
const APACHE_ANSWER = { licence: "Apache License", file: "LICENSE.txt", line: 2, quote: "Apache License" };
const NO_LICENCE_ANSWER = { licence: null };

const DIRECTORIES = [
  ["a licence file", { "LICENSE.txt": "\n   Apache License\n   Version 2.0\n", "a.py": "" }, APACHE_ANSWER],
  ["no files", {}, NO_LICENCE_ANSWER],
  [
    "hundreds of files, and other projects' licences",
    {
      ...createFiles(600, (index) => `${index}.jpg`),
      ...createFiles(150, (index) => `vendor/${index}/LICENSE`),
      "LICENSE.txt": "\r\nApache License\r\n",
      ...createFiles(200, (index) => `later-${index}.jpg`),
    },
    APACHE_ANSWER,
  ],
  [
    "a manifest",
    { "Cargo.toml": '[package]\nlicense = "MIT OR Apache-2.0"\n', "LICENSE-MIT": "MIT License" },
    { licence: "MIT OR Apache-2.0", file: "Cargo.toml", line: 2, quote: 'license = "MIT OR Apache-2.0"' },
  ],
];

const UNUSUAL_DIRECTORIES = [
  ["no licence", { "notes.txt": "Milk, eggs", "photo.bin": Buffer.alloc(9), ".env": "MIT License" }, NO_LICENCE_ANSWER],
  ["a binary LICENSE", { LICENSE: Buffer.alloc(9), "licenses/MIT.txt": "MIT License" }, NO_LICENCE_ANSWER],
  ["UTF-16", { "LICENSE.txt": Buffer.from("\ufeff\r\nApache License", "utf16le") }, APACHE_ANSWER],
  [
    "custom terms",
    { COPYING: "Copyright (c) Acme [all rights reserved]\n" },
    {
      licence: "not one that the script knows",
      file: "COPYING",
      line: 1,
      quote: "Copyright (c) Acme [all rights reserved]",
    },
  ],
  [
    "the licence on line 5001 of a file with special characters in its name",
    { "read me (1) ü.md": `${"text\n".repeat(5000)}Under the ISC License.`, "a\u001b[2J\nb": "x" },
    { licence: "ISC License", file: "read me (1) ü.md", line: 5001, quote: "ISC License" },
  ],
];

async function expectAnswer(args, answer) {
  const { code, stdout, stderr } = await runCli(["demo", ...args]);
  expect(stderr).toMatch(/not an AI.*Glob.*rejected.*rate limit.*accepted/s);
  expect(stderr).not.toContain("\u001b");
  expect([code, JSON.parse(stdout)]).toEqual([0, answer]);
  return stderr;
}

test.concurrent.each([...DIRECTORIES, ...UNUSUAL_DIRECTORIES])("a directory with %s", async (_name, files, answer) => {
  const stderr = await expectAnswer([createTempDirectory(files)], answer);
  if (answer.file) expect(stderr).toMatch(new RegExp(`Grep.*Read ${answer.file.split(" ")[0]}`, "s"));
});

describe.concurrent.each([
  ["openai", "openai", DIRECTORIES],
  ["deepseek", "deepseek", DIRECTORIES],
  // Only this harness has file tools other than the native ones.
  ["claude", "anthropic", [...DIRECTORIES, ...UNUSUAL_DIRECTORIES]],
])("on %s", (harness, vendor, [[firstName, firstFiles, firstAnswer], ...otherDirectories]) => {
  test(`a directory with ${firstName}`, async () => {
    const stderr = await expectAnswer([createTempDirectory(firstFiles), "--harness", harness], firstAnswer);
    expect(stderr).toMatch(new RegExp(`Grep.*Read ${firstAnswer.file}`, "s"));
  });

  // These run the demo's task and script in this process, so that the SDK is loaded once.
  test.each(otherDirectories)("a directory with %s", async (_name, files, answer) => {
    const script = createDemoScript();
    await using server = await startModelServer((request) => {
      const reply = script(request);
      return reply.fault ? { ...reply, retryAfterMs: 1 } : reply;
    });
    const cwd = createTempDirectory(files);
    const submitTool = createSubmitTool(cwd);
    const steps = [];
    function recordStep({ type, name, kind, accepted, result, arguments: input }) {
      if (type === "tool_started") steps.push(`${name} ${input.file_path ?? ""}`);
      if (type === "tool_finished" && name === submitTool.name && result.isError) steps.push("rejected");
      if (type === "tool_finished" && accepted) steps.push("accepted");
      if (type === "waiting") steps.push(kind);
    }
    const task = { prompt: PROMPT, tools: [submitTool], submitTool, cwd, onEvent: recordStep };
    const { submitted } = await runAgent({ ...task, harness, model: `${vendor}/scripted`, env: server.env });
    expect(submitted).toEqual(answer);
    expect(steps.join()).toMatch(/Glob.*rejected.*rate_limit.*accepted/);
    if (answer.file) expect(steps.join().split("Grep").at(-1)).toContain(`Read ${answer.file}`);
  });
});

test.concurrent("a licence that is linked from outside is not read", async () => {
  const cwd = createTempDirectory();
  symlinkSync(join(createTempDirectory({ LICENSE: "MIT License" }), "LICENSE"), join(cwd, "LICENSE"));
  await expectAnswer([cwd], NO_LICENCE_ANSWER);
});

test.concurrent("finds this repository's licence, regardless of environment variables", async () => {
  await using server = await startModelServer([]);
  const { env, requests } = server;
  const { stdout } = await runCli(["demo"], { env: { ...env, HARNESS: "claude", AGENT_MODEL_POOL: "nonsense" } });
  expect(JSON.parse(stdout)).toMatchObject({ licence: "MIT", file: "package.json" });
  expect(requests).toEqual([]);
});

test("--model gives the task to that model, under the same check", async () => {
  const answers = [
    NO_LICENCE_ANSWER,
    { licence: "x" },
    { ...APACHE_ANSWER, line: undefined, quote: "Apache.*" },
    { ...APACHE_ANSWER, line: undefined },
  ];
  const { env, requests } = await startTestServer(
    answers.map((input) => ({ toolCalls: [{ name: "submit_answer", arguments: input }] })),
  );
  const { stdout, stderr } = await runCli(["demo", createTempDirectory(DIRECTORIES[0][1]), "--model", "groq/real"], {
    env,
  });
  expect(JSON.parse(stdout)).toEqual(APACHE_ANSWER);
  expect(requests).toHaveLength(4);
  expect(stderr).toContain("groq/real");
  expect(stderr).not.toContain("script");
});

test.each([
  [["package.json"], 'dir must be an existing directory, received "package.json"'],
  [["package.json/x"], 'dir must be an existing directory, received "package.json/x"'],
  [["--model", "groq/real"], "There is no API key for groq. Set GROQ_API_KEY."],
])("demo %j prints one error message", async (args, message) => {
  expect(await runCli(["demo", ...args])).toMatchObject({ code: 2, stdout: "", stderr: `anyharness: ${message}\n` });
});
