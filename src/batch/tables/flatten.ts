import { isPlainObject } from "../../core/json.ts";

/** Values by dotted path. */
export type Fields = Map<string, unknown>;

/**
 * Returns the leaves of nested objects by dotted path. A list is a leaf, and a value that is not an object is named
 * `scalarName`. An object stays a leaf if the path of one of its values could collide with a key that contains a dot.
 */
export function flattenFields(value: unknown, scalarName: string): Fields {
  const fields: Fields = new Map();
  if (isPlainObject(value)) addFields(fields, value, "");
  else if (value !== undefined) fields.set(scalarName, value);
  return fields;
}

function addFields(fields: Fields, object: Record<string, unknown>, prefix: string): void {
  const keys = Object.keys(object);
  const dottedKeys = keys.filter((key) => key.includes("."));
  for (const key of keys) {
    const value = object[key];
    if (isPlainObject(value) && !dottedKeys.some((dottedKey) => dottedKey.startsWith(`${key}.`))) {
      addFields(fields, value, `${prefix}${key}.`);
    } else fields.set(prefix + key, value);
  }
}

/** Returns the paths in order of first use, without those that only hold `null` in place of a nested object. */
export function listFieldNames(rows: Iterable<Fields>): string[] {
  const hasValueByName = new Map<string, boolean>();
  for (const fields of rows) {
    for (const [name, value] of fields) if (!hasValueByName.get(name)) hasValueByName.set(name, value !== null);
  }
  const names = [...hasValueByName.keys()];
  const parentNames = new Set(names.flatMap(listParentNames));
  return names.filter((name) => hasValueByName.get(name) || !parentNames.has(name));
}

/** `a` and `a.b` for `a.b.c`. */
export function listParentNames(name: string): string[] {
  return Array.from(name.matchAll(/\./g), ({ index }) => name.slice(0, index));
}
