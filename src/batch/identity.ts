import { ConfigurationError } from "../core/errors.ts";
import { isPlainObject, isRecord } from "../core/json.ts";
import { truncateText } from "../core/text.ts";
import { computeDigest } from "../journal/fingerprint.ts";
import type { ItemId } from "./result.ts";

const MAX_ID_CHARS = 4096;
const MAX_DEPTH = 512;

/** `content` is a digest of the whole item. It is also the `id` of an item that has none. */
export type Identity = { id: ItemId; content: string };

export const hasGeneratedId = ({ id, content }: Identity) => id === content;

/** `location` names the item in error messages. */
export function identifyItem(item: unknown, location: string): Identity {
  if (item === undefined || item === null)
    throw new ConfigurationError(`${location} is ${item}, expected an item. Remove it from the input.`);
  const content = computeValueDigest(item, location);
  const id = isRecord(item) ? item.id : undefined;
  if (id === undefined || id === null || id === "") return { id: content, content };
  return { id: normalizeId(id, location), content };
}

function normalizeId(id: unknown, location: string): ItemId {
  if (typeof id === "bigint") return String(id);
  if (typeof id === "number") {
    if (Math.abs(id) <= Number.MAX_SAFE_INTEGER) return id;
    throw new ConfigurationError(`${location}: id must be a safe integer, received ${id}. Make it a string.`);
  }
  if (typeof id !== "string") {
    const receivedText = truncateText(serializeCanonical(id, location), 60);
    throw new ConfigurationError(`${location}: id must be a string or a number, received ${receivedText}`);
  }
  if (id.length <= MAX_ID_CHARS) return id;
  throw new ConfigurationError(`${location}: id must have at most ${MAX_ID_CHARS} characters, received ${id.length}`);
}

/** Output directories store these digests, so the serialization must never change. */
export function computeValueDigest(value: unknown, location = "The item"): string {
  return computeDigest(serializeCanonical(value, location));
}

/** JSON with sorted keys. Throws for a value that JSON would drop, since two different items would then be equal. */
function serializeCanonical(input: unknown, location: string, depth = 0): string {
  if (depth > MAX_DEPTH) {
    throw new ConfigurationError(`${location} has a circular reference, or exceeds the maximum depth of ${MAX_DEPTH}`);
  }
  if (input instanceof Uint8Array) return `bytes:${computeDigest(input)}`;
  const value = isRecord(input) && typeof input.toJSON === "function" ? input.toJSON() : input;
  const serializeChild = (child: unknown) => serializeCanonical(child, location, depth + 1);
  if (Array.isArray(value)) return `[${value.map(serializeChild)}]`;
  if (isPlainObject(value)) {
    const keys = Object.keys(value).filter((key) => value[key] !== undefined);
    return `{${keys.sort().map((key) => `${JSON.stringify(key)}:${serializeChild(value[key])}`)}}`;
  }
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || (typeof value !== "object" && typeof value !== "function")) return String(value);
  throw new ConfigurationError(
    `${location} must contain only plain data, so that changes can be detected, received a ${value.constructor?.name}`,
  );
}

/**
 * Layout version 1 stored only a digest of the whole item. Yields the digests that `item` may have had before fields
 * were added to it: one field anywhere, or any number at the end. `requiredFields` are never left out.
 */
export function* listVersion1Digests(item: unknown, requiredFields: readonly string[] = []): Generator<string> {
  yield computeValueDigest(item);
  const entries = isPlainObject(item) ? Object.entries(item) : [];
  const isOptional = ([name]: [string, unknown]) => !requiredFields.includes(name);
  for (const [index, entry] of entries.entries()) {
    if (isOptional(entry)) yield computeValueDigest(Object.fromEntries(entries.toSpliced(index, 1)));
    if (entries.slice(index).every(isOptional)) yield computeValueDigest(Object.fromEntries(entries.slice(0, index)));
  }
}
