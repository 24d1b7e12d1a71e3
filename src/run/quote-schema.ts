import { ConfigurationError } from "../core/errors.ts";
import type { JsonSchema } from "../core/json.ts";
import { formatJsonPointer } from "../core/json-pointer.ts";
import { QUOTE_KEYWORD } from "../providers/schema/quote-keyword.ts";
import { visitSchema } from "../providers/schema/traverse.ts";

const MISSPELLED_KEYWORD = /^x[-_]?quote[ds]?$/i;

/** Whether `schema` marks a field as a quote. Throws for a marker that would check nothing. */
export function hasQuoteFields(schema: JsonSchema): boolean {
  if (!/"x[-_]?quote/i.test(JSON.stringify(schema))) return false;
  let hasQuote = false;
  visitSchema(schema, (node, path) => {
    const keyword = Object.keys(node).find((key) => MISSPELLED_KEYWORD.test(key));
    if (keyword === undefined || node[keyword] === false) return;
    const types = [node.type ?? "string"].flat();
    if (keyword !== QUOTE_KEYWORD || node[keyword] !== true || !(types.includes("string") || types.includes("array"))) {
      const receivedText = JSON.stringify({ type: node.type, [keyword]: node[keyword] });
      throw new ConfigurationError(
        `Expected "${QUOTE_KEYWORD}": true on a string or an array of strings, received ${receivedText} at ${formatJsonPointer(path)}`,
      );
    }
    hasQuote = true;
  });
  return hasQuote;
}
