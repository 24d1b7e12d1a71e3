import { chmodSync, cpSync, lstatSync, mkdirSync, readdirSync, rmdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { getEntryStats, listPathPrefixes } from "../paths.ts";
import { writeWorkspaceFile } from "../write/write-file.ts";
import { comparePaths, type EntryChange } from "./entries.ts";
import type { SnapshotHistory } from "./history.ts";

export type Restoration = {
  restoredPaths: string[];
  /** Paths that were left as they are, because an entry that is not to be restored occupies them or their parent. */
  skippedPaths: string[];
  /** Contains a copy of every file that was overwritten or removed. */
  backupDirectory: string;
};

/** Gives each path its `oldEntry` entry. It never writes through a link, and removes a directory only if it is empty. */
export async function restoreEntries(
  root: string,
  history: SnapshotHistory,
  unsortedChanges: readonly EntryChange[],
): Promise<Restoration> {
  const changes = unsortedChanges.toSorted(comparePaths);
  const backupDirectory = join(history.directory, `replaced-${Date.now()}`);
  const skippedPaths = new Set<string>();
  const hasOnlyDirectoryParents = (path: string) =>
    listPathPrefixes(path)
      .slice(0, -1)
      .every((prefix) => getEntryStats(join(root, prefix))?.isDirectory() ?? true);

  // A corrupt snapshot must be found before anything has changed.
  for (const { oldEntry } of changes) if (oldEntry?.type === "file") history.readContent(oldEntry.digest);

  for (const { path } of changes) {
    const realPath = join(root, path);
    const stats = hasOnlyDirectoryParents(path) ? getEntryStats(realPath) : undefined;
    if (!stats) continue;
    // The run may have taken away the permissions that the backup and the removal need.
    const requiredMode = stats.isDirectory() ? 0o700 : 0o400;
    if (!stats.isSymbolicLink() && (stats.mode & requiredMode) !== requiredMode)
      chmodSync(realPath, stats.mode | requiredMode);
    if (!stats.isDirectory()) cpSync(realPath, join(backupDirectory, path), { verbatimSymlinks: true });
  }

  for (const { path, oldEntry, newEntry } of changes.toReversed()) {
    const realPath = join(root, path);
    const stats = hasOnlyDirectoryParents(path) ? getEntryStats(realPath) : undefined;
    const isReplacedInPlace = stats?.isDirectory() ? oldEntry?.type === "directory" : oldEntry?.type === "file";
    if (!stats || isReplacedInPlace) continue;
    if (!stats.isDirectory()) rmSync(realPath);
    else if (readdirSync(realPath).length === 0) rmdirSync(realPath);
    else if (newEntry?.type === "opaque") {
      cpSync(realPath, join(backupDirectory, path), { recursive: true, verbatimSymlinks: true });
      rmSync(realPath, { recursive: true });
    } else skippedPaths.add(path);
  }

  for (const { path, oldEntry } of changes) {
    if (oldEntry && !hasOnlyDirectoryParents(path)) skippedPaths.add(path);
    if (!oldEntry || skippedPaths.has(path)) continue;
    const realPath = join(root, path);
    mkdirSync(oldEntry.type === "directory" ? realPath : dirname(realPath), { recursive: true });
    if (oldEntry.type === "link") symlinkSync(oldEntry.target, realPath);
    if (oldEntry.type !== "file") continue;
    const { uid, gid } = getEntryStats(realPath) ?? lstatSync(dirname(realPath));
    await writeWorkspaceFile(realPath, history.readContent(oldEntry.digest), { mode: oldEntry.mode, uid, gid });
  }
  for (const { path, oldEntry } of changes.toReversed()) {
    if (oldEntry?.type === "directory" && !skippedPaths.has(path)) chmodSync(join(root, path), oldEntry.mode);
  }
  const restoredPaths = changes.map(({ path }) => path).filter((path) => !skippedPaths.has(path));
  return { restoredPaths, skippedPaths: [...skippedPaths], backupDirectory };
}
