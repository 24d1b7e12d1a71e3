import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, rmSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { diffRun, runAgent, tool, undoRun } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, test } from "vitest";
import { writeFiles } from "../builtin/support.ts";
import {
  captureWarnings,
  createBashCall,
  createCall,
  createMockSandbox,
  createWriteCall,
  createWritingRun,
  readText,
  readTree,
  SUBMIT_CALL,
  submitTool,
} from "./support.ts";

const FILES = { "a.txt": "a\n", "b.txt": "b\n", "dir/c.txt": "c\n", ".gitignore": "build\n", "build/out.js": "out" };

function changeEveryEntryType({ cwd }) {
  rmSync(join(cwd, "dir"), { recursive: true });
  writeFiles(cwd, { "a.txt": "changed\n", dir: "now a file", "new/deep/d.txt": "d", "build/out.js": "rebuilt" });
  chmodSync(join(cwd, "b.txt"), 0o700);
  symlinkSync("a.txt", join(cwd, "link"));
}

function getSnapshotDirectory(checkpoint) {
  const parentPath = join(dirname(checkpoint), ".anyharness-snapshots");
  return join(parentPath, readdirSync(parentPath)[0]);
}

const setUpRun = (handlers = {}, options = {}) => {
  const sandbox = createMockSandbox({ change: changeEveryEntryType, ...handlers });
  return { sandbox, ...createWritingRun(FILES, { sandbox, ...options }) };
};

describe("check", () => {
  const createCheck = () => ({
    verify({ cwd, onOutput }) {
      onOutput(Buffer.from("expected fixed"));
      return readText(cwd, "a.txt") === "fixed" ? 0 : 1;
    },
  });

  test.each([
    ["a submit tool", {}, SUBMIT_CALL],
    ["output", { tools: undefined, submitTool: undefined, output: { type: "object" } }, createCall("submit_answer")],
  ])(
    "rejects a submit to %s until it passes, and does not run for a stored answer",
    async (_name, options, submitCall) => {
      const { run, sandbox } = setUpRun(createCheck(), { check: "verify", ...options });
      const { toolResults, patch } = await run([submitCall, createWriteCall("a.txt", "fixed"), submitCall]);
      expect(toolResults[0]).toMatch(/check `verify` failed\. Exit code 1\nexpected fixed/);
      const commandCount = sandbox.commands.length;
      expect((await run([])).patch).toBe(patch);
      expect(sandbox.commands).toHaveLength(commandCount);
      await expect(run([], { check: "other" })).rejects.toMatchObject({ reason: "other_task", differences: ["check"] });
    },
  );

  test("without write, the workspace is read-only", async () => {
    const { run } = setUpRun({ verify: ({ writable }) => (writable ? 1 : 0) }, { check: "verify", write: false });
    expect((await run([SUBMIT_CALL])).turns).toBe(1);
  });
});

