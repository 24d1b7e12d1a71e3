// Parses tool calls that a model wrote as text, because its server did not recognize the chat template's format.
import type { ToolCall } from "../core/completion.ts";
import { isRecord, parseJson } from "../core/json.ts";
import { escapeRawControlCharacters, parseToolArguments, quoteUnsafeIntegers } from "../core/tool-arguments.ts";
import { findUnescapedCommand } from "../core/unescaped-latex.ts";

type TextCall = Omit<ToolCall, "id">;

const CALL_START = /^\s*[{[<`]/;
const CODE_FENCE = /^```\w*\r?\n(.*)```$/s;
const CALL_SEPARATOR = /<\/?(?:tool_calls?|function_calls?|tools)>|\[TOOL_CALLS\]|<\|python_tag\|>/;
const SEPARATED_CALLS_START = /^(<|\[TOOL_CALLS\])/;
/** The formats that put the tool name before the arguments. Group 1 is the name, and group 2 the arguments. */
const NAMED_CALL_FORMATS = [
  /^<function=([\w-]+)>(.*)<\/function>$/s,
  /^<invoke name="([\w-]+)">(.*)<\/invoke>$/s,
  /^([\w-]+)\[ARGS\](.*)$/s,
  /^([\w-]+)\s*(<arg_key>.*)$/s,
];
const PARAMETER_START = /<parameter(?:=| name=")([^<>"]+)"?>|<arg_key>([^<>]+)<\/arg_key>\s*<arg_value>/;
const PARAMETER_ELEMENT = new RegExp(String.raw`^\s*(?:${PARAMETER_START.source})\n?(.*?)\n?$`, "s");
const PARAMETER_END = /<\/parameter>|<\/arg_value>/;
const ARGUMENT_KEYS = new Set(["arguments", "parameters", "args", "input"]);

/** Returns no calls unless the whole of `content` consists of calls: a call within prose may be a quotation. */
export function parseTextCalls(content: string): TextCall[] {
  if (!CALL_START.test(content)) return [];
  const trimmedContent = content.trim();
  const body = (CODE_FENCE.exec(trimmedContent)?.[1] ?? trimmedContent).trim();
  const segments = (SEPARATED_CALLS_START.test(body) ? body.split(CALL_SEPARATOR) : [body]).map((segment) =>
    segment.trim(),
  );
  const calls = segments.filter(Boolean).flatMap(parseSegment);
  return calls.every((call) => call !== undefined) ? calls : [];
}

function parseSegment(segment: string): (TextCall | undefined)[] {
  const [, name, body] = NAMED_CALL_FORMATS.map((format) => format.exec(segment)).find(Boolean) ?? [];
  if (name !== undefined && body !== undefined) return [parseNamedCall(name, body.trim())];

  const json = escapeRawControlCharacters(segment);
  const calls = [parseJson(quoteUnsafeIntegers(json))].flat().map(toTextCall);
  if (findUnescapedCommand(json) === undefined) return calls;
  // The calls fail with the reason, so that the model can correct its escapes.
  return calls.map((call) => call && { name: call.name, arguments: {}, invalidArguments: segment });
}

/** Takes `{ name, arguments }`, also inside the `function` field of the Chat Completions format. */
function toTextCall(value: unknown): TextCall | undefined {
  if (!isRecord(value)) return undefined;
  const { name, type: _type, id: _id, ...fields } = isRecord(value.function) ? value.function : value;
  const [argumentKey = "", ...otherKeys] = Object.keys(fields);
  if (typeof name !== "string" || !ARGUMENT_KEYS.has(argumentKey) || otherKeys.length > 0) return undefined;
  const args = fields[argumentKey] ?? {};
  if (typeof args === "string") return { name, ...parseToolArguments(escapeRawControlCharacters(args)) };
  return isRecord(args) ? { name, arguments: args } : undefined;
}

/** `body` is a JSON object or parameter elements. Their values stay strings until the schema-guided repair. */
function parseNamedCall(name: string, body: string): TextCall | undefined {
  if (body.startsWith("{")) return { name, ...parseToolArguments(escapeRawControlCharacters(body)) };
  const elements = body.split(PARAMETER_END);
  if (elements.pop() !== "") return undefined;
  const parameters = new Map<string, string>();
  for (const element of elements) {
    const [, attributeKey, elementKey, value = ""] = PARAMETER_ELEMENT.exec(element) ?? [];
    const key = attributeKey ?? elementKey;
    if (key === undefined || parameters.has(key) || PARAMETER_START.test(value)) return undefined;
    parameters.set(key, value);
  }
  return { name, arguments: Object.fromEntries(parameters) };
}
