// Renders the pages that consist of images. Fonts and paths would need a canvas library, which is a native module.
import pLimit from "p-limit";
import { getResolvedPDFJS } from "unpdf";
import { getErrorMessage } from "../../core/errors.ts";
import type { ParsedDocument } from "../document.ts";
import { DocumentError } from "../document-error.ts";
import { checkSizeLimit } from "../limits.ts";
import { type DecodedImage, drawImage, type Matrix, type PositionedImage } from "./draw-image.ts";
import { encodePng, type RgbImage } from "./encode-png.ts";
import { MIN_OUTLINE_PATH_COUNT } from "./find-scans.ts";
import { type PdfPage, usePdfFile } from "./pdf-file.ts";

export type PageImage = { pageNumber: number; png: Buffer };

const MAX_PAGE_COUNT = 100;
/** 170 dpi on A4. Vendors scale a larger image down. */
const MAX_SIDE_PIXELS = 2_000;
/** An A3 page at 600 dpi has 70 million pixels. */
const MAX_IMAGE_PIXELS = 80_000_000;
/** After an error, PDF.js returns the complete chunks of about 1,000 operators. A shorter list is complete or empty. */
const MAX_OPERATOR_COUNT = 990;
/** Rounding to 16 levels for each color removes the scanner's noise, which would be most of a PNG's size. */
const COLOR_STEP = 17;

/** A decoded page takes tens of megabytes, so files are rendered one at a time. */
const runExclusively = pLimit(1);

/** Returns a PNG for each of `scannedPages`. Throws `DocumentError` if one would lack some of its page's content. */
export async function renderScannedPages(bytes: Buffer, document: ParsedDocument): Promise<PageImage[]> {
  const { scannedPages, undecodedPages = [] } = document;
  checkSizeLimit("the number of scanned pages", scannedPages.length, MAX_PAGE_COUNT);
  if (undecodedPages.length > 0) {
    throw new DocumentError("unsupported", `page ${undecodedPages[0]} needs a predefined CJK character map`);
  }
  const options = { stopAtErrors: true, maxImageSize: MAX_IMAGE_PIXELS };
  return runExclusively(() =>
    usePdfFile(bytes, options, async (file) => {
      const pageImages: PageImage[] = [];
      for (const pageNumber of scannedPages) {
        try {
          const page = await file.getPage(pageNumber);
          pageImages.push({ pageNumber, png: await encodePng(await renderPage(page)) });
          page.cleanup();
        } catch (cause) {
          const message = `page ${pageNumber} cannot be converted to an image (${getErrorMessage(cause)})`;
          throw new DocumentError("unsupported", message, { cause });
        }
      }
      return pageImages;
    }),
  );
}

async function renderPage(page: PdfPage): Promise<RgbImage> {
  const { Util } = await getResolvedPDFJS();
  const images = await listImages(page);
  const pageSize = page.getViewport({ scale: 1 });
  const imageScales = images.map(({ width, matrix: [a, b] }) => width / Math.hypot(a, b));
  const scale = Math.min(Math.max(...imageScales), MAX_SIDE_PIXELS / Math.max(pageSize.width, pageSize.height));
  // The viewport applies the page's rotation and crop box.
  const viewport = page.getViewport({ scale });
  const width = Math.max(Math.round(viewport.width), 1);
  const height = Math.max(Math.round(viewport.height), 1);
  const pixels = new Uint8Array(width * height * 3).fill(0xff);
  const canvas = { width, height, pixels };
  for (const image of images) {
    drawImage(canvas, { ...image, matrix: Util.transform(viewport.transform, image.matrix) as Matrix });
  }
  for (let index = 0; index < pixels.length; index++) {
    pixels[index] = Math.round((pixels[index] as number) / COLOR_STEP) * COLOR_STEP;
  }
  return canvas;
}

/** Returns the images in drawing order. Scanners write one, or several strips, or a background and masks for the text. */
async function listImages(page: PdfPage): Promise<PositionedImage[]> {
  const { AnnotationMode, OPS, Util } = await getResolvedPDFJS();
  const { fnArray, argsArray } = await page.getOperatorList({ annotationMode: AnnotationMode.DISABLE });
  if (fnArray.length > MAX_OPERATOR_COUNT) throw new Error(`it has over ${MAX_OPERATOR_COUNT} drawing operators`);
  const images: PositionedImage[] = [];
  let state = { matrix: [1, 0, 0, 1, 0, 0] as Matrix, fillColor: 0 };
  const savedStates: (typeof state)[] = [];
  let pathCount = 0;
  for (const [index, operator] of fnArray.entries()) {
    const operands = argsArray[index];
    const applyMatrix = (matrix: Matrix) => ({ ...state, matrix: Util.transform(state.matrix, matrix) as Matrix });
    switch (operator) {
      case OPS.save:
      case OPS.paintFormXObjectBegin:
        savedStates.push(state);
        if (operands?.[0]) state = applyMatrix(operands[0]);
        break;
      case OPS.restore:
      case OPS.paintFormXObjectEnd:
        state = savedStates.pop() ?? state;
        break;
      case OPS.transform:
        state = applyMatrix(operands);
        break;
      case OPS.setFillRGBColor:
        state = { ...state, fillColor: Number.parseInt(operands[0].slice(1), 16) };
        break;
      case OPS.paintImageXObject:
      case OPS.paintInlineImageXObject:
        images.push({ ...(await resolveImage(page, operands[0])), ...state });
        break;
      case OPS.paintImageMaskXObject:
        images.push({ ...(await resolveImage(page, operands[0].data)), ...state });
        break;
      case OPS.constructPath:
        // A path that only clips is not painted. A painted one over an image may be a redaction or a correction.
        if (operands[0] === OPS.endPath) break;
        if (images.length > 0 || ++pathCount >= MIN_OUTLINE_PATH_COUNT) throw new Error("it has vector graphics");
    }
  }
  if (images.length === 0) throw new Error("it has no image that can be decoded");
  return images;
}

/** `operand` is the image, or the id of an object that PDF.js resolves once it has decoded the image. */
async function resolveImage(page: PdfPage, operand: string | DecodedImage): Promise<DecodedImage> {
  if (typeof operand !== "string") return operand;
  const objects = operand.startsWith("g_") ? page.commonObjs : page.objs;
  const image = await new Promise<DecodedImage | null>((resolve) => objects.get(operand, resolve));
  if (!image?.data) throw new Error("an image is corrupt, or is JPEG 2000");
  return image;
}
