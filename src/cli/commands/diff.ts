import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addDiffCommand: AddCommand = (program) => {
  program
    .command("diff")
    .summary("print the patch of a run that changed files")
    .description("Prints what a run with --write has changed, as a patch that git apply accepts.")
    .argument("<checkpoint>", "the run's checkpoint")
    .addOption(createStoreOption())
    .addHelpText("after", formatExamples("anyharness diff fix.jsonl"))
    .action(async (checkpoint, flags) => (await import("../run-changes.ts")).printPatch(checkpoint, flags));
};
