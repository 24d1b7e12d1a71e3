import { formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addInitCommand: AddCommand = (program) => {
  program
    .command("init")
    .summary("write a working prompt, schema and task module")
    .description("Writes a prompt, a schema, a task module and two sample inputs. Never overwrites a file.")
    .argument("[dir]", "the directory, which is created if needed", ".")
    .addHelpText("after", formatExamples("anyharness init support-triage"))
    .action(async (directory) => (await import("../init/init.ts")).initProject(directory, process.env));
};
