import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addStatusCommand: AddCommand = (program, signal) => {
  program
    .command("status")
    .summary("show the counts, cost and failures of a batch")
    .description("Shows the counts, the cost and the failures by cause of a batch, which may still be running.")
    .argument("<out>", "the --out directory of a batch")
    .option("--json", "print one JSON object")
    .addOption(createStoreOption())
    .addHelpText("after", formatExamples("anyharness status out", "anyharness status out --json"))
    .action(async (out, flags) => (await import("../results/status.ts")).printStatus(out, flags, signal));
};
