import { isAscii, isUtf8 } from "node:buffer";
import { countLineFeeds } from "../line-terminator.ts";
import type { GrepInput } from "../query.ts";
import type { CompiledPattern } from "./pattern.ts";
import type { ResultCollector } from "./results.ts";

/** Matching resumes this far into a later segment of a line, so that `^` fails and a lookbehind has its context. */
const SEGMENT_CONTEXT_LENGTH = 256;
const MAX_EXCERPT_LENGTH = 400;
/** More context than this would fill a result before the match itself. */
const MAX_CONTEXT_LINES = 200;

type MatcherOptions = {
  path: string;
  pattern: CompiledPattern;
  input: GrepInput;
  results: ResultCollector;
  exposesPrivateKey(text: string): boolean;
  getLinePrefix?: (lineNumber: number) => string;
};

/** A block of UTF-8, and the same bytes decoded as Latin-1, in which string indexes equal byte offsets. */
type LineBlock = { bytes: Buffer; latin1: string };

/** Matches the consecutive blocks of one file, and reports the matches in the format of `output_mode`. */
export class LineMatcher {
  readonly #options: MatcherOptions;
  readonly #mode: NonNullable<GrepInput["output_mode"]>;
  readonly #beforeCount: number;
  readonly #afterCount: number;
  #lineNumber = 1;
  /** Skipped lines that `#lineNumber` does not include yet. */
  readonly #uncountedRanges: Buffer[] = [];
  #blockCount = 0;
  #matchCount = 0;
  /** The unreported lines that precede the current one, at most `#beforeCount`. */
  #precedingLines: string[] = [];
  #remainingAfterCount = 0;
  /** Set while the next block starts in the middle of a line. */
  #partialLine: "unmatched" | "matched" | undefined;
  readonly #notes = new Set<"not_utf8" | "long_line" | "excluded">();

  constructor(options: MatcherOptions) {
    const { input } = options;
    this.#options = options;
    this.#mode = input.output_mode ?? "content";
    const getContextCount = (count: number | undefined) =>
      this.#mode === "content" ? Math.min(count || input["-C"] || 0, MAX_CONTEXT_LINES) : 0;
    this.#beforeCount = getContextCount(input["-B"]);
    this.#afterCount = getContextCount(input["-A"]);
  }

  get isDone(): boolean {
    return this.#options.results.isFull || (this.#mode === "files_with_matches" && this.#matchCount > 0);
  }

