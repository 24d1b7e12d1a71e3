import { SYSTEM_PROMPT } from "../lib/data.mjs";

export const MODEL = "bench-model";
export const API_KEY = "bench-key";

export const createMessages = (prompt) => [
  { role: "system", content: SYSTEM_PROMPT },
  { role: "user", content: prompt },
];

/** Reads a stream to its end, as an application would, and concatenates the results of `extractText`. */
export async function collectText(stream, extractText = (chunk) => chunk) {
  let text = "";
  for await (const chunk of stream) text += extractText(chunk) ?? "";
  return text;
}

/** Adds a Chat Completions chunk to the message that it is part of. */
export function addChunk(message, chunk) {
  const delta = chunk.choices[0]?.delta;
  if (delta?.content) message.content += delta.content;
  for (const { index, ...call } of delta?.tool_calls ?? []) {
    message.tool_calls ??= [];
    if (call.id) message.tool_calls[index] = call;
    else message.tool_calls[index].function.arguments += call.function.arguments;
  }
}

export const toChatTools = (tools) =>
  tools.map(({ name, description, input }) => ({
    type: "function",
    function: { name, description, parameters: input.toJSONSchema() },
  }));

/** An agent loop for clients without one. `complete` receives the message history, transformed by `encode`. */
export function createChatLoop(tools, requestCompletion, encodeMessage = (message) => message) {
  const toolsByName = new Map(tools.map((tool) => [tool.name, tool]));
  return async (prompt) => {
    const messages = createMessages(prompt).map(encodeMessage);
    while (true) {
      const message = await requestCompletion(messages);
      if (!message.tool_calls) return message.content;
      messages.push(encodeMessage(message));
      for (const { id, function: call } of message.tool_calls) {
        const { input, run } = toolsByName.get(call.name);
        const content = run(input.parse(JSON.parse(call.arguments)));
        messages.push(encodeMessage({ role: "tool", tool_call_id: id, content }));
      }
    }
  };
}
