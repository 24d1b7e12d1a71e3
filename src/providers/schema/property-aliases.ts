// Some vendors restrict property names. An alias depends only on the schema, so any process can map it back, whichever
// vendor or harness produced the call.
import { asArray, asObject } from "../../core/coerce-json.ts";
import { isRecord, type JsonSchema } from "../../core/json.ts";
import { decodeFragment, formatJsonPointer, parseJsonPointer } from "../../core/json-pointer.ts";
import { appendDescription } from "./describe.ts";
import { mapSchema, mapValue, visitSchema } from "./traverse.ts";

const PORTABLE_NAME = /^[\w.-]{1,64}$/;
/** Leaves room for a numeric suffix. */
const MAX_STEM_CHARS = 56;

const aliasCache = new WeakMap<JsonSchema, ReadonlyMap<string, string>>();

/** Maps each property name in `schema` that is not portable to an alias that no other property has. */
function getAliases(schema: JsonSchema): ReadonlyMap<string, string> {
  const cachedAliases = aliasCache.get(schema);
  if (cachedAliases) return cachedAliases;
  const usedNames = new Set<string>();
  visitSchema(schema, ({ properties }) => {
    for (const name of Object.keys(asObject(properties))) usedNames.add(name);
  });
  const aliases = new Map<string, string>();
  for (const name of [...usedNames].filter((candidate) => !PORTABLE_NAME.test(candidate)).sort()) {
    const unaccentedName = name.normalize("NFKD").replace(/\p{M}/gu, "");
    const sanitizedName = unaccentedName.replace(/[^\w.-]+/g, "_").slice(0, MAX_STEM_CHARS);
    const stem = /[a-z\d]/i.test(sanitizedName) ? sanitizedName : "field";
    let alias = stem;
    for (let suffix = 2; usedNames.has(alias); suffix++) alias = `${stem}_${suffix}`;
    usedNames.add(alias);
    aliases.set(name, alias);
  }
  aliasCache.set(schema, aliases);
  return aliases;
}

/** Renames the properties of `lowered`, which was derived from `original`. Descriptions give the original names. */
export function applyPropertyAliases(loweredSchema: JsonSchema, originalSchema: JsonSchema): JsonSchema {
  const aliases = getAliases(originalSchema);
  if (aliases.size === 0) return loweredSchema;
  const getAlias = (name: unknown) => aliases.get(String(name)) ?? String(name);
  return mapSchema(loweredSchema, ({ ...node }) => {
    if (isRecord(node.properties)) {
      const entries = Object.entries(node.properties).map(([name, property]) => [
        getAlias(name),
        aliases.has(name) ? appendDescription(asObject(property), { originalName: name }) : property,
      ]);
      node.properties = Object.fromEntries(entries);
    }
    if (node.required) node.required = asArray(node.required).map(getAlias);
    if (typeof node.$ref === "string") {
      const segments = parseJsonPointer(decodeFragment(node.$ref)).slice(1);
      node.$ref = formatJsonPointer(
        segments.map((segment, index) => (segments[index - 1] === "properties" ? getAlias(segment) : segment)),
      );
    }
    return node;
  });
}

/** Replaces the aliases in `args` with the names that `schema` declares. Returns `args` if `schema` has no aliases. */
export function restorePropertyNames(args: Record<string, unknown>, schema: JsonSchema): Record<string, unknown> {
  const aliases = getAliases(schema);
  if (aliases.size === 0) return args;
  const namesByAlias = new Map([...aliases].map(([name, alias]) => [alias, name]));
  const restoredArguments = mapValue(args, schema, (value, { schemas }) => {
    if (!isRecord(value)) return value;
    const entries = Object.entries(value).map(([key, child]) => {
      const name = namesByAlias.get(key);
      if (name === undefined || Object.hasOwn(value, name)) return [key, child];
      const isDeclared = schemas.some(({ properties }) => Object.hasOwn(asObject(properties), name));
      return [isDeclared ? name : key, child];
    });
    return Object.fromEntries(entries);
  });
  return restoredArguments as Record<string, unknown>;
}
