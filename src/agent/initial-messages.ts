import { type Content, normalizeContent } from "../core/blocks.ts";
import { ConfigurationError } from "../core/errors.ts";
import { Message } from "../core/messages.ts";
import { formatValue } from "../core/options.ts";
import { CONTINUE_MESSAGE, formatTurnsRaised } from "./host-messages.ts";

export type Prompt = Content | readonly Message[];

/** The transcript that an `Agent`'s run starts with. */
export function buildInitialMessages(earlierMessages: readonly Message[], prompt: Prompt, maxTurns: number): Message[] {
  const newMessages = toMessages(prompt);
  if (newMessages.length > 0) return [...earlierMessages, ...newMessages];
  const lastMessage = earlierMessages.at(-1);
  if (!lastMessage)
    throw new ConfigurationError(
      "prompt is an empty array and `from` has no messages, so there is nothing to send. Pass either one.",
    );

  // Cancels an earlier `turns_low` message, which would make the model submit prematurely.
  const lastInstruction = earlierMessages
    .filter((message) => message.role === "user")
    .findLast(({ origin }) => origin === undefined || origin === "turns_low" || origin === "turns_raised");
  if (lastInstruction?.origin === "turns_low") {
    return [...earlierMessages, { role: "user", content: formatTurnsRaised(maxTurns), origin: "turns_raised" }];
  }
  // Vendors reject a request that ends with an assistant message, or return an empty reply.
  if (lastMessage.role === "assistant" && !lastMessage.toolCalls?.length) {
    return [...earlierMessages, { role: "user", content: CONTINUE_MESSAGE, origin: "continue" }];
  }
  return [...earlierMessages];
}

function toMessages(prompt: Prompt): readonly Message[] {
  const parts: readonly unknown[] = Array.isArray(prompt) ? prompt : [prompt];
  if (parts.every((part) => hasField(part, "role"))) return parts as Message[];
  const isContent = parts.every((part) => typeof part === "string" || hasField(part, "type"));
  if (isContent && normalizeContent(prompt as Content) !== "") return [Message.human(prompt as Content)];
  throw new ConfigurationError(
    `prompt must be a non-empty string, content blocks or a list of messages, received ${formatValue(prompt)}`,
  );
}

function hasField(value: unknown, field: string): boolean {
  return typeof value === "object" && value !== null && field in value;
}
