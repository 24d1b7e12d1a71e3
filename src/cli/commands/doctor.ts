import { createHarnessOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

export const addDoctorCommand: AddCommand = (program, signal) => {
  program
    .command("doctor")
    .summary("check which harnesses and keys are ready")
    .description(
      "Shows the installed harnesses, the keys that are set and what a run would use. Sends nothing without --live.",
    )
    .option("--live", "send one small, billed tool-calling request to each candidate; exits 1 if one fails")
    .addOption(createHarnessOption("the agent runtime to check, as for run"))
    .option("--model <vendor/id>", "the model to check, as for run")
    .addHelpText(
      "after",
      formatExamples("anyharness doctor", "anyharness doctor --live --model anthropic/claude-sonnet-5"),
    )
    .action(async (flags) => (await import("../doctor.ts")).runDoctor(flags, process.env, signal));
};
