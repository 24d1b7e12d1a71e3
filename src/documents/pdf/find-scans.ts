import { setImmediate } from "node:timers/promises";
import { getResolvedPDFJS } from "unpdf";
import { type PdfPage, usePdfFile } from "./pdf-file.ts";

/** A scanned page can have this many characters of real text, such as a page number or the scanner's stamp. */
const MAX_STAMP_LENGTH = 100;
const MIN_SCAN_AREA_RATIO = 0.4;
/** On a page without text, images that cover more than this count as content. */
const MAX_LOGO_AREA_RATIO = 0.02;
/** A page without text that has this many paths is taken for text converted to outlines. */
export const MIN_OUTLINE_PATH_COUNT = 20;

/** Returns the numbers of the pages whose content is images or outlines. `characterCounts` has one entry for each page. */
export async function findScannedPages(
  bytes: Buffer,
  characterCounts: number[],
  mayHaveImages: boolean,
): Promise<number[]> {
  const maxCharacterCount = mayHaveImages ? MAX_STAMP_LENGTH : 0;
  if (characterCounts.every((count) => count > maxCharacterCount)) return [];
  // `maxImageSize` skips the decoding of images. It is an error under `stopAtErrors`, which text extraction needs.
  return usePdfFile(bytes, { maxImageSize: 0 }, async (file) => {
    const scannedPages: number[] = [];
    for (const [index, characterCount] of characterCounts.entries()) {
      if (characterCount > maxCharacterCount) continue;
      const { imageAreaRatio, pathCount } = await measureGraphics(await file.getPage(index + 1));
      const hasGraphics = imageAreaRatio > MAX_LOGO_AREA_RATIO || pathCount >= MIN_OUTLINE_PATH_COUNT;
      if (characterCount === 0 ? hasGraphics : imageAreaRatio >= MIN_SCAN_AREA_RATIO) scannedPages.push(index + 1);
      await setImmediate();
    }
    return scannedPages;
  });
}

/** An image fills the unit square, so its area is the determinant of the transformation matrix that precedes it. */
async function measureGraphics(page: PdfPage): Promise<{ imageAreaRatio: number; pathCount: number }> {
  const { OPS } = await getResolvedPDFJS();
  const { fnArray, argsArray } = await page.getOperatorList();
  const savedAreas: number[] = [];
  let unitArea = 1;
  let imageArea = 0;
  let pathCount = 0;
  for (const [index, operator] of fnArray.entries()) {
    if (operator === OPS.constructPath) pathCount++;
    else if (operator === OPS.save) savedAreas.push(unitArea);
    else if (operator === OPS.restore) unitArea = savedAreas.pop() ?? 1;
    else if (operator === OPS.transform) {
      const [a, b, c, d] = argsArray[index];
      unitArea *= Math.abs(a * d - b * c);
      if (fnArray[index + 1] !== OPS.transform) imageArea += unitArea;
    }
  }
  const { width, height } = page.getViewport({ scale: 1 });
  return { imageAreaRatio: imageArea / (width * height), pathCount };
}
