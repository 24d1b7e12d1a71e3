import { existsSync } from "node:fs";
import { resolveFileSet } from "../../batch/items/file-items.ts";
import type { BatchTask, BatchTier } from "../../batch/options.ts";
import { createPromptTask } from "../../batch/prompt-task.ts";
import { ConfigurationError } from "../../core/errors.ts";
import { checkValue } from "../../core/options.ts";
import { resolveRunOptions } from "../../run/resolve-options.ts";
import { readPromptFile, resolveOutputSchema } from "../task-files.ts";
import { resolveTaskFlags, type TaskFlags } from "../task-flags.ts";

export type PromptFlags = TaskFlags & { promptFile?: string; schema?: string; tier?: BatchTier };

const PROMPT_FLAG_NAMES = {
  schema: "--schema",
  attach: "--attach",
  checkFile: "--check-file",
  harness: "--harness",
  model: "--model",
  pool: "--pool",
  temperature: "--temperature",
} satisfies Partial<Record<keyof PromptFlags, string>>;
const FLAG_VARIABLES = new Map([
  ["--harness", "HARNESS"],
  ["--model", "MODEL"],
  ["--pool", "AGENT_MODEL_POOL"],
]);

/** Splits the arguments of `batch`: `TASK ITEMS`, or only `ITEMS` with `--prompt-file`. */
export function parseBatchArguments(args: string[], flags: PromptFlags): { taskFile?: string; items: string } {
  const [firstArgument = "", secondArgument] = args;
  if (flags.promptFile !== undefined) {
    if (args.length === 1) return { items: firstArgument };
    throw new ConfigurationError(
      `--prompt-file takes one directory, glob or item file and no task, received ${args.length} arguments. Put a glob in quotes.`,
    );
  }
  if (secondArgument === undefined) {
    throw new ConfigurationError("missing required argument 'items': give TASK ITEMS, or ITEMS with --prompt-file");
  }
  if (args.length > 2) {
    throw new ConfigurationError(
      `too many arguments: expected TASK ITEMS, received ${args.length}. Put a glob in quotes.`,
    );
  }
  const [, flag] =
    Object.entries(PROMPT_FLAG_NAMES).find(([key]) => flags[key as keyof PromptFlags] !== undefined) ?? [];
  if (!flag) return { taskFile: firstArgument, items: secondArgument };
  const variableName = FLAG_VARIABLES.get(flag);
  throw new ConfigurationError(
    `${flag} needs --prompt-file, received the task module ${firstArgument}. Set that option in the module${variableName ? `, or set the ${variableName} variable` : ""}.`,
  );
}

/** Throws for an error that every item would share, so that it is reported once. */
export async function loadPromptTask(
  items: string,
  flags: PromptFlags,
  signal: AbortSignal,
): Promise<BatchTask<unknown>> {
  const isFileSet = resolveFileSet(items) !== undefined;
  checkValue("items", items, "an existing file, directory or glob", isFileSet || existsSync(items));
  const prompt = await readPromptFile(flags.promptFile ?? "");
  const output = await resolveOutputSchema(flags.schema);
  const { attachments, check, ...settings } = await resolveTaskFlags(flags, signal);
  resolveRunOptions({ ...settings, prompt, output, attachments, tier: flags.tier === "flex" ? "flex" : undefined });
  const itemAttachments = isFileSet ? [...attachments, "{{path}}"] : attachments;
  return createPromptTask<typeof output, unknown>({ ...settings, prompt, output, check, attachments: itemAttachments });
}
