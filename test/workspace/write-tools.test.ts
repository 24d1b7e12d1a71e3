import { chmodSync, readFileSync, readlinkSync, statSync, symlinkSync, watch } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { Agent, builtinTools } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { editText } from "../../src/workspace/write/edit-text.ts";
import { writeFiles } from "../builtin/support.ts";
import { createTempDirectory } from "../support/files.ts";
import {
  createMockSandbox,
  createWriteCall,
  createWriteTools,
  createWritingRun,
  readText,
  readTree,
} from "./support.ts";

test("write adds three tools, and needs cwd", () => {
  const cwd = createTempDirectory();
  const listNames = (options) => builtinTools(options).map(({ name }) => name);
  expect(listNames({ cwd })).toEqual(["Read", "Glob", "Grep"]);
  expect(listNames({ cwd, write: true })).toEqual(["Read", "Glob", "Grep", "Write", "Edit", "Bash"]);
  expect(() => builtinTools({ write: true })).toThrow("write needs cwd");
});

test.each([
  [{ write: "yes" }, "write must be a boolean"],
  [{ protect: "test/**" }, "protect must be a list"],
  [{ protect: ["../test"] }, "protect must contain globs of paths inside cwd"],
  [{ sandbox: false }, "sandbox must be a Sandbox"],
  [{ sandbox: { netwrk: true } }, 'no option "netwrk"'],
  [{ sandbox: { mounts: ["missing-directory"] } }, "an existing file or directory"],
  [{ sandbox: { env: { PORT: 80 } } }, "sandbox.env.PORT must be a string"],
])("rejects the options %j", (options, message) => {
  expect(() => builtinTools({ cwd: createTempDirectory(), write: true, ...options })).toThrow(message);
});

test("Write creates directories, keeps the mode, and writes through a link", async () => {
  const cwd = createTempDirectory({ "run.sh": "old" });
  chmodSync(join(cwd, "run.sh"), 0o750);
  symlinkSync("run.sh", join(cwd, "link"));
  const { write } = createWriteTools(cwd);
  expect(await write("a/b/new.txt", "text")).toBe("Created a/b/new.txt");
  expect(await write("link", "new")).toBe("Replaced link");
  expect([readText(cwd, "a/b/new.txt"), readText(cwd, "run.sh")]).toEqual(["text", "new"]);
  expect(statSync(join(cwd, "run.sh")).mode & 0o777).toBe(0o750);
  expect(readlinkSync(join(cwd, "link"))).toBe("run.sh");
});

test("Write and Edit refuse outside, excluded and protected paths, also through links", async () => {
  const paths = [".env", ".git/HEAD", "test/a.js", "labels.csv", "../outside.txt"];
  const root = createTempDirectory(Object.fromEntries(paths.map((path) => [join("project", path), "dummy"])));
  const cwd = join(root, "project");
  const newPaths = ["test/new.js", "src/new.spec.js", "nested/.git/config", ".env.local", "../new.txt"];
  const links = [...paths, ...newPaths].map((path, index) => {
    symlinkSync(path, join(cwd, `link-${index}`));
    return `link-${index}`;
  });
  const originalTree = readTree(root);
  const { write, edit } = createWriteTools(cwd, { protect: ["test/**", "*.spec.js"], denyPaths: ["labels.csv"] });
  for (const path of [...paths, ...newPaths, ...links]) {
    expect(await write(path, "changed")).toMatch(/^ERROR .* is (outside|excluded|protected)/);
    expect(await edit(path, "dummy", "changed")).toMatch(/^ERROR /);
  }
  expect(readTree(root)).toEqual(originalTree);
});

test("Edit needs exactly one match unless replace_all is set", async () => {
  const cwd = createTempDirectory({ "a.txt": "x = 1; y = 1; aaa" });
  const { edit } = createWriteTools(cwd);
  expect(await edit("a.txt", "1", "2")).toContain("has 2 matches");
  expect(await edit("a.txt", "aa", "b")).toContain("has 2 matches");
  expect(await edit("a.txt", "z", "2")).toContain("was not found");
  expect(await edit("a.txt", "", "2")).toContain("must not be empty");
  expect(await edit("a.txt", "1", "$&", { replace_all: true })).toBe("Edited a.txt: 2 replacements");
  expect(readText(cwd, "a.txt")).toBe("x = $&; y = $&; aaa");
});

