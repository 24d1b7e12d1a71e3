// Adapts schema libraries (Zod, ArkType, Valibot) where JSON Schema has no equivalent: dates and function defaults.
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { asObject } from "../core/coerce-json.ts";
import { cloneJson, type JsonSchema } from "../core/json.ts";
import { formatJsonPointer, resolveJsonPointer } from "../core/json-pointer.ts";
import { mapSchema, mapValue } from "../providers/schema/traverse.ts";

export type LibrarySchema = StandardSchemaV1 & Partial<StandardJSONSchemaV1>;

type ZodSchema = {
  safeParseAsync(value: unknown): Promise<{ data?: unknown; error?: StandardSchemaV1.FailureResult }>;
};

/** Marks a string that stands for a `Date`. The model does not see this keyword. */
const DATE_MARKER = "x-anyharness-date";
const DATE_SCHEMA = { type: "string", format: "date-time", [DATE_MARKER]: true };
const ISO_DATE = /^(\d{4}-\d\d-\d\d)([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$/;

type ZodContext = { zodSchema: { _zod: { def: { type: string } } }; jsonSchema: JsonSchema };

const isZodDate = ({ zodSchema }: ZodContext) => zodSchema._zod.def.type === "date";

/** The options with which each library converts its date type to `DATE_SCHEMA`. */
const LIBRARY_OPTIONS: Record<string, Record<string, unknown>> = {
  zod: {
    unrepresentable: (context: ZodContext) => (isZodDate(context) ? "any" : "throw"),
    override: (context: ZodContext) => isZodDate(context) && Object.assign(context.jsonSchema, DATE_SCHEMA),
  },
  arktype: { fallback: { date: ({ base }: { base: JsonSchema }) => ({ ...base, ...DATE_SCHEMA }) } },
  valibot: {
    overrideSchema: ({ valibotSchema }: { valibotSchema: { type: string } }) =>
      valibotSchema.type === "date" ? { ...DATE_SCHEMA } : undefined,
  },
};

/** The JSON Schema, with `DATE_MARKER`, of each converted schema that has a date. */
const markedSchemas = new WeakMap<StandardSchemaV1, JsonSchema>();

/** A batch builds a tool from the same schema for each item. */
const convertedSchemas = new WeakMap<StandardSchemaV1, JsonSchema>();

/** The result omits each default that differs between calls, since it would change the request's cached prefix. */
export function convertStandardSchema(schema: LibrarySchema): JsonSchema {
  const jsonSchema = convertedSchemas.get(schema) ?? generateJsonSchema(schema);
  convertedSchemas.set(schema, jsonSchema);
  return cloneJson(jsonSchema);
}

function generateJsonSchema(schema: LibrarySchema): JsonSchema {
  const schemaText = generateSchemaText(schema);
  let jsonSchema: JsonSchema = JSON.parse(schemaText);
  if (schemaText.includes('"default":')) {
    jsonSchema = removeDynamicDefaults(jsonSchema, JSON.parse(generateSchemaText(schema)));
  }
  if (!schemaText.includes(DATE_MARKER)) return jsonSchema;
  markedSchemas.set(schema, jsonSchema);
  return mapSchema(jsonSchema, ({ [DATE_MARKER]: _marker, ...node }) => node);
}

/** Converts the strings in the date fields of `value` to `Date`, then validates. */
export function validateStandardSchema(schema: LibrarySchema, value: unknown) {
  const markedSchema = markedSchemas.get(schema);
  if (!markedSchema) return runValidator(schema, value);

  const issues: StandardSchemaV1.Issue[] = [];
  const convertedValue = mapValue(value, markedSchema, (part, { schemas, path }) => {
    const stringSchemas = schemas.filter(({ type }) => type === "string");
    if (typeof part !== "string" || !stringSchemas.some((node) => node[DATE_MARKER])) return part;
    const date = parseIsoDate(part);
    if (!date && stringSchemas.every((node) => node[DATE_MARKER])) {
      issues.push({ path, message: "must be an ISO 8601 date, such as 2030-12-31 or 2030-12-31T09:00:00Z" });
    }
    return date ?? part;
  });
  return issues.length > 0 ? { issues } : runValidator(schema, convertedValue);
}

/** Zod's standard `validate` first tries a synchronous parse, which leaves the promise of an async refinement unhandled. */
async function runValidator(schema: LibrarySchema, value: unknown): Promise<StandardSchemaV1.Result<unknown>> {
  if (schema["~standard"].vendor !== "zod" || !("safeParseAsync" in schema)) return schema["~standard"].validate(value);
  const { data, error } = await (schema as ZodSchema).safeParseAsync(value);
  return error ? { issues: error.issues } : { value: data };
}

function generateSchemaText(schema: LibrarySchema): string {
  const { jsonSchema, vendor } = schema["~standard"];
  if (jsonSchema) {
    return JSON.stringify(jsonSchema.input({ target: "draft-2020-12", libraryOptions: LIBRARY_OPTIONS[vendor] }));
  }
  const nextStep = vendor === "valibot" ? "wrap it in toStandardJsonSchema()" : "upgrade it, or use plain JSON Schema";
  throw new Error(`this ${vendor} schema does not implement Standard JSON Schema; ${nextStep}`);
}

function parseIsoDate(text: string): Date | undefined {
  const [, day, time, , , offset] = ISO_DATE.exec(text) ?? [];
  // `Date` reads a time without an offset as local, which would make a stored answer depend on the host.
  const date = new Date(time && !offset ? `${text}Z` : text);
  if (day === undefined || Number.isNaN(date.getTime())) return undefined;
  // `Date` reads February 30 as a day in March.
  return new Date(day).toISOString().startsWith(day) ? date : undefined;
}

/** Libraries do not expose whether a default is a function, so this compares two conversions of the same schema. */
function removeDynamicDefaults(firstSchema: JsonSchema, secondSchema: JsonSchema): JsonSchema {
  return mapSchema(firstSchema, (node, path) => {
    if (!("default" in node)) return node;
    const { default: defaultValue, ...otherKeywords } = node;
    const secondValue = asObject(resolveJsonPointer(formatJsonPointer(path), secondSchema)).default;
    const { isDeepStrictEqual } = process.getBuiltinModule("node:util");
    return isDeepStrictEqual(defaultValue, secondValue) && !containsCurrentTime(defaultValue) ? node : otherKeywords;
  });
}

const CLOCK_TOLERANCE_MS = 60_000;

/** Two conversions within one millisecond give the same timestamp. */
function containsCurrentTime(value: unknown): boolean {
  const isCurrent = (epochMs: number) => Math.abs(epochMs - Date.now()) < CLOCK_TOLERANCE_MS;
  if (typeof value === "number") return isCurrent(value) || isCurrent(value * 1000);
  if (typeof value !== "string") return Object.values(value ?? {}).some(containsCurrentTime);

  const containsEpoch = (value.match(/\d{10,13}/g) ?? []).map(Number).some(containsCurrentTime);
  return containsEpoch || (value.includes(":") && isCurrent(Date.parse(value)));
}
