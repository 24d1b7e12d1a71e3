import type { JsonSchema } from "../../core/json.ts";

/** Marks a string that must occur in the run's source documents. */
export const QUOTE_KEYWORD = "x-quote";

const QUOTE_INSTRUCTION = "Copy this text exactly from the source.";

/** Some vendors reject unknown keywords, and no model knows this one, so it is sent as a description. */
export function describeQuoteKeyword(node: JsonSchema): JsonSchema {
  if (!(QUOTE_KEYWORD in node)) return node;
  const { [QUOTE_KEYWORD]: isQuote, ...otherKeywords } = node;
  if (isQuote !== true) return otherKeywords;
  return {
    ...otherKeywords,
    description: otherKeywords.description ? `${otherKeywords.description} ${QUOTE_INSTRUCTION}` : QUOTE_INSTRUCTION,
  };
}
