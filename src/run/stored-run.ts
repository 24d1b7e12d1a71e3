// Decides whether the run in a checkpoint is still this task's, and opens its journal.

import { relative } from "node:path";
import { extractText } from "../core/blocks.ts";
import type { JsonSchema } from "../core/json.ts";
import { formatList, truncateText } from "../core/text.ts";
import { createOtherTaskError, type ResolvedCheckpoint } from "../journal/checkpoint.ts";
import { CheckpointError } from "../journal/errors.ts";
import { checkEvidence } from "../journal/evidence.ts";
import { compareFingerprints, computeDigest, computeJsonDigest } from "../journal/fingerprint.ts";
import { Journal } from "../journal/journal.ts";
import { RunState, replayRecords } from "../journal/run-state.ts";
import type { JournalWriter, StoredJournal, TaskFingerprint } from "../journal/store.ts";
import { mapSchema } from "../providers/schema/traverse.ts";
import { executeToolCall, validateToolArguments } from "../tools/execute.ts";
import { createToolRegistry } from "../tools/registry.ts";
import { isStandardSchema } from "../tools/schema.ts";
import type { AnyTool } from "../tools/tool.ts";
import type { Evidence } from "../workspace/evidence.ts";
import { SOURCE_DIRECTORY } from "./options.ts";
import type { ResolvedRunOptions } from "./resolve-options.ts";

/** A date parses as its midnight, in a time zone that may not be UTC. */
const DATE_TOLERANCE_MS = 36 * 3_600_000;

export type StoredRun = {
  state: RunState;
  /** `other_task` or `stale`, if the run is no longer valid. */
  mismatch?: CheckpointError;
  /** Replacement entries, for the `run_resumed` event. */
  evidence?: Evidence[];
};

/** There is no `writer` if the run is finished. `isStale` marks a run that `redo: "none"` kept. */
export type OpenedRun = {
  journal: Journal;
  writer?: JournalWriter;
  recordCount?: number;
  isStale?: boolean;
  evidence?: Evidence[];
};

/** The path of `cwd` is no part of the task, since the evidence covers what the model saw there. */
export function computeFingerprint({
  prompt,
  system = "",
  submitTool,
  cwd,
  version = "",
  attachmentSet,
  check,
  write,
  protect = [],
}: ResolvedRunOptions): TaskFingerprint {
  return {
    prompt: computeDigest(prompt),
    system: computeDigest(system),
    submitSchema: computeJsonDigest(getStableSchema(submitTool)),
    cwd: computeDigest(cwd === undefined ? "" : "*"),
    version: computeDigest(String(version)),
    ...(attachmentSet && { attachments: attachmentSet.digest }),
    ...(write && { write: computeDigest(""), protect: computeJsonDigest(protect.toSorted()) }),
    ...(write && typeof check === "string" && { check: computeDigest(check) }),
  };
}

/** Replays and checks `stored`, with no model call. */
export async function checkStoredRun(
  storedJournal: StoredJournal,
  options: ResolvedRunOptions,
  checkpoint: ResolvedCheckpoint,
  signal: AbortSignal,
): Promise<StoredRun> {
  const state = replayRecords(storedJournal.records);
  const differences = compareFingerprints(storedJournal.task, computeFingerprint(options)).filter(
    (part) => !isVersion1Match(part, storedJournal.task[part], options),
  );
  if (differences.length > 0) return { state, mismatch: createOtherTaskError(checkpoint, differences) };

  const nextStep = 'Use redo: "changed" to start again, or redo: "none" to keep it.';
  if (state.workspace?.isUndone) {
    return {
      state,
      mismatch: new CheckpointError("stale", `The run in ${checkpoint.name} was undone.`, { differences: [] }),
    };
  }
  const { stalePaths, replacements } = await checkFiles(state, options, checkpoint, signal);
  if (stalePaths.length > 0) {
    const message = `The checkpoint ${checkpoint.name} is stale: what the run saw of ${formatList(stalePaths)} has changed. ${nextStep}`;
    return { state, mismatch: new CheckpointError("stale", message, { differences: stalePaths }) };
  }
  const rejection = await findAnswerRejection(state, options, signal);
  if (rejection === undefined) return { state, evidence: replacements };
  const message = `The checkpoint ${checkpoint.name} is stale: its answer is now rejected (${truncateText(rejection, 500)}). ${nextStep}`;
  return { state, mismatch: new CheckpointError("stale", message, { differences: [] }) };
}

/** Compares the evidence with the files and, for a finished run that wrote, also its snapshots. */
async function checkFiles(
  state: RunState,
  { cwd, toolDirectory, [SOURCE_DIRECTORY]: sourceDirectory = cwd }: ResolvedRunOptions,
  { directory }: ResolvedCheckpoint,
  signal: AbortSignal,
): ReturnType<typeof checkEvidence> {
  const { accepted, workspace } = state;
  if (accepted && workspace && sourceDirectory) {
    const { findChangedPaths } = await import("./stored-workspace.ts");
    const stalePaths = await findChangedPaths(workspace, sourceDirectory, directory);
    // The evidence of a run on a copy describes that copy, which has been removed.
    if (stalePaths.length > 0 || workspace.sourceDirectory) return { stalePaths, replacements: [] };
  }
  return checkEvidence(state, { cwd: toolDirectory, store: directory }, signal);
}

