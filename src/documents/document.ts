export type DocumentFormat = "pdf" | "docx" | "xlsx" | "pptx" | "html" | "csv" | "email" | "text";

/** The text of a file. Instances are cached and shared. */
export type ParsedDocument = {
  readonly format: DocumentFormat;
  /** One entry for each PDF page or PPTX slide. The other formats have exactly one entry. */
  readonly pages: readonly string[];
  /** PDF only. `pages` keeps the layout, which interleaves columns of prose. These are in the producer's order. */
  readonly readingOrderPages?: readonly string[];
  /** 1-based numbers of the PDF pages whose content is visible but missing from `pages`. */
  readonly scannedPages: readonly number[];
  /** @internal The `scannedPages` whose text needs a character map that is not installed. */
  readonly undecodedPages?: readonly number[];
  /** True for a PDF that has content on scanned pages only. */
  readonly isScan: boolean;
  /** @internal The scans and photos in an email or an Office file, whose content is missing from `pages`. */
  readonly visualFiles?: readonly EmbeddedFile[];
};

/** @internal */
export type EmbeddedFile = { name: string; bytes: Buffer };

/** Converts an email attachment, or a file embedded in a DOCX, to text. */
export type EmbeddedFileConverter = (bytes: Buffer, name: string) => Promise<string>;

export function isPagedDocument({ format }: ParsedDocument): boolean {
  return format === "pdf" || format === "pptx";
}

/** The text of a 1-based inclusive page range, by default all. Each page of a paged format follows a marker line. */
export function formatDocumentText(document: ParsedDocument, firstPage = 1, lastPage = document.pages.length): string {
  if (!isPagedDocument(document)) return document.pages.join("");
  const label = document.format === "pdf" ? "Page" : "Slide";
  const scannedPages = new Set(document.scannedPages);
  const sections = document.pages.slice(firstPage - 1, lastPage).map((text, index) => {
    const pageNumber = firstPage + index;
    const note = scannedPages.has(pageNumber) ? ": scanned, its text could not be extracted" : "";
    return `[${label} ${pageNumber}${note}]\n${text}`;
  });
  return sections.join("\n\n");
}
