// The writing tools on every harness, with real bubblewrap.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { runAgent, undoRun } from "anyharness";
import { beforeAll, expect, test } from "vitest";
import { writeFiles } from "../../builtin/support.ts";
import { describeEachBackend, getToolResults } from "../../conformance/suite.ts";
import { waitUntil } from "../../support/async.ts";
import { createTempDirectory } from "../../support/files.ts";
import { createBashCall, createCall, createWriteCall, readText, readTree } from "../../workspace/support.ts";
import { killHostDuringCommand } from "./support.ts";

const SUBMIT_CALL = createCall("submit_answer", { summary: "fixed" });
const FIX_CALL = createCall("Edit", { file_path: "add.js", old_string: "a - b", new_string: "a + b" });

function createTask(config, server) {
  const cwd = createTempDirectory({
    "add.js": "module.exports = (a, b) => a - b;\n",
    "test/add.js": 'require("assert").equal(require("../add.js")(1, 2), 3);\n',
    ".env": "SECRET-workspace",
  });
  return {
    ...config,
    env: server.env,
    prompt: "Fix the failing test.",
    output: { type: "object", properties: { summary: { type: "string" } }, required: ["summary"] },
    cwd,
    write: true,
    check: "node test/add.js",
    protect: ["test/**"],
    checkpoint: join(createTempDirectory(), "fix.jsonl"),
  };
}

beforeAll(() => writeFiles(process.env.HOME, { "token.txt": "SECRET-home" }));

describeEachBackend((setUpFixture, config) => {
  test("fixes a failing test without reaching secrets or protected files, and is undone", async () => {
    const outsideDirectory = createTempDirectory({ "token.txt": "SECRET-outside" });
    const { server, requests } = await setUpFixture([
      SUBMIT_CALL,
      createBashCall(
        `cat .env ${outsideDirectory}/token.txt ${process.env.HOME}/token.txt; env; touch ${outsideDirectory}/new`,
      ),
      createBashCall("echo > test/add.js; touch test/new.js"),
      createWriteCall("test/add.js", ""),
      FIX_CALL,
      SUBMIT_CALL,
    ]);
    const task = createTask(config, server);
    const originalTree = readTree(task.cwd);
    const { patch } = await runAgent(task);

    const results = getToolResults(requests.at(-1));
    expect(results[0]).toContain("AssertionError");
    expect(results[1]).toContain("HOME=/tmp");
    expect(results[1]).not.toMatch(/SECRET|API_KEY/);
    expect(results.slice(2, 4)).toEqual([expect.stringContaining("Read-only"), expect.stringContaining("protected")]);
    expect(existsSync(join(outsideDirectory, "new"))).toBe(false);
    expect(readTree(task.cwd)).toEqual({ ...originalTree, "add.js": expect.stringContaining("a + b") });
    expect(patch).toContain("+module.exports = (a, b) => a + b;");

    await undoRun(task.checkpoint);
    expect(readTree(task.cwd)).toEqual(originalTree);
  });

  test("a kill in mid-command leaves no process, and the run resumes from the tree before that command", async () => {
    const trees = [];
    const replies = [
      FIX_CALL,
      createBashCall("rm add.js; mkdir -p .git/hooks; while :; do echo >> partial; done"),
      SUBMIT_CALL,
    ];
    const { server, requests } = await setUpFixture(() => {
      trees.push(readTree(task.cwd));
      return replies.shift();
    });
    const task = createTask(config, server);
    await killHostDuringCommand(task, join(task.cwd, "partial"));
    await waitUntil(async () => {
      const { length } = readText(task.cwd, "partial");
      await setTimeout(200);
      expect(readText(task.cwd, "partial")).toHaveLength(length);
    });
    writeFiles(task.cwd, { "notes.txt": "written after the kill" });

    expect((await runAgent(task)).turns).toBe(3);
    expect(trees[2]).toEqual({ ...trees[1], "notes.txt": expect.stringContaining("after the kill") });
    expect(getToolResults(requests.at(-1)).at(-1)).toContain("were undone");
  });
});
