import { Option } from "commander";
import { createStoreOption, formatExamples } from "../flags.ts";
import type { AddCommand } from "../program.ts";

const DECISION_FLAGS = ["yes", "deny", "arguments"];

export const addApproveCommand: AddCommand = (program, signal) => {
  program
    .command("approve")
    .summary("list and decide the tool calls that await approval")
    .description(
      "Asks about each pending call on a terminal, and lists them otherwise. It runs nothing: the original command continues with the decisions.",
    )
    .argument("<path>", "a checkpoint, or the --out directory of a batch")
    .option("--item <id>", "only the calls of this item")
    .option("--call <id>", "only the call with this id")
    .option("--tool <name>", "only the calls of this tool")
    .addOption(new Option("--yes", "approve").conflicts(["deny", "arguments"]))
    .addOption(new Option("--deny [reason]", "deny, and tell the model why").conflicts("arguments"))
    .addOption(new Option("--arguments <json>", "approve with these arguments").conflicts("all"))
    .option("--all", "let the decision apply to several calls")
    .addOption(new Option("--list", "only list, also on a terminal").conflicts(DECISION_FLAGS))
    .addOption(new Option("--json", "only list, as JSON").conflicts(DECISION_FLAGS))
    .addOption(createStoreOption())
    .addHelpText(
      "after",
      formatExamples(
        "anyharness approve refunds",
        'anyharness approve refunds --item 1042 --deny "Already refunded"',
        "anyharness approve refunds --tool send_email --all --yes",
      ),
    )
    .action(async (path, flags) => (await import("../approve-calls.ts")).approveCalls(path, flags, signal));
};
