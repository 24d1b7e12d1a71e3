import { constants, createInflate, inflateSync } from "node:zlib";
import { tryOrUndefined } from "../../core/errors.ts";
import { checkSizeLimit, MAX_EXPANDED_BYTES } from "../limits.ts";

/** Up to this expanded size, inflating a stream takes less time than handing it to the thread pool. */
const MAX_SYNCHRONOUS_BYTES = 4 * 2 ** 20;
const DEFLATE_FILTER = /\/Filter\s*\[?\s*\/FlateDecode/;
const IMAGE_SUBTYPE = /\/Subtype\s*\/Image\b/;
const INLINE_IMAGE = /\bBI\s*\//;
const MAX_DICTIONARY_BYTES = 2 ** 16;

/**
 * Throws for a corrupt or oversized stream. PDF.js inflates a stream without a size limit, and returns the text before
 * a corrupt part as if it were complete. `mayHaveImages` is false only if no page can have an image.
 */
export async function checkStreams(bytes: Buffer): Promise<{ mayHaveImages: boolean }> {
  const isEncrypted = bytes.includes("/Encrypt");
  let mayHaveImages = isEncrypted;
  for (const { offset, dictionary, data } of listStreams(bytes)) {
    const isImage = IMAGE_SUBTYPE.test(dictionary);
    const isCompressed = !isImage && hasZlibHeader(data);
    const content = isCompressed ? inflateSmallStream(data) : data;
    const isContentKnown = content !== undefined && (isCompressed || !dictionary.includes("/Filter"));
    mayHaveImages ||= isImage || !isContentKnown || INLINE_IMAGE.test(content.toString("latin1"));
    if (content) continue;

    const { byteCount, isCorrupt } = await measureStream(data);
    checkSizeLimit("the expanded size in bytes of a stream", byteCount, MAX_EXPANDED_BYTES);
    // Encrypted or otherwise encoded data can start with a zlib header by chance.
    if (isCorrupt && !isEncrypted && DEFLATE_FILTER.test(dictionary)) {
      throw new Error(`the compressed stream at byte ${offset} is invalid`);
    }
  }
  return { mayHaveImages };
}

function* listStreams(bytes: Buffer): Generator<{ offset: number; dictionary: string; data: Buffer }> {
  for (let offset = bytes.indexOf("stream"); offset >= 0; ) {
    const endOffset = bytes.indexOf("endstream", offset);
    if (endOffset < 0) return;
    const prefix = bytes.subarray(Math.max(offset - MAX_DICTIONARY_BYTES, 0), offset);
    const dictionary = prefix.toString("latin1", prefix.lastIndexOf("obj"));
    yield { offset, dictionary, data: bytes.subarray(bytes.indexOf("\n", offset) + 1, endOffset) };
    offset = bytes.indexOf("stream", endOffset + "endstream".length);
  }
}

function hasZlibHeader(data: Buffer): boolean {
  return data.length > 2 && (data.readUInt8() & 0x0f) === 8 && data.readUInt16BE() % 31 === 0;
}

/** Returns undefined for a stream that is corrupt, or expands past `MAX_SYNCHRONOUS_BYTES`. */
function inflateSmallStream(data: Buffer): Buffer | undefined {
  const options = { maxOutputLength: MAX_SYNCHRONOUS_BYTES, finishFlush: constants.Z_SYNC_FLUSH };
  return tryOrUndefined(() => inflateSync(data, options));
}

/** Stops counting past `MAX_EXPANDED_BYTES`. A missing checksum is not corruption, since some producers omit it. */
async function measureStream(data: Buffer): Promise<{ byteCount: number; isCorrupt: boolean }> {
  let byteCount = 0;
  try {
    for await (const chunk of createInflate({ chunkSize: 2 ** 18 }).end(data)) {
      byteCount += chunk.length;
      if (byteCount > MAX_EXPANDED_BYTES) break;
    }
  } catch (error) {
    return { byteCount, isCorrupt: (error as NodeJS.ErrnoException).code === "Z_DATA_ERROR" };
  }
  return { byteCount, isCorrupt: false };
}
