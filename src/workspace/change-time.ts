// Decides from file timestamps whether a path changed after a given time.
import type { Stats } from "node:fs";
import { join } from "node:path";
import { getEntryStats, listPathPrefixes, resolveLinks } from "./paths.ts";

/** The kernel stamps files from a clock that lags `Date.now()` by up to one timer tick. */
const CLOCK_TICK_MS = process.platform === "win32" ? 16 : 10;
/** Some file systems store whole seconds, and FAT stores even seconds. */
const COARSE_RESOLUTION_MS = 2000;

function isAtOrAfter(timestampMs: number, sinceMs: number): boolean {
  return timestampMs >= sinceMs - (timestampMs % 1000 === 0 ? COARSE_RESOLUTION_MS : CLOCK_TICK_MS);
}

/** Whether a change made now could get the same timestamp. */
export const isRecentTimestamp = (timestampMs: number) => isAtOrAfter(timestampMs, Date.now());

/** Uses ctime, which a rename updates too and which a program cannot set back. */
export function hasInodeChanged(absolutePath: string, sinceMs: number): boolean {
  const stats = getEntryStats(absolutePath);
  return stats !== undefined && isAtOrAfter(stats.ctimeMs, sinceMs);
}

/** A rename updates a directory's ctime only. A change of its entries updates mtime too. */
const wasRenamed = (stats: Stats, sinceMs: number) =>
  isAtOrAfter(stats.ctimeMs, sinceMs) && stats.ctimeMs !== stats.mtimeMs;

/** Whether `path` was written, created, deleted or moved, alone or with a parent directory, since `sinceMs`. */
export function hasPathChanged(root: string, path: string, sinceMs: number): boolean {
  let parentPath = root;
  for (const prefix of listPathPrefixes(path)) {
    const absolutePath = join(root, prefix);
    const stats = getEntryStats(absolutePath);
    // A deletion leaves no trace but the timestamp of the parent directory.
    if (!stats) return hasInodeChanged(resolveLinks(parentPath) ?? parentPath, sinceMs);
    if (stats.isDirectory() ? wasRenamed(stats, sinceMs) : isAtOrAfter(stats.ctimeMs, sinceMs)) return true;
    parentPath = absolutePath;
  }
  return hasInodeChanged(resolveLinks(parentPath) ?? parentPath, sinceMs);
}

/** Whether a `.gitignore` in one of the directories above `path` changed since `sinceMs`. */
export function haveIgnoreRulesChanged(root: string, path: string, sinceMs: number): boolean {
  const directories = ["", ...listPathPrefixes(path)];
  return directories.some((directory) => hasInodeChanged(join(root, directory, ".gitignore"), sinceMs));
}
