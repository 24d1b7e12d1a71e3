import type { DocumentBlock, ImageBlock, TextBlock } from "../../core/blocks.ts";
import type { ToolCall, ToolSchema } from "../../core/completion.ts";
import type { RequestTier } from "../flex.ts";
import type { EncodedJson } from "../json-encoding.ts";
import type { AssistantPart } from "../replay.ts";
import type { Vendor, WireName } from "../vendors.ts";
import type { Decoder, DecoderContext } from "./decoder.ts";

/** The settings that apply to every request of a provider. */
export type ModelSettings = {
  vendor: Vendor;
  model: string;
  temperature?: number;
  maxOutputTokens?: number;
  reasoningEffort?: string;
  cachePrompt?: boolean;
  cacheTtl?: "1h";
  tier?: RequestTier;
  /** Set after a server has rejected cache breakpoints. */
  omitsBreakpoints?: boolean;
  /** Set after a server has rejected Anthropic's top-level cache breakpoint. */
  omitsTopLevelBreakpoint?: boolean;
  /** Set after a server has rejected Anthropic's thinking binding beta. */
  omitsThinkingBinding?: boolean;
};

export type RequestBody = Record<string, unknown>;

/** A parameter that a wire adds by itself. It is omitted after a server rejects it. */
export type OptionalParameter = {
  /** Matches an error message that names the parameter. */
  pattern: RegExp;
  /** The field to remove from the body. */
  path?: readonly string[];
  /** The settings with which the wire omits the parameter. */
  settings?: Partial<ModelSettings>;
};

export type Media = ImageBlock | DocumentBlock;
export type InputBlock = TextBlock | Media;
export type WireToolResult = { call: ToolCall; content: InputBlock[]; isError: boolean };

/** The kind of the preceding turn. */
export type PreviousTurn = "start" | "user" | "assistant" | "results";

/** A validated turn. Ids and names are valid for the wire, and each tool call has one result, in call order. */
export type WireTurn =
  /** `breakpointOffset` is the number of characters before a cache breakpoint, if there is one. */
  | { role: "user"; content: InputBlock[]; previousTurn: PreviousTurn; breakpointOffset?: number }
  | { role: "assistant"; parts: AssistantPart[]; results: WireToolResult[]; previousTurn: PreviousTurn };

type BodyParts = {
  /** The result of `Wire.encodeSystem`. */
  system: EncodedJson | undefined;
  turns: EncodedJson[];
  /** Undefined when there are none, and `toolChoice` then is too. */
  tools: EncodedJson[] | undefined;
  toolChoice: "auto" | "none" | "required" | undefined;
  stream: boolean;
  /** True if the request replays the reasoning state of any message. */
  hasReplayState: boolean;
  /** Whether the whole request is written to the prompt cache. Undefined for the vendor's default. */
  cachesConversation?: boolean;
};

type Credentials = { apiKey: string | undefined; keyVariable?: string };

/** One vendor API, as pure functions. Fields that are undefined are not sent. */
export interface Wire {
  name: WireName;
  callIdPattern: RegExp;
  toolNamePattern: RegExp;
  /** Whether system messages may appear between turns. Otherwise they are joined at the start. */
  allowsInlineSystem: boolean;
  /** Whether the model rejects a conversation that ends in an assistant turn. */
  requiresFinalUserTurn?(settings: ModelSettings): boolean;
  /** Whether a response may take too long for an unstreamed request. */
  requiresStreaming?(settings: ModelSettings): boolean;
  /** The model's cache breakpoints. With `claude`, nothing else is cached. With `openai`, the last message is too, by default. */
  getCacheStyle?(settings: ModelSettings): "claude" | "openai" | undefined;
  /** How a request with `fields` renews a cache entry of the model without any output. */
  cacheRenewal?: { ttlMs: number; fields: RequestBody };
  optionalParameters: readonly OptionalParameter[];
  getPath(model: string, stream: boolean): string;
  /** Throws a `ConfigurationError` for settings that cannot be sent. */
  validateSettings?(settings: ModelSettings): void;
  /** `customHeaders` are the caller's. The header with the key belongs in `secretHeaders`. */
  buildHeaders(
    credentials: Credentials,
    settings: ModelSettings,
    customHeaders: Record<string, string>,
  ): { publicHeaders?: Record<string, string>; secretHeaders: Record<string, string> };
  /** `breakpointOffset` is the number of characters before a cache breakpoint, or 0 without one. */
  encodeSystem(text: string, settings: ModelSettings, breakpointOffset: number): object | string;
  encodeTurn(turn: WireTurn, settings: ModelSettings): object[];
  /** `tool.inputSchema` is already lowered for the vendor. */
  encodeTool(tool: ToolSchema, settings: ModelSettings, hasBreakpoint: boolean): object;
  buildBody(parts: BodyParts, settings: ModelSettings): RequestBody;
  createDecoder(context: DecoderContext): Decoder;
}

export function buildBearerHeaders({ apiKey }: Credentials): { secretHeaders: Record<string, string> } {
  return { secretHeaders: apiKey ? { authorization: `Bearer ${apiKey}` } : {} };
}
