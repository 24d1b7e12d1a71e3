// Repairs the errors in a reply that have exactly one reading and need no schema. See repair-arguments.ts for the others.

import { type CompletionResponse, isCompleteResponse, type ToolCall } from "../core/completion.ts";
import { isRecord } from "../core/json.ts";
import { escapeRawControlCharacters, parseModelJson } from "../core/tool-arguments.ts";
import { createRandomId } from "../providers/ids.ts";
import { isTooDeep } from "../providers/limits.ts";
import type { ToolRegistry } from "./registry.ts";
import { parseTextCalls } from "./text-calls.ts";

export type RepairedResponse = { response: CompletionResponse; repairs: string[] };

/** A token of a chat template, such as `<|channel|>`, `</tool_call>` or `[TOOL_CALLS]`. */
const CONTROL_TOKEN = /<[^<>]{1,64}>|<[|｜]|\[[A-Z_]{1,32}\]/;
const MAX_RECORDED_DEPTH = 512;

/**
 * Returns `response` itself if it is incomplete or needs no repair. A repaired call keeps its id, by which `replay`
 * refers to it. `replay` also stays valid when text becomes a call, since it allows for edits to the message.
 */
export function repairResponse(response: CompletionResponse, registry: ToolRegistry): RepairedResponse {
  const unchangedResult = { response, repairs: [] };
  if (!isCompleteResponse(response)) return unchangedResult;
  if (response.toolCalls.length === 0) return convertTextToCalls(response, registry) ?? unchangedResult;

  const repairs: string[] = [];
  const toolCalls = response.toolCalls.map((call) =>
    repairArgumentText(repairName(invalidateDeepArguments(call, repairs), registry, repairs), repairs),
  );
  if (repairs.length === 0) return unchangedResult;

  const repairedResponse = { ...response, toolCalls };
  // Gemini signs the call itself, and accepts a call without its signature.
  const isRenamed = toolCalls.some(({ name }, index) => name !== response.toolCalls[index]?.name);
  if (isRenamed && response.replay?.wire === "gemini") delete repairedResponse.replay;
  return { response: repairedResponse, repairs };
}

/** A custom provider may pass on arguments that would overflow the stack when the reply is serialized. */
function invalidateDeepArguments(call: ToolCall, repairs: string[]): ToolCall {
  if (!isTooDeep(call.arguments, MAX_RECORDED_DEPTH)) return call;
  const invalidArguments = `(nested over ${MAX_RECORDED_DEPTH} deep)`;
  repairs.push(`${call.name}: discarded the arguments ${invalidArguments}`);
  return { ...call, arguments: {}, invalidArguments };
}

function convertTextToCalls(response: CompletionResponse, registry: ToolRegistry): RepairedResponse | undefined {
  if (registry.byName.size === 0) return undefined;
  const textCalls = parseTextCalls(response.content);
  const isRunnable = (call: Omit<ToolCall, "id">) => registry.byName.has(call.name) && !isTooDeep(call.arguments);
  if (textCalls.length === 0 || !textCalls.every(isRunnable)) return undefined;

  const toolCalls = textCalls.map((call) => ({ id: createRandomId(), ...call }));
  const blocks = response.blocks.filter(({ type }) => type !== "text");
  return {
    response: { ...response, content: "", blocks, toolCalls, finishReason: "tool_calls" },
    repairs: toolCalls.map(({ name }) => `${name}: converted the reply text to a tool call`),
  };
}

function repairName(call: ToolCall, registry: ToolRegistry, repairs: string[]): ToolCall {
  if (registry.byName.has(call.name)) return call;
  const segments = call.name.split(CONTROL_TOKEN).map((segment) => segment.trim().replace(/^functions\.|:\d+$/g, ""));
  const [name, ...otherNames] = new Set(segments.filter((segment) => registry.byName.has(segment)));
  if (name === undefined || otherNames.length > 0 || name !== segments.find(Boolean)) return call;
  repairs.push(`${name}: removed control tokens from the tool name`);
  return { ...call, name };
}

function repairArgumentText(call: ToolCall, repairs: string[]): ToolCall {
  if (call.invalidArguments === undefined) return call;
  const { invalidArguments: text, ...validCall } = call;
  const escapedText = escapeRawControlCharacters(text);
  const value = parseModelJson(escapedText);
  const isDoubleEncoded = typeof value === "string";
  const args = isDoubleEncoded ? parseModelJson(escapeRawControlCharacters(value)) : value;

  if (args === null) {
    repairs.push(`${call.name}: replaced null arguments with {}`);
    return { ...validCall, arguments: {} };
  }
  // Unchanged text was refused by the provider for another reason, such as a size limit.
  const isChanged = isDoubleEncoded || escapedText !== text;
  if (!isChanged || !isRecord(args) || isTooDeep(args)) return call;
  const repair = isDoubleEncoded ? "parsed the arguments from a JSON string" : "escaped raw control characters";
  repairs.push(`${call.name}: ${repair}`);
  return { ...validCall, arguments: args };
}
