import { Option } from "commander";
import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addCompareCommand: AddCommand = (program, signal) => {
  program
    .command("compare")
    .summary("measure the accuracy and cost of batches")
    .description("Compares the answers of batches with each other, and with expected values.")
    .argument("<out...>", "the --out directories of one or more batches")
    .option("--expected <file>", "a CSV, XLSX or JSONL file with an id column and a column for each field")
    .option("--key <column>", "the column of --expected that identifies the item (default: id)")
    .addOption(new Option("--decimal-separator <character>", "how to read 1,234 in --expected").choices([".", ","]))
    .addOption(new Option("--date-order <order>", "how to read 01/02/2024 in --expected").choices(["dmy", "mdy"]))
    .option("--json", "print one JSON object")
    .option("-o, --output <file>", "also write an HTML page")
    .addOption(createStoreOption())
    .addHelpText(
      "after",
      formatExamples(
        "anyharness compare out --expected labels.csv",
        "anyharness compare out-cheap out-strong --expected labels.csv -o compare.html",
      ),
    )
    .action(async (directories, flags) =>
      (await import("../results/compare.ts")).runComparison(directories, flags, signal),
    );
};
