// What remains after the host process is killed during a command, with real bubblewrap.
import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { startModelServer } from "anyharness/testing";
import { expect, test } from "vitest";
import { waitUntil } from "../../support/async.ts";
import { createTempDirectory } from "../../support/files.ts";
import { createBashCall, readText, readTree } from "../../workspace/support.ts";
import { killHostDuringCommand } from "./support.ts";

test("without a checkpoint, no change to a protected path survives a kill", async ({ onTestFinished }) => {
  const cwd = createTempDirectory({ "src/old.test.js": "old", "private/old.test.js": "old" });
  symlinkSync("old.test.js", join(cwd, "src/link.test.js"));
  const originalTree = readTree(cwd);
  const command =
    "echo new > src/new.test.js; ln -sf other src/link.test.js; mkdir -p src/.git/hooks; chmod 500 src/.git src; touch started; sleep 100";
  const server = await startModelServer([createBashCall(command)]);
  onTestFinished(() => server.close());
  const rules = { protect: ["*.test.js", "spec/unit/**"], denyPaths: ["private"] };
  const task = { prompt: "Work.", model: "openai/gpt-6-luna", env: server.env, output: { type: "object" } };

  const stderr = await killHostDuringCommand({ ...task, ...rules, cwd, write: true }, join(cwd, "started"));
  await waitUntil(() => expect(existsSync(join(cwd, "spec"))).toBe(false));
  expect(readTree(cwd)).toEqual({ ...originalTree, src: expect.any(String), started: expect.any(String) });
  const [, backupDirectory] = /new\.test\.js" to (.*)/.exec(stderr);
  expect(readdirSync(join(backupDirectory, "src")).sort()).toEqual([".git", "link.test.js", "new.test.js"]);
  expect(readText(backupDirectory, "src/new.test.js")).toBe("new\n");
});
