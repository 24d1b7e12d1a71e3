import type { Block } from "../../core/blocks.ts";
import type { ToolSchema } from "../../core/completion.ts";
import { isRecord } from "../../core/json.ts";
import type { ScriptRequest } from "../script.ts";
import { MockApiError, type MutableJsonObject } from "./wire.ts";

// Readers for the fields of a request body. Each throws `MockApiError` with the field name on a type mismatch.

function describeType(value: unknown): string {
  if (value === null) return "null";
  return Array.isArray(value) ? "array" : typeof value;
}

export function requireString(value: unknown, name: string): string {
  if (typeof value === "string") return value;
  throw new MockApiError(`${name} must be a string, received ${describeType(value)}`);
}

export function requireObject(value: unknown, name: string): MutableJsonObject {
  if (isRecord(value)) return value;
  throw new MockApiError(`${name} must be an object, received ${describeType(value)}`);
}

export function requireObjectArray(value: unknown, name: string): MutableJsonObject[] {
  if (Array.isArray(value) && value.every(isRecord)) return value;
  throw new MockApiError(`${name} must be an array of objects, received ${describeType(value)}`);
}

/** Reads an array of content parts. A string is shorthand for one part of type `textType`. */
export function readContentParts(content: unknown, name: string, textType = "text"): MutableJsonObject[] {
  return typeof content === "string" ? [{ type: textType, text: content }] : requireObjectArray(content ?? [], name);
}

export function rejectContentType(type: unknown, location: string): never {
  throw new MockApiError(`Content of type ${JSON.stringify(type)} is not allowed in ${location}`);
}

export function readToolSchema({ name, description }: MutableJsonObject, schema: unknown): ToolSchema {
  return {
    name: requireString(name, "A tool's name"),
    description: requireString(description ?? "", "A tool's description"),
    inputSchema: requireObject(schema ?? {}, "A tool's schema"),
  };
}

/** A choice that names one tool is normalized to `required`. */
export function readToolChoice(mode: unknown): Pick<ScriptRequest, "toolChoice"> {
  if (mode === undefined || mode === null) return {};
  return { toolChoice: mode === "auto" || mode === "none" ? mode : "required" };
}

export function createMediaBlock(mediaType: string, data: string, name?: unknown): Block {
  if (mediaType.startsWith("image/")) return { type: "image", mediaType, data };
  return { type: "document", mediaType, data, ...(typeof name === "string" && { name }) };
}

export function parseMediaUrl(url: string, name?: unknown): Block {
  const [header, mediaType] = /^data:([^;,]+);base64,/.exec(url) ?? [];
  return header && mediaType ? createMediaBlock(mediaType, url.slice(header.length), name) : { type: "image", url };
}
