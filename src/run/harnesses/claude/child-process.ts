import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import type { SpawnedProcess, SpawnOptions } from "@anthropic-ai/claude-agent-sdk/core";

const STDERR_TAIL_CHARS = 16_000;
/** Windows has no process groups or `sh`, and itself terminates a child whose parent has exited. */
const IS_POSIX = process.platform !== "win32";
/** The reaper blocks on a pipe that closes when this process exits, even by SIGKILL. An orphaned Claude Code would keep running. */
const REAPER_SCRIPT = 'read _; kill -s KILL -- "-$0"; rm -rf -- "$@" || { sleep 1; rm -rf -- "$@"; }';

/** The Claude Code process and its temporary directory. The SDK's own teardown lets the process run for two seconds more. */
export class ClaudeCodeProcess {
  readonly directory = resolve(tmpdir(), `anyharness-${randomBytes(6).toString("hex")}`);
  stderrTail = "";
  readonly #temporaryPaths = [this.directory];
  readonly #killCallbacks: (() => void)[] = [];
  readonly #exitPromises: Promise<unknown>[] = [];

  async createDirectory(): Promise<void> {
    await mkdir(this.directory, { mode: 0o700 });
  }

  spawn({ command, args, cwd, env }: SpawnOptions): SpawnedProcess {
    // In its own process group, its descendants are killed with it, and Ctrl-C reaches only this process.
    const child = spawn(command, args, { cwd, env, detached: IS_POSIX, windowsHide: true });
    const { pid } = child;
    if (pid === undefined) return child;
    child.stderr.setEncoding("utf8").on("data", (text) => {
      this.stderrTail = (this.stderrTail + text).slice(-STDERR_TAIL_CHARS);
    });
    this.#trackChild(child, () => (IS_POSIX ? process.kill(-pid, "SIGKILL") : child.kill()));
    if (IS_POSIX) {
      // Claude Code creates its socket here when `directory` is too long for a socket path.
      this.#temporaryPaths.push(`/tmp/cc-socks-${process.getuid?.()}/${pid}.sock`);
      const reaperArgs = ["-c", REAPER_SCRIPT, String(pid), ...this.#temporaryPaths];
      const reaper = spawn("/bin/sh", reaperArgs, { env: {}, detached: true, stdio: ["pipe", "ignore", "ignore"] });
      this.#trackChild(reaper, () => reaper.kill("SIGKILL"));
    }
    return child;
  }

  /** Sends SIGKILL without a grace period, since no state that Claude Code would save is read again. */
  async close(): Promise<void> {
    for (const killChild of this.#killCallbacks.splice(0)) killChild();
    // The first removal overlaps the exit. The second covers a write that was in progress at the kill.
    await Promise.all([...this.#exitPromises, this.#removeTemporaryPaths()]);
    await this.#removeTemporaryPaths();
  }

  async #removeTemporaryPaths(): Promise<void> {
    await Promise.allSettled(
      this.#temporaryPaths.map((path) => rm(path, { recursive: true, force: true, maxRetries: 3 })),
    );
  }

  #trackChild(child: ChildProcess, killChild: () => void): void {
    this.#exitPromises.push(new Promise((onExit) => child.on("close", onExit).on("error", onExit)));
    this.#killCallbacks.push(() => {
      // The pid of a reaped child may have been reused.
      if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
      try {
        killChild();
      } catch {
        // The child exited after the check above.
      }
    });
  }
}
