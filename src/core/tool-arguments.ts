// Parses the JSON that a model writes. `JSON.parse` alone corrupts two inputs without an error: it rounds a long
// integer, and it reads the start of a LaTeX command such as `\frac` as a control character.
import type { ToolCall } from "./completion.ts";
import { isRecord, parseJson } from "./json.ts";
import { findUnescapedCommand } from "./unescaped-latex.ts";

export type ParsedArguments = Pick<ToolCall, "arguments" | "invalidArguments">;

/** Blank text means no arguments. Text that `parseModelJson` does not read as an object becomes `invalidArguments`. */
export function parseToolArguments(text: string): ParsedArguments {
  const value = /\S/.test(text) ? parseModelJson(text) : {};
  return isRecord(value) ? { arguments: value } : { arguments: {}, invalidArguments: text };
}

/** Returns undefined for invalid JSON and for JSON with an unescaped LaTeX command. */
export function parseModelJson(text: string): unknown {
  const value = parseJson(quoteUnsafeIntegers(text));
  return value === undefined || findUnescapedCommand(text) ? undefined : value;
}

/** Applies the replacers to the string literals of `json`, quotes included, and to the text between them. */
function mapJsonSegments(
  json: string,
  replacers: { literal?(literal: string): string; syntax?(syntax: string): string },
): string {
  let result = "";
  for (let offset = 0; offset < json.length; ) {
    const isLiteral = json[offset] === '"';
    const end = isLiteral ? findLiteralEnd(json, offset) : json.indexOf('"', offset);
    const segment = json.slice(offset, end < 0 ? undefined : end);
    result += (isLiteral ? replacers.literal : replacers.syntax)?.(segment) ?? segment;
    offset += segment.length;
  }
  return result;
}

/** The index after the closing quote, or -1. A regular expression would overflow its stack on a long literal. */
function findLiteralEnd(json: string, start: number): number {
  for (let index = start + 1; index < json.length; index++) {
    if (json[index] === "\\") index++;
    else if (json[index] === '"') return index + 1;
  }
  return -1;
}

/** A double holds any decimal number with this many significant digits. */
const MAX_EXACT_DIGITS = 15;

/** True for the decimal text of an integer beyond 2^53 whose digits a double may not keep. `1e18` in full is safe. */
export function isUnsafeIntegerText(text: string): boolean {
  if (!/^-?[1-9]\d{15,}$/.test(text) || Number.isSafeInteger(Number(text))) return false;
  return /[1-9]/.test(text.replace("-", "").slice(MAX_EXACT_DIGITS));
}

/** Turns each unsafe integer in `json` into a string of its digits. Also takes a whole response body. */
export function quoteUnsafeIntegers(json: string, isUnsafe = isUnsafeIntegerText): string {
  if (!/\d{16}/.test(json)) return json;
  const quoteNumber = (number: string) => (isUnsafe(number) ? `"${number}"` : number);
  return mapJsonSegments(json, { syntax: (syntax) => syntax.replace(/-?\d[\d.eE+-]*/g, quoteNumber) });
}

/** Escapes the line breaks and other control characters within the string literals of `json`. */
export function escapeRawControlCharacters(json: string): string {
  // A backslash before a raw line break has two readings, so the first alternative leaves that text invalid.
  const escapeMatch = (match: string) => (match.length > 1 ? match : JSON.stringify(match).slice(1, -1));
  return mapJsonSegments(json, { literal: (literal) => literal.replace(/\\.|\p{Cc}/gsu, escapeMatch) });
}
