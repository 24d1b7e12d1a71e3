import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addRunsCommand: AddCommand = (program) => {
  const runsCommand = program
    .command("runs")
    .summary("list or delete the runs and batches in a store")
    .addHelpText("after", formatExamples("anyharness runs list --store postgres://db.internal/agents"));
  runsCommand
    .command("list")
    .description("Prints the type and the name of each run and batch.")
    .addOption(createStoreOption("the store's postgres:// URL").makeOptionMandatory())
    .action(async ({ store }) => (await import("../stored-runs.ts")).printStoredRuns(store));
  runsCommand
    .command("delete")
    .description("Deletes checkpoints, or batches with all their checkpoints. One that is running is refused.")
    .argument("<names...>", "names that `runs list` prints")
    .addOption(createStoreOption("the store's postgres:// URL").makeOptionMandatory())
    .action(async (names, { store }) => (await import("../stored-runs.ts")).deleteStoredRuns(store, names));
};
