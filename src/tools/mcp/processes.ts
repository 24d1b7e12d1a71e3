import { execFile } from "node:child_process";
import { readdir, readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { sleep } from "../../core/async.ts";

const GRACE_PERIOD_MS = 2000;
const POLL_INTERVAL_MS = 10;

/** Returns `pid` and its descendants. A process group would be simpler, but would not receive the terminal's Ctrl-C. */
export async function getProcessTree(pid: number): Promise<number[]> {
  // Where processes cannot be listed, as on Windows, the tree is the direct child alone.
  const processes = await listProcesses().catch(() => []);
  const treePids = new Set([pid]);
  for (const treePid of treePids) {
    for (const [childPid, parentPid] of processes) if (childPid && parentPid === treePid) treePids.add(childPid);
  }
  return [...treePids];
}

/** Returns `[pid, parentPid]` for each process. */
async function listProcesses(): Promise<number[][]> {
  if (process.platform !== "linux") {
    const { stdout } = await promisify(execFile)("ps", ["-A", "-o", "pid=", "-o", "ppid="]);
    return stdout.split("\n").map((row) => row.trim().split(/\s+/).map(Number));
  }
  // Minimal containers have no `ps`.
  const processes: number[][] = [];
  for (const pid of (await readdir("/proc")).filter((name) => /^\d+$/.test(name))) {
    const stat = await readFile(`/proc/${pid}/stat`, "utf8").catch(() => "");
    processes.push([Number(pid), Number(/.*\) \S (\d+)/s.exec(stat)?.[1])]);
  }
  return processes;
}

/** Waits for the processes to exit, then sends SIGTERM, then SIGKILL, each after `GRACE_PERIOD_MS`. */
export async function terminateProcesses(pids: number[]): Promise<void> {
  let runningPids = pids;
  for (const signal of [0, "SIGTERM", "SIGKILL"] as const) {
    runningPids = runningPids.filter((pid) => sendSignal(pid, signal));
    for (let waitedMs = 0; runningPids.length > 0 && waitedMs < GRACE_PERIOD_MS; waitedMs += POLL_INTERVAL_MS) {
      await sleep(POLL_INTERVAL_MS);
      runningPids = runningPids.filter((pid) => sendSignal(pid, 0));
    }
  }
}

/** Returns false if the process does not exist. Signal 0 only tests for that. */
function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}
