export const MAX_ITEM_CHARS = 16 * 1024 * 1024;
export const ITEM_SIZE_MESSAGE = "the item is over 16 MiB long, or a quote or bracket is not closed";
/** The file format, the delimiter and the header are detected from this many leading characters. */
export const SAMPLE_CHARS = 64 * 1024;

/** `line` is the 1-based line number at which the item starts. */
export type NumberedItem = { item: unknown; line: number };

export class LineError extends Error {
  constructor(line: number, message: string) {
    super(`line ${line}: ${message}`);
  }
}
