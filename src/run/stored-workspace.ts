// Reads and reverts the changes that a stored run has made to its workspace.
import { existsSync } from "node:fs";
import { WorkspaceTracker } from "../agent/workspace-tracker.ts";
import { ConfigurationError } from "../core/errors.ts";
import { formatList } from "../core/text.ts";
import { type ResolvedCheckpoint, resolveCheckpoint } from "../journal/checkpoint.ts";
import { Journal } from "../journal/journal.ts";
import { type RunState, replayRecords } from "../journal/run-state.ts";
import type { CheckpointLocation, StoredJournal } from "../journal/store.ts";
import type { WorkspaceState } from "../journal/workspace-state.ts";
import { resolveDirectory } from "../tools/builtin/builtin-tools.ts";
import { createIgnoreTest } from "../workspace/gitignore.ts";
import { type EntryChange, listEntryChanges } from "../workspace/snapshots/entries.ts";
import { SnapshotHistory } from "../workspace/snapshots/history.ts";
import { locateSnapshotDirectory } from "../workspace/snapshots/location.ts";
import { formatPatch } from "../workspace/snapshots/patch.ts";
import { restoreEntries } from "../workspace/snapshots/restore.ts";
import { planUndo } from "../workspace/snapshots/revert.ts";
import { TreeScanner } from "../workspace/write/tree-scanner.ts";
import { publishLine } from "./logging.ts";
import type { UndoOptions, UndoResult } from "./run-changes.ts";

function readHistory({ snapshotDirectory, snapshotId }: WorkspaceState, checkpointDirectory: string | undefined) {
  return new SnapshotHistory(locateSnapshotDirectory(snapshotDirectory, checkpointDirectory), "read", snapshotId);
}

export function readPatch(workspace: WorkspaceState, checkpointDirectory: string | undefined): string {
  using history = readHistory(workspace, checkpointDirectory);
  return formatPatch(history, workspace.sourceDirectory ?? workspace.directory);
}

const hasSnapshots = ({ snapshotDirectory }: WorkspaceState, checkpointDirectory: string | undefined) =>
  existsSync(locateSnapshotDirectory(snapshotDirectory, checkpointDirectory));

/** As `readPatch`, but undefined if the snapshots have been deleted. */
export function findPatch(workspace: WorkspaceState, checkpointDirectory: string | undefined): string | undefined {
  return hasSnapshots(workspace, checkpointDirectory) ? readPatch(workspace, checkpointDirectory) : undefined;
}

/**
 * The paths under `cwd` on which a finished run depends and that now differ: those that it changed and, if it ran a
 * command, all that git does not ignore. A run on a copy depends on the content that was copied.
 */
export async function findChangedPaths(
  workspace: WorkspaceState,
  cwd: string,
  checkpointDirectory: string | undefined,
): Promise<string[]> {
  const { allowPaths, denyPaths, sourceDirectory, hasRunCommands } = workspace;
  if (!hasSnapshots(workspace, checkpointDirectory)) return [workspace.snapshotDirectory];
  using history = readHistory(workspace, checkpointDirectory);
  const tree = await new TreeScanner({ cwd, allowPaths, denyPaths }).scanTree();
  const runPaths = new Set(history.listRunChanges().map(({ path }) => path));
  const isIgnored = createIgnoreTest(tree.realPath);
  const isDependency = ({ path, oldEntry, newEntry }: EntryChange) => {
    const hasContent = [oldEntry, newEntry].some((entry) => entry?.type === "file" || entry?.type === "link");
    const isReachable = hasRunCommands || sourceDirectory !== undefined || runPaths.has(path);
    // What commands create in ignored paths, such as build output, is routinely deleted.
    return hasContent && isReachable && !(hasRunCommands && isIgnored(path));
  };
  const changes = await listEntryChanges(sourceDirectory ? history.initialEntries : history.entries, tree);
  return changes.filter(isDependency).map(({ path }) => path);
}

export async function readStoredPatch(location: CheckpointLocation): Promise<string> {
  const checkpoint = resolveCheckpoint(location);
  const state = replayRecords((await readExistingJournal(checkpoint)).records);
  return readPatch(getWorkspaceState(state, checkpoint), checkpoint.directory);
}

export async function undoStoredRun(location: CheckpointLocation, options: UndoOptions): Promise<UndoResult> {
  const checkpoint = resolveCheckpoint(location);
  const storedJournal = await readExistingJournal(checkpoint);
  const leaseController = new AbortController();
  const signal = AbortSignal.any([leaseController.signal, ...(options.signal ? [options.signal] : [])]);
  const onFailure = (error: Error) => leaseController.abort(error);
  const writer = await checkpoint.store.openWriter(checkpoint.key, {
    task: storedJournal.task,
    signal,
    onFailure,
    previous: storedJournal,
  });
  try {
    return await undoJournal(new Journal(replayRecords(writer.journal.records), writer), checkpoint, options, signal);
  } finally {
    await writer.close();
  }
}

async function undoJournal(
  journal: Journal,
  checkpoint: ResolvedCheckpoint,
  options: UndoOptions,
  signal: AbortSignal,
): Promise<UndoResult> {
  const { directory, sourceDirectory, allowPaths, denyPaths } = getWorkspaceState(journal.state, checkpoint);
  if (sourceDirectory) {
    throw new ConfigurationError(`There is nothing to undo: the run worked on a copy of ${sourceDirectory}`);
  }
  const cwd = resolveDirectory(options.cwd ?? directory);
  const scanner = new TreeScanner({ cwd, allowPaths, denyPaths });
  await using tracker = new WorkspaceTracker(journal, scanner, {
    evidenceRoots: { cwd, store: checkpoint.directory },
    onWarning: (message, event) => publishLine("warning", `undo: ${message}`, { event }),
  });
  await tracker.rollBackOpenCall(signal);
  const { changes, conflictingPaths } = await planUndo(tracker.history, await scanner.scanTree());
  if (conflictingPaths.length > 0 && !options.force) {
    throw new ConfigurationError(
      `Nothing was undone, because these files were edited after the run changed them: ${formatList(conflictingPaths)}. Use force to overwrite the edits.`,
      { option: "force" },
    );
  }
  signal.throwIfAborted();
  // The event is stored first, so that a partly undone run never counts as done.
  journal.record({ type: "workspace_undone" });
  await journal.flush();
  return await restoreEntries(scanner.workspace.root, tracker.history, changes);
}

async function readExistingJournal({ store, key, name }: ResolvedCheckpoint): Promise<StoredJournal> {
  const journal = await store.readJournal(key);
  if (journal) return journal;
  throw new ConfigurationError(`The checkpoint ${name} does not exist`);
}

function getWorkspaceState({ workspace }: RunState, { name }: ResolvedCheckpoint): WorkspaceState {
  if (workspace) return workspace;
  throw new ConfigurationError(`The checkpoint ${name} has no snapshots: its run could not change files`);
}
