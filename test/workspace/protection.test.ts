// The parts of `protect` that do not depend on the back end. The mock sandbox enforces no mount.
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { writeFiles } from "../builtin/support.ts";
import { createTempDirectory } from "../support/files.ts";
import { createMockSandbox, createWriteTools, createWritingRun, readText, readTree, SUBMIT_CALL } from "./support.ts";

const runMockCommand = (cwd, protect, command) =>
  createWriteTools(cwd, { protect, sandbox: createMockSandbox({ command }) }).bash("command");

const parseBackupDirectory = (result) => /\(moved to (.*)\)/.exec(result)[1];

test.each([
  ["test/**", ["test"]],
  ["./test/*", ["test"]],
  ["test/", ["test"]],
  ["a/b/test/**/*", ["a/b/test"]],
  ["{spec,test}/**", ["spec", "test"]],
])("protect %s mounts a missing directory read-only, and leaves no placeholder", async (glob, expectedPaths) => {
  const cwd = createTempDirectory();
  const command = vi.fn(() => 0);
  expect(await runMockCommand(cwd, [glob], command)).toBe("(no output)");
  expect(command.mock.calls[0][0].readOnlyPaths).toEqual(expectedPaths.map((path) => join(cwd, path)));
  expect(readdirSync(cwd)).toEqual([]);
});

test("a file that someone else adds to a protected directory during a command is kept", async () => {
  const cwd = createTempDirectory({ "test/a.js": "a" });
  const addFiles = () => writeFiles(cwd, { "test/b.js": "person", "spec/c.js": "person" });
  expect(await runMockCommand(cwd, ["test/**", "spec/**"], addFiles)).toBe("(no output)");
  expect([readText(cwd, "test/b.js"), readText(cwd, "spec/c.js")]).toEqual(["person", "person"]);
});

test.each([
  ["the state directory", (directory) => directory],
  ["the workspace if the state directory is unusable", (directory) => join(directory, "file")],
])("a new file under a protected glob is moved to %s", async (_name, getStateDirectory) => {
  const stateDirectory = getStateDirectory(createTempDirectory({ file: "" }));
  vi.stubEnv("XDG_STATE_HOME", stateDirectory);
  const cwd = createTempDirectory();
  const result = await runMockCommand(cwd, ["*.test.js"], () => writeFiles(cwd, { "src/a.test.js": "content" }));
  vi.unstubAllEnvs();
  expect(result).toMatch(/^ERROR Changes to protected paths were reverted: src\/a.test.js/);
  expect(readdirSync(join(cwd, "src"))).toEqual([]);
  const backupDirectory = parseBackupDirectory(result);
  expect(backupDirectory).toContain(stateDirectory.endsWith("file") ? cwd : stateDirectory);
  expect(readText(backupDirectory, "src/a.test.js")).toBe("content");
});

test("a new protected directory is reverted although it and its parent are read-only", async () => {
  const cwd = createTempDirectory();
  const result = await runMockCommand(cwd, ["__tests__"], () => {
    writeFiles(cwd, { "src/__tests__/a.js": "" });
    for (const path of ["src/__tests__", "src"]) chmodSync(join(cwd, path), 0o500);
  });
  expect(readdirSync(join(cwd, "src"))).toEqual([]);
  expect(statSync(join(parseBackupDirectory(result), "src/__tests__")).mode & 0o777).toBe(0o700);
});

test.runIf(process.platform === "linux")("a new name that is not UTF-8 cannot evade a protected glob", async () => {
  const cwd = createTempDirectory();
  const createFile = (name) => writeFileSync(Buffer.from(`${cwd}/${name}`, "latin1"), "");
  createFile("\xfe.test.js");
  expect(await runMockCommand(cwd, ["*.test.js"], () => createFile("\xff.test.js"))).toContain("were reverted");
  expect(readdirSync(cwd, "latin1")).toEqual(["\xfe.test.js"]);
});

test("a protected link is restored without following a link that has replaced its directory", async () => {
  const outsideDirectory = createTempDirectory({ "a.test.js": "outside" });
  const cwd = createTempDirectory();
  mkdirSync(join(cwd, "src"));
  symlinkSync("target", join(cwd, "src/a.test.js"));
  await runMockCommand(cwd, ["*.test.js"], () => {
    rmSync(join(cwd, "src"), { recursive: true });
    symlinkSync(outsideDirectory, join(cwd, "src"));
  });
  expect(readTree(outsideDirectory)).toEqual({ "a.test.js": expect.stringMatching(/ outside$/) });
  expect(readlinkSync(join(cwd, "src/a.test.js"))).toBe("target");
});

test.each([
  ["keeps it", "a.test.js", false, "were reverted: a.test.js"],
  ["removes it again", "src/a.test.js", true, "temporarily created: src/a.test.js"],
  ["removes it from a new directory", "new/deep/a.test.js", true, "temporarily created: new/deep/a.test.js"],
])("a check fails if it creates a protected file and %s", async (_name, path, removesFile, expectedMessage) => {
  const paths = [path, "output.log"];
  const sandbox = createMockSandbox({
    async verify({ cwd }) {
      const createdPath = paths.shift();
      writeFiles(cwd, { [createdPath]: "" });
      // A new directory is watched once the event loop has polled.
      if (createdPath.startsWith("new/")) await setImmediate().then(() => setImmediate());
      if (removesFile) rmSync(join(cwd, createdPath));
    },
  });
  const { cwd, run } = createWritingRun({ "src/b.test.js": "" }, { sandbox, check: "verify", protect: ["*.test.js"] });
  const { toolResults } = await run([SUBMIT_CALL, SUBMIT_CALL]);
  expect(toolResults).toEqual([expect.stringContaining(expectedMessage), "accepted"]);
  expect(existsSync(join(cwd, path))).toBe(false);
});
