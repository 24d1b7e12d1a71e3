import {
  appendValue,
  createAllowPathOption,
  createDenyPathOption,
  createMaxCostOption,
  createRedoOption,
  createStoreOption,
  formatExamples,
  parsePositiveInteger,
} from "../flags.ts";
import type { AddCommand } from "../program.ts";
import { addTaskFlags } from "../task-flags.ts";

export const addRunCommand: AddCommand = (program, signal) => {
  const command = program
    .command("run")
    .summary("run one task, and print its answer")
    .description("Runs one task, and prints the accepted answer as JSON.")
    .argument("[prompt...]", "the task, in quotes")
    .usage("[options] <prompt>")
    .option("--prompt-file <file>", "read the prompt from this file")
    .option("--cwd <dir>", "the directory that the model may read; without it, it sees no files")
    .addOption(createAllowPathOption())
    .addOption(createDenyPathOption())
    .option("--write", "let the model change files in --cwd, and run commands in a sandbox")
    .option("--check <command>", "accept an answer only if this command succeeds in the sandbox")
    .option("--protect <glob>", "make matching paths read-only; repeatable", appendValue)
    .option("--network", "give commands the host's network")
    .option("--mount <path>", "let commands read this path; repeatable", appendValue)
    .option("--mount-writable <path>", "let commands change this path, without snapshots; repeatable", appendValue)
    .option("--env <name[=value]>", "set a variable for commands; repeatable", appendValue)
    .option("--schema <file>", 'a JSON Schema that the answer must fit (default: { "answer": string })')
    .option("--tools <module>", "a .ts, .js or .mjs module whose default export is an array of further tools");
  addTaskFlags(command, "put this document or image in the first request");
  command
    .option("--checkpoint <file>", "save progress here; the same command then resumes")
    .addOption(createStoreOption("keep the checkpoint in this postgres:// database, with --checkpoint as its key"))
    .addOption(
      createRedoOption("if the checkpoint is changed or stale: start again (changed), or keep its answer (none)"),
    )
    .option("--max-turns <n>", "model calls allowed over the task's life (default: 30)", parsePositiveInteger)
    .addOption(createMaxCostOption())
    .addHelpText(
      "after",
      formatExamples(
        'anyharness run "Which licence does this use?" --cwd . --model anthropic/claude-sonnet-5',
        'anyharness run "Fix the failing test" --cwd repo --write --check "npm test" --checkpoint fix.jsonl',
      ),
    )
    .action(async (prompt, flags) => (await import("../run-prompt.ts")).runPrompt(prompt, flags, signal));
};
