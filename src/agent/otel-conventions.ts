// Vendors and messages in the terms of OpenTelemetry's GenAI semantic conventions.
import { extractText } from "../core/blocks.ts";
import { getToolCalls, type Message } from "../core/messages.ts";

const PROVIDER_NAMES = new Map([
  ["gemini", "gcp.gemini"],
  ["mistral", "mistral_ai"],
  ["xai", "x_ai"],
]);

export const toProviderName = (vendor: string) => PROVIDER_NAMES.get(vendor) ?? vendor;

export const toTextParts = (content: string) => (content ? [{ type: "text", content }] : []);

/** Omits images, documents and thinking. */
export function toConventionMessage(message: Message): { role: string; parts: object[] } {
  const { role } = message;
  const text = extractText(message.content);
  if (role === "tool") return { role, parts: [{ type: "tool_call_response", id: message.callId, response: text }] };
  const callParts = getToolCalls(message).map(({ id, name, arguments: args }) => ({
    type: "tool_call",
    id,
    name,
    arguments: args,
  }));
  return { role, parts: [...toTextParts(text), ...callParts] };
}
