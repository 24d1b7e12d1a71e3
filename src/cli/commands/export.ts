import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addExportCommand: AddCommand = (program, signal) => {
  program
    .command("export")
    .summary("write the results of a batch as a table")
    .description("Writes a row for each item: its input, the fields of its answer, and its status, model and cost.")
    .argument("<out>", "the --out directory of a batch")
    .requiredOption("-o, --output <file>", "a .csv, .xlsx or .jsonl file")
    .option("--explode <field>", "write a row for each element of this list")
    .addOption(createStoreOption())
    .addHelpText(
      "after",
      formatExamples("anyharness export out -o invoices.xlsx", "anyharness export out -o lines.csv --explode lines"),
    )
    .action(async (out, flags) => (await import("../results/export.ts")).runExport(out, flags, signal));
};
