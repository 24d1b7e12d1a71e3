import { type Approvals, findNewDecisions, recordDecisions } from "../agent/approvals.ts";
import { checkApprovals } from "../agent/check-options.ts";
import { createSuspensionError } from "../agent/errors.ts";
import { type ParentContext, ParentRun, type RunContext } from "../agent/run-context.ts";
import { createLinkedController, type LinkedController } from "../core/async.ts";
import { toErrorRecord } from "../core/error-record.ts";
import { ConfigurationError } from "../core/errors.ts";
import type { Json } from "../core/json.ts";
import { checkChoice, checkValue } from "../core/options.ts";
import { PARENT_RUN } from "../core/parent-run.ts";
import { truncateText } from "../core/text.ts";
import { createOtherTaskError, type ResolvedCheckpoint, resolveCheckpoint } from "../journal/checkpoint.ts";
import { CheckpointError } from "../journal/errors.ts";
import { checkEvidence, getEvidenceKey, refreshEvidence } from "../journal/evidence.ts";
import { compareFingerprints, computeJsonDigest } from "../journal/fingerprint.ts";
import { Journal } from "../journal/journal.ts";
import { replayRecords } from "../journal/run-state.ts";
import type { CheckpointLocation, JournalWriter } from "../journal/store.ts";
import type { Evidence } from "../workspace/evidence.ts";

export type WorkflowOptions = {
  /** Journals each finished step and the agents under it. The same call then continues where it stopped. */
  checkpoint?: CheckpointLocation;
  /** A version of the code and data of the steps. A checkpoint that was written under another version is refused. */
  version?: string | number;
  /** Starts again if the task or a file that its agents read has changed, or always. "none" keeps stale work. */
  redo?: "changed" | "none" | "all";
  /** Decisions for the calls in `AgentApprovalError.pending`, by `callId`. */
  approvals?: Approvals;
  /** The `ctx` of a tool call or a graph node, whose journal and signal this run then shares. */
  parent?: ParentContext;
  signal?: AbortSignal;
};

const MAX_PATH_LIST_CHARS = 1000;

export const WORKFLOW_OPTIONS = ["checkpoint", "version", "redo", "approvals", "parent", "signal"];

export type WorkflowTask = {
  /** Shown as the prompt in a report. */
  description: string;
  /** Returns the JSON values that identify the task. Called only if the journal is stored. */
  getIdentity(): Record<string, unknown>;
};

type StepStart = { atMs: number; evidenceCount: number };

/** The journal of one run of a workflow. A step is a graph node's execution, or one agent's part of a research. */
export class WorkflowJournal {
  readonly #context: RunContext;

  constructor(context: RunContext) {
    this.#context = context;
  }

  /** Aborts with the caller's or the parent's signal, and when the checkpoint can no longer be written. */
  get signal(): AbortSignal | undefined {
    return this.#context.signal;
  }

  get isStored(): boolean {
    return this.#context.journal.isStored;
  }

  get state() {
    return this.#context.journal.state;
  }

  /** Returns the parent of the runs that step `key` starts, and the `ctx` that refers to it. */
  openStep(key: string, signal: AbortSignal): { parentRun: ParentRun; context: ParentContext } {
    const parentRun = new ParentRun(this.#context, key);
    const context = { signal, [PARENT_RUN]: parentRun };
    return { parentRun, context };
  }

  /** Captures what `finishStep` needs to attribute changes of files to a step that starts now. */
  captureStepStart(): StepStart {
    return { atMs: Date.now(), evidenceCount: this.state.root.evidence.size };
  }

  /**
   * Resolves when the record is durable. The states of the step's agents are released. With `stepStart`, changes since
   * then to files that had already been read are the step's own, and do not make the journal stale.
   */
  async finishStep(key: string, name: string, update: Json, stepStart?: StepStart): Promise<void> {
    const { journal } = this.#context;
    const evidence = stepStart?.evidenceCount ? await this.#refreshEvidence(stepStart) : [];
    journal.record({ type: "node_finished", key, node: name, update, ...(evidence.length > 0 && { evidence }) });
    await journal.flush();
  }

  async #refreshEvidence({ atMs, evidenceCount }: StepStart): Promise<Evidence[]> {
    const { evidenceRoots, signal } = this.#context;
    if (!evidenceRoots || !signal) return [];
    const { root } = this.state;
    // A Map keeps the order of first insertion, so the first keys are those that existed at the start.
    const earlierKeys = new Set([...root.evidence.keys()].slice(0, evidenceCount));
    const replacements = await refreshEvidence(root, evidenceRoots, atMs, signal);
    return replacements.filter((entry) => earlierKeys.has(getEvidenceKey(entry)));
  }

  /** Records the suspension, and returns the error that the workflow throws. */
  suspend(): Error {
    if (!this.isStored) {
      return new ConfigurationError("A tool call needs approval, so checkpoint must be set, received undefined", {
        option: "checkpoint",
      });
    }
    this.#context.journal.record({ type: "run_suspended" });
    return Object.assign(createSuspensionError(this.state), {
      progress: this.state.getProgress(),
    });
  }
}

