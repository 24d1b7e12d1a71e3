import { join } from "node:path";
import { startModelServer } from "anyharness/testing";
import { expect, test } from "vitest";
import { writeFiles } from "../../builtin/support.ts";
import { runCli } from "../../cli/cli.ts";
import { createTempDirectory } from "../../support/files.ts";
import { createBashCall, createCall, readText } from "../../workspace/support.ts";

test("run --write, diff and undo", async ({ onTestFinished }) => {
  const root = createTempDirectory({ "repo/a.txt": "broken\n", "repo/test/t.txt": "test" });
  const submitCall = createCall("submit_answer", { answer: "done" });
  const server = await startModelServer([
    submitCall,
    createBashCall("echo $WORD | tee a.txt test/t.txt; true"),
    submitCall,
  ]);
  onTestFinished(() => server.close());
  const runCommand = (...args) => runCli(args, { cwd: root, env: { ...server.env, MODEL: "openai/gpt-6-luna" } });

  const flags = ["--write", "--check", "grep fixed a.txt", "--protect", "test/**", "--env", "WORD=fixed"];
  expect(await runCommand("run", "Fix it", "--cwd", "repo", ...flags, "--checkpoint", "fix.jsonl")).toMatchObject({
    code: 0,
  });
  expect((await runCommand("diff", "fix.jsonl")).stdout).toMatch(/^diff --git a\/a.txt .*\n-broken\n\+fixed\n$/s);

  writeFiles(join(root, "repo"), { "a.txt": "edited" });
  expect(await runCommand("undo", "fix.jsonl")).toMatchObject({ code: 2, stderr: expect.stringContaining("--force") });
  expect(await runCommand("undo", "fix.jsonl", "--force")).toMatchObject({ code: 0, stdout: "a.txt\n" });
  expect(readText(root, "repo/a.txt")).toBe("broken\n");
});

test("doctor reports the sandbox, or the install command", async () => {
  expect((await runCli(["doctor"])).stdout).toMatch(/✓ bubblewrap +works/);
  const { stdout } = await runCli(["doctor"], { env: { PATH: createTempDirectory() } });
  expect(stdout).toMatch(/✗ bubblewrap .*apt install bubblewrap/);
});
