import { crc32 } from "node:zlib";
import { imageMeta } from "image-meta";

export type ImageInfo = { mediaType: string; width: number; height: number; isAnimated: boolean; isIntact: boolean };

const SUBTYPE_ALIASES: Record<string, string> = { jpg: "jpeg", svg: "svg+xml" };
const PNG_SIGNATURE_BYTES = 8;
/** Length, type and CRC, of 4 bytes each. */
const PNG_CHUNK_OVERHEAD_BYTES = 12;
const JPEG_START_OF_SCAN = 0xda;
const JPEG_END_OF_IMAGE = Buffer.from([0xff, 0xd9]);
const GIF_TRAILER = Buffer.from([0x00, 0x3b]);

/** `imageMeta` reads only the header. These functions check that the pixel data is complete. */
const INTEGRITY_CHECKS: Record<string, (bytes: Buffer) => boolean> = {
  png: isIntactPng,
  jpeg: isIntactJpeg,
  gif: (bytes) => bytes.subarray(-16).includes(GIF_TRAILER),
  webp: (bytes) => bytes.length >= bytes.readUInt32LE(4) + 8,
  bmp: (bytes) => bytes.length >= bytes.readUInt32LE(2),
};

/** Returns undefined unless `bytes` starts with a valid image header. */
export function inspectImage(bytes: Buffer): ImageInfo | undefined {
  try {
    const { type = "", width, height, animated = false } = imageMeta(bytes);
    const subtype = SUBTYPE_ALIASES[type] ?? type;
    const isIntact = height > 0 && (INTEGRITY_CHECKS[subtype]?.(bytes) ?? true);
    return { mediaType: `image/${subtype}`, width, height, isAnimated: animated, isIntact };
  } catch {
    return undefined;
  }
}

function isIntactPng(bytes: Buffer): boolean {
  let hasPixelData = false;
  for (let offset = PNG_SIGNATURE_BYTES; offset + PNG_CHUNK_OVERHEAD_BYTES <= bytes.length; ) {
    const end = offset + PNG_CHUNK_OVERHEAD_BYTES + bytes.readUInt32BE(offset);
    if (end > bytes.length) return false;
    const chunkType = bytes.toString("latin1", offset + 4, offset + 8);
    if (chunkType === "IEND") return hasPixelData;
    if (chunkType === "IDAT") {
      if (crc32(bytes.subarray(offset + 4, end - 4)) !== bytes.readUInt32BE(end - 4)) return false;
      hasPixelData = true;
    }
    offset = end;
  }
  return false;
}

/** Skips the metadata segments first, because an embedded thumbnail has its own end marker. */
function isIntactJpeg(bytes: Buffer): boolean {
  let offset = 2;
  while (offset + 4 <= bytes.length) {
    const marker = bytes[offset + 1];
    if (bytes[offset] !== 0xff || marker === 0xff) offset++;
    else if (marker === JPEG_START_OF_SCAN) return bytes.includes(JPEG_END_OF_IMAGE, offset);
    else offset += 2 + bytes.readUInt16BE(offset + 2);
  }
  return false;
}