test.each([
  ["CRLF and a UTF-8 BOM", (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`)],
  ["UTF-16LE", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["UTF-16BE", (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ["mixed line endings", (text) => Buffer.from(`first\r\n${text}\nlast\r\n`)],
])("Edit keeps %s", async (_name, encodeText) => {
  const cwd = createTempDirectory({ "a.txt": encodeText("één\ntwo\nthree") });
  await createWriteTools(cwd).edit("a.txt", "één\ntwo", "1\n2\n2.5");
  expect(readFileSync(join(cwd, "a.txt"))).toEqual(encodeText("1\n2\n2.5\nthree"));
});

test.each([
  ["Write", ({ write }) => write("run.sh", "new")],
  ["Edit", ({ edit }) => edit("run.sh", "old", "new")],
])("%s replaces the file atomically and keeps its mode", async (_name, changeFile) => {
  const cwd = createTempDirectory({ "run.sh": "old" });
  chmodSync(join(cwd, "run.sh"), 0o751);
  await using earlierReader = await open(join(cwd, "run.sh"));
  await changeFile(createWriteTools(cwd));
  expect(await earlierReader.readFile("utf8")).toBe("old");
  expect(readTree(cwd)).toEqual({ "run.sh": "100751 new" });
});

test("Write refuses once to overwrite a change that the model has not seen", async () => {
  const cwd = createTempDirectory({ "a.txt": "original" });
  const { read, write, edit } = createWriteTools(cwd);
  await read("a.txt");
  writeFiles(cwd, { "a.txt": "original, edited by a person" });
  await edit("a.txt", "original", "first");
  expect(await write("a.txt", "second")).toMatch(/^ERROR a.txt was not written, because it has changed/);
  expect(readText(cwd, "a.txt")).toBe("first, edited by a person");
  expect([await write("a.txt", "second"), await write("a.txt", "third")]).toEqual(Array(2).fill("Replaced a.txt"));

  writeFiles(cwd, { "a.txt": "edited again" });
  await read("a.txt");
  expect(await write("a.txt", "fourth")).toBe("Replaced a.txt");
});

test("Edit does not overwrite a change that is saved during the call", async () => {
  const cwd = createTempDirectory({ "a.txt": "original" });
  // The first event is the creation of Edit's temporary file.
  const watcher = watch(cwd).once("change", () => writeFiles(cwd, { "a.txt": "edited by a person" }));
  const result = await createWriteTools(cwd).edit("a.txt", "original", "model");
  watcher.close();
  expect(result).toMatch(/^ERROR a.txt was not written/);
  expect(readTree(cwd)).toEqual({ "a.txt": expect.stringContaining("edited by a person") });
});

test("Edit refuses a file that is not valid UTF-8, and leaves it unchanged", async () => {
  const content = Buffer.from("café au lait", "latin1");
  const cwd = createTempDirectory({ "a.txt": content });
  expect(await createWriteTools(cwd).edit("a.txt", "lait", "milk")).toContain("is not UTF-8");
  expect(readFileSync(join(cwd, "a.txt"))).toEqual(content);
});

test("editing CRLF text equals editing the LF text and converting it", () => {
  const createText = (minLength) => fc.string({ unit: fc.constantFrom("a", "b", "\n"), minLength, maxLength: 12 });
  const toCrlf = (text) => text.replaceAll("\n", "\r\n");
  const property = fc.property(createText(0), createText(1), createText(0), (prefix, oldString, newString) => {
    fc.pre(oldString !== newString);
    const text = `${prefix}\n${oldString}${prefix}`;
    const input = { file_path: "a", old_string: oldString, new_string: newString, replace_all: true };
    expect(editText(Buffer.from(toCrlf(text)), input).bytes.toString()).toBe(
      toCrlf(text.replaceAll(oldString, newString)),
    );
  });
  fc.assert(property, { seed: 1 });
});

test("Bash keeps the start and the end of a long output, and reports the exit code", async () => {
  const sandbox = createMockSandbox({
    build({ onOutput }) {
      for (const text of ["START", "x".repeat(500_000), "END"]) onOutput(Buffer.from(text));
      return 3;
    },
  });
  const result = await createWriteTools(createTempDirectory(), { sandbox }).bash("build");
  expect(result).toMatch(/^ERROR Exit code 3\nSTARTx+\n\[… 470008 bytes omitted …\]\nx+END$/);
});

test("an Agent can write", async () => {
  const cwd = createTempDirectory();
  const tools = builtinTools({ cwd, write: true, sandbox: createMockSandbox() });
  await new Agent(new ScriptedLLM([createWriteCall("a.txt", "text"), "Done."]), { tools }).run("Write.");
  expect(readText(cwd, "a.txt")).toBe("text");
});

test("without bubblewrap, runAgent and Agent are refused before any request", async ({ onTestFinished }) => {
  vi.stubEnv("PATH", createTempDirectory());
  onTestFinished(() => void vi.unstubAllEnvs());
  const { cwd, run } = createWritingRun({});
  const script = vi.fn(() => "Done.");
  await expect(run(script)).rejects.toThrow("apt install bubblewrap");
  const agent = new Agent(new ScriptedLLM(script), { tools: builtinTools({ cwd, write: true }) });
  await expect(agent.run("Write.")).rejects.toThrow("apt install bubblewrap");
  expect(script).not.toHaveBeenCalled();
});
