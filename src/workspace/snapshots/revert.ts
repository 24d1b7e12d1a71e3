// Selects the changes that the rollback of an interrupted call, or the undo of a whole run, reverts.
import { join } from "node:path";
import { getEntryStats } from "../paths.ts";
import type { TreeNode } from "../write/tree-scanner.ts";
import { readInterruption } from "./call-watchdog.ts";
import { type EntryChange, isSameEntry, listEntryChanges } from "./entries.ts";
import type { SnapshotHistory } from "./history.ts";
import { restoreEntries } from "./restore.ts";

/** `keptPaths` differ from the snapshot because of a change after the interruption. */
export type Rollback = { restoredPaths: string[]; keptPaths: string[]; backupDirectory: string };

/** Reverts `tree` to the latest snapshot, which was taken just before the interrupted call. */
export async function rollBackCall(history: SnapshotHistory, tree: TreeNode): Promise<Rollback> {
  const { stoppedAtMs, existingPaths } = readInterruption(history.directory);
  const isChangedByCall = ({ path, oldEntry, newEntry }: EntryChange) => {
    if (oldEntry?.type === "opaque") return false;
    if (existingPaths && existingPaths.has(path) !== (newEntry !== undefined)) return false;
    // A directory's timestamp also changes with its entries, and one that has entries is never removed.
    if (!newEntry || (newEntry.type === "directory" && !oldEntry && existingPaths)) return true;
    return (getEntryStats(join(tree.realPath, path))?.ctimeMs ?? 0) <= stoppedAtMs;
  };
  const changes = await listEntryChanges(history.entries, tree);
  const { restoredPaths, backupDirectory } = await restoreEntries(
    tree.realPath,
    history,
    changes.filter(isChangedByCall),
  );
  const restoredPathSet = new Set(restoredPaths);
  const keptPaths = changes.map(({ path }) => path).filter((path) => !restoredPathSet.has(path));
  return { restoredPaths, keptPaths, backupDirectory };
}

/** `conflictingPaths` are those of `changes` that someone else has edited since the run first changed them. */
export async function planUndo(
  history: SnapshotHistory,
  tree: TreeNode,
): Promise<{ changes: EntryChange[]; conflictingPaths: string[] }> {
  const laterChanges = new Map((await listEntryChanges(history.entries, tree)).map((change) => [change.path, change]));
  const changes: EntryChange[] = [];
  const conflictingPaths: string[] = [];
  for (const { path, oldEntry, newEntry, hasExternalEdit } of history.listRunChanges()) {
    const currentEntry = laterChanges.has(path) ? laterChanges.get(path)?.newEntry : history.entries.get(path);
    if (isSameEntry(currentEntry, oldEntry)) continue;
    changes.push({ path, oldEntry, newEntry: currentEntry });
    if (hasExternalEdit || !isSameEntry(currentEntry, newEntry)) conflictingPaths.push(path);
  }
  return { changes, conflictingPaths };
}
