import type { Block } from "./blocks.ts";
import type { Json, JsonSchema } from "./json.ts";
import type { ModelUsage, TokenUsage } from "./usage.ts";

export type ToolSchema = { name: string; description: string; inputSchema: JsonSchema };

/** Selects the fields of a tool that are sent to the model. */
export function toToolSchema({ name, description, inputSchema }: ToolSchema): ToolSchema {
  return { name, description, inputSchema };
}

export type ToolCall = {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
  /** The model's raw text when it was not a JSON object. `arguments` is then empty, and the call must not run. */
  invalidArguments?: string;
};

/** Opaque reasoning state that later requests must include. It is sent only to the vendor and model that produced it. */
export type Replay = { vendor: string; wire: string; model: string; state: Json };

export type FinishReason = "stop" | "tool_calls" | "length" | "content_filter";

export type CompletionResponse = {
  content: string;
  thinking: string;
  /** Thinking and text, in the order in which the model wrote them. */
  blocks: Block[];
  /** Empty when the reply was truncated or filtered. */
  toolCalls: ToolCall[];
  finishReason: FinishReason;
  rawFinishReason?: string;
  usage?: TokenUsage;
  /** The model that answered. */
  model: string;
  replay?: Replay;
  /** The vendor's rate-limit headers, when the response had any. */
  rateLimit?: RateLimitStatus;
  /** The discounted tier that served the request. Absent for the standard tier. */
  tier?: ServiceTier;
  /** The earlier attempts of this call that were, or may have been, billed. `usage` does not include them. */
  failedRequests?: ModelUsage[];
};

export type ServiceTier = "flex" | "batch";

/** One rate limit, as response headers report it. `resetMs` is the time until `remaining` equals `limit` again. */
export type RateLimitBucket = { limit?: number; remaining: number; resetMs?: number };

export type RateLimitStatus = Partial<Record<"requests" | "tokens" | "inputTokens" | "outputTokens", RateLimitBucket>>;

export type Delta = { type: "text_delta"; text: string } | { type: "thinking_delta"; text: string };

export type StreamEvent = Delta | { type: "completed"; response: CompletionResponse };

/** True if the reply was neither truncated nor filtered. */
export function isCompleteResponse({ finishReason }: { finishReason: FinishReason }): boolean {
  return finishReason === "stop" || finishReason === "tool_calls";
}

const TOKEN_LIMIT_REASONS = new Set([
  "length",
  "model_length",
  "max_output_tokens",
  "max_tokens",
  "model_context_window_exceeded",
  "continuation",
]);

/** `length` also covers replies that a vendor left incomplete for another reason, which a higher token limit would not fix. */
export function hitOutputLimit({ finishReason, rawFinishReason = "length" }: CompletionResponse): boolean {
  return finishReason === "length" && TOKEN_LIMIT_REASONS.has(rawFinishReason.toLowerCase());
}
