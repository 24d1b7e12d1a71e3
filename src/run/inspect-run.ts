import type { CheckpointError } from "../journal/errors.ts";
import type { RunState } from "../journal/run-state.ts";
import type { AnyRunOptions, RunResult } from "./options.ts";
import { attachFiles, resolveRunOptions } from "./resolve-options.ts";
import { createRunResult } from "./run-result.ts";
import { checkStoredRun } from "./stored-run.ts";

export type RunInspection =
  | { status: "missing" }
  | { status: "unfinished"; state: RunState }
  | { status: "finished"; state: RunState; result: RunResult }
  /** `result` is the answer that is no longer valid, if the run had one. */
  | { status: "changed" | "stale"; state: RunState; error: CheckpointError; result: RunResult | undefined };

/** Returns the status of the checkpoint that `runAgent(userOptions)` would open. Makes no model call, and takes no lease. */
export async function inspectRun(userOptions: AnyRunOptions): Promise<RunInspection> {
  const options = resolveRunOptions(userOptions);
  const { checkpoint, signal = new AbortController().signal } = options;
  const storedJournal = await checkpoint?.store.readJournal(checkpoint.key);
  if (!checkpoint || !storedJournal) return { status: "missing" };

  await attachFiles(options, signal);
  const { state, mismatch } = await checkStoredRun(storedJournal, options, checkpoint, signal);
  const result = state.accepted && (await createRunResult(state, options, mismatch !== undefined));
  if (mismatch) return { status: mismatch.reason === "stale" ? "stale" : "changed", state, error: mismatch, result };
  return result ? { status: "finished", state, result } : { status: "unfinished", state };
}
