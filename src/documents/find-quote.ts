import { alignToCodePoint } from "../core/text.ts";
import { isPagedDocument, type ParsedDocument } from "./document.ts";

export type QuoteLocation = {
  /** 1-based PDF page or PPTX slide on which the quote starts. */
  page?: number;
  /** 1-based line of the extracted text, for the formats without pages. */
  line?: number;
  /** `before + match + after` is an excerpt of the source text. */
  before: string;
  match: string;
  after: string;
};

/** Where the value of an `x-quote` field was found. */
export type Quote = QuoteLocation & {
  /** The field's position in the answer, such as `["lines", 0, "text"]`. */
  path: (string | number)[];
  /** The name of the attachment, or `prompt`. */
  source: string;
  /** The source is a scan or an image, so `match` is the model's text and was not checked. */
  unverified?: true;
};

const CONTEXT_LENGTH = 120;
/** Whitespace, and the invisible characters that only control line breaking. */
const IGNORED_CHARACTERS = /[\s\u00ad\u200b\u2060]+/g;
/** The markers of a heading or a list item, and references to notes. */
const INLINE_MARKUP = /^ *(#{1,6}|-) |\[(footnote|endnote|comment) \d+\]/gm;
/** Scripts that put no space between words, or (Hangul) between a word and its particle. */
const UNSPACED_SCRIPTS = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"];
/** Compiled on first use, since Unicode property classes are slow to compile and this module loads at start-up. */
let tokenInteriorPattern: RegExp | undefined;

/** A document's text, prepared for searching. */
type SearchText = {
  pages: string[];
  text: string;
  /** `text` without `IGNORED_CHARACTERS`. */
  compactText: string;
  /** For each run of ignored characters: the index in `compactText` that follows it, and the total length removed. */
  gapIndexes: number[];
  removedLengths: number[];
};

export type QuoteFinder = (quote: string) => QuoteLocation | undefined;

/**
 * Finds the first occurrence of `quote`, apart from whitespace, that neither starts nor ends inside a word or a number.
 * A blank `quote` never matches.
 */
export function findQuote(document: ParsedDocument, quote: string): QuoteLocation | undefined {
  return createQuoteFinder(document)(quote);
}

/** As `findQuote`, but prepares the text once for any number of quotes. */
export function createQuoteFinder(document: ParsedDocument): QuoteFinder {
  const searchTexts: SearchText[] = [];
  const { pages, readingOrderPages } = document;
  // The first text that has the quote supplies its excerpt.
  const pageLoaders = readingOrderPages
    ? [() => pages, () => readingOrderPages]
    : [() => removeMarkup(document), () => pages];
  return (quote) => {
    const compactQuote = quote.normalize().replace(IGNORED_CHARACTERS, "");
    if (!compactQuote) return undefined;
    for (const [index, loadPages] of pageLoaders.entries()) {
      searchTexts[index] ??= prepareSearchText(loadPages());
      const range = findMatchRange(searchTexts[index], compactQuote);
      if (!range) continue;
      const { pages: searchPages, text } = searchTexts[index];
      const position = isPagedDocument(document)
        ? { page: findPageNumber(searchPages, range.start) }
        : { line: text.slice(0, range.start).split("\n").length };
      return { ...position, ...extractExcerpt(text, range.start, range.end) };
    }
    return undefined;
  };
}

/** The pages without the markup that conversion added, which the source does not have. Line numbers are unchanged. */
function removeMarkup({ format, pages }: ParsedDocument): string[] {
  if (format === "text" || format === "csv") return [];
  const removeDelimiters = (row: string) =>
    /^\|( --- \|)+$/.test(row) ? "" : row.replace(/(?<!\\)\|/g, "").replaceAll("\\|", "|");
  return pages.map((page) => page.replace(/^\| .* \|$/gm, removeDelimiters).replace(INLINE_MARKUP, ""));
}

/** Returns the range in `text` of the first occurrence of `compactQuote` that splits no word or number. */
function findMatchRange(searchText: SearchText, compactQuote: string): { start: number; end: number } | undefined {
  const { text, compactText } = searchText;
  for (
    let index = compactText.indexOf(compactQuote);
    index >= 0;
    index = compactText.indexOf(compactQuote, index + 1)
  ) {
    const start = toSourceIndex(searchText, index);
    const end = toSourceIndex(searchText, index + compactQuote.length - 1) + 1;
    if (!isInsideToken(text, start) && !isInsideToken(text, end)) return { start, end };
  }
  return undefined;
}

function isInsideToken(text: string, index: number): boolean {
  tokenInteriorPattern ??= compileTokenInteriorPattern();
  tokenInteriorPattern.lastIndex = index;
  return tokenInteriorPattern.test(text);
}

/** Matches at an index between two letters, between two digits, or next to a separator between digits. */
function compileTokenInteriorPattern(): RegExp {
  const unspacedCharacter = `[${UNSPACED_SCRIPTS.map((script) => `\\p{scx=${script}}`).join("")}]`;
  const letter = `(?:(?!${unspacedCharacter})[\\p{L}\\p{M}])`;
  const alternatives = [`(?<=${letter})${letter}`, "(?<=\\p{Nd})[.,'’]?\\p{Nd}", "(?<=\\p{Nd}[.,'’])\\p{Nd}"];
  return new RegExp(alternatives.join("|"), "uy");
}

function prepareSearchText(sourcePages: readonly string[]): SearchText {
  const pages = sourcePages.map((page) => page.normalize());
  const text = pages.join("\n");
  const gapIndexes: number[] = [];
  const removedLengths: number[] = [];
  let removedLength = 0;
  const compactText = text.replace(IGNORED_CHARACTERS, (ignoredText, index: number) => {
    gapIndexes.push(index - removedLength);
    removedLength += ignoredText.length;
    removedLengths.push(removedLength);
    return "";
  });
  return { pages, text, compactText, gapIndexes, removedLengths };
}

/** Maps an index in `compactText` to the index of the same character in `text`. */
function toSourceIndex({ gapIndexes, removedLengths }: SearchText, compactIndex: number): number {
  // Binary search for the number of gaps at or before `compactIndex`.
  let lowIndex = 0;
  let highIndex = gapIndexes.length;
  while (lowIndex < highIndex) {
    const middleIndex = (lowIndex + highIndex) >>> 1;
    if ((gapIndexes[middleIndex] ?? 0) <= compactIndex) lowIndex = middleIndex + 1;
    else highIndex = middleIndex;
  }
  return compactIndex + (removedLengths[lowIndex - 1] ?? 0);
}

function findPageNumber(pages: string[], index: number): number {
  let pageEnd = 0;
  const pageIndex = pages.findIndex((page) => {
    pageEnd += page.length + 1;
    return index < pageEnd;
  });
  return pageIndex + 1;
}

function extractExcerpt(text: string, start: number, end: number): QuoteLocation {
  const excerptStart = alignToCodePoint(text, Math.max(0, start - CONTEXT_LENGTH));
  const excerptEnd = alignToCodePoint(text, Math.min(text.length, end + CONTEXT_LENGTH));
  // A slice keeps its parent string alive, and locations outlive the document. Cloning copies the characters.
  return structuredClone({
    before: text.slice(excerptStart, start),
    match: text.slice(start, end),
    after: text.slice(end, excerptEnd),
  });
}
