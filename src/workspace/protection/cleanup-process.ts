// Reverts a command's changes to protected paths if the host dies before `ProtectionGuard` can.
import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Writable } from "node:stream";
import { isWithin } from "../paths.ts";
import type { SerializedPattern } from "./protection.ts";

/** All paths are absolute. */
export type CleanupPlan = {
  root: string;
  patterns: SerializedPattern[];
  /** Entries that the command cannot change. */
  mountedPaths: string[];
  links: [path: string, target: string][];
  backupDirectory: string;
};

/** Waits for the end of standard input. Node starts only then, so a command that finishes costs only this shell. */
const SHELL_SCRIPT = 'plan=$(cat); [ -z "$plan" ] || printf %s "$plan" | "$0" -e "$1"; shift; rmdir "$@" 2>/dev/null';

/** Executes the `CleanupPlan` on standard input. It is text, since an application's bundle has no file to execute. */
const NODE_SCRIPT = `
const fs = require("node:fs");
const { dirname, join, relative } = require("node:path");
const plan = JSON.parse(fs.readFileSync(0, "utf8"));
const patterns = plan.patterns.map(({ directory, source, flags }) => [directory, new RegExp(source, flags)]);
const mountedPaths = new Set(plan.mountedPaths);
const links = new Map(plan.links);
const messages = [];
const tryCall = (operation) => { try { return operation(); } catch {} };
const isProtected = (path) =>
  patterns.some(([directory, regExp]) => path.startsWith(join(directory, "/")) && regExp.test(relative(directory, path)));

function grantOwnerWrite(path, isRecursive) {
  const stats = fs.lstatSync(path);
  if (!stats.isDirectory()) return;
  if (~stats.mode & 0o700) fs.chmodSync(path, stats.mode | 0o700);
  if (isRecursive) for (const name of fs.readdirSync(path)) grantOwnerWrite(join(path, name), true);
}
function removeEntry(path) {
  const backupPath = join(plan.backupDirectory, relative(plan.root, path));
  tryCall(() => {
    grantOwnerWrite(dirname(path), false);
    grantOwnerWrite(path, true);
    fs.mkdirSync(dirname(backupPath), { recursive: true, mode: 0o700 });
    fs.cpSync(path, backupPath, { recursive: true, verbatimSymlinks: true });
    fs.rmSync(path, { recursive: true });
    messages.push("anyharness: moved the new protected path " + JSON.stringify(path) + " to " + plan.backupDirectory);
  });
}
function visitDirectory(directory) {
  for (const entry of tryCall(() => fs.readdirSync(directory, { withFileTypes: true })) ?? []) {
    const path = join(directory, entry.name);
    if (mountedPaths.has(path) || (links.has(path) && links.get(path) === tryCall(() => fs.readlinkSync(path)))) continue;
    if (isProtected(path)) removeEntry(path);
    else if (entry.isDirectory()) visitDirectory(path);
  }
}
if (!mountedPaths.has(plan.root)) visitDirectory(plan.root);
for (const [path, target] of links) {
  tryCall(() => fs.realpathSync(dirname(path)) === dirname(path) && fs.symlinkSync(target, path));
}
for (const message of messages) console.error(message);
`;

export class CleanupProcess {
  readonly #child: ChildProcessByStdio<Writable, null, null>;

  /** `placeholders` are the directories to remove if they are empty. */
  constructor(root: string, placeholders: readonly string[]) {
    // The process is not confined, so it must not execute a program that a command can replace.
    const nodePath = isWithin(root, process.execPath) ? "true" : process.execPath;
    this.#child = spawn("/bin/sh", ["-c", SHELL_SCRIPT, nodePath, NODE_SCRIPT, ...placeholders], {
      cwd: "/",
      env: { PATH: "/usr/bin:/bin" },
      detached: true,
      stdio: ["pipe", "ignore", "inherit"],
    });
    this.#child.on("error", () => {}).stdin?.on("error", () => {});
  }

  /** Resolves when `plan` no longer depends on the host. */
  async sendPlan(plan: CleanupPlan): Promise<void> {
    if (this.#child.pid === undefined) return;
    await new Promise((resolve) => this.#child.stdin.write(JSON.stringify(plan), resolve));
  }

  cancel(): void {
    this.#child.kill("SIGKILL");
    this.#child.stdin?.destroy();
  }
}
