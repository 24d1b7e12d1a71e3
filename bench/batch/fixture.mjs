// The fixture that the batch benchmarks and tests share. It runs the built CLI.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const resolvePath = (relativePath) => fileURLToPath(new URL(relativePath, import.meta.url));

const REPORT_USAGE = `data:text/javascript,import { isMainThread } from "node:worker_threads";
  if (isMainThread) process.on("exit", () => console.error("Peak KiB", process.resourceUsage().maxRSS));
  if (isMainThread) process.on("SIGUSR2", () => console.error("CPU", process.cpuUsage().user + process.cpuUsage().system))`;

/** The mock model for task.mjs. It is stateless, so lost progress causes additional requests. */
export function createModelReply({ messages }) {
  const transcript = JSON.stringify(messages);
  const [, item, pieces] = transcript.match(/Item (\S+) has (\d+) pieces/);
  const number = Math.max(...Array.from(transcript.matchAll(/Next piece: (\d+)/g), ([, next]) => Number(next)));
  const call = number < pieces ? { name: "piece", arguments: { number } } : { name: "submit", arguments: { item } };
  return { toolCalls: [call] };
}

export const readLines = (file) => readFileSync(file, "utf8").split("\n").slice(0, -1);

/** Writes `count` items of `turns` turns each into `directory`. */
export function createBatchFixture(directory, { count, turns, ...fields }) {
  const items = join(directory, "items.jsonl");
  const out = join(directory, "out");
  const ids = Array.from({ length: count }, (_, index) => `item-${index}`);
  writeFileSync(items, ids.map((id) => `${JSON.stringify({ id, pieces: turns - 1, ...fields })}\n`).join(""));

  function startCommand(env, ...flags) {
    const command = [
      resolvePath("../../dist/cli.js"),
      "batch",
      resolvePath("task.mjs"),
      items,
      "--out",
      out,
      ...flags.map(String),
    ];
    const child = spawn(process.execPath, ["--import", REPORT_USAGE, ...command], {
      env: { MODEL: "openai/gpt-6-luna", ...env },
      stdio: ["ignore", "ignore", "pipe"],
    });
    let stderr = "";
    child.stderr.on("data", (text) => (stderr += text));
    const ended = new Promise((resolve) =>
      child.on("close", (code, signal) =>
        resolve({ code, signal, stderr, peakMB: (stderr.match(/Peak KiB (\d+)/)?.[1] * 1024) / 1e6 }),
      ),
    );
    return { child, ended };
  }

  /** Asserts one correct result for each item, in input order. */
  function checkResults({ code, stderr }) {
    assert.equal(code, 0, stderr);
    const pieces = Array.from({ length: turns - 1 }, (_, number) => number);
    const results = readLines(join(out, "results.jsonl")).map((line) => JSON.parse(line));
    assert.deepEqual(
      results.map(({ id, status, submitted }) => ({ id, status, submitted })),
      ids.map((id) => ({ id, status: "ok", submitted: { item: id, pieces } })),
    );
    return results;
  }
  return { items, out, startCommand, checkResults };
}
