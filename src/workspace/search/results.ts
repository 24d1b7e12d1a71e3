import { escapeControlCharacters, truncateText } from "../../core/text.ts";
import { MAX_NAMED_PATHS } from "../walk.ts";
import type { ResultLine, SearchSummary } from "./protocol.ts";

const MAX_LINES = 500;

/** Reported with every result, because matches may be missing from files that the search covers. */
const WARNINGS = {
  unreadable: "Could not be read",
  not_utf8: "Not UTF-8, so non-ASCII text cannot match",
  no_text: "Documents that are scanned in part or whole, encrypted or corrupt",
  long_line: "Lines over 4 MiB were searched in segments, which can miss a very long match",
};

/** Reported only with an empty result. */
const OMISSIONS = {
  hidden: "Skipped hidden names (name one to search it)",
  ignored: "Skipped by .gitignore (name one to search it)",
  linked_directory: "Skipped linked directories (name one to search it)",
  invalid_link: "Skipped links that are broken or lead outside",
  binary: "Skipped binary files",
};

export type NoteKind = keyof typeof WARNINGS | keyof typeof OMISSIONS | "excluded";

type ResultLimits = { maxLines?: number; maxBytes?: number; stopAfterLines?: number };

/** Applies the limits to a search's result lines, and collects the notes on what the search omitted. */
export class ResultCollector {
  #truncated = false;
  #lineCount = 0;
  #byteCount = 0;
  readonly #pathsByKind = new Map<string, { count: number; examples: string[] }>();
  readonly #emptyResultNotes: string[] = [];
  readonly #limits: ResultLimits;
  readonly #sendLine: (line: ResultLine) => void;

  constructor(limits: ResultLimits, sendLine: (line: ResultLine) => void) {
    this.#limits = limits;
    this.#sendLine = sendLine;
  }

  /** Whether the search should stop. */
  get isFull(): boolean {
    return this.#truncated || this.#lineCount === this.#limits.stopAfterLines;
  }

  addLine(path: string, suffix = ""): void {
    if (this.isFull) return;
    const { maxLines, maxBytes = Number.POSITIVE_INFINITY } = this.#limits;
    const text = escapeControlCharacters(path) + suffix;
    this.#byteCount += Buffer.byteLength(text) + 1;
    this.#truncated = this.#lineCount === Math.min(maxLines || MAX_LINES, MAX_LINES) || this.#byteCount > maxBytes;
    if (this.#truncated) return;
    this.#lineCount++;
    this.#sendLine({ path, text });
  }

  addNote(kind: NoteKind, path: string): void {
    const paths = this.#pathsByKind.get(kind) ?? { count: 0, examples: [] };
    if (paths.count++ < MAX_NAMED_PATHS) paths.examples.push(truncateText(escapeControlCharacters(path), 100));
    this.#pathsByKind.set(kind, paths);
  }

  addEmptyResultNote(note: string): void {
    this.#emptyResultNotes.push(note);
  }

  getSummary(): SearchSummary {
    const isEmpty = this.#lineCount === 0;
    const notes = isEmpty ? [...this.#emptyResultNotes] : [];
    for (const [kind, label] of Object.entries(isEmpty ? { ...WARNINGS, ...OMISSIONS } : WARNINGS)) {
      const { count = 0, examples = [] } = this.#pathsByKind.get(kind) ?? {};
      const remainderText = count > MAX_NAMED_PATHS ? ` and ${count - MAX_NAMED_PATHS} more` : "";
      if (count > 0) notes.push(`${label}: ${examples.join(", ")}${remainderText}`);
    }
    const excludedCount = this.#pathsByKind.get("excluded")?.count;
    if (excludedCount) notes.push(`Paths excluded as credentials or by denyPaths: ${excludedCount}`);
    if (this.#truncated) {
      notes.push(`Cut at the limit: only the first ${this.#lineCount} are shown. Narrow the search for more.`);
    }
    return { truncated: this.#truncated, hasUnreadableFiles: this.#pathsByKind.has("unreadable"), notes };
  }
}
