// Serializes request bodies, whose parts may be encoded in advance.
import { ConfigurationError, getErrorMessage } from "../core/errors.ts";
import { isPlainObject } from "../core/json.ts";

/** Pre-encoded JSON. Inside an array it may contain several comma-separated items. */
export class EncodedJson<Json extends string | Buffer = string | Buffer> {
  readonly json: Json;

  constructor(json: Json) {
    this.json = json;
  }
}

/** `JSON.stringify` that replaces lone surrogates, which truncated text can contain and vendors reject. */
export function serializeJson(value: unknown): string {
  let json: string;
  try {
    json = JSON.stringify(value) ?? "null";
  } catch (error) {
    throw new ConfigurationError(`The request body cannot be serialized as JSON: ${getErrorMessage(error)}`);
  }
  if (!json.includes("\\ud")) return json;
  return json.replace(/\\\\|\\ud[89a-f]../g, (sequence) => (sequence.length === 2 ? sequence : "\ufffd"));
}

const SIMPLE_KEY = /^\w+$/;

/** Most keys need no escaping, and testing for that is faster than `JSON.stringify`. */
const quoteKey = (key: string) => (SIMPLE_KEY.test(key) ? `"${key}"` : serializeJson(key));

/** Returns the JSON of `body` as chunks. Buffers inside `body` become chunks of their own, without a copy. */
export function serializeBody(body: object): Buffer[] {
  const chunks: Buffer[] = [];
  let pendingText = "";

  function writeValue(value: unknown): void {
    if (value instanceof EncodedJson && typeof value.json === "string") pendingText += value.json;
    else if (value instanceof EncodedJson) {
      chunks.push(Buffer.from(pendingText), value.json);
      pendingText = "";
    } else if (Array.isArray(value)) {
      pendingText += "[";
      for (let index = 0; index < value.length; index++) {
        if (index > 0) pendingText += ",";
        writeValue(value[index]);
      }
      pendingText += "]";
    } else if (isPlainObject(value)) {
      let separator = "";
      pendingText += "{";
      for (const key in value) {
        if (value[key] === undefined) continue;
        pendingText += `${separator}${quoteKey(key)}:`;
        separator = ",";
        writeValue(value[key]);
      }
      pendingText += "}";
    } else pendingText += serializeJson(value);
  }

  writeValue(body);
  chunks.push(Buffer.from(pendingText));
  return chunks;
}
