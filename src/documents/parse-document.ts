import { createHash } from "node:crypto";
import { readFile, stat } from "node:fs/promises";
import { extname } from "node:path";
import { LRUCache } from "lru-cache";
import { decodeText } from "./decode-text.ts";
import { detectFormat, isCompoundFile, isZipArchive } from "./detect-format.ts";
import { type DocumentFormat, type EmbeddedFile, formatDocumentText, type ParsedDocument } from "./document.ts";
import { DocumentError, toDocumentError } from "./document-error.ts";
import { isPhoto } from "./is-photo.ts";
import { checkSizeLimit, checkTextLength, MAX_DOCUMENT_BYTES, MAX_TEXT_LENGTH } from "./limits.ts";

/** Bounds the attachments and embedded files of one document, at all nesting levels together. */
const MAX_EMBEDDED_FILES = 200;
const MAX_CACHED_DOCUMENTS = 1_000;
const MAX_CACHED_CHARACTERS = MAX_TEXT_LENGTH / 2;

const documentCache = new LRUCache<string, ParsedDocument>({
  max: MAX_CACHED_DOCUMENTS,
  maxSize: MAX_CACHED_CHARACTERS,
  // The cap lets one oversized document be cached, at the cost of all others.
  sizeCalculation: ({ pages, readingOrderPages = [], visualFiles = [] }) => {
    const contents = [...pages, ...readingOrderPages, ...visualFiles.map(({ bytes }) => bytes)];
    return Math.min(MAX_CACHED_CHARACTERS, 1 + sumLengths(contents));
  },
});
const pendingParses = new Map<string, Promise<ParsedDocument>>();

/** Reads a file, after checking its size against `MAX_DOCUMENT_BYTES`. */
export async function readDocumentBytes(path: string): Promise<Buffer> {
  const { size } = await stat(path);
  try {
    checkFileSize(size);
  } catch (error) {
    throw toDocumentError(error, path);
  }
  return readFile(path);
}

export async function parseDocument(bytes: Buffer, fileName: string): Promise<ParsedDocument> {
  try {
    checkFileSize(bytes.length);
    const key = createHash("sha256").update(bytes).digest("base64") + extname(fileName);
    return documentCache.get(key) ?? (await (pendingParses.get(key) ?? startParse(key, bytes, fileName)));
  } catch (error) {
    throw toDocumentError(error, fileName);
  }
}

function startParse(key: string, bytes: Buffer, fileName: string): Promise<ParsedDocument> {
  const pendingParse = convertFile(bytes, fileName, { fileCount: 0, textLength: 0 })
    .then((document) => {
      checkTextLength(sumLengths(document.pages));
      documentCache.set(key, document);
      return document;
    })
    .finally(() => pendingParses.delete(key));
  pendingParses.set(key, pendingParse);
  return pendingParse;
}

type EmbeddedTotals = { fileCount: number; textLength: number };

async function convertFile(bytes: Buffer, fileName: string, totals: EmbeddedTotals): Promise<ParsedDocument> {
  const visualFiles: EmbeddedFile[] = [];
  async function convertEmbeddedFile(content: Buffer, name: string): Promise<string> {
    checkSizeLimit("the number of embedded files", ++totals.fileCount, MAX_EMBEDDED_FILES);
    if (isPhoto(content, name)) {
      visualFiles.push({ name, bytes: content });
      return "[An image, which has no text to extract]";
    }
    const document = await convertFile(content, name, totals).catch((error) => {
      throw toDocumentError(error, `its embedded file ${JSON.stringify(name)}`);
    });
    if (document.scannedPages.length > 0) visualFiles.push({ name, bytes: content });
    visualFiles.push(...(document.visualFiles ?? []));
    const text = formatDocumentText(document);
    totals.textLength += text.length;
    checkTextLength(totals.textLength);
    return text;
  }

  const format = isZipArchive(bytes) || isCompoundFile(bytes) ? "office" : detectFormat(bytes, fileName);
  switch (format) {
    case "pdf":
      return (await import("./pdf/parse-pdf.ts")).parsePdf(bytes);
    case "office": {
      const { convertOfficeFile } = await import("./office/convert.ts");
      const officeFile = await convertOfficeFile(bytes, convertEmbeddedFile);
      return { ...createDocument(officeFile.format, officeFile.pages), visualFiles: officeFile.visualFiles };
    }
    case "html":
      return createDocument(format, [(await import("./html.ts")).convertHtmlFile(bytes)]);
    case "email": {
      const { convertEmail } = await import("./email.ts");
      return { ...createDocument(format, [await convertEmail(bytes, convertEmbeddedFile)]), visualFiles };
    }
    case "csv":
    case "text":
      return createDocument(format, [decodeText(bytes)]);
    case "binary":
      throw new DocumentError(
        "unsupported",
        "expected PDF, DOCX, XLSX, PPTX, HTML, email or text, received binary data",
      );
  }
}

function createDocument(format: DocumentFormat, pages: string[]): ParsedDocument {
  return { format, pages, scannedPages: [], isScan: false };
}

function checkFileSize(byteCount: number): void {
  checkSizeLimit("the file size in bytes", byteCount, MAX_DOCUMENT_BYTES);
}

function sumLengths(contents: readonly (string | Buffer)[]): number {
  return contents.reduce((sum, content) => sum + content.length, 0);
}
