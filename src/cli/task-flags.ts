// The flags that define a task without code, for `run` and `batch`.
import { type Command, InvalidArgumentError } from "commander";
import { ConfigurationError } from "../core/errors.ts";
import { checkValue } from "../core/options.ts";
import type { HarnessName } from "../run/harnesses/index.ts";
import { appendValue, createHarnessOption } from "./flags.ts";

export type TaskFlags = {
  attach?: string[];
  checkFile?: string;
  harness?: HarnessName;
  model?: string;
  pool?: string;
  temperature?: number;
};

function parseTemperature(text: string): number {
  if (/^\d*\.?\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a number of at least 0.");
}

export function addTaskFlags(command: Command, attachHelp: string): void {
  command
    .option("--attach <file>", `${attachHelp}; repeatable`, appendValue)
    .option("--check-file <module>", "its default export gets each answer, and returns a message to reject it")
    .addOption(createHarnessOption("the agent runtime; otherwise $HARNESS, or native for a vendor/id model"))
    .option("--model <vendor/id>", "the model; otherwise $MODEL")
    .option("--pool <models>", "models separated by commas; a task that one fails moves to the next")
    .option("--temperature <t>", "the sampling temperature", parseTemperature);
}

/** Converts `flags` to the options of `runAgent`. */
export async function resolveTaskFlags(flags: TaskFlags, signal: AbortSignal) {
  const { attach: attachments = [], checkFile, harness, model, pool, temperature } = flags;
  const backend = pool === undefined ? { harness, model } : { pool: await createPool(pool, flags) };
  const check =
    checkFile === undefined ? undefined : await (await import("./batch/task-module.ts")).loadCheck(checkFile, signal);
  return { ...backend, attachments, check, temperature };
}

/** An entry is `vendor/id`, which runs on `--harness` or else natively, or `harness:model`. */
async function createPool(spec: string, { harness = "native", model }: TaskFlags) {
  if (model !== undefined) throw new ConfigurationError("Give either --model or --pool, not both");
  const { ModelPool, parseModelPool } = await import("../run/pool.ts");
  const entries = spec.split(",").flatMap((entry) => entry.trim() || []);
  checkValue("--pool", spec, 'models separated by commas, such as "openai/a,anthropic/b"', entries.length > 0);
  const qualifiedEntries = entries.map((entry) => (/^\w+\s*:/.test(entry) ? entry : `${harness}:${entry}`));
  return new ModelPool(parseModelPool(qualifiedEntries.join(",")));
}
