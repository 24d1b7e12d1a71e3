import { spawnSync } from "node:child_process";

/** Returns the output of `ps` for one process, which is empty if it does not exist. */
export const runPs = (pid, ...args) => spawnSync("ps", [...args, "-p", String(pid)], { encoding: "utf8" }).stdout;

/** False for a zombie, which still accepts signals. */
export const isRunning = (pid) => /^\s*[^Z\s]/.test(runPs(pid, "-o", "stat="));
