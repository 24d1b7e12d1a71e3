// Reads the request of each wire as a list of prompt blocks with their cache breakpoints.

const toParts = (content) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []));
const joinText = (content) =>
  toParts(content)
    .map(({ text }) => text)
    .join("");

export const formatTool = (name, description, schema) => JSON.stringify({ name, description, schema });
export const formatCall = (name, input) => name + (typeof input === "string" ? input : JSON.stringify(input));

const createBlock = (role, text, ttl, isSearchable = true) => ({ key: `${role}:${text}`, text, ttl, isSearchable });

/** Parameters whose change invalidates the blocks after them. They cost no tokens. */
const createParameterBlock = (...values) => ({ key: JSON.stringify(values), text: "", isSearchable: false });

function readAnthropicRequest(body) {
  const getTtl = ({ cache_control: breakpoint }) => breakpoint && (breakpoint.ttl ?? "5m");
  const formatPart = (part) =>
    part.type === "tool_use" ? formatCall(part.name, part.input) : (part.text ?? joinText(part.content));
  const tools = body.tools ?? [];
  const blocks = [
    ...tools.map((tool) =>
      createBlock("tool", formatTool(tool.name, tool.description, tool.input_schema), getTtl(tool)),
    ),
    ...toParts(body.system).map((part) => {
      const block = createBlock("system", part.text, getTtl(part));
      // Assumption: this block of Claude Code's, which differs for each task, is not part of the cache key.
      return part.text.startsWith("x-anthropic-billing-header") ? { ...block, key: "" } : block;
    }),
    createParameterBlock(body.tool_choice?.type ?? "auto", body.thinking?.type, body.output_config),
    ...body.messages.flatMap(({ role, content }) =>
      toParts(content).map((part) => createBlock(role, formatPart(part), getTtl(part))),
    ),
  ];
  blocks.at(-1).ttl ??= getTtl(body);
  return { blocks, toolNames: tools.map(({ name }) => name), isRenewal: body.max_tokens === 0 };
}

function readOpenAIMessage(message) {
  const role = message.role ?? message.type;
  if (message.type === "function_call") return [createBlock(role, formatCall(message.name, message.arguments))];
  const parts = toParts(message.content ?? message.output);
  const calls = (message.tool_calls ?? []).map((call) => formatCall(call.function.name, call.function.arguments));
  return [
    ...parts.map(({ text, prompt_cache_breakpoint: breakpoint }, index) =>
      createBlock(role, text, breakpoint && (breakpoint.ttl ?? "30m"), index === parts.length - 1),
    ),
    ...calls.map((text) => createBlock(role, text)),
  ];
}

/** Responses and Chat Completions, on GPT-5.6 and later. */
function readOpenAIRequest(body) {
  const tools = (body.tools ?? []).map((tool) => tool.function ?? tool);
  const blocks = [
    createParameterBlock(body.parallel_tool_calls, body.reasoning, body.text, body.prompt_cache_key),
    ...tools.map((tool) => createBlock("tool", formatTool(tool.name, tool.description, tool.parameters))),
    ...(body.instructions ? [createBlock("system", body.instructions)] : []),
    ...(body.input ?? body.messages).flatMap(readOpenAIMessage),
  ];
  const { mode, prewarm } = body.prompt_cache_options ?? {};
  if (mode !== "explicit") blocks.at(-1).ttl ??= "30m";
  return { blocks, toolNames: tools.map(({ name }) => name), isRenewal: prewarm === true };
}

export const readRequest = (wire, body) => (wire === "anthropic" ? readAnthropicRequest : readOpenAIRequest)(body);
