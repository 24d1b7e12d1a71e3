import type { WorkspaceTracker } from "../agent/workspace-tracker.ts";
import type { Journal } from "../journal/journal.ts";
import { resolveWorkspaceOptions } from "../tools/builtin/builtin-tools.ts";
import { publishLine } from "./logging.ts";
import { SOURCE_DIRECTORY } from "./options.ts";
import type { ResolvedRunOptions } from "./resolve-options.ts";

/** The snapshots of a root run that has a checkpoint and a `cwd`. Their code loads only when something writes. */
export class RunSnapshots {
  readonly #options: ResolvedRunOptions & { cwd: string };
  readonly #journal: Journal;
  readonly #signal: AbortSignal;
  #tracker: Promise<WorkspaceTracker> | undefined;

  constructor(options: ResolvedRunOptions & { cwd: string }, journal: Journal, signal: AbortSignal) {
    this.#options = options;
    this.#journal = journal;
    this.#signal = signal;
  }

  /** The first call rolls back an interrupted call, and takes a snapshot. */
  readonly openTracker = (): Promise<WorkspaceTracker> => {
    this.#tracker ??= this.#createTracker();
    return this.#tracker;
  };

  /** After the run has finished, only what `diff` and `undo` need is kept. */
  async close(): Promise<void> {
    await using tracker = await this.#tracker?.catch(() => undefined);
    if (!tracker || this.#journal.state.status !== "finished") return;
    await this.#journal.flush();
    await tracker.history.compact();
  }

  async #createTracker(): Promise<WorkspaceTracker> {
    const { cwd, label, workspace, checkpoint, [SOURCE_DIRECTORY]: sourceDirectory } = this.#options;
    const { allowPaths, denyPaths } = resolveWorkspaceOptions(this.#options) ?? {};
    const { WorkspaceTracker } = await import("../agent/workspace-tracker.ts");
    const { TreeScanner } = await import("../workspace/write/tree-scanner.ts");
    const scanner = (await workspace?.load())?.scanner ?? new TreeScanner({ cwd, allowPaths, denyPaths });
    const evidenceRoots = { cwd: this.#options.toolDirectory, store: checkpoint?.directory };
    const tracker = new WorkspaceTracker(this.#journal, scanner, {
      allowPaths,
      denyPaths,
      sourceDirectory,
      evidenceRoots,
      onWarning: (message, event) =>
        publishLine("warning", `${label ? `[${label}] ` : ""}agent: ${message}`, { label, event }),
    });
    try {
      await tracker.rollBackOpenCall(this.#signal);
      await tracker.recordOpening();
      return tracker;
    } catch (error) {
      await tracker[Symbol.asyncDispose]();
      throw error;
    }
  }
}
