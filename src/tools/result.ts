// Converts the return value of a handler to a tool result. A value is data unless it has exactly a documented form.
import { type Block, normalizeContent, Text } from "../core/blocks.ts";
import { cloneJson, isPlainObject } from "../core/json.ts";
import type { ToolResult } from "./outcome.ts";

export type ParsedReturnValue = ToolResult & {
  /** The value has `isError` or `is_error` set, either as a status or as a field of data. */
  hasErrorFlag: boolean;
  submitted?: { value: unknown };
};

const MCP_FIELDS = new Set(["content", "isError", "is_error", "structuredContent", "_meta"]);
const ERROR_DETAIL_FIELDS = new Set(["message", "error", "errors", "reason", "text", "details"]);

/** Splits `value` into the content for the model and the submitted value for the host. */
export function parseReturnValue(value: unknown): ParsedReturnValue {
  if (!isPlainObject(value)) return { content: toContent(value), isError: false, hasErrorFlag: false };
  const { _submitted, ...fields } = value;
  const hasSubmitted = "_submitted" in value;
  const hasErrorFlag = fields.isError === true || fields.is_error === true;
  const isErrorField = (key: string) => MCP_FIELDS.has(key) || ERROR_DETAIL_FIELDS.has(key);
  return {
    content: parseMcpContent(fields, hasSubmitted) ?? toContent(fields),
    isError: hasErrorFlag && Object.keys(fields).every(isErrorField),
    hasErrorFlag,
    // `_submitted` may contain parts of the `ctx.state` draft, which is revoked after the call.
    submitted: hasSubmitted ? { value: cloneJson(_submitted) } : undefined,
  };
}

/** Throws for a part of `value` that JSON would turn into `{}`. */
export function serializeResult(value: unknown): string {
  if (typeof value === "function") throw createSerializationError("", value);
  return JSON.stringify(value, replaceNonJsonValue) ?? "done";
}

/** Returns undefined unless `fields` is an MCP result with no other field. */
function parseMcpContent(fields: Record<string, unknown>, hasSubmitted: boolean): string | Block[] | undefined {
  const { content, structuredContent } = fields;
  if (!Array.isArray(content) || !Object.keys(fields).every((key) => MCP_FIELDS.has(key))) return undefined;
  if (content.length === 0 && structuredContent !== undefined) return serializeResult(structuredContent);
  if (content.length === 0 && !hasSubmitted && Object.keys(fields).length === 1) return undefined;
  const blocks = content.map((part) => {
    if (!isPlainObject(part)) return undefined;
    const { annotations: _annotations, _meta, ...blockFields } = part;
    return toBlock(blockFields);
  });
  return blocks.every((block) => block !== undefined) ? normalizeContent(blocks) : undefined;
}

function toContent(value: unknown): string | Block[] {
  if (typeof value === "string") return value;
  const elements = Array.isArray(value) ? value : [value];
  const parts = elements.map((element) => (typeof element === "string" ? element : toBlock(element)));
  const isContent = parts.every((part) => part !== undefined) && parts.some((part) => typeof part === "object");
  return isContent ? normalizeContent(parts) : serializeResult(value);
}

/** Takes our blocks and MCP's. An object with other fields or other values is data that has a `type`. */
function toBlock(value: unknown): Block | undefined {
  if (!isPlainObject(value) || typeof value.type !== "string") return undefined;
  const { type, text, data, url, name, mimeType, mediaType = mimeType } = value;
  const hasOnlyKeys = (...keys: string[]) =>
    Object.keys(value).every((key) => key === "type" || keys.includes(key) || value[key] === undefined);
  const hasMediaType = typeof mediaType === "string" && /^[\w.+-]+\/[\w.+-]+/.test(mediaType);
  const hasBytes = hasMediaType && typeof data === "string";

  if (type === "text" && typeof text === "string" && hasOnlyKeys("text")) return Text(text);
  if (type === "document" && hasBytes && hasOnlyKeys("data", "mediaType", "mimeType", "name")) {
    return typeof name === "string" ? { type, mediaType, data, name } : { type, mediaType, data };
  }
  if (type !== "image") return undefined;
  if (hasBytes && hasOnlyKeys("data", "mediaType", "mimeType")) return { type, mediaType, data };
  if (typeof url !== "string" || !/^(https?:\/\/|data:)/i.test(url) || !hasOnlyKeys("url", "mediaType"))
    return undefined;
  return hasMediaType ? { type, url, mediaType } : { type, url };
}

/** A `JSON.stringify` replacer, which receives `value` after its `toJSON`. */
function replaceNonJsonValue(key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  if (value instanceof Map || value instanceof Set) return [...value];
  if (serializesToEmptyObject(value)) throw createSerializationError(key, value);
  return value;
}

function serializesToEmptyObject(value: object): boolean {
  if (isPlainObject(value)) return Symbol.asyncIterator in value || (Symbol.iterator in value && !hasJsonField(value));
  const isBoxedPrimitive = value instanceof String || value instanceof Number || value instanceof Boolean;
  return !isBoxedPrimitive && !ArrayBuffer.isView(value) && !hasJsonField(value);
}

function hasJsonField(value: object): boolean {
  return Object.values(value).some((field) => field !== undefined && typeof field !== "function");
}

function createSerializationError(key: string, value: object): TypeError {
  const toStringTag = (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
  const typeName = isPlainObject(value) ? "iterable" : (toStringTag ?? value.constructor?.name);
  const subject = key ? `the field "${key}" of its result` : "its result";
  return new TypeError(
    `The tool ran, but ${subject} has the type ${typeName}, which JSON cannot represent. ` +
      "The handler must return plain data.",
  );
}
