import { Option } from "commander";
import { ConfigurationError } from "../../core/errors.ts";
import { createHarnessOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addDemoCommand: AddCommand = (program, signal) => {
  program
    .command("demo")
    .summary("watch an agent work, with no key")
    .description(
      "An agent finds a directory's licence, or with --extract turns invoices into a table. The model is a script, so no key or network is needed.",
    )
    .argument("[dir]", "the directory to search", ".")
    .addOption(createHarnessOption("the agent runtime").default("native"))
    .addOption(new Option("--extract", "extract a checked table from generated documents").conflicts("harness"))
    .option("--model <vendor/id>", "use a real model, which is sent what it reads")
    .addHelpText(
      "after",
      formatExamples("anyharness demo --extract", "anyharness demo ./vendor/left-pad --harness claude"),
    )
    .action(async (directory, flags) => {
      if (!flags.extract) return (await import("../demo/demo.ts")).runDemo(directory, flags, signal);
      if (directory !== ".")
        throw new ConfigurationError(`--extract generates its own documents, received the directory ${directory}`);
      return (await import("../demo/extraction/demo.ts")).runExtractionDemo(flags, signal);
    });
};
