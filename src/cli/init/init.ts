import { lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ConfigurationError, getErrorMessage, tryOrUndefined } from "../../core/errors.ts";
import { type Env, readEnvVariable } from "../../core/options.ts";
import { escapeControlCharacters } from "../../core/text.ts";
import { suggestModels } from "../../run/default-model.ts";
import { formatCommand } from "../format-command.ts";
import { printStdout } from "../terminal.ts";
import { STARTER_COMMANDS, STARTER_FILES } from "./starter-files.ts";

/** Writes the starter files to `directory`, or none of them if one exists, and prints the commands that run them. */
export function initProject(directory: string, env: Env): void {
  const files = Object.entries(STARTER_FILES).map(([name, content]) => ({ path: join(directory, name), content }));
  // `lstat` also finds a dangling symbolic link.
  const existingPaths = files.map(({ path }) => path).filter((path) => tryOrUndefined(() => lstatSync(path)));
  if (existingPaths.length > 0) {
    throw new ConfigurationError(
      `init does not overwrite ${existingPaths.join(", ")}, and wrote nothing. Give a new directory: ${formatCommand(["init", "DIR"])}`,
    );
  }
  try {
    for (const { path } of files) mkdirSync(dirname(path), { recursive: true });
    for (const { path, content } of files) writeFileSync(path, content, { flag: "wx" });
  } catch (cause) {
    const message = `init needs a writable directory, received ${JSON.stringify(directory)}: ${getErrorMessage(cause)}`;
    throw new ConfigurationError(message, { cause });
  }

  for (const { path } of files) printStdout(`Wrote ${escapeControlCharacters(path)}`);
  printStdout(`\nNext${resolve(directory) === process.cwd() ? "" : `, in ${escapeControlCharacters(directory)}`}:`);
  const commands = [...listSetupCommands(env), ...STARTER_COMMANDS.map((line) => formatCommand(line.split(" ")))];
  for (const command of commands) printStdout(`  ${command}`);
}

/** The shell commands that select a model, unless `env` already names one. */
function listSetupCommands(env: Env): string[] {
  if (readEnvVariable(env, "MODEL") || readEnvVariable(env, "AGENT_MODEL_POOL")) return [];
  const [suggestion] = suggestModels(env);
  if (suggestion) return [`export MODEL=${suggestion.model}`];
  return [
    `export MODEL=openai/gpt-6-luna OPENAI_API_KEY=YOUR_KEY  # ${formatCommand(["doctor"])} lists the other vendors`,
  ];
}
