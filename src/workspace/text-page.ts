// Cuts one page out of encoded text, without reading the rest and without splitting a character.
import type { Encoding } from "../core/encoding.ts";
import { PathError } from "./errors.ts";
import { CARRIAGE_RETURN, LINE_FEED } from "./line-terminator.ts";
import type { ReadInput } from "./query.ts";

export type TextSource = {
  byteCount: number;
  encoding: Encoding;
  /** Lines end in CR, and not in LF. */
  hasCarriageReturnLines?: boolean;
  readBytes(position: number, length: number): Promise<Buffer>;
};

/** `start` and `end` are byte offsets. `text` ends with the continuation note, unless this is the last page. */
export type TextPage = { text: string; start: number; end: number };

const DEFAULT_PAGE_BYTES = 8 * 1024;
const MAX_PAGE_BYTES = 32 * 1024;
const MAX_CHARACTER_BYTES = 4;
const SCAN_BLOCK_BYTES = 1024 * 1024;

/** `range` restricts the page to those bytes, and selects the maximum page size. Offsets stay relative to `source`. */
export async function readTextPage(
  source: TextSource,
  input: ReadInput,
  range?: { start: number; end: number },
): Promise<TextPage> {
  const { byteCount, encoding } = source;
  const { limit: lineLimit = 0, byte_offset: byteOffset = 0 } = input;
  const firstLine = input.offset || 1;
  if (firstLine > 1 && byteOffset > 0) {
    throw new Error(`Pass either offset or byte_offset, received offset ${firstLine} and byte_offset ${byteOffset}`);
  }
  if (firstLine > 1 && range) {
    throw new Error(
      `Pass either offset or pages, received offset ${firstLine} and pages ${JSON.stringify(input.pages)}`,
    );
  }
  const { start: rangeStart = encoding.bomBytes, end: rangeEnd = byteCount } = range ?? {};
  const offset = firstLine > 1 ? await findLineOffset(source, firstLine) : Math.max(byteOffset, rangeStart);
  if (range && offset >= rangeEnd) {
    throw new PathError("out_of_range", `byte_offset ${offset} is past pages ${input.pages}. Omit pages to continue.`);
  }
  if (offset > byteCount) {
    throw new PathError(
      "out_of_range",
      `byte_offset ${offset} is past the end of the file, which has ${byteCount} bytes`,
    );
  }
  if (offset === byteCount) {
    return { text: byteCount === encoding.bomBytes ? "(empty file)" : "(end of file)", start: offset, end: offset };
  }
  const pageBytes = Math.min(
    input.max_bytes || (lineLimit || range ? MAX_PAGE_BYTES : DEFAULT_PAGE_BYTES),
    MAX_PAGE_BYTES,
  );
  const page = await readWholeCharacters(source, offset, pageBytes);

  let bytes = page.bytes.subarray(0, rangeEnd - page.start);
  let continuation = `byte_offset=${page.start + bytes.length}`;
  const isLineMode = byteOffset === 0 && !range && (firstLine > 1 || lineLimit > 0);
  if (isLineMode || lineLimit > 0) {
    const { lineCount, end } = skipLines(bytes, lineLimit || Number.POSITIVE_INFINITY, source);
    const includesLastLine = page.start + bytes.length === rangeEnd && !(lineLimit && lineCount === lineLimit);
    if (lineCount > 0 && !includesLastLine) {
      bytes = bytes.subarray(0, end);
      continuation = isLineMode ? `offset=${firstLine + lineCount}` : `byte_offset=${page.start + end}`;
    }
  }
  const end = page.start + bytes.length;
  const text = new TextDecoder(encoding.label, { ignoreBOM: true }).decode(bytes);
  const note = end < rangeEnd ? `\n\n[Page cut: the file has ${byteCount} bytes] Continue with ${continuation}` : "";
  return { text: text + note, start: page.start, end };
}

/** The byte offset of the 1-based line `lineNumber`. */
async function findLineOffset(source: TextSource, lineNumber: number): Promise<number> {
  let skippedCount = 0;
  let lineStart = source.encoding.bomBytes;
  for (let position = 0; position < source.byteCount; position += SCAN_BLOCK_BYTES) {
    const block = await source.readBytes(position, SCAN_BLOCK_BYTES);
    const { lineCount, end } = skipLines(block, lineNumber - 1 - skippedCount, source);
    skippedCount += lineCount;
    if (lineCount > 0) lineStart = position + end;
    if (skippedCount === lineNumber - 1) return lineStart;
  }
  const totalCount = skippedCount + (lineStart < source.byteCount ? 1 : 0);
  throw new PathError(
    "out_of_range",
    `offset ${lineNumber} is past the end of the file, which has ${totalCount} lines`,
  );
}

/** Counts up to `maxCount` terminated lines. `end` is the offset after the last of them. */
function skipLines(bytes: Buffer, maxCount: number, source: TextSource): { lineCount: number; end: number } {
  const terminatorByte = source.hasCarriageReturnLines ? CARRIAGE_RETURN : LINE_FEED;
  const bytesByLabel = { "utf-8": [terminatorByte], "utf-16le": [terminatorByte, 0], "utf-16be": [0, terminatorByte] };
  const newline = Buffer.from(bytesByLabel[source.encoding.label]);
  const searchValue = newline.length === 1 ? terminatorByte : newline;
  let lineCount = 0;
  let end = 0;
  for (
    let index = bytes.indexOf(searchValue);
    index >= 0 && lineCount < maxCount;
    index = bytes.indexOf(searchValue, index + 1)
  ) {
    if (index % newline.length !== 0) continue;
    lineCount++;
    end = index + newline.length;
  }
  return { lineCount, end };
}

/** Reads about `length` bytes from the character that contains `offset`, and at least one character. */
async function readWholeCharacters(source: TextSource, offset: number, length: number) {
  // The margins reveal the character boundaries. The window starts at an even offset, as UTF-16 code units do.
  const windowStart = Math.max(offset - MAX_CHARACTER_BYTES - (offset % 2), 0);
  const window = await source.readBytes(windowStart, length + 3 * MAX_CHARACTER_BYTES);
  const alignIndex = (index: number) =>
    index >= window.length ? window.length : findCharacterStart(window, index, source.encoding);
  const start = alignIndex(offset - windowStart);
  let end = alignIndex(start + length);
  for (let extraByteCount = 1; end === start && extraByteCount <= MAX_CHARACTER_BYTES; extraByteCount++)
    end = alignIndex(start + extraByteCount);
  return { start: windowStart + start, bytes: window.subarray(start, end) };
}

/** The index of the first byte of the character that contains `bytes[index]`. */
function findCharacterStart(bytes: Buffer, index: number, { label }: Encoding): number {
  if (label !== "utf-8") {
    const unitIndex = index - (index % 2);
    const getSurrogateBits = (unit: number) => (bytes[label === "utf-16le" ? unit + 1 : unit] ?? 0) & 0xfc;
    const isLowSurrogate = getSurrogateBits(unitIndex) === 0xdc && getSurrogateBits(unitIndex - 2) === 0xd8;
    return isLowSurrogate ? unitIndex - 2 : unitIndex;
  }
  for (let distance = 0; distance < MAX_CHARACTER_BYTES; distance++) {
    // A continuation byte has one leading 1 bit. A lead byte has as many as the character has bytes.
    const leadingOnes = Math.clz32(~(bytes[index - distance] ?? 0) << 24);
    if (leadingOnes !== 1) return leadingOnes > distance ? index - distance : index;
  }
  return index;
}
