import { Text } from "../../core/blocks.ts";
import { ConfigurationError } from "../../core/errors.ts";
import { addFinalBreakpoint, CACHE_CONTROL, encodeContentWithBreakpoint } from "../prompt-cache/encode-breakpoints.ts";
import type { AssistantPart } from "../replay.ts";
import { AnthropicDecoder } from "./anthropic-decoder.ts";
import {
  CONTINUE_PROMPT,
  collectResultMedia,
  createUnsupportedError,
  decodeDocumentText,
  EMPTY_PLACEHOLDER,
  encodeAsStringOrParts,
  formatResultText,
  isPdf,
  removeBlankBlocks,
} from "./content.ts";
import { buildBearerHeaders, type InputBlock, type ModelSettings, type Wire, type WireToolResult } from "./wire.ts";

const API_VERSION = "2026-10-21";
/** The last API version that accepts `temperature`. It expects the key in `x-api-key`. */
export const LEGACY_API_VERSION = "2023-06-01";
const THINKING_BINDING_BETA = "thinking-binding-controls-2026-08-01";

// These patterns list old models, so that an unknown model is treated as a new one.
const THINKING_BUDGET_MODELS = /claude-(3|(opus|sonnet|haiku)-4([-.][015])?(?![-.]?\d{1,2}\b))/;
const UNBOUND_THINKING_MODELS = /claude-(3|[a-z]+-4|haiku-5[-.]5|[a-z]+-5(?![-.]\d{1,2}\b))/;

/** Anthropic estimates ten minutes for this many tokens, which is its limit for an unstreamed request. */
const MAX_UNSTREAMED_OUTPUT_TOKENS = 21_333;
const MIN_THINKING_BUDGET = 1024;
const THINKING_BUDGETS = new Map(
  Object.entries({ minimal: 1024, low: 2048, medium: 8192, high: 16_384, xhigh: 24_576, max: 32_000 }),
);

/** Anthropic's Messages API. */
export const anthropicWire: Wire = {
  name: "anthropic",
  callIdPattern: /^[\w-]{1,64}$/,
  toolNamePattern: /^[\w-]{1,128}$/,
  allowsInlineSystem: false,
  requiresFinalUserTurn: ({ model }) => model.includes("claude-") && !THINKING_BUDGET_MODELS.test(model),
  requiresStreaming: ({ maxOutputTokens = 0 }) => maxOutputTokens > MAX_UNSTREAMED_OUTPUT_TOKENS,
  getCacheStyle: () => "claude",
  cacheRenewal: { ttlMs: 5 * 60_000, fields: { max_tokens: 0, stream: undefined } },
  optionalParameters: [
    // Some gateways accept cache breakpoints on content blocks, but not at the top level.
    { pattern: /cache_control/, settings: { omitsTopLevelBreakpoint: true } },
    { pattern: /cache_control|prompt caching/i, settings: { omitsBreakpoints: true } },
    { pattern: /\bdisplay\b/, path: ["thinking", "display"] },
    { pattern: /block_binding|thinking-binding|anthropic.beta|beta flag/i, settings: { omitsThinkingBinding: true } },
  ],
  getPath: () => "/v1/messages",
  createDecoder: (context) => new AnthropicDecoder(context),
  validateSettings: (settings) => void buildThinkingFields(settings, false),

  buildHeaders(credentials, settings, customHeaders) {
    const { apiKey, keyVariable } = credentials;
    const version =
      customHeaders["anthropic-version"] ?? (settings.temperature === undefined ? API_VERSION : LEGACY_API_VERSION);
    const publicHeaders: Record<string, string> = { "anthropic-version": version };
    if (bindsThinking(settings)) {
      publicHeaders["anthropic-beta"] = [customHeaders["anthropic-beta"], THINKING_BINDING_BETA]
        .filter(Boolean)
        .join(",");
    }
    const usesApiKeyHeader = apiKey && version === LEGACY_API_VERSION && keyVariable !== "ANTHROPIC_AUTH_TOKEN";
    return {
      publicHeaders,
      secretHeaders: usesApiKeyHeader ? { "x-api-key": apiKey } : buildBearerHeaders(credentials).secretHeaders,
    };
  },

  encodeSystem: (text, settings, breakpointOffset) => encodeContent([Text(text)], settings, breakpointOffset),

  encodeTurn(turn, settings) {
    const createUserMessage = (content: unknown) => ({ role: "user", content });
    if (turn.role === "user")
      return [createUserMessage(encodeContent(turn.content, settings, turn.breakpointOffset) || EMPTY_PLACEHOLDER)];
    const messages: object[] = turn.previousTurn === "start" ? [createUserMessage(CONTINUE_PROMPT)] : [];
    messages.push({ role: "assistant", content: encodeAssistantContent(turn.parts) });
    if (turn.results.length === 0) return messages;
    // An error result may contain only text, so its media follow all the results.
    const media = collectResultMedia(turn.results.filter((result) => result.isError)).map((block) =>
      encodeBlock(block, settings),
    );
    return [
      ...messages,
      createUserMessage([...turn.results.map((result) => encodeToolResult(result, settings)), ...media]),
    ];
  },

  encodeTool: ({ name, description, inputSchema }, settings, hasBreakpoint) => ({
    name,
    description,
    input_schema: inputSchema,
    cache_control: hasBreakpoint ? buildCacheControl(settings) : undefined,
  }),

  buildBody: ({ system, turns, tools, toolChoice, stream, hasReplayState, cachesConversation }, settings) => ({
    model: settings.model,
    max_tokens: settings.maxOutputTokens,
    system,
    messages:
      cachesConversation && settings.omitsTopLevelBreakpoint
        ? (addFinalBreakpoint(turns, buildCacheControl(settings)) ?? turns)
        : turns,
    tools,
    tool_choice: toolChoice && { type: toolChoice === "required" ? "any" : toolChoice },
    temperature: settings.temperature,
    ...buildThinkingFields(settings, hasReplayState),
    // A top-level breakpoint applies to the last message, so no message has to change between turns.
    cache_control: cachesConversation && !settings.omitsTopLevelBreakpoint ? buildCacheControl(settings) : undefined,
    stream: stream || undefined,
  }),
};

