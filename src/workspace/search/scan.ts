// Feeds text to a LineMatcher as blocks of whole UTF-8 lines. Memory does not grow with the file or its lines.
import { readSync } from "node:fs";
import type { Encoding } from "../../core/encoding.ts";
import { CARRIAGE_RETURN, hasCarriageReturnLines, LINE_FEED } from "../line-terminator.ts";
import type { LineMatcher } from "./line-matcher.ts";

const BLOCK_BYTES = 64 * 1024;
/** A longer line is searched in segments that overlap by `OVERLAP_BYTES`. */
const MAX_LINE_BYTES = 4 * 2 ** 20;
const OVERLAP_BYTES = 64 * 1024;

/**
 * glibc places a large allocation 16 bytes into a page, and AMD processors copy three times more slowly from the page
 * cache to such an address. This offset aligns the buffer to a cache line.
 */
const ALIGNMENT_OFFSET = 48;

const buffer = Buffer.allocUnsafeSlow(MAX_LINE_BYTES + 4 * BLOCK_BYTES).subarray(ALIGNMENT_OFFSET);

/** Writes the next UTF-8 bytes to `buffer` at `offset` and returns their count, which is 0 at the end. */
type BlockReader = (offset: number) => number;

/** Scans an open file, of which `head` has already been read. */
export function scanFile(descriptor: number, head: Buffer, encoding: Encoding, matcher: LineMatcher): void {
  const readBlock: BlockReader = (offset) => readSync(descriptor, buffer, offset, BLOCK_BYTES, null);
  const hasCarriageReturns = hasCarriageReturnLines(head, encoding);
  const normalizeLines = (offset: number, byteCount: number) => {
    if (hasCarriageReturns) replaceCarriageReturns(buffer.subarray(offset, offset + byteCount));
    return byteCount;
  };
  if (encoding.label === "utf-8") {
    const headLength = normalizeLines(0, head.copy(buffer, 0, encoding.bomBytes));
    scanBlocks(headLength, (offset) => normalizeLines(offset, readBlock(offset)), matcher);
    return;
  }
  const decoder = new TextDecoder(encoding.label);
  const transcodeBlock = (bytes: Buffer, offset: number) =>
    normalizeLines(offset, buffer.write(decoder.decode(bytes, { stream: bytes.length > 0 }), offset));
  const readTranscodedBlock: BlockReader = (offset) =>
    transcodeBlock(buffer.subarray(offset, offset + readBlock(offset)), offset);
  scanBlocks(transcodeBlock(head, 0), readTranscodedBlock, matcher);
}

function replaceCarriageReturns(bytes: Buffer): void {
  for (let index = bytes.indexOf(CARRIAGE_RETURN); index >= 0; index = bytes.indexOf(CARRIAGE_RETURN, index)) {
    bytes[index] = LINE_FEED;
  }
}

export function scanBytes(bytes: Buffer, matcher: LineMatcher): void {
  let position = 0;
  const readBlock: BlockReader = (offset) => {
    const copiedCount = bytes.copy(buffer, offset, position, position + BLOCK_BYTES);
    position += copiedCount;
    return copiedCount;
  };
  scanBlocks(0, readBlock, matcher);
}

/** Appends to `buffer` until it is full, so that the lines of a smaller file are counted only if one of them matches. */
function scanBlocks(initialLength: number, readBlock: BlockReader, matcher: LineMatcher): void {
  // The range from `start` to `end` is the beginning of a line.
  let start = 0;
  let end = 0;
  for (let readCount = initialLength || readBlock(0); readCount > 0 && !matcher.isDone; readCount = readBlock(end)) {
    const lastNewlineIndex = buffer.subarray(end, end + readCount).lastIndexOf(LINE_FEED);
    if (lastNewlineIndex >= 0) {
      const linesEnd = end + lastNewlineIndex + 1;
      matcher.matchLines(buffer.subarray(start, linesEnd));
      start = linesEnd;
    }
    end += readCount;
    if (end <= MAX_LINE_BYTES) continue;

    if (end - start > MAX_LINE_BYTES) {
      matcher.matchLineSegment(buffer.subarray(start, end));
      start = end - OVERLAP_BYTES;
    }
    matcher.countSkippedLines();
    buffer.copyWithin(0, start, end);
    end -= start;
    start = 0;
  }
  if (end > start && !matcher.isDone) matcher.matchLines(buffer.subarray(start, end));
  matcher.finishFile();
}
