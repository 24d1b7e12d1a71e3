import { type Block, extractText, normalizeContent, Text, toBlocks } from "../core/blocks.ts";
import type { ToolCall } from "../core/completion.ts";
import { isRecord } from "../core/json.ts";
import { getToolCalls, Message } from "../core/messages.ts";
import type { ScriptRequest } from "./script.ts";

// Normalizes harness-specific tool names and system blocks, so that one script matches every harness.

/** Renames `mcp__server__name` tools to `name`. `getOriginalName` reverses that for a scripted call. */
export function normalizeToolNames(request: ScriptRequest): {
  request: ScriptRequest;
  getOriginalName(name: string): string;
} {
  const toolNames = new Set(request.tools.map((tool) => tool.name));
  const originalNames = new Map<string, string>();
  for (const { name } of request.tools) {
    const unprefixedName = /^mcp__.+?__(.+)$/.exec(name)?.[1];
    if (unprefixedName && !toolNames.has(unprefixedName) && !originalNames.has(unprefixedName))
      originalNames.set(unprefixedName, name);
  }
  const unprefixedNames = new Map([...originalNames].map(([unprefixedName, name]) => [name, unprefixedName]));
  const removePrefix = <T extends { name: string }>(item: T) => ({
    ...item,
    name: unprefixedNames.get(item.name) ?? item.name,
  });
  const messages = request.messages.map((message) => {
    if (message.role === "tool") return removePrefix(message);
    if (message.role !== "assistant" || !message.toolCalls) return message;
    return { ...message, toolCalls: message.toolCalls.map(removePrefix) };
  });
  return {
    request: { ...request, messages, tools: request.tools.map(removePrefix) },
    getOriginalName: (name) => originalNames.get(name) ?? name,
  };
}

/** Merges Claude Code's system entries and reminders into one leading system message. */
export function normalizeClaudeCodeRequest(request: ScriptRequest): ScriptRequest {
  const systemTexts: string[] = [];
  const messages = request.messages.flatMap((message): Message | [] => {
    if (message.role === "system") {
      systemTexts.push(extractText(message.content));
      return [];
    }
    if (message.role === "assistant") {
      return message.toolCalls ? { ...message, toolCalls: message.toolCalls.map(restoreUnparsedArguments) } : message;
    }
    const blocks = extractReminders(toBlocks(message.content), systemTexts);
    return message.role === "user" && blocks.length === 0 ? [] : { ...message, content: normalizeContent(blocks) };
  });
  return {
    ...request,
    messages: [Message.system(systemTexts.join("\n")), ...sortResultsByCallOrder(messages)],
    tools: request.tools.filter((tool) => tool.name !== "DeferredToolPlaceholder"),
  };
}

const REMINDER_PATTERN = /<system-reminder>.*?<\/system-reminder>\s*/gs;

function extractReminders(blocks: Block[], systemTexts: string[]): Block[] {
  return blocks.flatMap((block) => {
    const reminders = block.type === "text" && block.text.match(REMINDER_PATTERN);
    if (!reminders) return block;
    systemTexts.push(...reminders);
    const text = block.text.replace(REMINDER_PATTERN, "").trimEnd();
    return text ? Text(text) : [];
  });
}

function restoreUnparsedArguments(call: ToolCall): ToolCall {
  const unparsedInput = call.arguments.__unparsedToolInput;
  return isRecord(unparsedInput) ? { ...call, arguments: {}, invalidArguments: String(unparsedInput.raw) } : call;
}

/** Claude Code lists tool results in completion order. */
function sortResultsByCallOrder(messages: Message[]): Message[] {
  const results = new Map(messages.flatMap((message) => (message.role === "tool" ? [[message.callId, message]] : [])));
  return messages.flatMap((message): Message[] => {
    if (message.role === "tool") return [];
    return [message, ...getToolCalls(message).flatMap((call) => results.get(call.id) ?? [])];
  });
}
