import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addReportCommand: AddCommand = (program, signal) => {
  program
    .command("report")
    .summary("make an HTML page of a run or a batch")
    .description("Writes a checkpoint or a batch directory as one HTML file, and prints the file's path.")
    .argument("<path>", "a checkpoint, or the --out directory of a batch")
    .option(
      "-o, --output <file>",
      "where to write, or - for standard output (default: beside the checkpoint, or in the directory)",
    )
    .addOption(createStoreOption())
    .addHelpText(
      "after",
      formatExamples("anyharness report runs/left-pad.jsonl", "anyharness report out -o report.html"),
    )
    .action(async (path, flags) => (await import("../write-report.ts")).writeReport(path, flags, signal));
};
