import { Text } from "../../core/blocks.ts";
import { serializeJson } from "../json-encoding.ts";
import {
  buildOpenAICacheOptions,
  encodeContentWithBreakpoint,
  OPENAI_BREAKPOINT,
} from "../prompt-cache/encode-breakpoints.ts";
import { acceptsBreakpoints } from "../prompt-cache/rules.ts";
import type { AssistantPart } from "../replay.ts";
import {
  collectResultMedia,
  encodeAsStringOrParts,
  formatInlineDocument,
  formatResultText,
  isPdf,
  toBlockUrl,
} from "./content.ts";
import { ResponsesDecoder } from "./responses-decoder.ts";
import { buildBearerHeaders, type InputBlock, type ModelSettings, type Wire } from "./wire.ts";

const MIN_OUTPUT_TOKENS = 16;

/** OpenAI's Responses API, used without server-side state. */
export const responsesWire: Wire = {
  name: "responses",
  callIdPattern: /^[\w-]{1,64}$/,
  toolNamePattern: /^[\w-]{1,64}$/,
  allowsInlineSystem: true,
  getCacheStyle: (settings) => (acceptsBreakpoints(settings) ? "openai" : undefined),
  cacheRenewal: { ttlMs: 30 * 60_000, fields: { prompt_cache_options: { prewarm: true } } },
  // `store: false` is not optional: without it, the vendor would store the conversation.
  optionalParameters: [
    { pattern: /reasoning.summar|\bsummary\b/i, path: ["reasoning", "summary"] },
    { pattern: /encrypted.content|\binclude\b/i, path: ["include"] },
    { pattern: /prompt_cache/, settings: { omitsBreakpoints: true } },
  ],
  getPath: () => "/responses",
  buildHeaders: buildBearerHeaders,
  createDecoder: (context) => new ResponsesDecoder(context),

  encodeSystem: (text, settings, breakpointOffset) => ({
    role: "system",
    content: encodeContent([Text(text)], settings, breakpointOffset),
  }),

  encodeTurn(turn, settings) {
    if (turn.role === "user")
      return [{ role: "user", content: encodeContent(turn.content, settings, turn.breakpointOffset) }];
    const { supportsFullResponsesApi: supportsResultMedia } = settings.vendor;
    const media = supportsResultMedia ? [] : collectResultMedia(turn.results);
    return [
      ...encodeOutputItems(turn.parts),
      ...turn.results.map((result) => ({
        type: "function_call_output",
        call_id: result.call.id,
        output: supportsResultMedia ? encodeContent(result.content, settings) : formatResultText(result),
      })),
      ...(media.length > 0 ? [{ role: "user", content: encodeContent(media, settings) }] : []),
    ];
  },

  // Without `strict: false` the server tries strict mode, which makes optional properties required.
  encodeTool: ({ name, description, inputSchema }) => ({
    type: "function",
    name,
    description,
    parameters: inputSchema,
    strict: false,
  }),

  buildBody({ system, turns, tools, toolChoice, stream, cachesConversation }, settings) {
    const { vendor, model, temperature, maxOutputTokens, reasoningEffort: effort } = settings;
    const isReasoningEnabled = effort !== undefined && effort !== "none";
    return {
      model,
      input: system ? [system, ...turns] : turns,
      tools,
      tool_choice: toolChoice,
      temperature,
      max_output_tokens: maxOutputTokens && Math.max(maxOutputTokens, MIN_OUTPUT_TOKENS),
      reasoning: effort && {
        effort,
        summary: isReasoningEnabled && vendor.supportsFullResponsesApi ? "auto" : undefined,
      },
      include: isReasoningEnabled ? ["reasoning.encrypted_content"] : undefined,
      prompt_cache_options: buildOpenAICacheOptions(cachesConversation),
      service_tier: settings.tier === "flex" ? "flex" : undefined,
      store: false,
      stream: stream || undefined,
    };
  },
};

function encodeContent(content: InputBlock[], settings: ModelSettings, breakpointOffset = 0): string | object[] {
  const encode = (block: InputBlock) => encodeBlock(block, settings);
  return breakpointOffset > 0
    ? encodeContentWithBreakpoint(content, breakpointOffset, OPENAI_BREAKPOINT, encode)
    : encodeAsStringOrParts(content, encode);
}

function encodeBlock(block: InputBlock, settings: ModelSettings): object {
  if (block.type === "text") return { type: "input_text", text: block.text };
  if (block.type === "image") return { type: "input_image", image_url: toBlockUrl(block), detail: "auto" };
  if (!isPdf(block)) return { type: "input_text", text: formatInlineDocument(block, settings) };
  return { type: "input_file", filename: block.name ?? "document.pdf", file_data: toBlockUrl(block) };
}

/** The API rejects reasoning without its following item, and that item's id without the reasoning. */
function encodeOutputItems(parts: AssistantPart[]): object[] {
  let hasReasoningItem = false;
  return parts.flatMap((part): object | object[] => {
    if (part.kind === "thinking") {
      hasReasoningItem = !part.isOrphaned;
      return hasReasoningItem ? part.state : [];
    }
    const id = hasReasoningItem ? part.state?.id : undefined;
    if (part.kind === "call") {
      const { id: call_id, name, arguments: input } = part.call;
      return { type: "function_call", id, call_id, name, arguments: serializeJson(input), status: "completed" };
    }
    const { text } = part;
    const phase = part.state?.phase;
    // OpenAI does not need `type` here, but llama.cpp does.
    if (!id) return text ? { type: "message", role: "assistant", content: text, phase } : [];
    const content = [{ type: "output_text", text, annotations: [] }];
    return { type: "message", id, role: "assistant", status: "completed", content, phase };
  });
}