/** A schema library does not say whether a default is a function, so one that gives the current date is no part of the task. */
function getStableSchema({ input, inputSchema }: AnyTool): JsonSchema {
  if (!isStandardSchema(input)) return inputSchema;
  return mapSchema(inputSchema, (node) => {
    const { default: defaultValue, ...otherKeywords } = node;
    return containsCurrentDate(defaultValue) ? otherKeywords : node;
  });
}

/** True for the current year, or a day in the life of this process, which converts each schema only once. */
function containsCurrentDate(value: unknown): boolean {
  if (typeof value === "object") return Object.values(value ?? {}).some(containsCurrentDate);
  if (String(value) === String(new Date().getFullYear())) return true;
  if (typeof value !== "string") return false;
  const isoDate = /(\d{4})-?(\d\d)-?(\d\d)/.exec(value)?.slice(1).join("-");
  const epochMs = Date.parse(isoDate ?? value);
  return epochMs > performance.timeOrigin - DATE_TOLERANCE_MS && epochMs < Date.now() + DATE_TOLERANCE_MS;
}

/** Format version 1 stores digests of the whole schema, and of `cwd` as it was written. Any spelling of that path matches. */
function isVersion1Match(
  part: string,
  storedDigest: string | undefined,
  { submitTool, cwd, rawCwd }: ResolvedRunOptions,
): boolean {
  if (part === "submitSchema") return storedDigest === computeJsonDigest(submitTool.inputSchema);
  if (part !== "cwd" || cwd === undefined) return false;
  const relativePath = relative(".", cwd) || ".";
  const pathVariants = [rawCwd ?? cwd, cwd, relativePath, `./${relativePath}`].flatMap((path) => [path, `${path}/`]);
  return pathVariants.some((pathVariant) => computeDigest(pathVariant) === storedDigest);
}

/** Validates a stored answer against the current schema, and runs the current check if that has no effects and no cost. */
async function findAnswerRejection(
  { accepted, toolState }: RunState,
  options: ResolvedRunOptions,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { submitTool, deps } = options;
  // With `write`, a check command can change files. The snapshots show that its input is unchanged.
  const registry = options.write ? createToolRegistry([submitTool], submitTool.name) : options.registry;
  if (!accepted?.call) return undefined;
  if (!submitTool.readOnly || accepted.hasCalledModel) {
    const validation = await validateToolArguments(submitTool, accepted.call.arguments);
    return validation.isValid ? undefined : validation.message;
  }
  const call = { ...accepted.call, name: submitTool.name };
  const { failure, result } = await executeToolCall(registry, call, { toolState, deps, signal, toolUsage: [] });
  signal.throwIfAborted();
  return failure && extractText(result.content);
}

/** A checkpoint that is refused is left untouched. Losing the lease calls `onFailure`. */
export async function openStoredRun(
  options: ResolvedRunOptions,
  checkpoint: ResolvedCheckpoint,
  signal: AbortSignal,
  onFailure: (error: Error) => void,
): Promise<OpenedRun> {
  const { store, key } = checkpoint;
  const { redo } = options;

  function throwUnlessRetained({ state, mismatch }: StoredRun): void {
    const isRetained = redo === "none" && (mismatch?.reason === "stale" || state.accepted);
    if (mismatch && !isRetained) throw mismatch;
  }

  // A finished run needs no lease, and may be in a directory that has become read-only.
  let previousJournal = await store.readJournal(key);
  let storedRun = previousJournal && (await checkStoredRun(previousJournal, options, checkpoint, signal));
  if (
    storedRun &&
    (redo === "all" || storedRun.state.workspace?.isUndone || (redo === "changed" && storedRun.mismatch))
  ) {
    await store.renameKey(key, `${key}.replaced-${Date.now()}`);
    previousJournal = undefined;
    storedRun = undefined;
  }
  if (storedRun) throwUnlessRetained(storedRun);
  if (storedRun?.state.accepted)
    return {
      journal: new Journal(storedRun.state),
      recordCount: previousJournal?.records.length,
      isStale: storedRun.mismatch !== undefined,
    };

  const task = computeFingerprint(options);
  const writer = await store.openWriter(key, { task, signal, onFailure, previous: previousJournal });
  try {
    // Another process may have written to the journal before this one had the lease.
    const { journal: storedJournal } = writer;
    const isUnchanged =
      storedJournal === previousJournal || (storedJournal.task === task && storedJournal.records.length === 0);
    if (!isUnchanged) storedRun = await checkStoredRun(storedJournal, options, checkpoint, signal);
    if (storedRun) throwUnlessRetained(storedRun);
    const recordCount = storedJournal.records.length;
    // The state now holds what is still needed of the records.
    storedJournal.records = [];
    const journal = new Journal(storedRun?.state ?? new RunState(), writer);
    return { journal, writer, recordCount, isStale: storedRun?.mismatch !== undefined, evidence: storedRun?.evidence };
  } catch (error) {
    await writer.close();
    throw error;
  }
}
