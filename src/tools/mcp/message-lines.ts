import { quoteUnsafeIntegers } from "../../core/tool-arguments.ts";

/** Larger than any image or document that a vendor accepts. */
export const MAX_MESSAGE_BYTES = 32 * 2 ** 20;
export const OVERSIZED_MESSAGE = `the response exceeds the maximum of ${MAX_MESSAGE_BYTES / 2 ** 20} MiB`;

const NEWLINE = 0x0a;
/** Bytes kept from each end of an oversized line. Serializers write the `id` before or after the `result`. */
const RETAINED_END_BYTES = 256;
const RESPONSE_START_PATTERN = /^(data: ?)?\s*\{((?:\s*"(?:jsonrpc|id)"\s*:[^,]*,)*)\s*"(?:result|error)"/;
const LEADING_ID_PATTERN = /"id"\s*:\s*(\d+)/;
const TRAILING_ID_PATTERN = /"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$/;

/** A JSON-RPC error that the client reports as the outcome of request `id`. */
export function createErrorResponse(id: string | number, message: string) {
  return { jsonrpc: "2.0" as const, id, error: { code: -32000, message } };
}

/**
 * Splits stdout or an event stream into lines, in linear time and bounded memory. An oversized response is replaced
 * by an error response, so that only its own request fails. Integers beyond 2^53 become strings of their digits.
 */
export async function* readMessageLines(source: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let chunks: Buffer[] = [];
  let byteCount = 0;

  function appendChunk(chunk: Buffer): void {
    chunks.push(chunk);
    byteCount += chunk.length;
    if (byteCount <= MAX_MESSAGE_BYTES) return;
    const bytes = Buffer.concat(chunks);
    chunks = [Buffer.concat([bytes.subarray(0, RETAINED_END_BYTES), bytes.subarray(-RETAINED_END_BYTES)])];
  }

  function takeLine(): string {
    const line = Buffer.concat(chunks).toString();
    const isOversized = byteCount > MAX_MESSAGE_BYTES;
    chunks = [];
    byteCount = 0;
    return isOversized ? replaceOversizedLine(line) : quoteUnsafeIntegers(line);
  }

  for await (const chunk of source) {
    let startIndex = 0;
    for (let endIndex = chunk.indexOf(NEWLINE); endIndex >= 0; endIndex = chunk.indexOf(NEWLINE, startIndex)) {
      appendChunk(chunk.subarray(startIndex, endIndex));
      yield takeLine();
      startIndex = endIndex + 1;
    }
    appendChunk(chunk.subarray(startIndex));
  }
  if (byteCount > 0) yield takeLine();
}

/** `headAndTail` is the start and the end of the line. Anything but a response, such as a log notification, is dropped. */
function replaceOversizedLine(headAndTail: string): string {
  const match = RESPONSE_START_PATTERN.exec(headAndTail);
  if (!match) return "";
  const [, fieldPrefix = "", leadingMembers = ""] = match;
  const id = (LEADING_ID_PATTERN.exec(leadingMembers) ?? TRAILING_ID_PATTERN.exec(headAndTail))?.[1];
  return id ? fieldPrefix + JSON.stringify(createErrorResponse(Number(id), OVERSIZED_MESSAGE)) : "";
}
