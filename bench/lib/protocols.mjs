// Encodes replies in the vendors' formats, including the fields that are repeated in each event.
// A reply is { chunks } of text, or { call: { id, name }, chunks } of its arguments.
import { randomUUID } from "node:crypto";

const formatEvent = (data, name) => `${name ? `event: ${name}\n` : ""}data: ${JSON.stringify(data)}\n\n`;

const createEnvelope = (object) => ({
  id: `chatcmpl-${randomUUID()}`,
  object,
  created: 1798761600,
  model: "bench-model",
});
const getFinishReason = ({ call }) => (call ? "tool_calls" : "stop");
const createUsage = ({ chunks }) => ({
  prompt_tokens: 20,
  completion_tokens: chunks.length,
  total_tokens: 20 + chunks.length,
});
const createToolCall = ({ id, name }, input) => ({ id, type: "function", function: { name, arguments: input } });

export function encodeChatResponse(reply) {
  const text = reply.chunks.join("");
  const payload = reply.call ? { content: null, tool_calls: [createToolCall(reply.call, text)] } : { content: text };
  const message = { role: "assistant", ...payload, refusal: null };
  const choices = [{ index: 0, message, logprobs: null, finish_reason: getFinishReason(reply) }];
  return JSON.stringify({ ...createEnvelope("chat.completion"), choices, usage: createUsage(reply) });
}

function encodeChatStream(reply) {
  const { call, chunks } = reply;
  const commonFields = createEnvelope("chat.completion.chunk");
  const formatChunk = (otherFields) => formatEvent({ ...commonFields, ...otherFields });
  const formatDelta = (delta, finish_reason = null) =>
    formatChunk({ choices: [{ index: 0, delta, logprobs: null, finish_reason }] });
  return [
    formatDelta({
      role: "assistant",
      ...(call ? { tool_calls: [{ index: 0, ...createToolCall(call, "") }] } : { content: "" }),
    }),
    ...chunks.map((chunk) =>
      formatDelta(call ? { tool_calls: [{ index: 0, function: { arguments: chunk } }] } : { content: chunk }),
    ),
    formatDelta({}, getFinishReason(reply)),
    formatChunk({ choices: [], usage: createUsage(reply) }),
    "data: [DONE]\n\n",
  ];
}

function encodeAnthropicStream({ chunks }) {
  const formatTypedEvent = (type, otherFields) => formatEvent({ type, ...otherFields }, type);
  const usage = { input_tokens: 20, output_tokens: 1 };
  const message = { id: "msg_1", type: "message", role: "assistant", model: "bench-model", content: [], usage };
  return [
    formatTypedEvent("message_start", { message }),
    formatTypedEvent("content_block_start", { index: 0, content_block: { type: "text", text: "" } }),
    ...chunks.map((text) => formatTypedEvent("content_block_delta", { index: 0, delta: { type: "text_delta", text } })),
    formatTypedEvent("content_block_stop", { index: 0 }),
    formatTypedEvent("message_delta", { delta: { stop_reason: "end_turn" }, usage: { output_tokens: chunks.length } }),
    formatTypedEvent("message_stop"),
  ];
}

function encodeGeminiStream({ chunks }) {
  return chunks.map((text, index) => {
    const finishReason = index === chunks.length - 1 ? "STOP" : undefined;
    return formatEvent({
      candidates: [{ content: { parts: [{ text }], role: "model" }, finishReason, index: 0 }],
      usageMetadata: { promptTokenCount: 20, candidatesTokenCount: index + 1, totalTokenCount: 21 + index },
      modelVersion: "bench-model",
    }).replace(/\n\n$/, "\r\n\r\n");
  });
}

/** The events of a streamed reply, by wire. */
export const streamEncoders = { chat: encodeChatStream, anthropic: encodeAnthropicStream, gemini: encodeGeminiStream };
