// Response size limits. Each is far above real model output, and bounds memory when a server misbehaves.

const MIB = 2 ** 20;

/** Applies to an unstreamed body, to one event, and to the total text, thinking and arguments of a stream. */
export const MAX_RESPONSE_BYTES = 64 * MIB;
/** Each streamed token has about 300 bytes of framing, so a long answer can exceed `MAX_RESPONSE_BYTES` in transit. */
export const MAX_STREAM_BYTES = 256 * MIB;
/** An error body is truncated at this size. */
export const MAX_ERROR_BODY_BYTES = MIB;
/** The number of text, thinking and tool call parts in one response. */
export const MAX_PART_COUNT = 100_000;
/** `JSON.parse` accepts any depth, but a recursive traversal of the value would overflow the stack. */
export const MAX_NESTING_DEPTH = 100;
/** Parsed JSON can use twenty times the memory of its text. */
export const MAX_JSON_VALUE_COUNT = 1_000_000;

export const formatMib = (bytes: number): string => `${bytes / MIB} MiB`;

export function isTooDeep(value: unknown, maxDepth = MAX_NESTING_DEPTH): boolean {
  if (typeof value !== "object" || value === null) return false;
  return maxDepth === 0 || Object.values(value).some((child) => isTooDeep(child, maxDepth - 1));
}

/** Counts without parsing, and stops past the limit. Each value but the first follows a comma or an opening bracket. */
export function countJsonValues(json: string): number {
  let valueCount = 0;
  for (let index = 0; index < json.length && valueCount <= MAX_JSON_VALUE_COUNT; index++) {
    const char = json[index];
    if (char === "," || char === "[" || char === "{") valueCount++;
    else if (char === '"') index = findClosingQuote(json, index);
  }
  return valueCount;
}

function findClosingQuote(json: string, openingIndex: number): number {
  let index = openingIndex + 1;
  while (index < json.length && json[index] !== '"') index += json[index] === "\\" ? 2 : 1;
  return index;
}
