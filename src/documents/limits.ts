import { DocumentError } from "./document-error.ts";

const MIB = 2 ** 20;

export const MAX_DOCUMENT_BYTES = 256 * MIB;
/** Applies to all entries of an Office archive together, and to each stream of a PDF other than images. */
export const MAX_EXPANDED_BYTES = 512 * MIB;
/** Applies to HTML and to each XML part that is parsed into a tree. Worksheets are streamed instead. */
export const MAX_MARKUP_BYTES = 64 * MIB;
export const MAX_TEXT_LENGTH = 64 * MIB;

/** Throws a `too_large` error if `value` exceeds `limit`. */
export function checkSizeLimit(quantity: string, value: number, limit: number): void {
  if (value > limit) throw new DocumentError("too_large", `${quantity}, ${value}, exceeds the maximum of ${limit}`);
}

export function checkTextLength(length: number): void {
  checkSizeLimit("the length of the extracted text", length, MAX_TEXT_LENGTH);
}
