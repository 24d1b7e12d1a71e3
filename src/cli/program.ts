import { type Command, CommanderError } from "commander";
import { configureLogging } from "../run/logging.ts";
import { setActiveCommand } from "./error-hints.ts";
import { EXIT_CODES, reportFailure } from "./failure.ts";
import { formatCommand } from "./format-command.ts";
import { createShutdownSignal } from "./signals.ts";
import { escapeLines, flushStreams, handleStreamErrors } from "./terminal.ts";

/**
 * Adds one command to `program`. Its action throws to fail, or sets `process.exitCode`; the process ends when the action
 * does. `signal` aborts on SIGINT and SIGTERM.
 */
export type AddCommand = (program: Command, signal: AbortSignal) => void;

/** A usage error of `command`, or of one of its subcommands, then ends with the command line that prints its help. */
function addHelpHint(command: Command, parentNames: readonly string[]): void {
  const names = [...parentNames, command.name()];
  command.showHelpAfterError(`For help: ${formatCommand([...names, "--help"])}`);
  for (const subcommand of command.commands) addHelpHint(subcommand, names);
}

/** Runs the command in `process.argv`, then exits the process. */
export async function runProgram(program: Command, commands: readonly AddCommand[]): Promise<never> {
  handleStreamErrors();
  configureLogging({ stream: process.stderr });
  const signal = createShutdownSignal();
  program.exitOverride().configureOutput({
    outputError: (text, write) => write(escapeLines(text.replace(/^error:/, "anyharness:"))),
  });
  program.hook("preAction", (_program, command) => setActiveCommand(command));
  for (const addCommand of commands) addCommand(program, signal);
  for (const command of program.commands) addHelpHint(command, []);

  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError)
      process.exitCode = error.exitCode === 0 ? EXIT_CODES.ok : EXIT_CODES.usageError;
    else if (!signal.aborted) process.exitCode = reportFailure(error);
  }
  await flushStreams();
  // Exit explicitly: a task module may have left a socket or a timer open.
  process.exit(signal.aborted ? signal.reason.exitCode : process.exitCode);
}
