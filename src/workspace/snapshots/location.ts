import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { ConfigurationError } from "../../core/errors.ts";
import { readEnvVariable } from "../../core/options.ts";
import { isWithin, resolveLinks } from "../paths.ts";
import { SNAPSHOTS_DIRECTORY_NAME } from "../run-files.ts";

export const getStateDirectory = () =>
  readEnvVariable(process.env, "XDG_STATE_HOME") ?? join(homedir(), ".local/state");

/** Chooses a new directory outside `root`: beside the checkpoint if possible, else in the user's state directory. */
export function chooseSnapshotDirectory(root: string, checkpointDirectory: string | undefined): string {
  const parentDirectory = [checkpointDirectory, getStateDirectory()].find(
    (path) => path && !isWithin(root, resolveLinks(path) ?? path),
  );
  if (parentDirectory) return join(parentDirectory, SNAPSHOTS_DIRECTORY_NAME, randomUUID());
  throw new ConfigurationError(`checkpoint must be outside cwd (${root}), since the snapshots are stored beside it`, {
    option: "checkpoint",
  });
}

/** Finds snapshots that have moved together with their checkpoint. */
export function locateSnapshotDirectory(recordedPath: string, checkpointDirectory: string | undefined): string {
  const movedPath = checkpointDirectory && join(checkpointDirectory, SNAPSHOTS_DIRECTORY_NAME, basename(recordedPath));
  return movedPath && existsSync(movedPath) ? movedPath : recordedPath;
}
