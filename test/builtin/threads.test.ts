import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { buildSync } from "esbuild";
import { expect, onTestFinished, test, vi } from "vitest";
import { findStalePaths } from "../../src/workspace/check-evidence.ts";
import { createTempDirectory } from "../support/files.ts";
import { createFileTools } from "./support.ts";

const cwd = createTempDirectory({ "1.txt": "aaa\n", "2.txt": `${"a".repeat(60)}!\n`, [`${"a".repeat(100)}.txt`]: "" });
const { grep, Grep, Glob } = createFileTools(cwd);
const EXPONENTIAL_PATTERN = "^(a+)+$";

const threads = new Set();
let startedCount = 0;
let messageCount = 0;
process.on("worker", (thread) => {
  startedCount++;
  threads.add(thread.on("message", () => messageCount++).on("exit", () => threads.delete(thread)));
});

function listOpenFiles() {
  const descriptors = process.platform === "linux" ? readdirSync("/proc/self/fd") : [];
  return descriptors.flatMap((descriptor) => {
    try {
      return readlinkSync(`/proc/self/fd/${descriptor}`);
    } catch {
      return [];
    }
  });
}

// This test counts the threads, so it runs before any is idle.
test("a search that times out returns its partial result with a note", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const initialCount = messageCount;
  const emptySearch = grep(EXPONENTIAL_PATTERN, { path: "2.txt" });
  const evidence = [];
  const context = { signal: new AbortController().signal, recordEvidence: (entry) => evidence.push(entry) };
  const partialSearch = Grep.run({ pattern: EXPONENTIAL_PATTERN }, context);
  while (threads.size < 2 || messageCount === initialCount) await setImmediate();
  vi.advanceTimersByTime(30_000);
  expect(await emptySearch).toMatch(/^ERROR The search timed out after 30 s/);
  expect(await partialSearch).toMatch(/^1.txt:1:aaa\n\[The search timed out/);
  expect(vi.getTimerCount()).toBe(0);

  // The check stops where the search did, so it needs no timeout.
  vi.useRealTimers();
  expect(evidence).toMatchObject([{ stopAfterLines: 1 }]);
  expect(await findStalePaths(evidence)).toEqual([]);
});

test("exponential patterns block neither the event loop nor other searches, and can be aborted", async () => {
  const abortController = new AbortController();
  const blockedSearches = [
    ...[1, 2, 3].map(() => Grep.run({ pattern: EXPONENTIAL_PATTERN }, abortController)),
    Glob.run({ pattern: `${"*a".repeat(30)}*b` }, abortController),
  ];
  const outcomes = Promise.allSettled(blockedSearches);
  expect(await grep("!")).toMatch(/^2.txt:1:/);

  const reason = new Error("enough");
  abortController.abort(reason);
  expect(await outcomes).toEqual(blockedSearches.map(() => ({ status: "rejected", reason })));
  expect(listOpenFiles()).not.toContain(join(cwd, "2.txt"));
});

test("a thousand searches in parallel share a few threads, which exit when idle, and queued ones can be aborted", async () => {
  const initialCount = startedCount;
  const pendingSearches = Array.from({ length: 1000 }, (_, index) => grep(index % 2 ? "^aaa$" : "none"));
  const abortController = new AbortController();
  const lastSearch = Grep.run({ pattern: EXPONENTIAL_PATTERN }, abortController);
  await setImmediate();
  abortController.abort();
  await expect(lastSearch).rejects.toThrow(/aborted/);
  expect(await Promise.all(pendingSearches)).toEqual(
    pendingSearches.map((_, index) => (index % 2 ? "1.txt:1:aaa" : "No matches found")),
  );
  expect(startedCount - initialCount).toBeLessThanOrEqual(17);
  await vi.waitFor(() => expect(threads.size).toBe(0), 30_000);
});

const buildProgram = (specifier) => `
  import { builtinTools } from ${JSON.stringify(specifier)};
  const [Grep] = builtinTools({ cwd: ${JSON.stringify(cwd)}, allowed: ["grep"] });
  console.log(await Grep.run({ pattern: "^aaa$" }, new AbortController()));
  console.log(process.getActiveResourcesInfo().filter((kind) => /Timeout|MessagePort/.test(kind)));`;

test("from the package, an idle thread does not keep the process alive", () => {
  const args = ["--input-type=module", "-e", buildProgram("anyharness")];
  expect(execFileSync(process.execPath, args, { encoding: "utf8" })).toBe("1.txt:1:aaa\n[]\n");
});

test("searching works after an application has bundled the package into one file", () => {
  const bundlePath = join(createTempDirectory(), "app.mjs");
  const { outputFiles } = buildSync({
    stdin: { contents: buildProgram(resolve("dist/index.js")), resolveDir: "." },
    bundle: true,
    external: Object.keys(JSON.parse(readFileSync("package.json", "utf8")).peerDependencies),
    platform: "node",
    format: "esm",
    write: false,
    logLevel: "error",
  });
  writeFileSync(bundlePath, outputFiles[0].text);
  expect(execFileSync(process.execPath, [bundlePath], { encoding: "utf8" })).toBe("1.txt:1:aaa\n[]\n");
});
