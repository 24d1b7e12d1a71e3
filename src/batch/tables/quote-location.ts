import type { Quote } from "../../documents/index.ts";

/** For example `invoice.pdf, page 2`, or `scan.pdf, unverified`. */
export function formatQuoteLocation({ source, page, line, unverified }: Quote): string {
  if (unverified) return `${source}, unverified`;
  return page === undefined ? `${source}, line ${line}` : `${source}, page ${page}`;
}
