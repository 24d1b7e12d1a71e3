// Lowers a tool's schema to what a vendor accepts. Arguments are always validated against the original schema.
import { asArray, asObject, asString } from "../../core/coerce-json.ts";
import type { JsonSchema } from "../../core/json.ts";
import { toConservativeSchema } from "./conservative.ts";
import { moveToDescription } from "./describe.ts";
import { normalizeSchema } from "./normalize.ts";
import { applyPropertyAliases } from "./property-aliases.ts";
import { describeQuoteKeyword } from "./quote-keyword.ts";
import { mapSchema } from "./traverse.ts";

export type SchemaTarget = {
  wire: string;
  vendor: string;
  model: string;
  /** Selects the conservative subset, after the vendor has rejected a schema. */
  isConservative?: boolean;
};

type VendorRule = {
  /** Tested against `wire vendor model`, so that a rule also applies to the same model behind a gateway. */
  target: RegExp;
  transform(node: JsonSchema): JsonSchema;
};

const VENDOR_RULES: readonly VendorRule[] = [
  { target: /^(chat|responses) /, transform: addArrayItems },
  { target: /^gemini /, transform: replaceConstWithEnum },
  { target: /^(chat|responses) /, transform: removeLookaroundPattern },
  { target: /moonshot|kimi/i, transform: moveTypeIntoBranches },
  { target: / xai |grok/i, transform: removeEnumWithSlash },
];
const RESTRICTS_PROPERTY_NAMES = /anthropic|claude/i;

/** Returns the schema to send to `target`. `restorePropertyNames` reverses the property aliases that it may contain. */
export function lowerSchema(schema: JsonSchema, { wire, vendor, model, isConservative }: SchemaTarget): JsonSchema {
  const normalizedSchema = mapSchema(normalizeSchema(schema), describeQuoteKeyword);
  if (isConservative) return applyPropertyAliases(toConservativeSchema(normalizedSchema), schema);
  const targetName = `${wire} ${vendor} ${model}`;
  const rules = VENDOR_RULES.filter(({ target }) => target.test(targetName));
  const loweredSchema = mapSchema(normalizedSchema, (node) =>
    rules.reduce((result, { transform }) => transform(result), node),
  );
  return RESTRICTS_PROPERTY_NAMES.test(targetName) ? applyPropertyAliases(loweredSchema, schema) : loweredSchema;
}

/** OpenAI rejects an array schema without `items`. */
function addArrayItems(node: JsonSchema): JsonSchema {
  return [node.type].flat().includes("array") && node.items === undefined ? { ...node, items: {} } : node;
}

/** Gemini ignores `const`. */
function replaceConstWithEnum(node: JsonSchema): JsonSchema {
  const { const: value, ...otherKeywords } = node;
  return "const" in node ? { ...otherKeywords, enum: [value] } : node;
}

/** Groq, and other servers whose regular expression engine does not backtrack, reject lookaround. */
function removeLookaroundPattern(node: JsonSchema): JsonSchema {
  return /\(\?<?[=!]/.test(asString(node.pattern)) ? moveToDescription(node, "pattern") : node;
}

/** Moonshot rejects `type` beside `anyOf`. */
function moveTypeIntoBranches(node: JsonSchema): JsonSchema {
  const { type, anyOf, ...otherKeywords } = node;
  if (!type || !anyOf) return node;
  return { ...otherKeywords, anyOf: asArray(anyOf).map((branch) => ({ type, ...asObject(branch) })) };
}

/** xAI rejects an enum value that contains a slash. */
function removeEnumWithSlash(node: JsonSchema): JsonSchema {
  return asArray(node.enum).some((value) => asString(value).includes("/")) ? moveToDescription(node, "enum") : node;
}
