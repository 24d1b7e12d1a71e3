import { existsSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { configureLogging, createPromptTask, dryRunBatch, readDocument, runBatch } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { runCli } from "./cli.ts";

configureLogging({ level: "silent" });

const SCHEMA = { type: "object", properties: { total: { type: "string", "x-quote": true } }, required: ["total"] };
const MODEL = "deepseek/deepseek-chat";
const FILES = {
  "extract.md": "\ufeffFind the total.\r\n",
  "schema.json": JSON.stringify(SCHEMA),
  "in/a.txt": "Invoice\nTotal 1",
  "in/b.txt": "Total 2",
  "in/sub/c.TXT": "Total 3",
};
const TASK_FLAGS = ["--prompt-file", "extract.md", "--schema", "schema.json", "--out", "out"];

/** The model answers with the total in its prompt, except that `groq/cheap` misreads "Total 2". */
async function createProject(files = {}) {
  const prompts = [];
  const server = await startModelServer(({ messages }) => {
    const prompt = messages[0].content;
    prompts.push(prompt);
    const isMisread = prompt.includes("Total 2") && server.requests.at(-1).body.model === "cheap";
    const total = isMisread ? "Total 9" : /Total \d/.exec(prompt)[0];
    return { toolCalls: [{ name: "submit_answer", arguments: { total } }] };
  });
  onTestFinished(() => server.close());
  const cwd = createTempDirectory({ ...FILES, ...files });
  const runCommand = (...args) => runCli(args, { cwd, env: server.env });
  const readResults = () =>
    readFileSync(join(cwd, "out/results.jsonl"), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  const createOptions = ({
    prompt = "Find the total.",
    attachments = ["{{path}}"],
    items = "in",
    ...options
  } = {}) => ({
    items: typeof items === "string" ? join(cwd, items) : items,
    out: join(cwd, "out"),
    task: createPromptTask({ prompt, attachments, output: SCHEMA, model: MODEL, env: server.env }),
    ...options,
  });
  return { cwd, prompts, runCommand, readResults, createOptions };
}

describe("the batch command", () => {
  test("goes from a dry run through a trial to the full run, with one request for each file", async () => {
    const { cwd, prompts, runCommand, readResults } = await createProject({ "in/z.pdf": "%PDF-1.4 truncated" });
    const command = ["batch", "in/", ...TASK_FLAGS, "--model", MODEL];

    const dryRun = await runCli([...command, "--dry-run"], { cwd });
    expect(dryRun.stdout).toMatch(/Find the total.*Total 1.*z\.pdf: Cannot read.*4 items: 3 to run.*cost about \$0/s);
    expect([dryRun.code, existsSync(join(cwd, "out"))]).toEqual([0, false]);

    const trialRun = await runCommand(...command, "--limit", "2");
    expect(trialRun.stderr).toMatch(/Projected cost of the remaining 2 items: about \$0/);
    expect([trialRun.code, prompts.length]).toEqual([0, 2]);

    expect((await runCommand(...command)).code).toBe(1);
    expect(prompts).toHaveLength(3);
    expect(readResults()).toMatchObject([
      { id: "a.txt", submitted: { total: "Total 1" }, quotes: [{ path: ["total"], line: 2, before: "Invoice\n" }] },
      { id: "b.txt", status: "ok" },
      { id: "sub/c.TXT", status: "ok" },
      { id: "z.pdf", error: { name: "DocumentError", reason: "corrupt" } },
    ]);

    const results = readResults();
    await runCommand(...command, "--only", "b.txt", "--redo", "all");
    expect(prompts.slice(3)).toEqual([expect.stringContaining("Total 2")]);
    expect(readResults()).toEqual(results);
  });

  test("--pool escalates only the item that fails a check, and --check-file gets the item", async () => {
    const check = 'export default (answer: object, item: { id: string }) => item.id !== "sub/c.TXT" || "Not this one";';
    const { runCommand, readResults } = await createProject({ "check.ts": check });
    const flags = ["--pool", "groq/cheap,groq/strong", "--check-file", "check.ts", "--concurrency", "1"];
    await runCommand("batch", "in", ...TASK_FLAGS, ...flags);
    expect(readResults()).toMatchObject([
      { effectiveConfig: { model: "groq/cheap" }, turns: 1 },
      { effectiveConfig: { model: "groq/strong" }, turns: 3, submitted: { total: "Total 2" } },
      { status: "failed", error: { message: expect.stringContaining("Not this one") } },
    ]);
  });

  test("run --attach takes several files", async () => {
    const { runCommand, prompts } = await createProject();
    const flags = ["--attach", "in/a.txt", "--attach", "in/b.txt", "--schema", "schema.json", "--model", MODEL];
    expect(JSON.parse((await runCommand("run", "Find it.", ...flags)).stdout)).toEqual({ total: "Total 1" });
    expect(prompts).toEqual([expect.stringMatching(/"a\.txt".*Total 1.*"b\.txt".*Total 2/s)]);
  });

  test.each([
    [["in/a.txt", "in/b.txt", ...TASK_FLAGS], "Put a glob in quotes"],
    [["task.mjs", "in", "--out", "out", "--schema", "schema.json"], "--schema needs --prompt-file"],
    [["task.mjs", "in", "--out", "out", "--model", MODEL], "or set the MODEL variable"],
    [["nowhere", ...TASK_FLAGS], 'items must be an existing file, directory or glob, received "nowhere"'],
    [["in", ...TASK_FLAGS, "--model", MODEL, "--tier", "flex"], '--tier "flex" needs one of the vendors'],
    [["items.csv", ...TASK_FLAGS], "Every item would get the same task"],
    [["items.csv", ...TASK_FLAGS, "--attach", "{{fil}}"], 'no such column. The columns are: "id", "file"'],
    [["in", ...TASK_FLAGS, "--only", "a"], 'such as "a.txt", received "a"'],
    [["in/*.pdf", ...TASK_FLAGS], "matches no file"],
  ])("batch %j is a usage error", async (args, message) => {
    const { runCommand, prompts } = await createProject({ "items.csv": "id,file\n1,in/a.txt\n" });
    expect(await runCommand("batch", ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
    expect(prompts).toEqual([]);
  });
});

describe("directory items", () => {
  test("omit hidden, lock, credential, excluded and output files, and ignore .gitignore", async () => {
    const omittedNames = [".env", ".hidden/d.txt", "~$a.docx", "a.lock", "Thumbs.db", "credentials.json", "prompt.md"];
    const files = Object.fromEntries(omittedNames.map((name) => [`in/${name}`, "Total 0"]));
    const { cwd, createOptions } = await createProject({ ...files, "in/.gitignore": "*", "linked.txt": "Total 4" });
    symlinkSync(join(cwd, "linked.txt"), join(cwd, "in/link.txt"));
    symlinkSync(join(cwd, "in/.env"), join(cwd, "in/settings.txt"));
    symlinkSync(join(cwd, "in"), join(cwd, "in/sub/cycle"));
    const ids = [];
    const options = { out: join(cwd, "in/out"), exclude: [join(cwd, "in/prompt.md")] };
    await runBatch(createOptions(options));
    await runBatch(createOptions({ ...options, onResult: ({ id }) => void ids.push(id) }));
    expect(ids.sort()).toEqual(["a.txt", "b.txt", "link.txt", "sub/c.TXT"]);
  });

  test("a moved directory and a glob reuse every answer, and a replaced file is redone", async () => {
    const { cwd, prompts, createOptions, readResults } = await createProject();
    await runBatch(createOptions());
    renameSync(join(cwd, "in"), join(cwd, "moved [1]"));
    writeFileSync(join(cwd, "moved [1]/b.txt"), "Total 7");
    const options = createOptions({ items: "moved [1]/**/*.txt" });
    const expectedChanges = { count: 1, reasons: { "file content changed": 1 } };
    expect(await dryRunBatch(options)).toMatchObject({
      total: 3,
      finished: 2,
      pending: 1,
      redone: 1,
      changed: expectedChanges,
    });
    expect(await runBatch(options)).toMatchObject({ done: 3, skipped: 2, changed: expectedChanges });
    expect([prompts.length, readResults()[1].submitted.total]).toEqual([4, "Total 7"]);
  });

  test("a replaced file is redone even if the task reads it by its id", async () => {
    const { cwd, createOptions } = await createProject();
    const { task, ...options } = createOptions({ prompt: "Total 5 of {{id}}", attachments: [] });
    await runBatch({ ...options, task });
    writeFileSync(join(cwd, "in/b.txt"), "other");
    expect(await runBatch({ ...options, task })).toMatchObject({ skipped: 2 });
  });

  test("a trial with a new prompt marks the other answers stale, until the prompt is restored", async () => {
    const { createOptions, readResults } = await createProject();
    await runBatch(createOptions());
    const summary = await runBatch(createOptions({ prompt: "New prompt.", limit: 1 }));
    expect(summary).toMatchObject({ total: 1, done: 1, omitted: 2, projectedCostUsd: summary.costUsd * 2 });
    expect(readResults().map(({ stale }) => stale)).toEqual([undefined, true, true]);
    await runBatch(createOptions({ limit: 1 }));
    expect(readResults().map(({ stale }) => stale)).toEqual([undefined, undefined, undefined]);
  });

  test("limit stops an endless iterable", async () => {
    const { createOptions } = await createProject();
    function* generateItems() {
      for (let id = 0; ; id++) yield { id };
    }
    const options = createOptions({ items: generateItems(), prompt: "Total {{id}}", attachments: [], limit: 3 });
    expect(await runBatch(options)).toMatchObject({ done: 3, failed: 0 });
  });
});

describe("prompt templates", () => {
  test("insert values as text, in any letter case, and leave JSON and escaped braces", async () => {
    const { prompts, createOptions } = await createProject({
      "items.csv": "ID;Full Text\r\n007;Total 1 $& {{id}}\r\n",
    });
    const prompt = '{{ ID }}: {{full text}} \\{{id}} {{"a": 1}}';
    await runBatch(createOptions({ items: "items.csv", prompt, attachments: [] }));
    expect(prompts).toEqual(['007: Total 1 $& {{id}} {{id}} {{"a": 1}}']);
  });

  test("a column that only some items lack fails those items", async () => {
    const { createOptions, readResults } = await createProject();
    const items = [{ id: 1 }, { id: 2, text: "Total 2" }];
    await runBatch(createOptions({ items, prompt: "{{text}}", attachments: [] }));
    expect(readResults()).toMatchObject([
      { error: { message: expect.stringContaining("{{text}}") } },
      { status: "ok" },
    ]);
  });
});

test("demo --extract ends in an exported table, and uses none of the user's endpoints", async () => {
  const directory = createTempDirectory();
  const env = { TMPDIR: directory, AGENT_MODEL_POOL: "nonsense", HARNESS: "claude" };
  const { code, stdout, stderr } = await runCli(["demo", "--extract"], { env });
  expect(stderr).toMatch(/not an AI.*rejected.*freight\.pdf +2 requests.*truncated\.pdf +Cannot read/s);
  expect(stdout).toMatch(/freight\.pdf +ok +00124 +Sample Freight +page 2 +1598\.25/);
  const table = await readDocument(/Exported 6 rows to (.*)/.exec(stderr)[1]);
  expect([code, table.pages[0]]).toEqual([0, expect.stringMatching(/paper\.pdf.*00123.*499\.5/)]);
});
