// The definitions of Write, Edit and Bash, and the check. The descriptions are sent with every request.
import type { JsonSchema } from "../../core/json.ts";
import type { ReadInput } from "../../workspace/query.ts";
import type { LazyWorkspace } from "../../workspace/write/lazy-workspace.ts";
import type { EditInput, WriteInput } from "../../workspace/write/options.ts";
import type { CommandContext, WritableWorkspace } from "../../workspace/write/writable-workspace.ts";
import { DEFAULT_TIMEOUT_MS } from "../timeout.ts";
import type { AnyTool, McpResult } from "../tool.ts";

const DEFAULT_COMMAND_TIMEOUT_MS = 120_000;
const MAX_COMMAND_TIMEOUT_MS = 600_000;
const DEFAULT_CHECK_TIMEOUT_MS = 600_000;

type WriteToolDefinition<Input> = {
  name: string;
  description: string;
  required: (keyof Input)[];
  properties: Partial<Record<keyof Input, JsonSchema>>;
  run(workspace: WritableWorkspace, input: Input, context: CommandContext): Promise<string | McpResult>;
};

function defineWriteTool<Input>({ name, description, required, properties, run }: WriteToolDefinition<Input>) {
  const schema = { type: "object", properties, required, additionalProperties: false };
  return (workspace: LazyWorkspace): AnyTool<unknown, unknown> => ({
    name,
    description,
    input: schema,
    inputSchema: schema,
    readOnly: false,
    workspace,
    run: async (input: Input, context) => run(await workspace.load(), input, context),
  });
}

const createErrorResult = (text: string): McpResult => ({ content: [{ type: "text", text }], isError: true });

const FILE_PATH_SCHEMA = { type: "string", description: "Relative to the working directory." };

const WRITE_TOOL_FACTORIES = [
  defineWriteTool<WriteInput>({
    name: "Write",
    description: "Create or replace a file, with any missing directories. To change part of a file, use Edit.",
    required: ["file_path", "content"],
    properties: { file_path: FILE_PATH_SCHEMA, content: { type: "string" } },
    run: (workspace, input, { signal }) => workspace.writeFile(input, signal),
  }),

  defineWriteTool<EditInput>({
    name: "Edit",
    description: "Replace text in a file. old_string must match exactly, and only once unless replace_all is set.",
    required: ["file_path", "old_string", "new_string"],
    properties: {
      file_path: FILE_PATH_SCHEMA,
      old_string: { type: "string" },
      new_string: { type: "string" },
      replace_all: { type: "boolean" },
    },
    run: (workspace, input, { signal }) => workspace.editFile(input, signal),
  }),

  defineWriteTool<{ command: string; timeout?: number; description?: string }>({
    name: "Bash",
    description:
      "Run a Bash command in a sandbox. Each call starts in the working directory, and only changes to files there " +
      "persist: /tmp, variables and background processes do not. .git is read-only, and credential files appear " +
      "empty. The network is normally unavailable. The middle of a long output is omitted.",
    required: ["command"],
    properties: {
      command: { type: "string" },
      timeout: {
        type: "number",
        description: `Milliseconds. Default ${DEFAULT_COMMAND_TIMEOUT_MS}, at most ${MAX_COMMAND_TIMEOUT_MS}.`,
      },
      // Models often send this parameter, and a validation error would cost a turn.
      description: { type: "string" },
    },
    async run(workspace, { command, timeout = 0 }, context) {
      const timeoutMs = timeout > 0 ? Math.min(timeout, MAX_COMMAND_TIMEOUT_MS) : DEFAULT_COMMAND_TIMEOUT_MS;
      const { output, failure } = await workspace.runCommand(command, timeoutMs, context);
      return failure ? createErrorResult(`${failure}\n${output}`) : output || "(no output)";
    },
  }),
];

export const createWriteTools = (workspace: LazyWorkspace) =>
  WRITE_TOOL_FACTORIES.map((createTool) => createTool(workspace));

/** Returns a `Read` that records the version of each file, so that `Write` can detect a later change. */
export function trackReads(readTool: AnyTool<unknown, unknown>, workspace: LazyWorkspace): AnyTool<unknown, unknown> {
  return {
    ...readTool,
    async run(input: ReadInput, context) {
      (await workspace.load()).recordRead(input.file_path);
      return readTool.run(input as never, context);
    },
  };
}

/** Returns a submit tool that runs `command` first, and calls the handler only if the command succeeds. */
export function addCheck(
  submitTool: AnyTool,
  workspace: LazyWorkspace,
  command: string,
  timeoutMs = DEFAULT_CHECK_TIMEOUT_MS,
): AnyTool {
  const { readOnly, resumable, description } = submitTool;
  const { writable } = workspace.options;
  const handlerTimeoutMs = submitTool.timeoutMs ?? (resumable ? Infinity : DEFAULT_TIMEOUT_MS);
  return {
    ...submitTool,
    description: `${description}\nIt is accepted only if this command succeeds: ${command}`,
    readOnly: readOnly && !writable,
    // Once the check has been rolled back, the call is as safe to repeat as its handler.
    resumable: resumable || (readOnly && writable),
    timeoutMs: timeoutMs + handlerTimeoutMs,
    workspace,
    async run(input, context) {
      const { output, failure } = await (await workspace.load()).runCommand(command, timeoutMs, context, true);
      if (!failure) return submitTool.run(input, context);
      return createErrorResult(`Not accepted, because the check \`${command}\` failed. ${failure}\n${output}`);
    },
  };
}
