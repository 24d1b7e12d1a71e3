// This module loads no parser: each function imports its own on first use.
import type { ParsedDocument } from "./document.ts";
import type { Worksheet } from "./office/xlsx.ts";

export { type DocumentFormat, formatDocumentText, isPagedDocument, type ParsedDocument } from "./document.ts";
export { DocumentError, type DocumentErrorReason } from "./document-error.ts";
export { findQuote, type Quote, type QuoteLocation } from "./find-quote.ts";
export { MAX_DOCUMENT_BYTES } from "./limits.ts";
/** @internal The published declarations must not import the inlined parsers. */
export type { Worksheet, WorksheetRow } from "./office/xlsx.ts";

/** Converts the file at `path` to text. Throws `DocumentError` for its content, and file system errors unchanged. */
export async function readDocument(path: string): Promise<ParsedDocument> {
  const parserModule = await import("./parse-document.ts");
  return parserModule.parseDocument(await parserModule.readDocumentBytes(path), path);
}

/**
 * Converts a file's content to text, or throws `DocumentError`. `fileName` supplies the extension and appears in error
 * messages. Results are cached by content, and concurrent calls for the same content share one parse.
 */
export async function parseDocument(bytes: Buffer, fileName: string): Promise<ParsedDocument> {
  return (await import("./parse-document.ts")).parseDocument(bytes, fileName);
}

/**
 * Opens an XLSX file for reading rows as data. Every cell is a string, as in a CSV file: text is unchanged, numbers
 * have full precision and keep zero padding, dates and times are ISO 8601, and booleans are `TRUE` or `FALSE`.
 * This function and `readRows()` throw `DocumentError`.
 * @internal
 */
export async function readWorksheets(path: string, numberStyle: "stored" | "omitted" = "stored"): Promise<Worksheet[]> {
  return (await import("./read-worksheets.ts")).readWorksheets(path, numberStyle);
}
