import { ConfigurationError } from "../../../core/errors.ts";
import { parseJson } from "../../../core/json.ts";
import { truncateText } from "../../../core/text.ts";
import type { CompareOptions } from "./options.ts";
import { type Interpretations, parseBoolean, parseDate, parseNumber, parseUnambiguousDate } from "./values.ts";

export type FieldType = "number" | "boolean" | "date" | "list" | "text";

/** One non-blank value of the expected file. */
type ExpectedCell = { line: number; column: string; type: FieldType; value: unknown };

/** Text that stands for no value in a field that is not text. In a text field, only `null` does. */
const NULL_PATTERN = /^(null|none|n\/?a|#n\/a|nan|[-–—])$/i;
/** The apostrophe that `export` writes in front of text that a spreadsheet would evaluate. */
const FORMULA_ESCAPE = /^'(?=\s*[=+\-@])/;

const TYPE_DESCRIPTIONS = {
  number: "a number such as 1234.5",
  boolean: "true or false",
  date: "a date such as 2024-03-31",
  list: 'a JSON list such as ["a", "b"]',
};

/** The type that more than half of a field's answers have. */
export function inferFieldType(answers: unknown[]): FieldType {
  const types = answers.filter((value) => (value ?? "") !== "").map(getValueType);
  const candidates = Object.keys(TYPE_DESCRIPTIONS) as FieldType[];
  return candidates.find((type) => types.filter((valueType) => valueType === type).length * 2 > types.length) ?? "text";
}

function getValueType(value: unknown): FieldType {
  if (typeof value === "number") return "number";
  if (typeof value === "boolean") return "boolean";
  if (Array.isArray(value)) return "list";
  return typeof value === "string" && parseUnambiguousDate(value) ? "date" : "text";
}

/**
 * Returns a function that converts a cell to the type of its field's answers, and throws if its text is invalid or
 * ambiguous. The unambiguous numbers and dates among `listTexts(type)` determine the conventions of the file at `path`.
 */
export function createCellParser(path: string, listTexts: (type: FieldType) => string[], options: CompareOptions) {
  const conventions = new Map<FieldType, string | undefined>();
  if (options.decimalSeparator) conventions.set("number", options.decimalSeparator);
  if (options.dateOrder) conventions.set("date", options.dateOrder);
  function getConvention(type: Exclude<FieldType, "text">): string | undefined {
    if (!conventions.has(type)) conventions.set(type, detectConvention(type, listTexts(type)));
    return conventions.get(type);
  }

  return function parseCell({ line, column, type, value }: ExpectedCell): unknown {
    if (typeof value !== "string") return value;
    const text = value.trim().replace(FORMULA_ESCAPE, "");
    if (type === "text") return /^null$/i.test(text) ? null : text;
    if (NULL_PATTERN.test(text)) return null;

    const interpretations = listInterpretations(type, text);
    const values = [...new Set(Object.values(interpretations))].filter((candidate) => candidate !== undefined);
    if (values.length === 1) return values[0];
    const convention = values.length > 1 && getConvention(type);
    if (convention) return interpretations[convention];

    const location = `${path}, line ${line}: column ${JSON.stringify(column)}`;
    const receivedText = JSON.stringify(truncateText(text, 60));
    if (values.length === 0) {
      throw new ConfigurationError(
        `${location} must be ${TYPE_DESCRIPTIONS[type]}, as in the answers, received ${receivedText}`,
      );
    }
    const option = type === "number" ? "decimalSeparator (--decimal-separator)" : "dateOrder (--date-order)";
    throw new ConfigurationError(
      `${location} has ${receivedText}, which could be ${values.join(" or ")}. Set ${option}.`,
    );
  };
}

function listInterpretations(type: Exclude<FieldType, "text">, text: string): Interpretations<string> {
  if (type === "number") return parseNumber(text);
  if (type === "date") return parseDate(text);
  if (type === "boolean") return { any: parseBoolean(text) };
  const list = parseJson(text);
  return Array.isArray(list) ? { any: list } : {};
}

/** The convention that some samples require, unless others require another. */
function detectConvention(type: Exclude<FieldType, "text">, samples: string[]): string | undefined {
  const requiredConventions = new Set<string>();
  for (const text of samples) {
    const [convention, alternative] = Object.keys(listInterpretations(type, text.trim()));
    if (convention && !alternative) requiredConventions.add(convention);
  }
  return requiredConventions.size === 1 ? [...requiredConventions][0] : undefined;
}
