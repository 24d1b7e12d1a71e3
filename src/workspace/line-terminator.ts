import { type Encoding, HEAD_BYTES } from "../core/encoding.ts";

export const LINE_FEED = 10;
export const CARRIAGE_RETURN = 13;

/** True for a file whose `head` has a CR and no LF, as classic Mac OS and Excel's Macintosh CSV format write it. */
export function hasCarriageReturnLines(head: Buffer, { label }: Encoding): boolean {
  if (label === "utf-8" && head.subarray(0, HEAD_BYTES).includes(LINE_FEED)) return false;
  const text = new TextDecoder(label).decode(head.subarray(0, HEAD_BYTES));
  // A CR at the end of `head` may be the start of a CRLF.
  return !text.includes("\n") && text.slice(0, head.length < HEAD_BYTES ? undefined : -1).includes("\r");
}

/** Tests four bytes in each step, which is faster than one `indexOf` call for each line. */
export function countLineFeeds(bytes: Uint8Array): number {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const wordsEnd = bytes.length - (bytes.length % 4);
  let count = 0;
  for (let offset = 0; offset < wordsEnd; offset += 4) {
    const word = view.getInt32(offset, true) ^ 0x0a0a0a0a;
    // Each byte of `zeroFlags` is 1 if that byte of `word` is 0. The multiplication sums the four.
    const zeroFlags = (~(((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) >>> 7) & 0x01010101;
    count += Math.imul(zeroFlags, 0x01010101) >>> 24;
  }
  for (let offset = wordsEnd; offset < bytes.length; offset++) if (bytes[offset] === LINE_FEED) count++;
  return count;
}
