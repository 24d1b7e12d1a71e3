import { limitHeapGrowth } from "../../batch/heap-growth.ts";
import { runLocally } from "../../batch/local.ts";
import type { BatchOptions, BatchSummary, BatchTier, Shard } from "../../batch/options.ts";
import { describeChanges } from "../../batch/redo-policy.ts";
import { dryRunBatch } from "../../batch/run-batch.ts";
import { captureStrayErrors } from "../../batch/stray-errors.ts";
import { formatUsd } from "../../batch/tables/format.ts";
import { applyOverrides, type TaskOverrides } from "../../batch/task-options.ts";
import { ConfigurationError, getErrorMessage } from "../../core/errors.ts";
import { escapeControlCharacters, formatCount } from "../../core/text.ts";
import { configureLogging, setLogFilter } from "../../run/logging.ts";
import type { RedoMode } from "../../run/options.ts";
import { EXIT_CODES, exitWithFailure } from "../failure.ts";
import type { PathFlags } from "../flags.ts";
import { formatCommand } from "../format-command.ts";
import { openStore } from "../store.ts";
import { printStderr, printStdout } from "../terminal.ts";
import { printDryRun } from "./dry-run.ts";
import { ProgressDisplay } from "./progress-display.ts";
import { loadPromptTask, type PromptFlags, parseBatchArguments } from "./prompt-task.ts";
import { loadTask } from "./task-module.ts";

/** Without --verbose, only these events are logged, so that the progress stays visible. The checkpoints have all events. */
const DEFAULT_LOG_EVENTS = ["tool_slow", "stray_error", "files_skipped", "batch_job"];

type Flags = PathFlags &
  PromptFlags & {
    dryRun?: boolean;
    limit?: number;
    only?: string[];
    out: string;
    concurrency: number;
    maxTurns?: number;
    maxCost?: number;
    store?: string;
    redo?: RedoMode;
    shard?: Shard;
    tier?: BatchTier;
    temporal?: string;
    verbose?: boolean;
  };

export async function runBatchCommand(args: string[], flags: Flags, signal: AbortSignal): Promise<void> {
  const { taskFile, items } = parseBatchArguments(args, flags);
  const { out, concurrency, redo, shard, tier, temporal, verbose } = flags;
  const display = new ProgressDisplay();
  configureLogging({ stream: { write: (line) => display.printLine(line.trimEnd()) } });
  if (!verbose) setLogFilter(({ event }) => DEFAULT_LOG_EVENTS.includes(event));
  const overrides: TaskOverrides = { maxTurns: flags.maxTurns, allowPaths: flags.allowPath, denyPaths: flags.denyPath };
  if (tier === "flex") overrides.tier = tier;
  const baseTask = await (taskFile === undefined ? loadPromptTask(items, flags, signal) : loadTask(taskFile, signal));
  const task = applyOverrides(baseTask, overrides);
  captureStrayErrors(exitWithFailure);
  limitHeapGrowth(concurrency);
  const { onProgress, onResult } = display;
  const options: BatchOptions<unknown> = {
    items,
    exclude: [taskFile, flags.promptFile, flags.schema, flags.checkFile, flags.attach].flatMap((path) => path ?? []),
    only: flags.only,
    limit: flags.limit,
    task,
    out,
    store: await openStore(flags.store),
    maxCostUsd: flags.maxCost,
    concurrency,
    redo,
    shard,
    tier,
    signal,
    onProgress,
    onResult,
  };

  if (flags.dryRun) return printDryRun(await dryRunBatch(options));

  async function runRemotely(address: string): Promise<BatchSummary> {
    if (taskFile === undefined)
      throw new ConfigurationError("--temporal needs a task module for its workers to load, received --prompt-file");
    const { runOnTemporal } = await import("../../batch/temporal/remote.ts");
    const { resolveTemporalTarget } = await import("../../batch/temporal/target.ts");
    const workerCommand = formatCommand(["worker", taskFile, "--temporal", address], flags);
    return runOnTemporal(options, {
      target: resolveTemporalTarget(taskFile, address),
      overrides,
      onNoWorker: () => printStderr(`No worker has this version of the task yet. Start one: ${workerCommand}`),
      onOutage: () => display.printLine(`Temporal at ${address} is unavailable. Retrying until it responds.`),
    });
  }

  // The message about a signal must not be printed on the line of the bar.
  signal.addEventListener("abort", () => display.clear());
  const summary = await (temporal === undefined ? runLocally(options) : runRemotely(temporal)).catch((error) => {
    display.end(getErrorMessage(error));
    throw error;
  });
  display.end();
  printSummary(summary, items);
  printNextSteps(summary, flags);
  process.exitCode = selectExitCode(summary);
  printStdout(escapeControlCharacters(summary.results));
}

function printSummary(summary: BatchSummary, itemsPath: string): void {
  const { changed: changes, stale: staleCount, repeats: duplicateCount, removed: removedCount } = summary;
  const { missing: missingCount, kept: retainedCount, omitted: omittedCount = 0, projectedCostUsd } = summary;
  const models = Object.entries(summary.models);
  for (const [model, { items, costUsd }] of models.length > 1 ? models : []) {
    printStderr(`${model}: ${formatCount(items, "item")}, ${costUsd === undefined ? "no price" : formatUsd(costUsd)}`);
  }
  if (changes.count > 0) printStderr(`${describeChanges(changes)}.`);
  if (duplicateCount > 0) printStderr(`${formatCount(duplicateCount, "duplicate item")} needed no further run.`);
  if (removedCount > 0) {
    printStderr(
      `Removed ${formatCount(removedCount, "result")} of items no longer in ${itemsPath}. Checkpoints are kept.`,
    );
  }
  if (omittedCount > 0) {
    const cost = projectedCostUsd === undefined ? "unknown" : `about ${formatUsd(projectedCostUsd)}`;
    printStderr(`Projected cost of the remaining ${formatCount(omittedCount, "item")}: ${cost}.`);
  } else if (missingCount > 0) {
    printStderr(
      `The results lack ${formatCount(missingCount, "item")}. Their shards are unfinished, or had other input.`,
    );
  }
  if (retainedCount > 0)
    printStderr(`${formatCount(retainedCount, "failed item")} kept the answer of an earlier pass.`);
  if (staleCount > 0) printStderr(`The results have ${formatCount(staleCount, "answer")} marked stale.`);
}

function printNextSteps(
  { failed, awaitingApproval, unfinished, costCap }: BatchSummary,
  { out, store, shard }: Flags,
): void {
  if (failed > 0)
    printStderr(`The same command resumes the failed items. For details: ${formatCommand(["report", out], { store })}`);
  if (awaitingApproval > 0) {
    printStderr(
      `${formatCount(awaitingApproval, "item")} awaiting approval. Decide, then repeat this command: ${formatCommand(["approve", out], { store })}`,
    );
  }
  if (!costCap) return;
  const limit = `${shard && shard.count > 1 ? "this shard's share of " : ""}--max-cost (${formatUsd(costCap.limitUsd)})`;
  printStderr(
    `Stopped at ${limit}, with ${formatUsd(costCap.spentUsd)} spent over all passes and ${formatCount(unfinished, "item")} unfinished. A higher --max-cost continues.`,
  );
}

function selectExitCode({ costCap, failed, awaitingApproval }: BatchSummary): number {
  if (costCap) return EXIT_CODES.costCap;
  if (failed > 0) return EXIT_CODES.failed;
  return awaitingApproval > 0 ? EXIT_CODES.awaitingApproval : EXIT_CODES.ok;
}
