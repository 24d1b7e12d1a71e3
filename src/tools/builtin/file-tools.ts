// The definitions of Read, Glob and Grep. The descriptions are sent with every request. The implementation loads on first use.
import type { JsonSchema } from "../../core/json.ts";
import { waitForFreeDescriptors } from "../../workspace/descriptor-limit.ts";
import type { EvidenceRecorder } from "../../workspace/evidence.ts";
import type { GlobInput, GrepInput, Query, ReadInput, WorkspaceOptions } from "../../workspace/query.ts";
import type { AnyTool, ToolContext } from "../tool.ts";

type FileToolDefinition<Input> = {
  name: Query["tool"];
  description: string;
  required: (keyof Input)[];
  properties: Record<keyof Input, JsonSchema>;
};

let queryModule: Promise<typeof import("../../workspace/run-query.ts")> | undefined;

const TOOL_DIRECTORY = Symbol("directory");
type FileTool = AnyTool<unknown, unknown> & { [TOOL_DIRECTORY]?: string };

/** Returns the directory of the first file tool among `tools`. */
export function findToolDirectory(tools: readonly AnyTool[]): string | undefined {
  return tools.find((tool): tool is FileTool => TOOL_DIRECTORY in tool)?.[TOOL_DIRECTORY];
}

/** Every run creates its own tools, so this skips the schema checks of `tool()`. */
function defineFileTool<Input>({ name, description, required, properties }: FileToolDefinition<Input>) {
  const schema = { type: "object", properties, required, additionalProperties: false };
  return (options: WorkspaceOptions): FileTool => ({
    [TOOL_DIRECTORY]: options.cwd,

    name,
    description,
    input: schema,
    inputSchema: schema,
    readOnly: true,
    async run(input: Input, context: ToolContext<unknown> & Partial<EvidenceRecorder>) {
      queryModule ??= waitForFreeDescriptors().then(() => import("../../workspace/run-query.ts"));
      const { runQuery } = await queryModule;
      return runQuery(options, { tool: name, input } as Query, context);
    },
  });
}

const createCountSchema = (description: string) => ({ type: "integer", minimum: 0, description });

export const FILE_TOOL_FACTORIES = {
  read: defineFileTool<ReadInput>({
    name: "Read",
    description:
      "Read a text file, document, notebook or image in the working directory. Text comes a page at a time: a page " +
      "that is not the last says how to continue. To find something in a large file, use Grep.",
    required: ["file_path"],
    properties: {
      file_path: { type: "string", description: "Relative to the working directory." },
      offset: createCountSchema("First line, from 1."),
      limit: createCountSchema("Number of lines."),
      pages: { type: "string", description: 'PDF pages or slides, such as "2-5".' },
      byte_offset: createCountSchema("First byte, instead of offset."),
      max_bytes: createCountSchema("Page size: default 8192, at most 32768."),
    },
  }),

  glob: defineFileTool<GlobInput>({
    name: "Glob",
    description:
      'List up to 500 files whose paths match a pattern. "*" stays within one directory, "**" goes to any depth, and ' +
      'a final "/" lists directories. Hidden and git-ignored paths are skipped unless named.',
    required: ["pattern"],
    properties: {
      pattern: { type: "string", description: 'Such as "src/**/*.{ts,md}".' },
      path: { type: "string", description: "Directory to search. Default: the working directory." },
    },
  }),

  grep: defineFileTool<GrepInput>({
    name: "Grep",
    description:
      'Search files and documents of any size, line by line. Returns up to 500 lines of "path:line:text". Binary ' +
      "files are skipped, and so are hidden and git-ignored paths unless named.",
    required: ["pattern"],
    properties: {
      pattern: { type: "string", description: "JavaScript regular expression, without slashes." },
      path: { type: "string", description: "File or directory. Default: the working directory." },
      glob: { type: "string", description: 'File filter, such as "*.py". "!" negates.' },
      type: { type: "string", description: 'File type, such as "js".' },
      output_mode: {
        type: "string",
        enum: ["content", "files_with_matches", "count"],
        description: "Default: content.",
      },
      head_limit: createCountSchema("Maximum result lines."),
      "-i": { type: "boolean", description: "Ignore case." },
      "-n": { type: "boolean", description: "Line numbers. Default: true." },
      "-A": createCountSchema("Lines after."),
      "-B": createCountSchema("Lines before."),
      "-C": createCountSchema("Lines around."),
    },
  }),
};
