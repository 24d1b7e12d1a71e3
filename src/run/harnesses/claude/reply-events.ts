import { randomUUID } from "node:crypto";
import type { JsonObject } from "../../../core/coerce-json.ts";
import { type CompletionResponse, hitOutputLimit } from "../../../core/completion.ts";
import { createTokenUsage } from "../../../core/usage.ts";
import { TOOL_PREFIX } from "./tools.ts";

/** A recorded reply as a Messages API stream: the text, calls and usage that drive Claude Code's loop and its cost. */
export function formatReplyEvents(reply: CompletionResponse): string {
  return Array.from(generateEvents(reply), (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(
    "",
  );
}

function* generateEvents(reply: CompletionResponse): Iterable<JsonObject> {
  const { promptTokens, cachedTokens, cacheWriteTokens, completionTokens } = reply.usage ?? createTokenUsage();
  const usage = {
    input_tokens: promptTokens - cachedTokens - cacheWriteTokens,
    cache_read_input_tokens: cachedTokens,
    cache_creation_input_tokens: cacheWriteTokens,
    output_tokens: completionTokens,
  };
  // Claude Code merges replies that have the same id.
  const message = { id: `msg_${randomUUID()}`, type: "message", role: "assistant", model: reply.model, content: [] };
  yield { type: "message_start", message: { ...message, usage } };

  // Claude Code reads a block's content only from its deltas.
  const textBlock = { start: { type: "text", text: "" }, delta: { type: "text_delta", text: reply.content } };
  const callBlocks = reply.toolCalls.map(({ id, name, arguments: input }) => ({
    start: { type: "tool_use", id, name: TOOL_PREFIX + name, input: {} },
    delta: { type: "input_json_delta", partial_json: JSON.stringify(input) },
  }));
  for (const [index, { start, delta }] of [...(reply.content ? [textBlock] : []), ...callBlocks].entries()) {
    yield { type: "content_block_start", index, content_block: start };
    yield { type: "content_block_delta", index, delta };
    yield { type: "content_block_stop", index };
  }
  yield { type: "message_delta", delta: { stop_reason: getStopReason(reply) }, usage };
  yield { type: "message_stop" };
}

function getStopReason(reply: CompletionResponse): string {
  if (reply.toolCalls.length > 0) return "tool_use";
  return hitOutputLimit(reply) ? "max_tokens" : "end_turn";
}
