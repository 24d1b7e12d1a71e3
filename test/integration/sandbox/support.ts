import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { waitUntil } from "../../support/async.ts";

/** Runs `task` in a child process, and kills that once `markerPath` exists. Resolves to its standard error. */
export async function killHostDuringCommand(task, markerPath) {
  const scriptPath = join(import.meta.dirname, "host-process.mjs");
  const host = spawn(process.execPath, [scriptPath, JSON.stringify(task)], { stdio: ["ignore", "ignore", "pipe"] });
  const stderr = text(host.stderr);
  try {
    await waitUntil(() => expect(existsSync(markerPath)).toBe(true));
  } finally {
    host.kill("SIGKILL");
  }
  return stderr;
}
