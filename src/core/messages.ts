import { type Content, normalizeContent } from "./blocks.ts";
import type { CompletionResponse, Replay, ToolCall } from "./completion.ts";

export type SystemMessage = { role: "system"; content: Content };
/** Why the host wrote a user message. */
export type MessageOrigin = "nudge" | "turns_low" | "turns_raised" | "notice" | "continue";
/** `origin` is absent on the caller's own messages. */
export type UserMessage = { role: "user"; content: Content; origin?: MessageOrigin };
export type AssistantMessage = {
  role: "assistant";
  content: Content;
  toolCalls?: ToolCall[];
  replay?: Replay;
  /** Under a context policy: the vendor's count for the request that this message answered. */
  promptTokens?: number;
};
export type ToolMessage = { role: "tool"; content: Content; callId: string; name: string; isError?: boolean };

/** Plain JSON: a transcript survives `JSON.stringify`. */
export type Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage;

export const Message = {
  system(text: string): SystemMessage {
    return { role: "system", content: text };
  },

  human(content: Content): UserMessage {
    return { role: "user", content: normalizeContent(content) };
  },

  /** For a response, the message retains its thinking, tool calls and `replay` state. */
  ai(reply: string | CompletionResponse): AssistantMessage {
    if (typeof reply === "string") return { role: "assistant", content: reply };
    const isTextOnly = reply.blocks.every((block) => block.type === "text");
    const message: AssistantMessage = { role: "assistant", content: isTextOnly ? reply.content : reply.blocks };
    if (reply.toolCalls.length > 0) message.toolCalls = reply.toolCalls;
    if (reply.replay) message.replay = reply.replay;
    return message;
  },

  tool(content: Content, call: { callId: string; name: string; isError?: boolean }): ToolMessage {
    const message: ToolMessage = {
      role: "tool",
      content: normalizeContent(content),
      callId: call.callId,
      name: call.name,
    };
    if (call.isError) message.isError = true;
    return message;
  },
};

export function getToolCalls(message: Message): ToolCall[] {
  return message.role === "assistant" ? (message.toolCalls ?? []) : [];
}
