import { readFile, stat } from "node:fs/promises";
import {
  DocumentError,
  formatDocumentText,
  isPagedDocument,
  MAX_DOCUMENT_BYTES,
  parseDocument,
} from "../documents/index.ts";
import { isNotebook } from "./document-format.ts";
import { isDescriptorLimitError, PathError } from "./errors.ts";
import { renderNotebook } from "./notebook.ts";
import type { ResolvedPath } from "./workspace.ts";

/** The concatenation of `sections` is the text. If `isPaged`, each is one page or slide and starts with its marker. */
export type DocumentText = { sections: string[]; isPaged: boolean; hasScannedPages: boolean };

/** Extracts the text of a file for which `isDocument` holds. */
export async function extractDocumentText(
  { path, realPath }: ResolvedPath,
  signal: AbortSignal,
): Promise<DocumentText> {
  const { size } = await stat(realPath);
  if (size > MAX_DOCUMENT_BYTES) {
    throw new PathError("unsupported", `${path} has ${size} bytes, which exceeds the maximum of ${MAX_DOCUMENT_BYTES}`);
  }
  const bytes = await readFile(realPath, { signal });
  if (isNotebook(path)) {
    const json = new TextDecoder().decode(bytes);
    return { sections: [renderNotebook(json) ?? json], isPaged: false, hasScannedPages: false };
  }
  const document = await parseDocument(bytes, path).catch((error) => {
    if (isDescriptorLimitError(error.cause)) throw error.cause;
    throw error instanceof DocumentError ? new PathError("unsupported", error.message) : error;
  });
  const sections = document.pages.map((_, index) => `${formatDocumentText(document, index + 1, index + 1)}\n`);
  return { sections, isPaged: isPagedDocument(document), hasScannedPages: document.scannedPages.length > 0 };
}

/** Converts Read's `pages`, such as "3" or "2-5", to a byte range of the document's text. */
export function findPageRange({ sections }: DocumentText, pages: string): { start: number; end: number } {
  const [, firstDigits, lastDigits = firstDigits] = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(pages) ?? [];
  const [firstPage, lastPage] = [Number(firstDigits), Number(lastDigits)];
  if (!(firstPage >= 1 && lastPage >= firstPage)) {
    throw new Error(`pages must be a page number or a range such as "2-5", received ${JSON.stringify(pages)}`);
  }
  if (firstPage > sections.length) {
    throw new PathError("out_of_range", `pages ${pages} is past the end of the document, which has ${sections.length}`);
  }
  const countBytes = (pageCount: number) =>
    sections.slice(0, pageCount).reduce((total, section) => total + Buffer.byteLength(section), 0);
  return { start: countBytes(firstPage - 1), end: countBytes(lastPage) };
}