describe("undo", () => {
  test("restores content, modes, links, directories and ignored files, and the run starts again", async () => {
    const { cwd, checkpoint, run } = setUpRun();
    const originalTree = readTree(cwd);
    await run([createBashCall("change"), SUBMIT_CALL]);
    expect(readTree(cwd)).not.toEqual(originalTree);
    await undoRun(checkpoint);
    expect(readTree(cwd)).toEqual(originalTree);
    expect(await run([SUBMIT_CALL], { redo: "none" })).toMatchObject({ turns: 1, patch: "" });
  });

  test("refuses to overwrite a later edit, and with force keeps a copy of it", async () => {
    const { cwd, checkpoint, run } = setUpRun();
    await run([createWriteCall("a.txt", "model"), createWriteCall("new/d.txt", "model"), SUBMIT_CALL]);
    writeFiles(cwd, { "a.txt": "person", "b.txt": "person", "new/e.txt": "person" });
    const editedTree = readTree(cwd);
    await expect(undoRun(checkpoint)).rejects.toThrow("a.txt. Use force");
    expect(readTree(cwd)).toEqual(editedTree);

    const { backupDirectory, skippedPaths } = await undoRun(checkpoint, { force: true });
    expect(["a.txt", "b.txt", "new/e.txt"].map((path) => readText(cwd, path))).toEqual(["a\n", "person", "person"]);
    expect(skippedPaths).toEqual(["new"]);
    expect(readText(backupDirectory, "a.txt")).toBe("person");
  });

  test("an edit between two calls is not the run's, and is copied and named if the run overwrites it", async () => {
    const { cwd, checkpoint, run } = setUpRun();
    const warnings = captureWarnings();
    const readCall = createCall("Read", { file_path: "a.txt" });
    const replies = [createWriteCall("a.txt", "first"), readCall, createWriteCall("a.txt", "second"), SUBMIT_CALL];
    const { patch } = await run(() => {
      if (replies[0] === readCall) writeFiles(cwd, { "a.txt": "person", "b.txt": "person" });
      return replies.shift();
    });
    expect(patch).not.toContain("b.txt");
    expect(warnings).toEqual([expect.stringContaining("edited during the run: a.txt (")]);
    expect(readText(/are in (.*)\)/.exec(warnings[0])[1], "a.txt")).toBe("person");
    await expect(undoRun(checkpoint)).rejects.toThrow(": a.txt.");
  });

  test("an edit of another file during a Write is not the run's", async () => {
    const { cwd, checkpoint, run } = setUpRun();
    const onEvent = ({ type, name }) =>
      type === "tool_started" && name === "Write" && writeFiles(cwd, { "b.txt": "person", "dir/c.txt": "person" });
    const script = [createWriteCall("a.txt", "model"), SUBMIT_CALL];
    await run(script, { onEvent });
    expect((await undoRun(checkpoint)).restoredPaths).toEqual(["a.txt"]);
    expect([readText(cwd, "b.txt"), readText(cwd, "dir/c.txt")]).toEqual(["person", "person"]);
  });

  test("an edit during a command stays recoverable after a later call or an undo replaces it", async () => {
    const editDuringCommand = ({ cwd }) => writeFiles(cwd, { "a.txt": "person", "b.txt": "person" });
    const { checkpoint, run } = setUpRun({ editDuringCommand });
    await run([createBashCall("editDuringCommand"), createWriteCall("a.txt", "model"), SUBMIT_CALL]);
    const { restoredPaths, backupDirectory } = await undoRun(checkpoint);
    expect(restoredPaths).toEqual(["a.txt", "b.txt"]);
    expect(readText(backupDirectory, "b.txt")).toBe("person");
    expect(readText(getSnapshotDirectory(checkpoint), "overwritten/2/a.txt")).toBe("person");
  });

  test("a run that is repeated after an undo can be undone too", async () => {
    const { cwd, checkpoint, run } = setUpRun();
    const originalTree = readTree(cwd);
    for (const path of ["a.txt", "b.txt"]) {
      const { patch } = await run([createWriteCall(path, "model\n"), SUBMIT_CALL]);
      expect(patch.match(/^\+\+\+ .*/gm)).toEqual([`+++ b/${path}`]);
      await undoRun(checkpoint);
      expect(readTree(cwd)).toEqual(originalTree);
    }
  });

  test("never writes through a directory that has become a link", async () => {
    const { cwd, checkpoint, run } = setUpRun();
    const outsideDirectory = dirname(checkpoint);
    await run([createWriteCall("dir/c.txt", "model"), SUBMIT_CALL]);
    rmSync(join(cwd, "dir"), { recursive: true });
    symlinkSync(outsideDirectory, join(cwd, "dir"));
    expect((await undoRun(checkpoint, { force: true })).skippedPaths).toEqual(["dir/c.txt"]);
    expect(existsSync(join(outsideDirectory, "c.txt"))).toBe(false);
  });

  test("covers the caller's own tools", async () => {
    const { cwd, checkpoint, run } = setUpRun();
    const formatTool = tool({
      name: "format",
      description: "",
      input: { type: "object" },
      run: () => writeFiles(cwd, { "a.txt": "tool" }),
    });
    await run([createCall("format"), SUBMIT_CALL], { tools: [formatTool, submitTool] });
    expect((await undoRun(checkpoint)).restoredPaths).toEqual(["a.txt"]);
  });
});

