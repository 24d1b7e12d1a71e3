// Normalizes values for equality, and parses the number, date and boolean formats of spreadsheets.
import { isPlainObject } from "../../../core/json.ts";

/** The interpretations of one text, by the convention that each assumes. Text that is not valid has none. */
export type Interpretations<Convention extends string> = Partial<Record<Convention, unknown>>;

const MONTH_NAMES = "january february march april may june july august september october november december".split(" ");
const BOOLEANS_BY_WORD = new Map([
  ..."true t yes y 1 wahr vrai verdadero ja oui sí".split(" ").map((word) => [word, true] as const),
  ..."false f no n 0 falsch faux falso nein non".split(" ").map((word) => [word, false] as const),
]);
const CURRENCY_PATTERN = /^(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3}\b) ?| ?(?:\p{Sc}|\b[A-Z]{3})$/u;
const ISO_TIMESTAMP = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:\d\d)?$/i;

/** The groups are the integer, the fraction and the exponent. Digits are grouped in threes, or as in India. */
const NUMBER_PATTERNS = {
  ".": /^(?=\.?\d)(\d*|[1-9]\d{0,2}(?:[, '’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?(e[+-]?\d+)?$/i,
  ",": /^(?=,?\d)(\d*|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,(\d+))?(e[+-]?\d+)?$/i,
};

const normalizeText = (text: string) => text.normalize().trim().replace(/\s+/g, " ").toLowerCase();

/** Returns a string that is the same for equal values. It is empty for null, blank text and an empty list. */
function toEqualityKey(value: unknown): string {
  if (value === null || value === undefined) return "";
  if (typeof value === "string") return normalizeText(parseUnambiguousDate(value.trim()) ?? value);
  // Rounding to 15 digits removes floating-point error, as in 0.1 + 0.2.
  if (typeof value === "number") return String(Number.isInteger(value) ? value : Number(value.toPrecision(15)));
  if (Array.isArray(value)) return value.length === 0 ? "" : `[${value.map(toNestedKey)}]`;
  if (!isPlainObject(value)) return String(value);
  const entries = Object.entries(value).map(([name, child]) => [JSON.stringify(name), toNestedKey(child)]);
  const members = entries.filter(([, key]) => key !== "0:").map((entry) => entry.join(":"));
  return members.length === 0 ? "" : `{${members.sort()}}`;
}

/** Whether `first` and `second` have the same `toEqualityKey`. */
export function areValuesEqual(firstValue: unknown, secondValue: unknown): boolean {
  return firstValue === secondValue || toEqualityKey(firstValue) === toEqualityKey(secondValue);
}

/** The length prefix keeps the boundaries between values without escaping. */
function toNestedKey(value: unknown): string {
  const key = toEqualityKey(value);
  return `${key.length}:${key}`;
}

export const parseBoolean = (text: string) => BOOLEANS_BY_WORD.get(normalizeText(text));

/** Reads `text` with each decimal separator. A currency, grouped digits and a negative in parentheses are accepted. */
export function parseNumber(text: string): Interpretations<"." | ","> {
  const signedText = text
    .replace(/[０-９．，]/g, (digit) => digit.normalize("NFKC"))
    .replace(/\s/g, " ")
    .replace("−", "-")
    .replace(CURRENCY_PATTERN, "");
  const negatedText = signedText
    .match(/^\((.*)\)$|^-(.*)$|^(.*)-$/)
    ?.slice(1)
    .find(Boolean);
  const digits = (negatedText ?? signedText.replace(/^\+/, "")).replace(CURRENCY_PATTERN, "");
  const interpretations: Interpretations<"." | ","> = {};
  for (const separator of [".", ","] as const) {
    const pattern = NUMBER_PATTERNS[separator];
    const [match, integer = "", fraction = "0", exponent = ""] = digits.match(pattern) ?? [];
    if (match)
      interpretations[separator] = Number(
        `${negatedText ? "-" : ""}${integer.replace(/\D/g, "")}.${fraction}${exponent}`,
      );
  }
  return interpretations;
}

/** Reads `text` in each order of day and month, as ISO 8601. A two-digit year has no interpretation. */
export function parseDate(text: string): Interpretations<"dmy" | "mdy"> {
  const date = parseUnambiguousDate(text);
  if (date) return { dmy: date, mdy: date };
  const [, firstPart, separator, secondPart, year] =
    text.match(/^(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?: 0?0:00(?::00)?)?$/) ?? [];
  const dmy = formatIsoDate(year, secondPart, firstPart);
  // No locale writes the month first with dots.
  const mdy = separator === "." ? dmy : formatIsoDate(year, firstPart, secondPart);
  return { ...(dmy && { dmy }), ...(mdy && { mdy }) };
}

/** Accepts a date that starts with its year or has an English month name, and an ISO 8601 timestamp. */
export function parseUnambiguousDate(text: string): string | undefined {
  if (text.length > 40 || !/\d{4}/.test(text)) return undefined;
  const [, date, time, zone] = text.match(ISO_TIMESTAMP) ?? [];
  if (date) {
    const timestamp = new Date(`${date}T${time}${zone ?? "Z"}`).toJSON()?.replace("T00:00:00.000Z", "");
    return zone ? timestamp : timestamp?.replace("Z", "");
  }
  const [, year, , month, day] = text.match(/^(\d{4})([-/.])(\d\d?)\2(\d\d?)$/) ?? [];
  if (year) return formatIsoDate(year, month, day);

  const words = text
    .toLowerCase()
    .replace(/(?<=\d)(st|nd|rd|th)\b/, "")
    .split(/[\s,./-]+/);
  const monthName = words.find((word) => /^[a-z]{3,}$/.test(word));
  if (words.length !== 3 || !monthName) return undefined;
  const monthNumber = MONTH_NAMES.findIndex((name) => name.startsWith(monthName)) + 1;
  const findWord = (pattern: RegExp) => words.find((word) => pattern.test(word));
  return formatIsoDate(findWord(/^\d{4}$/), String(monthNumber), findWord(/^\d\d?$/));
}

/** Undefined for a date that does not exist. */
function formatIsoDate(year = "", month = "", day = ""): string | undefined {
  // `Date.UTC` moves an invalid day or month into another month.
  const isValid = year !== "" && new Date(Date.UTC(+year, +month - 1, +day)).getUTCMonth() === +month - 1;
  return isValid ? `${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}` : undefined;
}
