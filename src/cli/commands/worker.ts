import { createStoreOption, formatExamples, parsePositiveInteger } from "../flags.ts";
import type { AddCommand } from "../program.ts";
import { TASK_HELP, VERBOSE_HELP } from "./batch.ts";

export const addWorkerCommand: AddCommand = (program, signal) => {
  program
    .command("worker")
    .summary("serve batches from this machine, through Temporal")
    .description("Does the runs of every `batch --temporal` that has the same task file, with this machine's keys.")
    .argument("<task>", TASK_HELP)
    .requiredOption("--temporal <address>", "the Temporal server, as host:port")
    .option("--concurrency <n>", "runs at once on this worker", parsePositiveInteger, 8)
    .addOption(createStoreOption("the postgres:// URL of the batches that have a --store"))
    .option("--verbose", VERBOSE_HELP)
    .addHelpText("after", formatExamples("anyharness worker task.ts --temporal localhost:7233"))
    .action(async (task, flags) => (await import("../batch/worker.ts")).runWorker(task, flags, signal));
};
