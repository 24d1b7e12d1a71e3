import { closeSync, openSync, readSync, statSync } from "node:fs";

const CHUNK_BYTES = 2 ** 20;
export const MAX_LINE_BYTES = 128 * 2 ** 20;

/** `bytes` excludes the line feed. `end` is the offset after it. */
export type FileLine = { bytes: Buffer; end: number; terminated: boolean };

/** Yields the lines from the offset `start` on, and none for a missing file. Throws `RangeError` past `MAX_LINE_BYTES`. */
export function* readLines(path: string, start = 0): Generator<FileLine> {
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  if (size <= start) return;
  const descriptor = openSync(path, "r");
  try {
    let fragments: Buffer[] = [];
    let lineStart = start;
    let offset = start;
    while (offset < size) {
      const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - offset));
      const chunk = buffer.subarray(0, readSync(descriptor, buffer, { position: offset }));
      if (chunk.length === 0) break;
      let fragmentStart = 0;
      for (let lineFeed = chunk.indexOf(0x0a); lineFeed >= 0; lineFeed = chunk.indexOf(0x0a, fragmentStart)) {
        const lastFragment = chunk.subarray(fragmentStart, lineFeed);
        const bytes = fragments.length > 0 ? Buffer.concat([...fragments, lastFragment]) : lastFragment;
        fragmentStart = lineFeed + 1;
        lineStart = offset + fragmentStart;
        fragments = [];
        yield { bytes, end: lineStart, terminated: true };
      }
      fragments.push(chunk.subarray(fragmentStart));
      offset += chunk.length;
      if (offset - lineStart > MAX_LINE_BYTES)
        throw new RangeError(`a line is over ${MAX_LINE_BYTES / 2 ** 20} MiB long`);
    }
    if (offset > lineStart) yield { bytes: Buffer.concat(fragments), end: offset, terminated: false };
  } finally {
    closeSync(descriptor);
  }
}
