export type { Block, Content, DocumentBlock, ImageBlock, TextBlock, ThinkingBlock } from "./blocks.ts";
export { Text } from "./blocks.ts";
export type { Change } from "./changes.ts";
export type {
  CompletionResponse,
  FinishReason,
  RateLimitStatus,
  Replay,
  StreamEvent,
  ToolCall,
  ToolSchema,
} from "./completion.ts";
export { ConfigurationError, type ErrorKind, type ErrorRecord, type Progress, ProviderError } from "./errors.ts";
export type { Json, JsonSchema } from "./json.ts";
export type { AssistantMessage, MessageOrigin, SystemMessage, ToolMessage, UserMessage } from "./messages.ts";
export { Message } from "./messages.ts";
export type { TokenUsage } from "./usage.ts";