const buildCacheControl = ({ cacheTtl }: ModelSettings) => ({ ...CACHE_CONTROL, ttl: cacheTtl });

/** The newest models reject a thinking block after an edit to earlier content, unless the request lets them drop it. */
const bindsThinking = ({ model, omitsThinkingBinding }: ModelSettings) =>
  !omitsThinkingBinding && model.includes("claude-") && !UNBOUND_THINKING_MODELS.test(model);

function buildThinkingFields(settings: ModelSettings, hasReplayState: boolean): object | undefined {
  const { model, reasoningEffort: effort, maxOutputTokens = Infinity } = settings;
  if (effort === "none") return { thinking: { type: "disabled" } };
  const block_binding =
    hasReplayState && bindsThinking(settings) ? { prefix_mismatch_behavior: "drop_block" } : undefined;
  if (!effort) return block_binding && { thinking: { type: "adaptive", block_binding } };
  if (!THINKING_BUDGET_MODELS.test(model)) {
    return { thinking: { type: "adaptive", display: "summarized", block_binding }, output_config: { effort } };
  }
  const budget = THINKING_BUDGETS.get(effort);
  if (!budget)
    throw createUnsupportedError(settings, `the reasoningEffort "${effort}" on ${model}. Use low, medium or high.`);
  if (maxOutputTokens <= MIN_THINKING_BUDGET) {
    throw new ConfigurationError(
      `With reasoningEffort, ${model} needs maxOutputTokens above ${MIN_THINKING_BUDGET}, received ${maxOutputTokens}`,
    );
  }
  // Thinking counts towards `max_tokens`, so half of the limit is reserved for the answer.
  const budget_tokens = Math.max(MIN_THINKING_BUDGET, Math.min(budget, Math.floor(maxOutputTokens / 2)));
  return { thinking: { type: "enabled", budget_tokens } };
}

function encodeContent(content: InputBlock[], settings: ModelSettings, breakpointOffset = 0): string | object[] {
  const encode = (block: InputBlock) => encodeBlock(block, settings);
  return breakpointOffset > 0
    ? encodeContentWithBreakpoint(content, breakpointOffset, { cache_control: buildCacheControl(settings) }, encode)
    : encodeAsStringOrParts(removeBlankBlocks(content), encode);
}

function encodeBlock(block: InputBlock, settings: ModelSettings): object {
  if (block.type === "text") return { type: "text", text: block.text };
  if (block.type === "document") {
    const source = isPdf(block)
      ? { type: "base64", media_type: block.mediaType, data: block.data }
      : { type: "text", media_type: "text/plain", data: decodeDocumentText(block, settings) };
    return { type: "document", source, title: block.name };
  }
  if (block.data === undefined) {
    if (!/^https?:/i.test(block.url)) throw createUnsupportedError(settings, "an image URL that is not http or https");
    return { type: "image", source: { type: "url", url: block.url } };
  }
  return { type: "image", source: { type: "base64", media_type: block.mediaType, data: block.data } };
}

function encodeToolResult(result: WireToolResult, settings: ModelSettings): object {
  const { call, content, isError } = result;
  return {
    type: "tool_result",
    tool_use_id: call.id,
    content: isError
      ? formatResultText(result).trim() || EMPTY_PLACEHOLDER
      : encodeContent(content, settings) || undefined,
    is_error: isError || undefined,
  };
}

function encodeAssistantContent(parts: AssistantPart[]): string | object[] {
  const [firstPart] = parts;
  if (parts.length === 1 && firstPart?.kind === "text") return firstPart.text;
  const blocks = parts.flatMap((part): object | object[] => {
    if (part.kind === "thinking") return part.state;
    if (part.kind === "text") return part.text.trim() ? { type: "text", text: part.text } : [];
    return { type: "tool_use", id: part.call.id, name: part.call.name, input: part.call.arguments };
  });
  // A message must not end in thinking, which happens when its last tool call was truncated or removed.
  while (String((blocks.at(-1) as { type?: unknown } | undefined)?.type).endsWith("thinking")) blocks.pop();
  return blocks;
}