  /** `bytes` ends at the end of a line, and must stay unchanged until the next call of `countSkippedLines`. */
  matchLines(bytes: Buffer): void {
    const { hasRequiredBytes, findCandidate, unicodeRegExp, asciiRegExp, isAsciiSource } = this.#options.pattern;
    const needsContext = this.#beforeCount > 0 || this.#remainingAfterCount > 0;
    const latin1 = needsContext || hasRequiredBytes(bytes) ? bytes.toString("latin1") : "";
    const block = { bytes, latin1 };
    let candidateIndex = latin1 ? findCandidate(latin1, 0) : -1;
    const isAsciiBlock = candidateIndex >= 0 && isAscii(bytes);

    // Without a candidate, an ASCII pattern would not match in a legacy encoding either, so later blocks need no check.
    const shouldValidate = this.#blockCount++ === 0 || candidateIndex >= 0 || !isAsciiSource;
    if (shouldValidate && !this.#partialLine && !isUtf8(bytes)) this.#notes.add("not_utf8");

    if ((candidateIndex < 0 && !needsContext) || this.#withholdPrivateKey(latin1)) {
      this.#uncountedRanges.push(bytes);
      this.#partialLine = undefined;
      return;
    }

    let unprocessedStart = 0;
    while (candidateIndex >= 0 && candidateIndex < bytes.length && !this.isDone) {
      const start = findLineStart(latin1, candidateIndex);
      const end = findLineEnd(latin1, candidateIndex);
      if (start > 0) this.#partialLine = undefined;
      const rawLine = latin1.slice(start, trimLineBreak(latin1, start, end));
      const isAsciiLine = isAsciiBlock || !/[\x80-\xff]/.test(rawLine);
      const line = isAsciiLine ? rawLine : decodeLine(block, start, end);
      const matchIndex = this.#findMatch(isAsciiLine ? asciiRegExp : unicodeRegExp, line);
      if (matchIndex >= 0) {
        this.#skipLines(block, unprocessedStart, start);
        this.#reportMatch(line, matchIndex);
        this.#lineNumber++;
        unprocessedStart = end;
      }
      candidateIndex = findCandidate(latin1, end);
    }
    this.#partialLine = undefined;
    this.#skipLines(block, unprocessedStart, bytes.length);
  }

  /** Brings the line number up to date. Counting costs more than matching, so it waits until a line is reported. */
  countSkippedLines(): void {
    const ranges = this.#uncountedRanges.splice(0);
    if (this.#mode === "content") for (const bytes of ranges) this.#lineNumber += countLineFeeds(bytes);
  }

  /** `bytes` is a part of one line, which continues in the next block. */
  matchLineSegment(bytes: Buffer): void {
    const { findCandidate, segmentRegExp } = this.#options.pattern;
    this.#notes.add("long_line");
    const latin1 = bytes.toString("latin1");
    if (this.#partialLine !== "matched" && findCandidate(latin1, 0) >= 0 && !this.#withholdPrivateKey(latin1)) {
      const segment = bytes.toString();
      const matchIndex = this.#findMatch(segmentRegExp, segment);
      if (matchIndex >= 0) {
        this.#reportMatch(segment, matchIndex);
        this.#partialLine = "matched";
      }
    }
    this.#partialLine ??= "unmatched";
  }

  finishFile(): void {
    const { path, results } = this.#options;
    if (this.#matchCount > 0 && this.#mode !== "content") {
      results.addLine(path, this.#mode === "count" ? `:${this.#matchCount}` : "");
    }
    for (const kind of this.#notes) results.addNote(kind, path);
  }

  /** Covers a key beyond the file's head. Returns true if nothing of this block may be reported, even as context. */
  #withholdPrivateKey(text: string): boolean {
    if (!this.#options.exposesPrivateKey(text)) return false;
    this.#notes.add("excluded");
    this.#remainingAfterCount = 0;
    this.#precedingLines = [];
    return true;
  }

  #findMatch(regExp: RegExp, line: string): number {
    if (this.#partialLine === "matched") return -1;
    regExp.lastIndex = this.#partialLine ? SEGMENT_CONTEXT_LENGTH : 0;
    return regExp.exec(line)?.index ?? -1;
  }

  #reportMatch(line: string, matchIndex: number): void {
    this.#matchCount++;
    if (this.#mode !== "content") return;
    this.countSkippedLines();
    const precedingLines = this.#precedingLines.splice(0);
    for (const [index, text] of precedingLines.entries()) {
      this.#addLine(this.#lineNumber - precedingLines.length + index, "-", text);
    }
    this.#addLine(this.#lineNumber, ":", createExcerpt(line, matchIndex));
    this.#remainingAfterCount = this.#afterCount;
  }

  /** Advances over the non-matching lines from `start` to `end`, which may be context of the last or the next match. */
  #skipLines(block: LineBlock, start: number, end: number): void {
    if (this.#mode !== "content") return;
    const { latin1 } = block;
    let position = start;
    for (; this.#remainingAfterCount > 0 && position < end; this.#remainingAfterCount--) {
      const lineEnd = findLineEnd(latin1, position);
      this.#addLine(this.#lineNumber++, "-", createExcerpt(decodeLine(block, position, lineEnd), 0));
      position = lineEnd;
    }
    if (position < end) this.#uncountedRanges.push(block.bytes.subarray(position, end));
    if (this.#beforeCount === 0) return;

    const lastLines: string[] = [];
    for (let lineEnd = end; lineEnd > position && lastLines.length < this.#beforeCount; ) {
      const lineStart = findLineStart(latin1, lineEnd - 1);
      lastLines.unshift(createExcerpt(decodeLine(block, lineStart, lineEnd), 0));
      lineEnd = lineStart;
    }
    this.#precedingLines = [...this.#precedingLines, ...lastLines].slice(-this.#beforeCount);
  }

  /** `separator` is ":" for a match and "-" for context, as in grep. */
  #addLine(lineNumber: number, separator: ":" | "-", text: string): void {
    const { path, input, results, getLinePrefix } = this.#options;
    const numberField = input["-n"] === false ? "" : lineNumber + separator;
    results.addLine(path, separator + numberField + (getLinePrefix?.(lineNumber) ?? "") + text);
  }
}

const findLineStart = (text: string, index: number) => (index === 0 ? 0 : text.lastIndexOf("\n", index - 1) + 1);

/** The index after the line's terminator. */
const findLineEnd = (text: string, index: number) => text.indexOf("\n", index) + 1 || text.length;

/** The index at which the line's content ends, before its LF or CRLF. */
function trimLineBreak(text: string, start: number, end: number): number {
  const beforeNewline = end > start && text[end - 1] === "\n" ? end - 1 : end;
  return beforeNewline > start && text[beforeNewline - 1] === "\r" ? beforeNewline - 1 : beforeNewline;
}

function decodeLine({ bytes, latin1 }: LineBlock, start: number, end: number): string {
  return bytes.toString("utf8", start, trimLineBreak(latin1, start, end));
}

function createExcerpt(line: string, matchIndex: number): string {
  if (line.length <= MAX_EXCERPT_LENGTH) return line;
  const start = Math.max(0, Math.min(matchIndex - MAX_EXCERPT_LENGTH / 4, line.length - MAX_EXCERPT_LENGTH));
  const excerpt = line.slice(start, start + MAX_EXCERPT_LENGTH).replace(/\p{Surrogate}/gu, "");
  return `${start > 0 ? "[…]" : ""}${excerpt}${start + MAX_EXCERPT_LENGTH < line.length ? "[…]" : ""}`;
}
