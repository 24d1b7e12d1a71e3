import { accept, builtinTools, type McpResult, runAgent, type ToolContext, tool } from "anyharness";
import { callTool } from "anyharness/testing";
import { z } from "zod";
import { expectType } from "./support.ts";

type Input = { file: string };

const baseDefinition = { description: "", input: z.object({ file: z.string() }) };
const prompt = "";

const plainTool = tool({ ...baseDefinition, name: "plain", run: () => "accepted" });
const acceptingTool = tool({
  ...baseDefinition,
  name: "accepting",
  run: async ({ file }) => accept({ size: file.length }),
});
const mcpAcceptingTool = tool({
  ...baseDefinition,
  name: "mcp_accepting",
  run: ({ file }) => ({ content: [], _submitted: [file] }),
});
const conditionalTool = tool({
  ...baseDefinition,
  name: "conditional",
  run: ({ file }) => (file ? accept(file.length) : "accepted"),
});
const rejectingTool = tool({
  ...baseDefinition,
  name: "rejecting",
  async run({ file }) {
    if (!file) return { content: [{ type: "text", text: "No file" }], isError: true };
    return accept(file.length);
  },
});
const mcpRejectingTool = tool({
  ...baseDefinition,
  name: "mcp_rejecting",
  run: ({ file }) => (file ? { content: [], _submitted: file.length } : { content: [], is_error: true }),
});
const opaqueTool = tool({ ...baseDefinition, name: "opaque", run: (): McpResult => accept(1) });
const tools = [
  plainTool,
  acceptingTool,
  mcpAcceptingTool,
  conditionalTool,
  rejectingTool,
  mcpRejectingTool,
  opaqueTool,
];

expectType((await runAgent({ prompt, tools, submitTool: plainTool })).submitted).is<Input>();
expectType((await runAgent({ prompt, tools, submitTool: "plain" })).submitted).is<Input>();
expectType((await runAgent({ prompt, tools, submitTool: acceptingTool })).submitted).is<{ size: number }>();
expectType((await runAgent({ prompt, tools, submitTool: "accepting" })).submitted).is<{ size: number }>();
expectType((await runAgent({ prompt, tools, submitTool: "mcp_accepting" })).submitted).is<string[]>();
expectType((await runAgent({ prompt, tools, submitTool: "conditional" })).submitted).is<number | Input>();
expectType((await runAgent({ prompt, tools, submitTool: "rejecting" })).submitted).is<number>();
expectType((await runAgent({ prompt, tools, submitTool: "mcp_rejecting" })).submitted).is<number>();
expectType((await runAgent({ prompt, tools, submitTool: "opaque" })).submitted).is<unknown>();
expectType((await callTool(acceptingTool, {})).submitted).is<{ size: number } | undefined>();

// Tools with dynamic names do not widen the type of `submitted`.
const toolsWithBuiltins = [...builtinTools({ cwd: "." }), acceptingTool];
expectType(
  (await runAgent({ prompt, tools: [...builtinTools(), plainTool], submitTool: "plain" })).submitted,
).is<Input>();
expectType((await runAgent({ prompt, tools: toolsWithBuiltins, submitTool: acceptingTool })).submitted).is<{
  size: number;
}>();

// An inline tool, and a tool that submits the state.
const inlineResult = await runAgent({
  prompt,
  tools: [tool({ ...baseDefinition, name: "inline", run: ({ file }) => accept(file) })],
  submitTool: "inline",
});
expectType(inlineResult.submitted).is<string>();
const finishTool = tool({
  ...baseDefinition,
  name: "finish",
  run: (_input, { state }: ToolContext<{ files: string[] }>) => accept(state.files),
});
await runAgent({
  prompt,
  tools: [finishTool],
  submitTool: "finish",
  state: { files: [] },
  onEvent: (event) => event.type === "finished" && expectType(event.result.submitted).is<string[]>(),
});

// @ts-expect-error a misspelt name
runAgent({ prompt, tools, submitTool: "plian" });
// @ts-expect-error a tool that is not in the list
runAgent({ prompt, tools: [plainTool], submitTool: acceptingTool });
// @ts-expect-error a field of the arguments, which `accept` replaced
(await runAgent({ prompt, tools, submitTool: "accepting" })).submitted.file;
