import type { Writable } from "node:stream";
import { formatList } from "../core/text.ts";
import { type EvidenceRoots, refreshEvidence } from "../journal/evidence.ts";
import type { Journal } from "../journal/journal.ts";
import { FILE_WRITING_TOOLS } from "../journal/workspace-state.ts";
import type { AnyTool } from "../tools/tool.ts";
import { getPathWithin, isWithin, listPathPrefixes } from "../workspace/paths.ts";
import type { PathRules } from "../workspace/query.ts";
import { CallWatchdog } from "../workspace/snapshots/call-watchdog.ts";
import { type Author, SnapshotHistory } from "../workspace/snapshots/history.ts";
import { chooseSnapshotDirectory, locateSnapshotDirectory } from "../workspace/snapshots/location.ts";
import { rollBackCall } from "../workspace/snapshots/revert.ts";
import type { TreeScanner } from "../workspace/write/tree-scanner.ts";

/** A call between its two snapshots. */
export type TrackedCall = {
  /** The fields for its `tool_started` event. */
  startFields: { snapshotId: string; rollback?: true };
  livenessPipe: Writable | undefined;
  /** Resolves to the id of the snapshot that includes the call's changes. */
  commit(): Promise<string>;
  /** Ends the tracking. A call that was not committed counts as interrupted. */
  close(): Promise<void>;
};

export type TrackerOptions = PathRules & {
  sourceDirectory?: string;
  evidenceRoots: EvidenceRoots;
  /** Tells the user where to find files that may have held a person's changes. */
  onWarning(message: string, event: "workspace_restored" | "edit_overwritten"): void;
};

/** Snapshots the root run's workspace around each call that can change it, also for sub-agents. */
export class WorkspaceTracker implements AsyncDisposable {
  readonly history: SnapshotHistory;
  readonly scanner: TreeScanner;
  readonly #journal: Journal;
  readonly #options: TrackerOptions;
  #lastSnapshot: Promise<unknown> = Promise.resolve();
  #activeCallCount = 0;
  #isClosed = false;

  constructor(journal: Journal, scanner: TreeScanner, options: TrackerOptions) {
    const storedState = journal.state.workspace;
    const { store } = options.evidenceRoots;
    const directory = storedState
      ? locateSnapshotDirectory(storedState.snapshotDirectory, store)
      : chooseSnapshotDirectory(scanner.workspace.root, store);
    this.history = new SnapshotHistory(directory, "append", storedState?.snapshotId);
    this.scanner = scanner;
    this.#journal = journal;
    this.#options = options;
  }

  /** Reverts what a call without a result has changed. Does nothing if there is no such call. */
  async rollBackOpenCall(signal: AbortSignal): Promise<void> {
    const { state } = this.#journal;
    const startedAtMs = state.workspace?.openCall?.started?.atMs;
    if (startedAtMs === undefined) return;
    const tree = await this.scanner.scanTree();
    const { restoredPaths, keptPaths, backupDirectory } = await rollBackCall(this.history, tree);
    const warnings = [
      restoredPaths.length > 0 &&
        `rolled back an interrupted call's changes to ${formatList(restoredPaths)} (the replaced files are in ${backupDirectory})`,
      keptPaths.length > 0 && `kept the paths that changed after the interruption: ${formatList(keptPaths)}`,
    ];
    for (const warning of warnings) if (warning) this.#options.onWarning(warning, "workspace_restored");
    const evidence = await refreshEvidence(state, this.#options.evidenceRoots, startedAtMs, signal);
    this.#journal.record({ type: "workspace_restored", keptPaths, backupDirectory, evidence });
    await this.#journal.flush();
  }

  /** Takes this process's first snapshot, and records where the snapshots are. */
  async recordOpening(): Promise<void> {
    const { allowPaths, denyPaths, sourceDirectory } = this.#options;
    const snapshotId = await this.#takeSnapshot(() => "external");
    const directories = { directory: this.scanner.workspace.root, snapshotDirectory: this.history.directory };
    const workspace = { ...directories, sourceDirectory, allowPaths, denyPaths, snapshotId };
    this.#journal.record({ type: "workspace_opened", workspace });
  }

  /** Returns undefined for a built-in tool of a directory outside the workspace. */
  async startCall(tool: AnyTool): Promise<TrackedCall | undefined> {
    const { root } = this.scanner.workspace;
    const toolWorkspace = await tool.workspace?.load();
    if (toolWorkspace && !isWithin(root, toolWorkspace.scanner.workspace.root)) return undefined;

    // A call that is still active is that of a tool which started this sub-agent.
    const backgroundAuthor = this.#activeCallCount > 0 ? "call" : "external";
    const isFileTool = toolWorkspace !== undefined && FILE_WRITING_TOOLS.includes(tool.name);
    // The caller's own tools can have effects elsewhere that depend on their files, so they are never rolled back.
    const watchdog = toolWorkspace && new CallWatchdog(root, this.history.directory);
    let snapshotId: string;
    try {
      if (!isFileTool) await toolWorkspace?.commandRunner.startStandby(watchdog?.livenessPipe);
      snapshotId = await this.#takeSnapshot(() => backgroundAuthor);
    } catch (error) {
      toolWorkspace?.commandRunner.discardStandby();
      watchdog?.cancel();
      throw error;
    }
    this.#activeCallCount++;
    let isCommitted = false;
    return {
      startFields: watchdog ? { snapshotId, rollback: true } : { snapshotId },
      livenessPipe: watchdog?.livenessPipe,
      commit: async () => {
        const committedId = await (isFileTool
          ? this.#takeFileSnapshot(toolWorkspace.takeWrittenPath(), backgroundAuthor)
          : this.#takeSnapshot(() => "call"));
        isCommitted = true;
        return committedId;
      },
      close: async () => {
        this.#activeCallCount--;
        if (!isCommitted) await toolWorkspace?.waitUntilIdle();
        toolWorkspace?.commandRunner.discardStandby();
        if (isCommitted) watchdog?.cancel();
        else await watchdog?.recordInterruption();
      },
    };
  }

  /** A sub-agent that outlives the run must not write to the closed file. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#isClosed = true;
    await this.#lastSnapshot;
    this.history[Symbol.dispose]();
  }

  /** Write and Edit change only `realPath` and its parents, and do so by a rename, which shows in the listings. */
  #takeFileSnapshot(realPath: string | undefined, backgroundAuthor: Author): Promise<string> {
    const writtenPaths = listPathPrefixes((realPath && getPathWithin(this.scanner.workspace.root, realPath)) ?? "");
    const getAuthor = (path: string) => (writtenPaths.includes(path) ? "file_tool" : backgroundAuthor);
    return this.#takeSnapshot(getAuthor, { listingsOnly: true });
  }

  #takeSnapshot(getAuthor: (path: string) => Author, scanOptions?: { listingsOnly: boolean }): Promise<string> {
    if (this.#isClosed) throw new Error("The run that owns the workspace has ended");
    const snapshotId = this.#lastSnapshot.then(async () => {
      const tree = await this.scanner.scanTree(scanOptions);
      const { snapshotId, overwrittenEdits } = await this.history.takeSnapshot(tree, getAuthor);
      if (overwrittenEdits) {
        const { paths, backupDirectory } = overwrittenEdits;
        const message = `changed files that someone else had edited during the run: ${formatList(paths)} (their versions are in ${backupDirectory})`;
        this.#options.onWarning(message, "edit_overwritten");
      }
      return snapshotId;
    });
    this.#lastSnapshot = snapshotId.catch(() => {});
    return snapshotId;
  }
}
