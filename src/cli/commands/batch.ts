import { InvalidArgumentError, Option } from "commander";
import { BATCH_TIERS, type Shard } from "../../batch/options.ts";
import {
  appendValue,
  createAllowPathOption,
  createDenyPathOption,
  createMaxCostOption,
  createRedoOption,
  createStoreOption,
  formatExamples,
  parsePositiveInteger,
} from "../flags.ts";
import type { AddCommand } from "../program.ts";
import { addTaskFlags } from "../task-flags.ts";

export const TASK_HELP = "a .ts, .js or .mjs module whose default export maps an item to runAgent's options";
export const VERBOSE_HELP = "also log each run's tool calls and waits";

function parseShard(text: string): Shard {
  const [index = 0, count = 0] =
    text
      .match(/^(\d{1,9})\/(\d{1,9})$/)
      ?.slice(1)
      .map(Number) ?? [];
  if (index < count) return { index, count };
  throw new InvalidArgumentError("Expected I/N, with I from 0 to N-1: three shards are 0/3, 1/3 and 2/3.");
}

export const addBatchCommand: AddCommand = (program, signal) => {
  const command = program
    .command("batch")
    .summary("run a task for each file of a directory, or each item of a file")
    .usage("[options] [task] <items>")
    .description(
      "Runs a task for each item, and writes DIR/results.jsonl. The same command again skips what is done, and continues what was interrupted or has failed.",
    )
    .argument("<task>", `${TASK_HELP}; omit it with --prompt-file`)
    .argument("[items...]", "a directory, a glob in quotes, or a JSON Lines, JSON, CSV, TSV or XLSX file")
    .requiredOption("--out <dir>", "the directory for checkpoints and results")
    .option("--prompt-file <file>", "the prompt, in place of a task; {{column}} is filled from each item")
    .option("--schema <file>", 'a JSON Schema that each answer must fit (default: { "answer": string })');
  addTaskFlags(command, "add this file to each request; {{column}} is filled in");
  command
    .option("--dry-run", "send nothing: print what would run, the first prompt and the estimated cost")
    .option("--limit <n>", "run only the first n items, and project the cost of the rest", parsePositiveInteger)
    .option("--only <id>", "run only this item, again with --redo all; repeatable", appendValue)
    .option("--concurrency <n>", "runs at once; with --temporal, over all workers", parsePositiveInteger, 8)
    .option(
      "--max-turns <n>",
      "model calls allowed over each item's life, in place of the task's",
      parsePositiveInteger,
    )
    .addOption(
      createRedoOption("for finished items that changed: run them again (changed), or keep their answers (none)"),
    )
    .addOption(
      new Option(
        "--tier <tier>",
        "half price: the vendor's flex tier, or its Batch API with one round for each turn",
      ).choices(BATCH_TIERS),
    )
    .addOption(createMaxCostOption())
    .addOption(createStoreOption("keep everything but results.jsonl in this postgres:// database"))
    .addOption(createAllowPathOption())
    .addOption(createDenyPathOption())
    .option("--shard <i/n>", "run only this part of the items, from 0/N", parseShard)
    .option("--temporal <address>", "have the workers on this Temporal server do the runs")
    .option("--verbose", VERBOSE_HELP)
    .addHelpText(
      "after",
      formatExamples(
        "anyharness batch invoices/ --prompt-file extract.md --schema invoice.json --out out --dry-run",
        "anyharness batch task.ts papers.csv --out runs/papers --concurrency 32",
        "anyharness batch task.ts papers.csv --out /shared/papers --shard $SLURM_ARRAY_TASK_ID/10",
      ),
    )
    .action(async (firstArgument, otherArguments, flags) =>
      (await import("../batch/batch.ts")).runBatchCommand([firstArgument, ...otherArguments], flags, signal),
    );
};
