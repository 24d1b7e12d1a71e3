import { extractText, Text } from "../../core/blocks.ts";
import { inferImageMediaType } from "../attachments.ts";
import { FLEX_TIMEOUT_MS } from "../flex.ts";
import type { AssistantPart } from "../replay.ts";
import {
  CONTINUE_PROMPT,
  collectResultMedia,
  createUnsupportedError,
  EMPTY_PLACEHOLDER,
  formatInlineDocument,
  formatResultText,
  isMedia,
  removeBlankBlocks,
} from "./content.ts";
import { GeminiDecoder } from "./gemini-decoder.ts";
import type { InputBlock, ModelSettings, Wire, WireToolResult } from "./wire.ts";

/** Replaces the signature of a tool call that another model made. */
const PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator";
const THINKING_BUDGETS = new Map(Object.entries({ none: 0, minimal: 512, low: 2048, medium: 8192, high: 24_576 }));
const RESULT_MEDIA_TYPES = /^(image\/(png|jpeg|webp)|application\/pdf)$/;
const INLINE_DOCUMENT_TYPES = /^(application\/pdf$|audio\/|video\/)/;
const TOOL_CHOICE_MODES = { auto: "AUTO", none: "NONE", required: "ANY" };

/** Before Gemini 3 there are thinking budgets, and no call ids, required signatures or media inside results. */
const isLegacyModel = ({ model }: ModelSettings) => /(^|\D)2\.[05](\D|$)/.test(model);

/** Google's generateContent API. */
export const geminiWire: Wire = {
  name: "gemini",
  callIdPattern: /^[\w-]{1,64}$/,
  toolNamePattern: /^[a-zA-Z_][\w.:-]{0,127}$/,
  allowsInlineSystem: false,
  requiresFinalUserTurn: (settings) => !isLegacyModel(settings),
  optionalParameters: [
    { pattern: /include_?thoughts/i, path: ["generationConfig", "thinkingConfig", "includeThoughts"] },
  ],
  createDecoder: (context) => new GeminiDecoder(context),
  validateSettings: (settings) => void buildThinkingConfig(settings),
  buildHeaders: ({ apiKey }, { tier }): ReturnType<Wire["buildHeaders"]> => ({
    // The number of seconds for which the server may queue the request.
    publicHeaders: tier === "flex" ? { "x-server-timeout": String(FLEX_TIMEOUT_MS / 1000) } : undefined,
    secretHeaders: apiKey ? { "x-goog-api-key": apiKey } : {},
  }),

  getPath(model, stream) {
    const [, collection = "models", id = model] = /^(models|tunedModels)\/(.+)$/.exec(model) ?? [];
    return `/${collection}/${encodeURIComponent(id)}:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`;
  },

  encodeSystem: (text) => ({ parts: [{ text }] }),

  encodeTurn(turn, settings) {
    const createUserContent = (content: InputBlock[]) => ({
      role: "user",
      parts: content.map((block) => encodeBlock(block, settings)),
    });
    if (turn.role === "user") {
      const content = removeBlankBlocks(turn.content);
      return [createUserContent(content.length > 0 ? content : [Text(EMPTY_PLACEHOLDER)])];
    }
    const { parts, results, previousTurn } = turn;
    // A tool call must follow a user turn or a tool result.
    const needsUserTurn = previousTurn === "start" || (previousTurn === "assistant" && results.length > 0);
    const contents: object[] = needsUserTurn ? [createUserContent([Text(CONTINUE_PROMPT)])] : [];
    contents.push({ role: "model", parts: encodeModelParts(parts, settings) });
    if (results.length > 0)
      contents.push({ role: "user", parts: results.map((result) => encodeToolResult(result, settings)) });
    const media = collectResultMedia(results.filter((result) => !canEmbedMedia(result, settings)));
    return media.length > 0 ? [...contents, createUserContent(media)] : contents;
  },

  encodeTool: ({ name, description, inputSchema }) => ({
    name,
    description,
    parametersJsonSchema: inputSchema,
  }),

  buildBody({ system, turns, tools, toolChoice }, settings) {
    const { temperature, maxOutputTokens } = settings;
    const config = { temperature, maxOutputTokens, thinkingConfig: buildThinkingConfig(settings) };
    return {
      systemInstruction: system,
      contents: turns,
      tools: tools && [{ functionDeclarations: tools }],
      toolConfig: toolChoice && { functionCallingConfig: { mode: TOOL_CHOICE_MODES[toolChoice] } },
      serviceTier: settings.tier === "flex" ? "flex" : undefined,
      generationConfig: Object.values(config).some((value) => value !== undefined) ? config : undefined,
    };
  },
};

function buildThinkingConfig(settings: ModelSettings): object | undefined {
  const { model, reasoningEffort: effort } = settings;
  if (!effort) return undefined;
  const thinkingBudget = THINKING_BUDGETS.get(effort);
  if (isLegacyModel(settings) ? thinkingBudget === undefined : effort === "none") {
    throw createUnsupportedError(settings, `the reasoningEffort "${effort}" on ${model}. Use low, medium or high.`);
  }
  if (isLegacyModel(settings)) return { includeThoughts: effort !== "none", thinkingBudget };
  return { includeThoughts: true, thinkingLevel: effort.toUpperCase() };
}

function encodeBlock(block: InputBlock, settings: ModelSettings): object {
  if (block.type === "text") return { text: block.text };
  if (block.type === "document" && !INLINE_DOCUMENT_TYPES.test(block.mediaType)) {
    return { text: formatInlineDocument(block, settings) };
  }
  if (block.data !== undefined) return { inlineData: { mimeType: block.mediaType, data: block.data } };
  if (!/^https:/i.test(block.url))
    throw createUnsupportedError(settings, "an image URL that is not https. Use Image.fromPath.");
  // The type is required, even when the URL does not show it.
  return {
    fileData: { mimeType: block.mediaType ?? inferImageMediaType(block.url) ?? "image/jpeg", fileUri: block.url },
  };
}

function encodeModelParts(parts: AssistantPart[], settings: ModelSettings): object[] {
  const isLegacy = isLegacyModel(settings);
  const firstCall = parts.find((part) => part.kind === "call");
  return parts.flatMap((part): object | object[] => {
    if (part.kind === "thinking") return part.state;
    if (part.kind === "text") return part.text || part.state ? { text: part.text, ...part.state } : [];
    const { id, name, arguments: args } = part.call;
    const thoughtSignature = part === firstCall && !isLegacy ? PLACEHOLDER_SIGNATURE : undefined;
    return { functionCall: { id: isLegacy ? undefined : id, name, args }, thoughtSignature, ...part.state };
  });
}

function canEmbedMedia({ content }: WireToolResult, settings: ModelSettings): boolean {
  return (
    !isLegacyModel(settings) &&
    content.filter(isMedia).every((block) => block.data !== undefined && RESULT_MEDIA_TYPES.test(block.mediaType))
  );
}

function encodeToolResult(result: WireToolResult, settings: ModelSettings): object {
  const { call, content, isError } = result;
  const media = canEmbedMedia(result, settings) ? content.filter(isMedia) : [];
  return {
    functionResponse: {
      id: isLegacyModel(settings) ? undefined : call.id,
      name: call.name,
      response: { [isError ? "error" : "output"]: media.length > 0 ? extractText(content) : formatResultText(result) },
      parts: media.length > 0 ? media.map((block) => encodeBlock(block, settings)) : undefined,
    },
  };
}
