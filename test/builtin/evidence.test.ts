import { mkdirSync, renameSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { builtinTools } from "anyharness";
import { describe, expect, test } from "vitest";
import { findStalePaths, refreshEvidence } from "../../src/workspace/check-evidence.ts";
import { createTempDirectory } from "../support/files.ts";
import { mapPathsToContent, writeFiles } from "./support.ts";

const FILES = { LICENSE: "MIT", "src/a.ts": "// TODO a\nrun();", "src/b.ts": "// TODO b", "src/c.ts": "run();" };
const CALLS = [
  ["Read", { file_path: "LICENSE" }],
  ["Read", { file_path: "NOTICE" }],
  ["Glob", { pattern: "**/*.md" }],
  ["Grep", { pattern: "TODO" }],
];

/** Runs `calls`, and returns their evidence after a round trip through JSON. */
async function collectEvidence(cwd, calls = CALLS, options = {}) {
  const evidence = [];
  const context = { signal: new AbortController().signal, recordEvidence: (entry) => evidence.push(entry) };
  const tools = builtinTools({ cwd, ...options });
  for (const [name, input] of calls) {
    await Promise.allSettled([tools.find((tool) => tool.name === name).run(input, context)]);
  }
  expect(evidence).toHaveLength(calls.length);
  return JSON.parse(JSON.stringify(evidence));
}

/** Applies `change` as a tool of the run would, and returns the evidence with its replacements appended. */
async function applyToolChange(evidence, applyChange) {
  // Separates earlier writes from `sinceMs` by more than the resolution of file timestamps.
  await setTimeout(25);
  const sinceMs = Date.now();
  applyChange();
  return [...evidence, ...(await refreshEvidence(evidence, { sinceMs }))];
}

const CHANGES = [
  ["an edit of a file that was read", (cwd) => writeFiles(cwd, { LICENSE: "GPL" }), ["LICENSE"]],
  ["a deletion", (cwd) => rmSync(join(cwd, "LICENSE")), ["LICENSE"]],
  ["the creation of a file that was missing", (cwd) => writeFiles(cwd, { NOTICE: "" }), ["NOTICE"]],
  ["a new Glob match", (cwd) => writeFiles(cwd, { "src/new/d.md": "" }), ["src/new/d.md"]],
  ["a new Grep match", (cwd) => writeFiles(cwd, { "src/c.ts": "// TODO c" }), ["src/c.ts"]],
  ["a removed Grep match", (cwd) => writeFiles(cwd, { "src/b.ts": "" }), ["src/b.ts"]],
  ["a new ignore rule", (cwd) => writeFiles(cwd, { "src/.gitignore": "b.ts" }), ["src/b.ts"]],
  [
    "a renamed directory",
    (cwd) => renameSync(join(cwd, "src"), join(cwd, "lib")),
    ["lib/a.ts", "lib/b.ts", "src/a.ts", "src/b.ts"],
  ],
  ["touching a file", (cwd) => utimesSync(join(cwd, "LICENSE"), 1, 1), []],
  ["an edit of a line that no call returned", (cwd) => writeFiles(cwd, { "src/a.ts": "// TODO a\nstop();" }), []],
  ["a new checkpoint", (cwd) => writeFiles(cwd, { "run.md": '{"type":"anyharness-checkpoint", TODO' }), []],
];

describe.each(CHANGES)("%s", (_, applyChange, expectedPaths) => {
  test(`makes ${JSON.stringify(expectedPaths)} stale`, async () => {
    const cwd = createTempDirectory(FILES);
    const evidence = await collectEvidence(cwd);
    applyChange(cwd);
    expect(await findStalePaths(evidence)).toEqual(expectedPaths);
  });

  test("makes nothing stale during a call of a tool of the run", async () => {
    const cwd = createTempDirectory(FILES);
    expect(await findStalePaths(await applyToolChange(await collectEvidence(cwd), () => applyChange(cwd)))).toEqual([]);
  });
});

test("edits that precede a tool's call stay stale", async () => {
  const cwd = createTempDirectory(FILES);
  const evidence = await collectEvidence(cwd);
  writeFiles(cwd, { LICENSE: "GPL", "src/a.ts": "// TODO edited", "src/added.ts": "// TODO" });
  const refreshedEvidence = await applyToolChange(evidence, () =>
    writeFiles(cwd, { "src/b.ts": "", "src/d.ts": "// TODO", NOTICE: "" }),
  );
  expect(await findStalePaths(refreshedEvidence)).toEqual(["LICENSE", "src/a.ts", "src/added.ts"]);
});

test("a call that changes nothing yields no replacements", async () => {
  const evidence = await collectEvidence(createTempDirectory(FILES));
  expect(await applyToolChange(evidence, () => {})).toEqual(evidence);
});

test("moving the directory makes nothing stale, even after calls with absolute paths", async () => {
  const cwd = createTempDirectory(FILES);
  const evidence = await collectEvidence(cwd, [
    ["Read", { file_path: join(cwd, "LICENSE") }],
    ["Read", { file_path: join(cwd, "NOTICE") }],
    ["Glob", { pattern: `${cwd}/src/*.ts` }],
    ["Glob", { pattern: `${cwd}/docs/*.md` }],
    ["Grep", { pattern: "TODO", path: join(cwd, "src") }],
  ]);
  const directory = join(createTempDirectory(), "moved");
  renameSync(cwd, directory);
  expect(await findStalePaths(evidence.map((entry) => ({ ...entry, directory })))).toEqual([]);
  expect(await findStalePaths(evidence.slice(0, 1))).toEqual(["LICENSE"]);
});

test("a page's evidence covers its text and the file's size", async () => {
  const cwd = createTempDirectory({ f: "a".repeat(100_000) });
  const evidence = await collectEvidence(cwd, [["Read", { file_path: "f" }]]);
  writeFiles(cwd, { f: `${"a".repeat(99_999)}b` });
  expect(await findStalePaths(evidence)).toEqual([]);
  writeFiles(cwd, { f: "a".repeat(100_001) });
  expect(await findStalePaths(evidence)).toEqual(["f"]);
});

test("a truncated search is stale only for changes before its limit", async () => {
  const cwd = createTempDirectory(mapPathsToContent(["b", "c", "d", "e"], "hit"));
  const evidence = await collectEvidence(cwd, [["Grep", { pattern: "hit", head_limit: 3 }]]);
  writeFiles(cwd, { f: "hit" });
  expect(await findStalePaths(evidence)).toEqual([]);
  const refreshedEvidence = await applyToolChange(evidence, () => writeFiles(cwd, { a: "hit" }));
  expect(await findStalePaths(evidence)).toEqual(["a"]);
  expect(await findStalePaths(refreshedEvidence)).toEqual([]);
});

test("the check applies the recorded allowPaths and denyPaths", async () => {
  const cwd = createTempDirectory({ "a.env": "TODO", "gold.txt": "TODO" });
  const evidence = await collectEvidence(cwd, CALLS, { allowPaths: ["a.env"], denyPaths: ["gold.txt"] });
  writeFiles(cwd, { "a.env": "TODO again", "gold.txt": "TODO again" });
  expect(await findStalePaths(evidence)).toEqual(["a.env"]);
});

test("a search of a missing directory is stale once that directory has a match", async () => {
  const cwd = createTempDirectory();
  const evidence = await collectEvidence(cwd, [["Glob", { pattern: "docs/*" }]]);
  mkdirSync(join(cwd, "docs"));
  expect(await findStalePaths(evidence)).toEqual([]);
  writeFiles(cwd, { "docs/a.md": "" });
  expect(await findStalePaths(evidence)).toEqual(["docs/a.md"]);
});
