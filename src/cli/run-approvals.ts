import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Approvals } from "../agent/approvals.ts";
import { AgentApprovalError } from "../agent/errors.ts";
import { ConfigurationError } from "../core/errors.ts";
import type { AnyRunOptions, RunResult } from "../run/options.ts";
import { runTask } from "../run/run-task.ts";
import { promptForDecisions } from "./approval-prompt.ts";
import { printStderr } from "./terminal.ts";

/** Runs a task, and asks on the terminal whenever it needs approval. Without `checkpoint`, it waits in a temporary one. */
export async function runInteractively(options: AnyRunOptions, signal: AbortSignal): Promise<RunResult> {
  if (options.checkpoint) return runUntilDecided(options, signal);
  const directory = await mkdtemp(join(tmpdir(), "anyharness-"));
  try {
    return await runUntilDecided({ ...options, checkpoint: join(directory, "run.jsonl") }, signal);
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

/** Rejects with `AgentApprovalError` once no pending call gets a decision. */
async function runUntilDecided(options: AnyRunOptions, signal: AbortSignal): Promise<RunResult> {
  let nextOptions = options;
  let suspension: AgentApprovalError | undefined;
  while (true) {
    try {
      return await runTask(nextOptions);
    } catch (error) {
      if (error instanceof AgentApprovalError) suspension = error;
      else if (suspension && error instanceof ConfigurationError && error.option === "approvals")
        printStderr(error.message);
      else throw error;
    }
    const approvals: Approvals = {};
    for await (const { call, decision } of promptForDecisions(suspension.pending, signal))
      approvals[call.callId] = decision;
    if (Object.keys(approvals).length === 0) throw suspension;
    // `redo: "all"` would discard the run that is waiting.
    nextOptions = { ...options, approvals, redo: options.redo === "all" ? undefined : options.redo };
  }
}
