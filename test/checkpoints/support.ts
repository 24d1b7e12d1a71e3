import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createTempDirectory } from "../support/files.ts";

export const createCheckpointPath = () => join(createTempDirectory(), "run.jsonl");

export const readLines = (path) => (existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : []);

export const readRecords = (path) => readLines(path).map((line) => JSON.parse(line));

/** Starts sum-process.mjs. `exitPromise` resolves to its result or error, or to undefined if it was killed. */
export function startSumProcess(settings, env, commandPrefix = []) {
  const [command, ...args] = [...commandPrefix, process.execPath, "test/checkpoints/sum-process.mjs"];
  const child = spawn(command, [...args, JSON.stringify(settings)], {
    env: { ...env, PATH: process.env.PATH, HOME: createTempDirectory(), TMPDIR: createTempDirectory() },
    stdio: ["ignore", "pipe", "inherit"],
  });
  let output = "";
  child.stdout.on("data", (chunk) => {
    output += chunk;
  });
  return { child, exitPromise: once(child, "close").then(() => (output ? JSON.parse(output) : undefined)) };
}

export const runSumProcess = (...args) => startSumProcess(...args).exitPromise;

/** Creates a stateless script for the sum task. It requests each value that has no result in the transcript. */
export const createSumScript = (valueCount) => (request) => {
  const storedIndexes = JSON.stringify(request.messages)
    .match(/(?<=stored value )\d+/g)
    ?.map(Number);
  for (let index = 1; index <= valueCount; index++) {
    if (storedIndexes?.includes(index)) continue;
    return { toolCalls: [{ name: "store_value", arguments: { index, value: index ** 2 } }] };
  }
  return { toolCalls: [{ name: "submit_sum", arguments: {} }] };
};
