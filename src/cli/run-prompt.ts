import { AgentApprovalError } from "../agent/errors.ts";
import { ConfigurationError } from "../core/errors.ts";
import type { CheckpointLocation } from "../journal/store.ts";
import { setLogFilter } from "../run/logging.ts";
import type { RedoMode } from "../run/options.ts";
import { runTask } from "../run/run-task.ts";
import { formatPendingCall, isInteractive } from "./approval-prompt.ts";
import { EXIT_CODES } from "./failure.ts";
import type { PathFlags } from "./flags.ts";
import { formatCommand } from "./format-command.ts";
import { runInteractively } from "./run-approvals.ts";
import { type SandboxFlags, toSandboxOptions } from "./sandbox-flags.ts";
import { openStore } from "./store.ts";
import { readPromptFile, resolveOutputSchema } from "./task-files.ts";
import { resolveTaskFlags, type TaskFlags } from "./task-flags.ts";
import { printJson, printStderr } from "./terminal.ts";

type Flags = SandboxFlags &
  PathFlags &
  TaskFlags & {
    redo?: RedoMode;
    cwd?: string;
    write?: boolean;
    check?: string;
    protect?: string[];
    promptFile?: string;
    schema?: string;
    checkpoint?: string;
    store?: string;
    tools?: string;
    maxTurns?: number;
    maxCost?: number;
  };

export async function runPrompt(args: string[], flags: Flags, signal: AbortSignal): Promise<void> {
  const prompt = await resolvePrompt(args, flags.promptFile);
  const checkpoint = await resolveCheckpointFlags(flags);
  const tools =
    flags.tools === undefined ? [] : await (await import("./batch/task-module.ts")).loadTools(flags.tools, signal);
  const output = await resolveOutputSchema(flags.schema);
  const { check, ...taskOptions } = await resolveTaskFlags(flags, signal);
  if (check && flags.check !== undefined) throw new ConfigurationError("Give either --check or --check-file, not both");
  // The command prints the failure itself.
  setLogFilter(({ event }) => event !== "failed");
  const { cwd, write, protect, redo, maxTurns } = flags;
  const options = {
    ...taskOptions,
    prompt,
    output,
    check: check ? (answer: unknown) => check(answer, undefined) : flags.check,
    tools,
    cwd,
    write,
    protect,
    allowPaths: flags.allowPath,
    denyPaths: flags.denyPath,
    sandbox: toSandboxOptions(flags),
    checkpoint,
    redo,
    maxTurns,
    maxCostUsd: flags.maxCost,
    signal,
  };
  try {
    const result = await (tools.length > 0 && isInteractive() ? runInteractively(options, signal) : runTask(options));
    printJson(result.submitted);
  } catch (error) {
    if (error instanceof AgentApprovalError) return reportPendingCalls(error, flags);
    throw error;
  }
}

async function resolvePrompt(args: string[], promptFile: string | undefined): Promise<string> {
  const [prompt] = args;
  if (args.length > 1) {
    throw new ConfigurationError(`too many arguments: expected one prompt, received ${args.length}. Put it in quotes.`);
  }
  if (promptFile === undefined) {
    if (prompt !== undefined) return prompt;
    throw new ConfigurationError("missing required argument 'prompt': give it in quotes, or give --prompt-file");
  }
  if (prompt !== undefined) throw new ConfigurationError("Give either a prompt or --prompt-file, not both");
  return readPromptFile(promptFile);
}

async function resolveCheckpointFlags({ checkpoint, store: url }: Flags): Promise<CheckpointLocation | undefined> {
  const store = await openStore(url);
  if (!store) return checkpoint;
  if (checkpoint === undefined)
    throw new ConfigurationError("--store needs --checkpoint, which is the run's key in the store");
  return { store, key: checkpoint };
}

function reportPendingCalls({ pending }: AgentApprovalError, { checkpoint, store }: Flags): void {
  for (const call of pending) printStderr(`Awaiting approval: ${formatPendingCall(call)}`);
  if (checkpoint === undefined)
    printStderr("The run had no --checkpoint, so it cannot be continued. Repeat it with --checkpoint FILE.");
  else printStderr(`Decide, then repeat this command: ${formatCommand(["approve", checkpoint], { store })}`);
  process.exitCode = EXIT_CODES.awaitingApproval;
}
