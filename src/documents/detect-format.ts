import { detectEncoding } from "../core/encoding.ts";
import { hasPdfHeader } from "../providers/media/pdf-structure.ts";

/** `office` is DOCX, XLSX or PPTX, which only the archive's entries distinguish. */
export type DetectedFormat = "pdf" | "office" | "html" | "csv" | "email" | "text" | "binary";

const OFFICE_EXTENSION = /^\.(do[ct][xm]?|xl[st][xm]?|p(pt|ps|ot)[xm]?)$/;
const TEXT_FORMAT_BY_EXTENSION = new Map<string, DetectedFormat>([
  [".html", "html"],
  [".htm", "html"],
  [".xhtml", "html"],
  [".csv", "csv"],
  [".tsv", "csv"],
  [".eml", "email"],
  [".mht", "email"],
  [".mhtml", "email"],
]);
const HTML_START = /^\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|table)\b/i;
const EMAIL_START = /^(received|return-path|delivered-to|mime-version|message-id|from|date|subject|to):/i;
const EMAIL_ONLY_HEADER = /^(received|mime-version|message-id):/im;

export function isZipArchive(bytes: Buffer): boolean {
  return bytes.toString("latin1", 0, 4) === "PK\x03\x04";
}

/** The container of Office 97-2003 files, Outlook messages and encrypted Office files. */
export function isCompoundFile(bytes: Buffer): boolean {
  return bytes.toString("hex", 0, 8) === "d0cf11e0a1b11ae1";
}

/** Detects the format from the first bytes of a file. The extension decides only where the content does not. */
export function detectFormat(leadingBytes: Buffer, fileName: string): DetectedFormat {
  const extension = process.getBuiltinModule("node:path").extname(fileName).toLowerCase();
  const hasOfficeExtension = OFFICE_EXTENSION.test(extension);
  // Other archives are `binary`, so that a search of a directory does not open every .zip and .jar.
  if (isZipArchive(leadingBytes) || isCompoundFile(leadingBytes)) {
    return hasOfficeExtension || extension === ".pdf" ? "office" : "binary";
  }
  // A text file can quote a PDF header, so leading bytes are accepted only with the extension.
  if (leadingBytes.toString("latin1", 0, 5) === "%PDF-" || (extension === ".pdf" && hasPdfHeader(leadingBytes)))
    return "pdf";

  const encoding = detectEncoding(leadingBytes);
  const textFormat = TEXT_FORMAT_BY_EXTENSION.get(extension);
  if (encoding && textFormat) return textFormat;
  if (extension === ".pdf") return "pdf";
  // Many applications export HTML or delimited text under the extensions .xls and .doc.
  const isLegacyOffice = hasOfficeExtension && extension.length === 4;
  if (hasOfficeExtension && !(isLegacyOffice && encoding)) return "office";
  if (!encoding) return "binary";
  if (extension !== "" && !isLegacyOffice) return "text";

  const leadingText = new TextDecoder(encoding.label).decode(leadingBytes.subarray(0, 2048));
  if (HTML_START.test(leadingText)) return "html";
  return EMAIL_START.test(leadingText) && EMAIL_ONLY_HEADER.test(leadingText) ? "email" : "text";
}
