import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { builtinTools, configureLogging, runAgent, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { onTestFinished } from "vitest";
import { runTool } from "../builtin/support.ts";
import { createTempDirectory } from "../support/files.ts";

configureLogging({ level: "silent" });

export const createCall = (name, args = {}) => ({ toolCalls: [{ name, arguments: args }] });
export const createWriteCall = (file_path, content) => createCall("Write", { file_path, content });
export const createBashCall = (command) => createCall("Bash", { command });
export const SUBMIT_CALL = createCall("submit");

export const readText = (directory, path) => readFileSync(join(directory, path), "utf8");

/** Every entry below `directory`, with its mode and its content or link target. */
export function readTree(directory, prefix = "") {
  const entries = readdirSync(join(directory, prefix)).flatMap((name) => {
    const path = join(prefix, name);
    const stats = lstatSync(join(directory, path));
    const mode = stats.mode.toString(8);
    if (stats.isSymbolicLink()) return [[path, `-> ${readlinkSync(join(directory, path))}`]];
    if (stats.isDirectory()) return [[path, mode], ...Object.entries(readTree(directory, path))];
    return [[path, `${mode} ${readFileSync(join(directory, path), "latin1")}`]];
  });
  return Object.fromEntries(entries);
}

/** A `Sandbox` whose commands are the functions in `handlers`. Any other command succeeds. */
export function createMockSandbox(handlers = {}) {
  const commands = [];
  return {
    commands,
    async runCommand(request) {
      commands.push(request.command);
      return { exitCode: (await handlers[request.command]?.(request)) ?? 0 };
    },
  };
}

/** Each function calls the tool of its name through `runTool`. */
export function createWriteTools(cwd, options = {}) {
  const tools = builtinTools({ cwd, write: true, ...options });
  const toolsByName = new Map(tools.map((builtinTool) => [builtinTool.name, builtinTool]));
  const runNamedTool = (name, args) => runTool(toolsByName.get(name), args);
  return {
    read: (file_path) => runNamedTool("Read", { file_path }),
    write: (file_path, content) => runNamedTool("Write", { file_path, content }),
    edit: (file_path, old_string, new_string, input = {}) =>
      runNamedTool("Edit", { file_path, old_string, new_string, ...input }),
    bash: (command, input = {}) => runNamedTool("Bash", { command, ...input }),
  };
}

export const submitTool = tool({
  name: "submit",
  description: "Finish.",
  input: { type: "object" },
  run: () => "accepted",
});

/** Collects the warnings that are logged until the end of the current test. */
export function captureWarnings() {
  const warnings = [];
  configureLogging({ level: "warning", stream: { write: (line) => warnings.push(line) } });
  onTestFinished(() => configureLogging({ level: "silent" }));
  return warnings;
}

/** A workspace with a checkpoint outside it. `run` resolves to the result, with the tool results that the model saw. */
export function createWritingRun(files, defaults = {}) {
  const cwd = createTempDirectory(files);
  const checkpoint = join(createTempDirectory(), "run.jsonl");
  async function run(script, options = {}) {
    const toolResults = [];
    const onEvent = (event) => event.type === "tool_finished" && toolResults.push(event.result.content);
    const task = {
      prompt: "Change the files.",
      tools: [submitTool],
      submitTool: "submit",
      cwd,
      write: true,
      checkpoint,
    };
    const result = await runAgent({ ...task, llm: new ScriptedLLM(script), onEvent, ...defaults, ...options });
    return { ...result, toolResults };
  }
  return { cwd, checkpoint, run };
}