describe("rollback", () => {
  async function interruptRun(options = {}) {
    const abortController = new AbortController();
    const fixture = setUpRun({
      async interrupt(request) {
        changeEveryEntryType(request);
        const abortEvent = once(request.signal, "abort");
        abortController.abort();
        await abortEvent;
      },
    });
    const script = [
      createCall("Read", { file_path: "a.txt" }),
      createWriteCall("kept.txt", "kept"),
      createBashCall("interrupt"),
    ];
    const expectedTree = { ...readTree(fixture.cwd), "kept.txt": expect.stringContaining("kept") };
    await expect(fixture.run(script, { signal: abortController.signal, ...options })).rejects.toThrow("aborted");
    return { ...fixture, expectedTree };
  }

  test("precedes the first request, notifies the model, and matches the evidence", async () => {
    const { cwd, run, expectedTree } = await interruptRun();
    let treeAtRequest: unknown;
    const { toolResults } = await run(() => {
      treeAtRequest = readTree(cwd);
      return SUBMIT_CALL;
    });
    expect(treeAtRequest).toEqual(expectedTree);
    expect(toolResults[0]).toContain("were undone");
    expect((await run([])).stale).toBeUndefined();
  });

  test("keeps a person's later edits, new files and deletions", async () => {
    const { cwd, run } = await interruptRun();
    // File timestamps advance in clock ticks.
    await setTimeout(20);
    writeFiles(cwd, { "a.txt": "person", "new/mine.txt": "person" });
    rmSync(join(cwd, "kept.txt"));
    const { toolResults, patch } = await run([SUBMIT_CALL]);
    expect(["a.txt", "new/mine.txt", "dir/c.txt"].map((path) => readText(cwd, path))).toEqual([
      "person",
      "person",
      "c\n",
    ]);
    expect(["kept.txt", "new/deep", "link"].filter((path) => existsSync(join(cwd, path)))).toEqual([]);
    expect(toolResults[0]).toContain("a.txt, kept.txt, new, new/mine.txt");
    expect(patch).not.toContain("person");
  });

  test("without the watchdog's record, keeps later edits and names the copies of what it replaces", async () => {
    const { cwd, checkpoint, run } = await interruptRun();
    const snapshotDirectory = getSnapshotDirectory(checkpoint);
    for (const name of ["stopped", "paths"]) rmSync(join(snapshotDirectory, name));
    writeFiles(cwd, { "early.txt": "person" });
    await setTimeout(20);
    // Changes of up to 500 ms after the last heartbeat count as the call's.
    const heartbeatSeconds = (Date.now() - 510) / 1000;
    utimesSync(join(snapshotDirectory, "heartbeat"), heartbeatSeconds, heartbeatSeconds);
    await setTimeout(20);
    writeFiles(cwd, { "late.txt": "person" });

    const warnings = captureWarnings();
    await run([SUBMIT_CALL]);
    expect([readText(cwd, "a.txt"), readText(cwd, "late.txt")]).toEqual(["a\n", "person"]);
    expect(warnings).toEqual([expect.stringContaining("early.txt"), expect.stringMatching(/kept .*: late.txt/)]);
    expect(readText(/are in (.*)\)/.exec(warnings[0])[1], "early.txt")).toBe("person");
  });

  test("is part of undoing an interrupted run", async () => {
    const { cwd, checkpoint, expectedTree } = await interruptRun();
    await undoRun(checkpoint);
    expect(readTree(cwd)).toEqual({ ...expectedTree, "kept.txt": undefined });
  });
});

