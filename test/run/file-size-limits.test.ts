import { readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runInChildProcess } from "../providers/child.ts";
import { createTempDirectory } from "../support/files.ts";

const RESUME_PROGRAM = `
  const submit = lib.tool({ name: "submit", description: "Submit.", input: { type: "object" }, run: () => "ok" });
  const openFile = (checkpoint) => lib.runAgent({ prompt: "Go.", tools: [submit], submitTool: submit, checkpoint, env: {} });`;

test.each([
  ["a journal record", "run.jsonl", RESUME_PROGRAM, /over 128 MiB/],
  ["an image", "plot.png", "const openFile = lib.Image.fromPath;", /50 MiB/],
  ["a document", "paper.pdf", "const openFile = lib.Document.fromPath;", /50 MiB/],
])("%s of 4 GiB is rejected with a 64 MB heap", async (_description, name, setupCode, message) => {
  const path = join(
    createTempDirectory({ [name]: readFileSync("test/fixtures/checkpoints/v1-unfinished.jsonl") }),
    name,
  );
  truncateSync(path, 4 * 2 ** 30);
  const code = `${setupCode} await openFile(${JSON.stringify(path)}).catch((error) => printJson(error.message));`;
  expect(await runInChildProcess("", code, { flags: ["--max-old-space-size=64"] })).toEqual([
    expect.stringMatching(message),
  ]);
});
