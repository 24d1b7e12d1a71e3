import { checkKeys } from "../core/options.ts";
import type { CheckpointLocation } from "../journal/store.ts";

export type UndoOptions = {
  /** Also restores files that were edited after the run changed them. */
  force?: boolean;
  /** The current path of the workspace, if it has moved. */
  cwd?: string;
  signal?: AbortSignal;
};

export type UndoResult = {
  /** Relative to the workspace. */
  restoredPaths: string[];
  /** Paths that could not be restored without removing a file that the run did not create. */
  skippedPaths: string[];
  /** Contains a copy of every file that was overwritten or removed. */
  backupDirectory: string;
};

/** Returns what the run in `checkpoint` has changed, as a patch for `git apply`. */
export async function diffRun(checkpoint: CheckpointLocation): Promise<string> {
  return (await import("./stored-workspace.ts")).readStoredPatch(checkpoint);
}

/** Restores the files that the run in `checkpoint` has changed. Its answer then no longer counts. */
export async function undoRun(checkpoint: CheckpointLocation, options: UndoOptions = {}): Promise<UndoResult> {
  checkKeys("undoRun()", options, ["force", "cwd", "signal"]);
  return (await import("./stored-workspace.ts")).undoStoredRun(checkpoint, options);
}
