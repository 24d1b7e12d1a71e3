import type { RgbImage } from "./encode-png.ts";

/** A PDF transformation matrix: `[a, b, c, d, e, f]` maps (x, y) to (ax + cy + e, bx + dy + f). */
export type Matrix = [number, number, number, number, number, number];

/** An image as PDF.js decodes it. `kind` is absent for a stencil mask. */
export type DecodedImage = { width: number; height: number; data: Uint8Array; kind?: number };

/** `matrix` maps the unit square to the image's position. `fillColor` is the 0xRRGGBB that a stencil mask paints. */
export type PositionedImage = DecodedImage & { matrix: Matrix; fillColor: number };

/** Values of PDF.js's `ImageKind`. */
const RGB_KIND = 2;
const RGBA_KIND = 3;
const MAX_SAMPLES_PER_AXIS = 4;
const OPAQUE_BLACK = 0xff << 24;
const OPAQUE_WHITE = -1;
const TRANSPARENT = 0;

/** Draws `image` over `canvas`. Each canvas pixel is the mean of a grid of samples, which keeps thin strokes visible. */
export function drawImage(canvas: RgbImage, image: PositionedImage): void {
  const { width, height } = image;
  const [a, b, c, d, e, f] = image.matrix;
  const determinant = a * d - b * c;
  if (determinant === 0) return;
  const readPixel = createPixelReader(image);
  const sampleCount = Math.min(Math.ceil(Math.sqrt((width * height) / Math.abs(determinant))), MAX_SAMPLES_PER_AXIS);
  const [left, right] = getPixelRange([e, e + a, e + c, e + a + c], canvas.width);
  const [top, bottom] = getPixelRange([f, f + b, f + d, f + b + d], canvas.height);
  const { pixels } = canvas;

  for (let y = top; y < bottom; y++) {
    for (let x = left; x < right; x++) {
      let red = 0;
      let green = 0;
      let blue = 0;
      let opacity = 0;
      for (let sampleY = y - f + 0.5 / sampleCount; sampleY < y - f + 1; sampleY += 1 / sampleCount) {
        for (let sampleX = x - e + 0.5 / sampleCount; sampleX < x - e + 1; sampleX += 1 / sampleCount) {
          // The inverse of `matrix`. An image's first row is at the top of the unit square.
          const column = Math.floor((width * (d * sampleX - c * sampleY)) / determinant);
          const row = Math.floor(height * (1 - (a * sampleY - b * sampleX) / determinant));
          if (column < 0 || column >= width || row < 0 || row >= height) continue;
          const argb = readPixel(column, row);
          const weight = (argb >>> 24) / (255 * sampleCount * sampleCount);
          red += weight * ((argb >> 16) & 0xff);
          green += weight * ((argb >> 8) & 0xff);
          blue += weight * (argb & 0xff);
          opacity += weight;
        }
      }
      const offset = (y * canvas.width + x) * 3;
      pixels[offset] = Math.round(red + (1 - opacity) * (pixels[offset] as number));
      pixels[offset + 1] = Math.round(green + (1 - opacity) * (pixels[offset + 1] as number));
      pixels[offset + 2] = Math.round(blue + (1 - opacity) * (pixels[offset + 2] as number));
    }
  }
}

function getPixelRange(coordinates: number[], size: number): [number, number] {
  return [Math.max(Math.floor(Math.min(...coordinates)), 0), Math.min(Math.ceil(Math.max(...coordinates)), size)];
}

/** The reader returns a pixel as 0xAARRGGBB. */
function createPixelReader({ width, data, kind, fillColor }: PositionedImage): (column: number, row: number) => number {
  const getByte = (offset: number) => data[offset] as number;
  const getRgb = (offset: number) => (getByte(offset) << 16) | (getByte(offset + 1) << 8) | getByte(offset + 2);
  if (kind === RGB_KIND) return (column, row) => OPAQUE_BLACK | getRgb((row * width + column) * 3);
  if (kind === RGBA_KIND) {
    return (column, row) => (getByte((row * width + column) * 4 + 3) << 24) | getRgb((row * width + column) * 4);
  }
  // The other kinds have one bit for each pixel.
  const [zeroColor, oneColor] = kind ? [OPAQUE_BLACK, OPAQUE_WHITE] : [OPAQUE_BLACK | fillColor, TRANSPARENT];
  const rowBytes = Math.ceil(width / 8);
  return (column, row) => (getByte(row * rowBytes + (column >> 3)) & (0x80 >> (column & 7)) ? oneColor : zeroColor);
}