describe("stored answers", () => {
  test("without commands, only a change to a file that the run changed or read makes it stale", async () => {
    const { cwd, run } = setUpRun();
    await run([
      createCall("Read", { file_path: "a.txt" }),
      createWriteCall("a.txt", "x"),
      createWriteCall("n.txt", "x"),
      SUBMIT_CALL,
    ]);
    writeFiles(cwd, { "b.txt": "person" });
    expect((await run([])).turns).toBe(4);
    rmSync(join(cwd, "n.txt"));
    await expect(run([])).rejects.toMatchObject({ reason: "stale", differences: ["n.txt"] });
  });

  test("after a command, a change to any file that git does not ignore makes it stale", async () => {
    const { cwd, run } = setUpRun();
    await run([createBashCall("cat b.txt"), SUBMIT_CALL]);
    writeFiles(cwd, { "build/out.js": "person" });
    expect((await run([])).turns).toBe(2);
    writeFiles(cwd, { "b.txt": "person" });
    await expect(run([])).rejects.toMatchObject({ reason: "stale", differences: ["b.txt"] });
  });

  test("a run whose snapshots were deleted is stale, and can start again", async () => {
    const { checkpoint, run } = setUpRun();
    await run([createWriteCall("a.txt", "x"), SUBMIT_CALL]);
    rmSync(join(dirname(checkpoint), ".anyharness-snapshots"), { recursive: true });
    await expect(diffRun(checkpoint)).rejects.toThrow("snapshots are missing");
    await expect(run([])).rejects.toMatchObject({ reason: "stale" });
    expect((await run([], { redo: "none" })).stale).toBe(true);
    expect((await run([SUBMIT_CALL], { redo: "changed" })).turns).toBe(1);
  });
});

test("a finished run keeps only the content that it changed", async () => {
  const { cwd, checkpoint, run } = setUpRun();
  writeFiles(cwd, { "large.bin": Buffer.alloc(1_000_000, 1) });
  await run([createWriteCall("a.txt", "new\n"), SUBMIT_CALL]);
  expect(statSync(join(getSnapshotDirectory(checkpoint), "pack")).size).toBeLessThan(10_000);
  expect(await diffRun(checkpoint)).toBe(
    "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,1 +1,1 @@\n-a\n+new\n",
  );
});

test("with the checkpoint inside the workspace, the snapshots stay outside and omit it", async () => {
  const { cwd, run } = setUpRun();
  const originalTree = readTree(cwd);
  const checkpoint = join(cwd, "run.jsonl");
  await run([createWriteCall("a.txt", "new\n"), SUBMIT_CALL], { checkpoint });
  expect((await run([], { checkpoint })).turns).toBe(2);
  await undoRun(checkpoint);
  expect(readTree(cwd)).toEqual({ ...originalTree, "run.jsonl": expect.any(String) });
});

test("sub-agents that write run serially, inherit protect, and share the root's snapshots", async () => {
  const { cwd, run } = setUpRun({}, { protect: ["dir/c.txt"] });
  const requestOrder = [];
  const delegateTool = tool({
    name: "delegate",
    description: "",
    input: { type: "object" },
    readOnly: true,
    async run(_input, context) {
      const runChild = (name) => {
        const replies = [createWriteCall("c.txt", name), createWriteCall(`${name}.txt`, name), SUBMIT_CALL];
        const llm = new ScriptedLLM(() => requestOrder.push(name) && replies.shift());
        return runAgent({
          prompt: name,
          tools: [submitTool],
          submitTool,
          cwd: join(cwd, "dir"),
          write: true,
          llm,
          parent: context,
        });
      };
      await Promise.all(["x", "y"].map(runChild));
    },
  });
  const { patch } = await run([createCall("delegate"), SUBMIT_CALL], { tools: [delegateTool, submitTool] });
  expect(requestOrder.join("")).toMatch(/^(xxxyyy|yyyxxx)$/);
  expect(patch.match(/^\+\+\+ .*/gm)).toEqual(["+++ b/dir/x.txt", "+++ b/dir/y.txt"]);
});
