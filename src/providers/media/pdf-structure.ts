// Synchronous checks of a PDF's structure. They need no PDF library, so token estimates can use them.

/** Readers accept this many bytes before the header. */
const HEADER_SEARCH_BYTES = 1024;
/** Upper bound on the inflated size of all object streams of one file. */
const MAX_INFLATED_BYTES = 64 * 2 ** 20;
/** Upper bound on the distance between `/ObjStm` and the start of its stream. */
const MAX_DICTIONARY_BYTES = 1024;
const PAGE_TREE_TYPE = /\/Type\s*\/Pages\b/g;

export function hasPdfHeader(bytes: Buffer): boolean {
  return /%PDF-\d\.\d/.test(bytes.toString("latin1", 0, HEADER_SEARCH_BYTES));
}

/** Whether an `%%EOF` marker follows the last object. An earlier marker belongs to an earlier revision. */
export function hasPdfTrailer(bytes: Buffer): boolean {
  return bytes.lastIndexOf("%%EOF") > bytes.lastIndexOf("endobj");
}

export function isEncryptedPdf(bytes: Buffer): boolean {
  return /\/Encrypt(\s+\d+\s+\d+\s+R|\s*<<)/.test(bytes.toString("latin1"));
}

/** The largest `/Count` of any page tree node, which is the root's. Undefined if no node is readable. */
export function countPdfPages(bytes: Buffer): number | undefined {
  let pageCount = findLargestPageCount(bytes);
  for (const stream of inflateObjectStreams(bytes)) pageCount = Math.max(pageCount, findLargestPageCount(stream));
  return pageCount || undefined;
}

function findLargestPageCount(bytes: Buffer): number {
  const source = bytes.toString("latin1");
  let pageCount = 0;
  let previousEnd = 0;
  for (const { index } of source.matchAll(PAGE_TREE_TYPE)) {
    if (index < previousEnd) continue;
    const { entries, end } = readEnclosingDictionary(source, index, previousEnd);
    previousEnd = end;
    // `/Count 12 0 R` is a reference to object 12, not a count.
    const count = /\/Count\s+(\d+)\b(?!\s+\d+\s+R)/.exec(entries)?.[1];
    pageCount = Math.max(pageCount, Number(count ?? 0));
  }
  return pageCount;
}

/** The source of the `<< >>` dictionary around `index`. The backward scan stops at `minIndex`. */
function readEnclosingDictionary(source: string, index: number, minIndex: number): { entries: string; end: number } {
  let startOffset = index;
  for (let depth = 1; depth > 0 && startOffset > minIndex; startOffset--) {
    if (source.startsWith("<<", startOffset - 2)) depth--;
    else if (source.startsWith(">>", startOffset - 2)) depth++;
    else continue;
    startOffset--;
  }
  let end = index;
  for (let depth = 1; depth > 0 && end < source.length; end++) {
    if (source.startsWith(">>", end)) depth--;
    else if (source.startsWith("<<", end)) depth++;
    else continue;
    end++;
  }
  return { entries: source.slice(startOffset, end), end };
}

function* inflateObjectStreams(bytes: Buffer): Generator<Buffer> {
  const { inflateSync } = process.getBuiltinModule("node:zlib");
  let remainingBytes = MAX_INFLATED_BYTES;
  let offset = bytes.indexOf("/ObjStm");
  while (offset >= 0 && remainingBytes > 0) {
    const keyword = /stream\r?\n/.exec(bytes.toString("latin1", offset, offset + MAX_DICTIONARY_BYTES));
    if (keyword) {
      let inflatedStream: Buffer;
      try {
        const startOffset = offset + keyword.index + keyword[0].length;
        inflatedStream = inflateSync(bytes.subarray(startOffset), { maxOutputLength: remainingBytes });
      } catch {
        // The stream is encrypted, uncompressed or over the limit. The other streams of the file are alike.
        return;
      }
      remainingBytes -= inflatedStream.length;
      yield inflatedStream;
    }
    offset = bytes.indexOf("/ObjStm", offset + 1);
  }
}
