import { Text } from "../../core/blocks.ts";
import { serializeJson } from "../json-encoding.ts";
import {
  buildOpenAICacheOptions,
  CACHE_CONTROL,
  CLAUDE_BREAKPOINT,
  encodeContentWithBreakpoint,
  OPENAI_BREAKPOINT,
} from "../prompt-cache/encode-breakpoints.ts";
import { acceptsBreakpoints } from "../prompt-cache/rules.ts";
import type { AssistantPart } from "../replay.ts";
import { isTextOnly } from "../vendors.ts";
import { ChatDecoder } from "./chat-decoder.ts";
import {
  collectResultMedia,
  encodeAsStringOrParts,
  formatInlineDocument,
  formatResultText,
  isPdf,
  replaceImagesWithNote,
  toBlockUrl,
} from "./content.ts";
import { buildBearerHeaders, type InputBlock, type ModelSettings, type PreviousTurn, type Wire } from "./wire.ts";

/** OpenAI's Chat Completions, which most other vendors also implement. */
export const chatWire: Wire = {
  name: "chat",
  callIdPattern: /^[!-~]{1,40}$/,
  toolNamePattern: /^[\w-]{1,64}$/,
  allowsInlineSystem: true,
  requiresFinalUserTurn: ({ vendor }) => vendor.requiresAlternatingTurns === true,
  getCacheStyle,
  optionalParameters: [
    { pattern: /stream_options|include_usage/, path: ["stream_options"] },
    { pattern: /cache_control/, path: ["cache_control"] },
    { pattern: /cache_control|prompt.cach/i, settings: { omitsBreakpoints: true } },
  ],
  getPath: () => "/chat/completions",
  buildHeaders: buildBearerHeaders,
  createDecoder: (context) => new ChatDecoder(context),

  encodeSystem: (text, settings, breakpointOffset) => ({
    role: "system",
    content: encodeContent([Text(text)], settings, breakpointOffset),
  }),

  encodeTurn(turn, settings) {
    if (turn.role === "user")
      return encodeUserMessages(turn.content, turn.previousTurn, settings, turn.breakpointOffset);
    const results = isTextOnly(settings.vendor, settings.model)
      ? turn.results.map(replaceImagesWithNote)
      : turn.results;
    const media = collectResultMedia(results);
    return [
      encodeAssistantMessage(turn.parts, settings),
      ...results.map((result) => ({ role: "tool", tool_call_id: result.call.id, content: formatResultText(result) })),
      ...(media.length > 0 ? encodeUserMessages(media, "results", settings) : []),
    ];
  },

  encodeTool: ({ name, description, inputSchema }) => ({
    type: "function",
    function: { name, description, parameters: inputSchema },
  }),

  buildBody({ system, turns, tools, toolChoice, stream, cachesConversation }, settings) {
    const cacheStyle = cachesConversation === undefined ? undefined : getCacheStyle(settings);
    const { vendor, model, temperature, maxOutputTokens, reasoningEffort } = settings;
    const body = {
      model,
      messages: system ? [system, ...turns] : turns,
      tools,
      tool_choice: toolChoice,
      temperature,
      max_tokens: vendor.usesMaxTokens ? maxOutputTokens : undefined,
      max_completion_tokens: vendor.usesMaxTokens ? undefined : maxOutputTokens,
      cache_control: cacheStyle === "claude" && cachesConversation ? CACHE_CONTROL : undefined,
      prompt_cache_options: cacheStyle === "openai" ? buildOpenAICacheOptions(cachesConversation) : undefined,
      service_tier: settings.tier === "flex" ? "flex" : undefined,
      stream: stream || undefined,
      stream_options: stream && !vendor.rejectsStreamOptions ? { include_usage: true } : undefined,
    };
    if (!reasoningEffort) return body;
    const reasoningFields = vendor.buildReasoningFields?.(reasoningEffort, model);
    return { ...body, ...(reasoningFields ?? { reasoning_effort: reasoningEffort }) };
  },
};

/** Claude caches only a request with cache breakpoints, also behind a gateway. */
function getCacheStyle(settings: ModelSettings): "claude" | "openai" | undefined {
  if (/claude|^~?anthropic\//i.test(settings.model)) return "claude";
  return acceptsBreakpoints(settings) ? "openai" : undefined;
}

function encodeContent(content: InputBlock[], settings: ModelSettings, breakpointOffset = 0): string | object[] {
  const encode = (block: InputBlock) => encodeBlock(block, settings);
  if (breakpointOffset === 0) return encodeAsStringOrParts(content, encode);
  const mark = getCacheStyle(settings) === "claude" ? CLAUDE_BREAKPOINT : OPENAI_BREAKPOINT;
  return encodeContentWithBreakpoint(content, breakpointOffset, mark, encode);
}

function encodeUserMessages(
  content: InputBlock[],
  previousTurn: PreviousTurn,
  settings: ModelSettings,
  breakpointOffset?: number,
): object[] {
  const message = { role: "user", content: encodeContent(content, settings, breakpointOffset) };
  const needsAssistantTurn = previousTurn === "results" && settings.vendor.requiresAlternatingTurns;
  return needsAssistantTurn ? [{ role: "assistant", content: "I have the results." }, message] : [message];
}

function encodeBlock(block: InputBlock, settings: ModelSettings): object {
  if (block.type === "text") return { type: "text", text: block.text };
  if (block.type === "image") return { type: "image_url", image_url: { url: toBlockUrl(block) } };
  if (!isPdf(block)) return { type: "text", text: formatInlineDocument(block, settings) };
  if (settings.vendor.supportsDocumentUrl) return { type: "document_url", document_url: toBlockUrl(block) };
  return { type: "file", file: { filename: block.name ?? "document.pdf", file_data: toBlockUrl(block) } };
}

function encodeAssistantMessage(parts: AssistantPart[], { vendor }: ModelSettings): object {
  const text = parts.map((part) => (part.kind === "text" ? part.text : "")).join("");
  const { thinking, ...reasoning } = parts.find((part) => part.kind === "thinking")?.state ?? {};
  const calls = parts.flatMap((part) => {
    if (part.kind !== "call") return [];
    const { id, name, arguments: input } = part.call;
    return { id, type: "function", function: { name, arguments: serializeJson(input) }, ...part.state };
  });
  const thinkingPart = { type: "thinking", thinking: [{ type: "text", text: thinking }] };
  return {
    role: "assistant",
    content: thinking ? [thinkingPart, ...(text ? [{ type: "text", text }] : [])] : text || null,
    reasoning_content: vendor.needsReasoningContent ? "" : undefined,
    ...reasoning,
    tool_calls: calls.length > 0 ? calls : undefined,
  };
}