/** Runs `execute` on the journal of the checkpoint or the parent, or on one in memory, and records how it ends. */
export function runWorkflow<Result>(
  task: WorkflowTask,
  options: WorkflowOptions,
  execute: (journal: WorkflowJournal) => Promise<Result>,
): Promise<Result> {
  const { checkpoint, version = "", redo, approvals, parent, signal } = options;
  checkValue("version", version, "a string or a number", typeof version === "string" || typeof version === "number");
  const getIdentity = () => ({ ...task.getIdentity(), version: String(version) });
  checkApprovals(approvals);
  checkChoice("redo", redo, ["changed", "none", "all"]);
  const parentRun = ParentRun.fromContext(parent);
  if (parentRun && checkpoint !== undefined) {
    throw new ConfigurationError("checkpoint cannot be combined with parent, whose journal the run shares");
  }

  async function runOnJournal(context: RunContext, evidence?: Evidence[]): Promise<Result> {
    const { journal } = context;
    const { status } = journal.state;
    const decisions = await findNewDecisions(journal.state, approvals);
    const cause = status === "suspended" ? "suspension" : "restart";
    if (status === "new") journal.record({ type: "run_started", prompt: task.description, state: {} });
    else journal.record({ type: "run_resumed", turns: 0, cause, evidence });
    recordDecisions(journal, decisions);
    try {
      const result = await execute(new WorkflowJournal(context));
      journal.recordResult(result, {});
      return result;
    } catch (error) {
      if (journal.state.status === "running") journal.recordFailure({ type: "failed", error: toErrorRecord(error) });
      throw error;
    }
  }

  async function runOnCheckpoint(location: CheckpointLocation): Promise<Result> {
    const resolvedCheckpoint = resolveCheckpoint(location);
    const controller = createLinkedController(signal);
    let writer: JournalWriter | undefined;
    try {
      const { journal, evidence, ...lease } = await openCheckpoint(resolvedCheckpoint, getIdentity(), redo, controller);
      writer = lease.writer;
      const evidenceRoots = { store: resolvedCheckpoint.directory };
      const context = { journal, signal: controller.signal, budgets: [], evidenceRoots };
      return await runOnJournal(context, evidence);
    } finally {
      controller.unlink();
      await writer?.close();
    }
  }

  if (checkpoint !== undefined) return runOnCheckpoint(checkpoint);
  if (!parentRun) return runOnJournal({ journal: new Journal(), signal, budgets: [] });
  const { isStored } = parentRun.context.journal;
  const journal = parentRun.openChildJournal(isStored ? getIdentity() : task.description);
  const controller = createLinkedController(signal, parent?.signal, parentRun.signal);
  const context = { ...parentRun.context, journal, signal: controller.signal };
  return parentRun.trackChild(runOnJournal(context).finally(controller.unlink));
}

/** Acquires the lease, and checks that the stored work belongs to `identity` and that its evidence is current. */
async function openCheckpoint(
  checkpoint: ResolvedCheckpoint,
  identity: Record<string, unknown>,
  redo: WorkflowOptions["redo"],
  controller: LinkedController,
): Promise<{ writer: JournalWriter; journal: Journal; evidence?: Evidence[] }> {
  const { store, key, directory } = checkpoint;
  const { signal } = controller;
  const partDigests = Object.entries(identity).map(([part, value]) => [part, computeJsonDigest(value)]);
  const fingerprint = Object.fromEntries(partDigests);
  const archiveJournal = () => store.renameKey(key, `${key}.replaced-${Date.now()}`);
  if (redo === "all") await archiveJournal();
  const writer = await store.openWriter(key, { task: fingerprint, signal, onFailure: controller.abort });
  try {
    const journal = new Journal(replayRecords(writer.journal.records), writer);
    const differences = compareFingerprints(writer.journal.task, fingerprint);
    const { stalePaths, replacements } = await checkEvidence(journal.state, { store: directory }, signal);
    const isCurrent = stalePaths.length === 0 || redo === "none";
    if (differences.length === 0 && isCurrent) return { writer, journal, evidence: replacements };
    if (redo !== "changed") {
      throw differences.length > 0
        ? createOtherTaskError(checkpoint, differences)
        : createStaleError(checkpoint, stalePaths);
    }
  } catch (error) {
    await writer.close();
    throw error;
  }
  await writer.close();
  await archiveJournal();
  return openCheckpoint(checkpoint, identity, undefined, controller);
}

function createStaleError({ name }: ResolvedCheckpoint, stalePaths: string[]): CheckpointError {
  const paths = truncateText(stalePaths.join(", "), MAX_PATH_LIST_CHARS);
  const message = `The checkpoint ${name} is stale: ${paths} changed after an agent's read. Use redo: "changed" to start again, or redo: "none" to keep it.`;
  return new CheckpointError("stale", message, { differences: stalePaths });
}
