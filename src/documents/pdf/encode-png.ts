import { promisify } from "node:util";
import { crc32, deflate } from "node:zlib";

/** `pixels` has three bytes (red, green, blue) for each pixel, row by row. */
export type RgbImage = { width: number; height: number; pixels: Uint8Array };

const SIGNATURE = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");
const BIT_DEPTH = 8;
const RGB_COLOR_TYPE = 2;

export async function encodePng({ width, height, pixels }: RgbImage): Promise<Buffer> {
  const header = Buffer.concat([
    encodeUint32(width),
    encodeUint32(height),
    Buffer.of(BIT_DEPTH, RGB_COLOR_TYPE, 0, 0, 0),
  ]);
  // Each scanline starts with its filter type, and 0 is none.
  const rowBytes = width * 3;
  const scanlines = Buffer.alloc(height * (1 + rowBytes));
  for (let y = 0; y < height; y++) {
    scanlines.set(pixels.subarray(y * rowBytes, (y + 1) * rowBytes), y * (1 + rowBytes) + 1);
  }
  const data = await promisify(deflate)(scanlines);
  return Buffer.concat([SIGNATURE, encodeChunk("IHDR", header), encodeChunk("IDAT", data), encodeChunk("IEND")]);
}

function encodeChunk(type: string, data: Buffer = Buffer.alloc(0)): Buffer {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([encodeUint32(data.length), body, encodeUint32(crc32(body))]);
}

function encodeUint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
