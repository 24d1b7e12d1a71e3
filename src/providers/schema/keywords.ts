import { isRecord } from "../../core/json.ts";
import { compilePattern } from "./traverse.ts";

const TYPE_NAMES = new Set<unknown>(["object", "array", "string", "number", "integer", "boolean", "null"]);

type KeywordRule = { expected: string; isValid(value: unknown): boolean };

const isString = (value: unknown) => typeof value === "string";
const isSchema = (value: unknown) => typeof value === "boolean" || isRecord(value);
const isPattern = (value: unknown) => typeof value === "string" && compilePattern(value) !== undefined;
const isArrayOf = (value: unknown, isElement: (element: unknown) => boolean) =>
  Array.isArray(value) && value.every(isElement);
const isNonEmptyArrayOf = (value: unknown, isElement: (element: unknown) => boolean) =>
  Array.isArray(value) && value.length > 0 && value.every(isElement);
const isMapOf = (value: unknown, isMember: (member: unknown) => boolean) =>
  isRecord(value) && Object.values(value).every(isMember);

/** The values that each keyword takes in any draft from 4 to 2020-12. */
const RULE_TABLE: [keywords: string, expected: string, isValid: KeywordRule["isValid"]][] = [
  [
    "type",
    `a JSON Schema type (${[...TYPE_NAMES].join(", ")}) or an array of them`,
    (value) => isNonEmptyArrayOf([value].flat(), (name) => TYPE_NAMES.has(name)),
  ],
  ["enum", "a non-empty array", (value) => isNonEmptyArrayOf(value, () => true)],
  ["required", "an array of property names", (value) => isArrayOf(value, isString)],
  ["minimum maximum", "a number", (value) => typeof value === "number"],
  ["exclusiveMinimum exclusiveMaximum", "a number", (value) => typeof value === "number" || typeof value === "boolean"],
  ["multipleOf", "a positive number", (value) => typeof value === "number" && value > 0],
  [
    "minLength maxLength minItems maxItems minContains maxContains minProperties maxProperties",
    "a non-negative integer",
    (value) => Number.isInteger(value) && Number(value) >= 0,
  ],
  ["uniqueItems", "a boolean", (value) => typeof value === "boolean"],
  ["$ref $id $anchor format title description", "a string", isString],
  ["pattern", "a regular expression in Unicode mode", isPattern],
  [
    "additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties propertyNames not if then else",
    "a schema",
    isSchema,
  ],
  ["items", "a schema", (value) => isSchema(value) || isNonEmptyArrayOf(value, isSchema)],
  ["prefixItems", "an array of schemas", (value) => isArrayOf(value, isSchema)],
  ["anyOf oneOf allOf", "a non-empty array of schemas", (value) => isNonEmptyArrayOf(value, isSchema)],
  ["properties dependentSchemas $defs definitions", "an object of schemas", (value) => isMapOf(value, isSchema)],
  [
    "patternProperties",
    "an object of schemas, keyed by regular expressions in Unicode mode",
    (value) => isMapOf(value, isSchema) && Object.keys(Object(value)).every(isPattern),
  ],
  [
    "dependentRequired",
    "an object of arrays of property names",
    (value) => isMapOf(value, (names) => isArrayOf(names, isString)),
  ],
  [
    "dependencies",
    "an object of schemas or arrays of property names",
    (value) => isMapOf(value, (member) => isSchema(member) || isArrayOf(member, isString)),
  ],
];

export const KEYWORD_RULES: ReadonlyMap<string, KeywordRule> = new Map(
  RULE_TABLE.flatMap(([keywords, expected, isValid]) =>
    keywords.split(" ").map((keyword) => [keyword, { expected, isValid }] as const),
  ),
);
