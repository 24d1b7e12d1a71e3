import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const CHILD_SCRIPT_PATH = fileURLToPath(new URL("child.mjs", import.meta.url));

export class TimeoutError extends Error {}

/**
 * Calls the function `name` of `module` in a fresh process, which has no keys or proxies in its environment. The
 * process exits after `callback` has handled the function's result.
 */
async function runWithProcess(module, name, input, { env, flags = [], timeoutMs = 300_000 }, callback) {
  const child = spawn(process.execPath, [...flags, CHILD_SCRIPT_PATH, module, name, JSON.stringify(input)], {
    env: { PATH: process.env.PATH, ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closePromise = once(child, "close");
  const timer = setTimeout(() => child.kill("SIGKILL"), timeoutMs);
  try {
    for await (const line of createInterface(child.stdout)) {
      clearTimeout(timer);
      return await callback(JSON.parse(line));
    }
    throw child.killed
      ? new TimeoutError(`${name} exceeded timeoutMs (${timeoutMs})`)
      : new Error(`${name} failed on ${JSON.stringify(input)}`);
  } finally {
    clearTimeout(timer);
    child.stdin.end();
    await closePromise;
  }
}

export const runInChildProcess = (module, name, input, options = {}) =>
  runWithProcess(module, name, input, options, (output) => output);

/** The bytes that a job's server has read and written so far. */
export const getTransferredBytes = async ({ url }) => (await fetch(`${url}/traffic`)).json();

/** Starts the job's server, and calls `callback` with the job and the server's properties, such as `url`. */
export const runWithServer = (job, callback, module = import.meta.resolve("./server.mjs")) =>
  runWithProcess(module, "startServer", job, {}, (server) => callback({ ...job, ...server }));
