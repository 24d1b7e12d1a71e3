import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools } from "./support.ts";

test.skipIf(process.platform === "win32").each([
  ["after the first call", true],
  ["before the first call", false],
])("the tools wait for a file descriptor when none is free %s", (_, isWarm) => {
  const cwd = createTempDirectory({ "sub/a.txt": "hit" });
  const program = `
    import { closeSync, openSync } from "node:fs";
    import { builtinTools } from "anyharness";
    const tools = builtinTools({ cwd: ${JSON.stringify(cwd)} });
    const inputs = [{ file_path: "sub/a.txt" }, { pattern: "**/*" }, { pattern: "hit" }];
    const runTools = () => Promise.all(tools.map((tool, index) => tool.run(inputs[index], new AbortController())));
    if (${isWarm}) await runTools();
    const descriptors = [];
    try {
      for (;;) descriptors.push(openSync("/dev/null", "r"));
    } catch {}
    setTimeout(() => descriptors.forEach((descriptor) => closeSync(descriptor)), 200);
    console.log(JSON.stringify(await runTools()));`;
  const args = ["-c", 'ulimit -n 128 && exec "$0" --input-type=module -e "$1"', process.execPath, program];
  expect(JSON.parse(execFileSync("/bin/sh", args, { encoding: "utf8" }))).toEqual([
    "hit",
    "sub/a.txt",
    "sub/a.txt:1:hit",
  ]);
});

// Permission bits do not restrict root.
test.skipIf(!process.getuid?.())("an empty search that could not open a file is an error", async () => {
  const cwd = createTempDirectory({ "a.txt": "one", "b.txt": "two" });
  chmodSync(join(cwd, "b.txt"), 0);
  const { grep } = createFileTools(cwd);
  expect(await grep("two")).toMatch(/^ERROR The search is incomplete.*\n\[Could not be read: b.txt\]$/);
  expect(await grep("one")).toBe("a.txt:1:one\n[Could not be read: b.txt]");
});
