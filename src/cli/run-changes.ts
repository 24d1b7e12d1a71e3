import { escapeControlCharacters, formatCount, formatList } from "../core/text.ts";
import type { CheckpointLocation } from "../journal/store.ts";
import { diffRun, undoRun } from "../run/run-changes.ts";
import { openStore } from "./store.ts";
import { printStderr, printStdout } from "./terminal.ts";

type Flags = { store?: string; force?: boolean; cwd?: string };

async function locateCheckpoint(key: string, url: string | undefined): Promise<CheckpointLocation> {
  const store = await openStore(url);
  return store ? { store, key } : key;
}

/** A pipe or a file gets the exact patch. A terminal gets it with control characters escaped. */
export async function printPatch(checkpoint: string, { store }: Flags): Promise<void> {
  const patch = await diffRun(await locateCheckpoint(checkpoint, store));
  process.stdout.write(process.stdout.isTTY ? patch.replace(/[^\n\t]+/g, escapeControlCharacters) : patch);
}

export async function undoChanges(
  checkpoint: string,
  { store, force, cwd }: Flags,
  signal: AbortSignal,
): Promise<void> {
  const location = await locateCheckpoint(checkpoint, store);
  const { restoredPaths, skippedPaths, backupDirectory } = await undoRun(location, { force, cwd, signal });
  for (const path of restoredPaths) printStdout(escapeControlCharacters(path));
  const backupNote = restoredPaths.length > 0 ? ` The replaced files are in ${backupDirectory}` : "";
  printStderr(`Restored ${formatCount(restoredPaths.length, "path")}.${backupNote}`);
  if (skippedPaths.length > 0) printStderr(`Not restored, to keep files added later: ${formatList(skippedPaths)}`);
}
