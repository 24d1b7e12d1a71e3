// Records when an interrupted call stopped, which separates its changes from those that someone made afterwards.
import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { tryOrUndefined } from "../../core/errors.ts";

const HEARTBEAT_INTERVAL_MS = 250;
const FILE_NAMES = ["heartbeat", "stopped", "paths"];

/** Waits until the host and the command have closed standard input, then stamps the time and lists the workspace. */
const SCRIPT =
  'cat >/dev/null; : >"$0/stopped"; find . -print0 -name .git -prune >"$0/paths.tmp"; mv "$0/paths.tmp" "$0/paths"';

/** A process that survives the host for a moment. If it is killed too, the host's heartbeat gives the time. */
export class CallWatchdog {
  readonly #child: ChildProcessByStdio<Writable, null, null>;
  readonly #exit: Promise<unknown>;
  readonly #heartbeatTimer: NodeJS.Timeout;

  constructor(root: string, snapshotDirectory: string) {
    for (const name of FILE_NAMES) rmSync(join(snapshotDirectory, name), { force: true });
    const heartbeatPath = join(snapshotDirectory, "heartbeat");
    writeFileSync(heartbeatPath, "");
    const touchHeartbeat = () => tryOrUndefined(() => utimesSync(heartbeatPath, new Date(), new Date()));
    this.#heartbeatTimer = setInterval(touchHeartbeat, HEARTBEAT_INTERVAL_MS).unref();
    this.#child = spawn("/bin/sh", ["-c", SCRIPT, snapshotDirectory], {
      cwd: root,
      env: { PATH: "/usr/bin:/bin" },
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    this.#exit = once(this.#child, "exit").catch(() => {});
  }

  get livenessPipe(): Writable | undefined {
    return this.#child.pid === undefined ? undefined : this.#child.stdin;
  }

  /** For a call that has finished. */
  cancel(): void {
    clearInterval(this.#heartbeatTimer);
    this.#child.kill("SIGKILL");
    this.livenessPipe?.destroy();
  }

  /** For a call that was aborted. Resolves when its end has been recorded. */
  async recordInterruption(): Promise<void> {
    clearInterval(this.#heartbeatTimer);
    this.livenessPipe?.destroy();
    await this.#exit;
  }
}

/** `existingPaths` are those at the time of the interruption, if they were recorded. */
export function readInterruption(snapshotDirectory: string): { stoppedAtMs: number; existingPaths?: Set<string> } {
  const getTimestamp = (name: string) => statSync(join(snapshotDirectory, name), { throwIfNoEntry: false })?.mtimeMs;
  const stoppedAtMs = getTimestamp("stopped") ?? (getTimestamp("heartbeat") ?? 0) + 2 * HEARTBEAT_INTERVAL_MS;
  const listing = tryOrUndefined(() => readFileSync(join(snapshotDirectory, "paths"), "utf8"));
  const existingPaths = listing ? new Set(listing.split("\0").map((path) => path.slice("./".length))) : undefined;
  return { stoppedAtMs, existingPaths };
}
