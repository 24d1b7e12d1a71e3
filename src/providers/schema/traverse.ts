import { asArray, asObject } from "../../core/coerce-json.ts";
import { isPlainObject, isRecord, type JsonSchema } from "../../core/json.ts";
import { resolveJsonPointer } from "../../core/json-pointer.ts";

/** Keywords whose value is a schema or an array of schemas. */
export const SUBSCHEMA_KEYWORDS = new Set([
  "items",
  "prefixItems",
  "additionalItems",
  "unevaluatedItems",
  "contains",
  "additionalProperties",
  "unevaluatedProperties",
  "propertyNames",
  "anyOf",
  "oneOf",
  "allOf",
  "not",
  "if",
  "then",
  "else",
]);

/** Keywords whose value maps names to schemas. In `dependencies`, a name may also map to an array of names. */
export const SCHEMA_MAP_KEYWORDS = new Set([
  "properties",
  "patternProperties",
  "dependentSchemas",
  "dependencies",
  "$defs",
  "definitions",
]);

export type SchemaTransform = (node: JsonSchema, path: readonly string[]) => JsonSchema;

/** Copies `schema`, applying `transform` to each subschema before its children. Data such as `default` is shared. */
export function mapSchema(schema: JsonSchema, transform: SchemaTransform, path: readonly string[] = []): JsonSchema {
  const mapChild = (child: unknown, ...segments: string[]) =>
    isRecord(child) ? mapSchema(child, transform, [...path, ...segments]) : child;
  const mapKeyword = (keyword: string, value: unknown): unknown => {
    if (SCHEMA_MAP_KEYWORDS.has(keyword) && isRecord(value)) {
      return Object.fromEntries(Object.entries(value).map(([name, child]) => [name, mapChild(child, keyword, name)]));
    }
    if (!SUBSCHEMA_KEYWORDS.has(keyword)) return value;
    if (!Array.isArray(value)) return mapChild(value, keyword);
    return value.map((child, index) => mapChild(child, keyword, String(index)));
  };
  const entries = Object.entries(transform(schema, path));
  return Object.fromEntries(entries.map(([keyword, value]) => [keyword, mapKeyword(keyword, value)]));
}

export function visitSchema(schema: JsonSchema, visit: (node: JsonSchema, path: readonly string[]) => void): void {
  mapSchema(schema, (node, path) => {
    visit(node, path);
    return node;
  });
}

/** Chooses the branches of an `anyOf` or `oneOf` that apply to `value`. */
export type BranchSelector = (branches: readonly unknown[], value: unknown) => readonly unknown[];

/** Decides whether `value` satisfies the `if` keyword of `schema`. */
export type ConditionTest = (schema: JsonSchema, value: unknown) => boolean;

/**
 * Returns `schemas` with every schema that they include through `$ref`, `allOf` and the selected union branches, and
 * with `testCondition` also through `then` or `else`.
 */
export function expandSchemas(
  schemas: readonly unknown[],
  root: JsonSchema,
  value?: unknown,
  selectBranches: BranchSelector = (branches) => branches,
  testCondition?: ConditionTest,
): JsonSchema[] {
  // Iteration reaches the members that are added during it, and the set ends reference cycles.
  const expandedSchemas = new Set(schemas.filter(isRecord));
  for (const node of expandedSchemas) {
    const { $ref, allOf, anyOf, oneOf } = node;
    const includedSchemas = [
      typeof $ref === "string" && resolveJsonPointer($ref, root),
      ...asArray(allOf),
      ...(anyOf ? selectBranches(asArray(anyOf), value) : []),
      ...(oneOf ? selectBranches(asArray(oneOf), value) : []),
      testCondition && "if" in node && (testCondition(node, value) ? node.then : node.else),
    ];
    for (const schema of includedSchemas) if (isRecord(schema)) expandedSchemas.add(schema);
  }
  return [...expandedSchemas];
}

/** Returns the subschemas of `schema` for the property or array index `key`. */
export function getChildSchemas(schema: JsonSchema, key: string | number): unknown[] {
  if (typeof key === "number") {
    const [tuple, restItemSchema] = Array.isArray(schema.items)
      ? [schema.items, schema.additionalItems]
      : [asArray(schema.prefixItems), schema.items];
    const child = tuple[key] ?? restItemSchema;
    return child === undefined ? [] : [child];
  }
  const properties = asObject(schema.properties);
  const children = Object.hasOwn(properties, key) ? [properties[key]] : [];
  for (const [pattern, child] of Object.entries(asObject(schema.patternProperties))) {
    if (compilePattern(pattern)?.test(key)) children.push(child);
  }
  return children.length === 0 && isRecord(schema.additionalProperties) ? [schema.additionalProperties] : children;
}

/** Returns undefined if `pattern` is not a regular expression in Unicode mode. */
export function compilePattern(pattern: string): RegExp | undefined {
  try {
    return new RegExp(pattern, "u");
  } catch {
    return undefined;
  }
}

export type ValueLocation = {
  /** The subschemas that describe the value directly, before `expandSchemas`. */
  declared: readonly unknown[];
  /** The expansion of `declared`. */
  schemas: readonly JsonSchema[];
  path: readonly (string | number)[];
};

/**
 * Copies `value`, applying `transform` to each part that `root` describes, before that part's children. A property for
 * which `transform` returns undefined is removed. Parts that `root` does not describe are shared with `value`.
 */
export function mapValue(
  value: unknown,
  root: JsonSchema,
  transform: (value: unknown, location: ValueLocation) => unknown,
  selectBranches?: BranchSelector,
  testCondition?: ConditionTest,
): unknown {
  const mapPart = (originalPart: unknown, declared: readonly unknown[], path: ValueLocation["path"]): unknown => {
    if (declared.length === 0) return originalPart;
    const schemas = expandSchemas(declared, root, originalPart, selectBranches, testCondition);
    const part = transform(originalPart, { declared, schemas, path });
    const mapChild = (child: unknown, key: string | number) => {
      const childSchemas = schemas.flatMap((schema) => getChildSchemas(schema, key));
      return mapPart(child, childSchemas, [...path, key]);
    };
    if (Array.isArray(part)) return part.map(mapChild);
    if (!isPlainObject(part)) return part;
    const entries = Object.entries(part).map(([name, child]) => [name, mapChild(child, name)]);
    return Object.fromEntries(entries.filter(([, child]) => child !== undefined));
  };
  return mapPart(value, [root], []);
}
