import type { StandardSchemaV1 } from "@standard-schema/spec";
import { ConfigurationError, getErrorMessage } from "../core/errors.ts";
import { isRecord, type JsonSchema } from "../core/json.ts";
import { resolveJsonPointer } from "../core/json-pointer.ts";
import { checkJsonSchema } from "./check-json-schema.ts";
import { convertStandardSchema, type LibrarySchema } from "./standard-schema.ts";

/** A Standard Schema that converts to JSON Schema (Zod, ArkType, Valibot), or plain JSON Schema. */
export type Schema = StandardSchemaV1 | JsonSchema;

/** The type that a handler receives after `S` has validated the model's arguments. */
export type InferInput<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Record<string, unknown>;

export function isStandardSchema(schema: unknown): schema is LibrarySchema {
  return (typeof schema === "object" || typeof schema === "function") && schema !== null && "~standard" in schema;
}

/** Returns the JSON Schema that describes `schema` to a model. `label` names the schema in errors. */
export function toJsonSchema(schema: Schema, label: string): JsonSchema {
  try {
    const convertedSchema = isStandardSchema(schema) ? convertStandardSchema(schema) : copyPlainSchema(schema);
    const { $schema: _dialect, ...jsonSchema } = convertedSchema;
    // The root of a named or recursive schema is a reference, but vendors expect the properties at the root.
    const { $ref, ...siblings } = jsonSchema;
    const definition = typeof $ref === "string" && resolveJsonPointer($ref, jsonSchema);
    return isRecord(definition) ? { ...definition, ...siblings } : jsonSchema;
  } catch (cause) {
    throw new ConfigurationError(`${label} is not a usable schema: ${getErrorMessage(cause)}`, { cause });
  }
}

/** Vendors take only an object as a tool's arguments, and some reject a union at the root. */
export function isObjectSchema(schema: JsonSchema): boolean {
  return schema.type === "object" && !schema.anyOf && !schema.oneOf && !schema.allOf;
}

function copyPlainSchema(schema: unknown): JsonSchema {
  if (!isRecord(schema)) {
    const receivedType = Array.isArray(schema) ? "an array" : typeof schema;
    throw new Error(`expected a Standard Schema or a JSON Schema object, received ${receivedType}`);
  }
  if (Object.values(schema).some(isStandardSchema)) throw new Error("wrap the fields in an object schema");
  const copy = JSON.parse(JSON.stringify(schema, rejectNestedLibrarySchema));
  checkJsonSchema(copy);
  return copy;
}

/** A `JSON.stringify` replacer. A library's schema would serialize as its internals, which validate nothing. */
function rejectNestedLibrarySchema(this: JsonSchema, key: string, value: unknown): unknown {
  const original = this[key];
  if (!isStandardSchema(original)) return value;
  throw new Error(`plain JSON Schema cannot contain the ${original["~standard"].vendor} schema at "${key}"`);
}
