import { setImmediate } from "node:timers/promises";
import { hasPdfHeader, hasPdfTrailer } from "../../providers/media/pdf-structure.ts";
import type { ParsedDocument } from "../document.ts";
import { checkTextLength } from "../limits.ts";
import { checkStreams } from "./check-streams.ts";
import { findScannedPages } from "./find-scans.ts";
import { type PdfPage, usePdfFile } from "./pdf-file.ts";
import { layOutPage, type TextRun } from "./text-layout.ts";

const ANNOTATION_FONT_SIZE = 10;

export async function parsePdf(bytes: Buffer): Promise<ParsedDocument> {
  if (!hasPdfHeader(bytes)) throw new Error("it has no PDF header");
  if (!hasPdfTrailer(bytes)) throw new Error("it is truncated before the %%EOF marker");
  const { mayHaveImages } = await checkStreams(bytes);

  const { pages, readingOrderPages, undecodedPages } = await extractPages(bytes);
  const characterCounts = readingOrderPages.map((text) => text.replace(/\s+/g, "").length);
  const pageNumbers = new Set([...undecodedPages, ...(await findScannedPages(bytes, characterCounts, mayHaveImages))]);
  const scannedPages = [...pageNumbers].sort((first, second) => first - second);
  const hasTextPage = characterCounts.some((count, index) => count > 0 && !pageNumbers.has(index + 1));
  const isScan = scannedPages.length > 0 && !hasTextPage;
  return { format: "pdf", pages, readingOrderPages, scannedPages, undecodedPages, isScan };
}

async function extractPages(bytes: Buffer) {
  const pages: string[] = [];
  const readingOrderPages: string[] = [];
  const undecodedPages: number[] = [];
  let isCharacterMapMissing = false;
  // PDF.js requests a character map for some CJK fonts, and without it drops their text silently. It requests each map
  // once, so every later page may be affected.
  class BinaryDataFactory {
    async fetch({ kind }: { kind: string }): Promise<never> {
      isCharacterMapMissing ||= kind === "cMapUrl";
      throw new Error(`No data is installed for ${kind}`);
    }
  }

  await usePdfFile(bytes, { stopAtErrors: true, BinaryDataFactory }, async (file) => {
    let textLength = 0;
    for (let pageNumber = 1; pageNumber <= file.numPages; pageNumber++) {
      const page = await file.getPage(pageNumber);
      const items = (await page.getTextContent()).items.filter((item) => "str" in item);
      const annotationRuns = await extractAnnotationRuns(page);
      const text = layOutPage([...items, ...annotationRuns]);
      textLength += text.length;
      checkTextLength(textLength);
      pages.push(text);
      const contentText = items.map(({ str, hasEOL }) => (hasEOL ? `${str}\n` : str)).join("");
      readingOrderPages.push([contentText, ...annotationRuns.map((run) => run.str)].join("\n"));
      if (isCharacterMapMissing) undecodedPages.push(pageNumber);
      page.cleanup();
      // PDF.js runs on microtasks, which would starve sockets and timers for the whole file.
      await setImmediate();
    }
  });
  return { pages, readingOrderPages, undecodedPages };
}

/** The values of form fields and text boxes, which are not part of the page's content stream. */
async function extractAnnotationRuns(page: PdfPage): Promise<TextRun[]> {
  return (await page.getAnnotations()).flatMap((annotation) => {
    const { subtype, fieldValue, checkBox, radioButton, exportValue, buttonValue, contentsObj, rect } = annotation;
    if (annotation.hidden || annotation.password) return [];
    let text = subtype === "FreeText" ? contentsObj?.str : [fieldValue ?? []].flat().join(", ");
    if (checkBox || radioButton) text = fieldValue === (checkBox ? exportValue : buttonValue) ? "[x]" : "[ ]";
    if (!text || annotation.pushButton) return [];
    const [left, bottom, right, top] = rect;
    const baseline = Math.max((bottom + top - ANNOTATION_FONT_SIZE) / 2, top - ANNOTATION_FONT_SIZE * 1.5);
    const transform = [ANNOTATION_FONT_SIZE, 0, 0, ANNOTATION_FONT_SIZE, left, baseline];
    return { str: text.replace(/\s+/g, " "), transform, width: right - left };
  });
}
