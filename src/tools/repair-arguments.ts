import { asObject } from "../core/coerce-json.ts";
import { isRecord, type JsonSchema } from "../core/json.ts";
import { escapeRawControlCharacters, parseModelJson } from "../core/tool-arguments.ts";
import { mapValue, type ValueLocation } from "../providers/schema/traverse.ts";
import { allowsValue, matchesDiscriminators } from "./match-schema.ts";

/** An object, an array or a whole literal. `1.10` and `007` do not match, since a number would lose their zeros. */
const JSON_TEXT = /^\s*[[{]|^(true|false|null|-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?)$/;

/** False if `repairArguments` cannot change `value` or its parent, whatever the schema. */
export function isRepairCandidate(value: unknown): boolean {
  return value === null || (typeof value === "string" && JSON_TEXT.test(value));
}

/**
 * Removes each property that is null where `root` does not allow null, and parses each string that holds JSON where
 * `root` does not allow that string. The result is not validated.
 */
export function repairArguments(args: unknown, root: JsonSchema): { value: unknown; repairs: string[] } {
  const repairs: string[] = [];
  const isAllowed = (value: unknown, schemas: readonly unknown[]) =>
    schemas.some((schema) => allowsValue(schema, value, root));

  function parseJsonString(text: string, { declared, path }: ValueLocation): unknown {
    if (!JSON_TEXT.test(text) || isAllowed(text, declared)) return text;
    const parsedValue = parseModelJson(escapeRawControlCharacters(text));
    if (parsedValue === undefined || !isAllowed(parsedValue, declared)) return text;
    repairs.push(`${path.join(".")}: parsed JSON from a string`);
    return parsedValue;
  }

  function removeNullProperties(object: JsonSchema, { schemas, path }: ValueLocation): JsonSchema {
    const entries = Object.entries(object).filter(([name, child]) => {
      if (child !== null) return true;
      const declarations = schemas
        .map(({ properties }) => asObject(properties))
        .filter((map) => Object.hasOwn(map, name));
      const propertySchemas = declarations.map((properties) => properties[name]);
      if (propertySchemas.length === 0 || isAllowed(null, propertySchemas)) return true;
      repairs.push(`${[...path, name].join(".")}: removed null`);
      return false;
    });
    return Object.fromEntries(entries);
  }

  const repairPart = (original: unknown, location: ValueLocation) => {
    const part = typeof original === "string" ? parseJsonString(original, location) : original;
    return isRecord(part) ? removeNullProperties(part, location) : part;
  };
  const selectBranches = (branches: readonly unknown[], value: unknown) =>
    branches.filter((branch) => matchesDiscriminators(branch, value, root));
  return { value: mapValue(args, root, repairPart, selectBranches), repairs };
}
