import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runBatch } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { writeFiles } from "../builtin/support.ts";
import { createTempDirectory } from "../support/files.ts";
import { createCall, createMockSandbox, readText, SUBMIT_CALL, submitTool } from "./support.ts";

function setUpBatch(root, getCwd) {
  const out = join(root, "out");
  const counter = { requestCount: 0 };
  async function run({ maxTurns = 5, shard } = {}) {
    const createTask = ({ id }) => {
      const replies = [
        createCall("Read", { file_path: "a.txt" }),
        createCall("Edit", { file_path: "a.txt", old_string: "original", new_string: id }),
        SUBMIT_CALL,
      ];
      const llm = new ScriptedLLM(({ messages }) => {
        counter.requestCount++;
        return replies[messages.filter(({ role }) => role === "assistant").length];
      });
      const sandbox = createMockSandbox();
      return { prompt: id, tools: [submitTool], submitTool, cwd: getCwd(id), write: true, sandbox, llm, maxTurns };
    };
    const { results } = await runBatch({ items: [{ id: "x" }, { id: "y" }], task: createTask, out, shard });
    return readFileSync(results, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  }
  return { out, run, counter };
}

const EXPECTED_RESULTS = ["x", "y"].map((id) => ({ id, patch: expect.stringContaining(`\n-original\n+${id}\n`) }));

test("items that share a cwd work on copies, resume on them, and become stale when the original changes", async () => {
  const cwd = createTempDirectory({ "a.txt": "original\n", ".env": "dummy" });
  const { out, run, counter } = setUpBatch(cwd, () => cwd);
  expect(await run({ maxTurns: 2 })).toMatchObject([{ status: "failed" }, { status: "failed" }]);
  expect(readdirSync(out, { recursive: true }).filter((path) => path.endsWith(".env"))).toEqual([]);
  expect(await run()).toMatchObject(EXPECTED_RESULTS);
  expect(readText(cwd, "a.txt")).toBe("original\n");
  expect(readdirSync(join(out, "workspaces"))).toEqual([]);
  expect(await run()).toMatchObject(EXPECTED_RESULTS);
  expect(counter.requestCount).toBe(6);

  writeFiles(cwd, { "a.txt": "first\noriginal\n" });
  expect(await run()).toMatchObject(EXPECTED_RESULTS);
  expect(counter.requestCount).toBe(12);
});

test("concurrent shards work on copies of a shared cwd", async () => {
  const cwd = createTempDirectory({ "a.txt": "original\n" });
  const { run, counter } = setUpBatch(createTempDirectory(), () => cwd);
  await Promise.all([0, 1].map((index) => run({ shard: { index, count: 2 } })));
  expect(await run()).toMatchObject(EXPECTED_RESULTS);
  expect([counter.requestCount, readText(cwd, "a.txt")]).toEqual([6, "original\n"]);
});

test("items with a cwd of their own change it in place", async () => {
  const root = createTempDirectory({ "x/a.txt": "original\n", "y/a.txt": "original\n" });
  const { out, run } = setUpBatch(root, (id) => join(root, id));
  expect(await run()).toMatchObject(EXPECTED_RESULTS);
  expect([readText(root, "x/a.txt"), readText(root, "y/a.txt")]).toEqual(["x\n", "y\n"]);
  expect(existsSync(join(out, "workspaces"))).toBe(false);
});

test("a cwd inside another item's counts as shared", async () => {
  const root = createTempDirectory({ "x/a.txt": "original\n", "x/y/a.txt": "original\n" });
  const { run } = setUpBatch(root, (id) => join(root, id === "x" ? "x" : "x/y"));
  expect(await run()).toMatchObject(EXPECTED_RESULTS);
  expect([readText(root, "x/a.txt"), readText(root, "x/y/a.txt")]).toEqual(["original\n", "original\n"]);
});
