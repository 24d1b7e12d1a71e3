import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addUndoCommand: AddCommand = (program, signal) => {
  program
    .command("undo")
    .summary("restore the files that a run changed")
    .description("Restores the files that a run with --write has changed. Its answer then no longer counts as done.")
    .argument("<checkpoint>", "the run's checkpoint")
    .option("--force", "also restore files that were edited afterwards; a copy of each is kept")
    .option("--cwd <dir>", "the run's directory, if it has moved")
    .addOption(createStoreOption())
    .addHelpText("after", formatExamples("anyharness undo fix.jsonl"))
    .action(async (checkpoint, flags) => (await import("../run-changes.ts")).undoChanges(checkpoint, flags, signal));
};
