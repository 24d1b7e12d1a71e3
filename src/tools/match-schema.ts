// Shallow tests of a value against a schema, which select the parts to repair and the defaults to apply. They may
// accept a value that the validator rejects, but not the reverse.
import { asArray, asObject } from "../core/coerce-json.ts";
import { isRecord, type JsonSchema } from "../core/json.ts";
import { resolveJsonPointer } from "../core/json-pointer.ts";
import { expandSchemas, getChildSchemas } from "../providers/schema/traverse.ts";

/** Tests `type`, `const` and `enum`, through references and unions, but not the children of `value`. */
export function allowsValue(schema: unknown, value: unknown, root: JsonSchema, ancestors: unknown[] = []): boolean {
  if (!isRecord(schema) || ancestors.includes(schema)) return schema !== false;
  const { type, $ref, allOf, anyOf, oneOf } = schema;
  if (value === null && schema.nullable === true) return true;
  if (type && ![type].flat().some((typeName) => hasType(value, typeName))) return false;
  if (!allowsLiteral(schema, value)) return false;

  const isAllowedBy = (subschema: unknown) => allowsValue(subschema, value, root, [...ancestors, schema]);
  if (typeof $ref === "string" && !isAllowedBy(resolveJsonPointer($ref, root))) return false;
  const unions = [anyOf, oneOf].filter(Array.isArray);
  return asArray(allOf).every(isAllowedBy) && unions.every((branches) => branches.some(isAllowedBy));
}

/** False if a property of `value` contradicts a `const` or `enum` of `branch`, as a union's discriminator does. */
export function matchesDiscriminators(branch: unknown, value: unknown, root: JsonSchema): boolean {
  return getConjuncts(branch, root).every(({ properties }) =>
    Object.entries(asObject(properties)).every(([name, property]) => {
      const child = asObject(value)[name];
      return child === undefined || child === null || allowsLiteral(asObject(property), child);
    }),
  );
}

/** Like `allowsValue`, and also tests the required properties and the direct children of `value`. */
export function matchesBranch(branch: unknown, value: unknown, root: JsonSchema): boolean {
  if (!allowsValue(branch, value, root)) return false;
  if (!isRecord(value)) return true;
  return getConjuncts(branch, root).every((schema) => {
    const allowsEntry = ([name, child]: [string, unknown]) => {
      const childSchemas = getChildSchemas(schema, name);
      if (childSchemas.length === 0) return schema.additionalProperties !== false;
      return childSchemas.every((childSchema) => allowsValue(childSchema, child, root));
    };
    const hasRequired = asArray(schema.required).every((name) => Object.hasOwn(value, String(name)));
    return hasRequired && Object.entries(value).every(allowsEntry);
  });
}

/** Returns `schema` with the schemas that it includes through `$ref` and `allOf`. */
export function getConjuncts(schema: unknown, root: JsonSchema): JsonSchema[] {
  return expandSchemas([schema], root, undefined, () => []);
}

function allowsLiteral(schema: JsonSchema, value: unknown): boolean {
  const literals = "const" in schema ? [schema.const] : schema.enum;
  if (!Array.isArray(literals)) return true;
  const isComposite = (candidate: unknown) => typeof candidate === "object" && candidate !== null;
  return isComposite(value) ? literals.some(isComposite) : literals.includes(value);
}

function hasType(value: unknown, typeName: unknown): boolean {
  if (typeName === "integer") return Number.isInteger(value);
  if (value === null) return typeName === "null";
  return typeName === (Array.isArray(value) ? "array" : typeof value);
}
