import { asObject } from "../../core/coerce-json.ts";
import { isRecord, type JsonSchema } from "../../core/json.ts";
import { formatJsonPointer, resolveJsonPointer } from "../../core/json-pointer.ts";
import { KEYWORD_RULES } from "./keywords.ts";
import { mergeObjectBranches } from "./merge-branches.ts";
import { mapSchema, visitSchema } from "./traverse.ts";
import { upgradeSchema } from "./upgrade.ts";

/**
 * Converts a schema of any dialect to valid JSON Schema 2020-12 with one object at its root, which is what vendors
 * take. Invalid keywords and unresolvable references are removed, so the result may accept more than `schema` does.
 */
export function normalizeSchema(schema: unknown): JsonSchema {
  const upgradedSchema = upgradeSchema(asObject(schema));
  const mergedSchema = mergeObjectBranches(upgradedSchema, upgradedSchema);
  const root = { type: "object", properties: {}, ...mergedSchema };
  const normalizedSchema = mapSchema(root, ({ $id: _id, ...node }) => {
    if (typeof node.$ref === "string" && resolveJsonPointer(node.$ref, root) === undefined) {
      node.$ref = findNamedSchema(node.$ref, root);
    }
    for (const keyword of ["required", "type"]) {
      if (Array.isArray(node[keyword])) node[keyword] = [...new Set(node[keyword])];
    }
    if (isRecord(node.properties)) node.properties = replaceInvalidProperties(node.properties);
    return Object.fromEntries(Object.entries(node).filter(([keyword, value]) => isValidKeyword(keyword, value)));
  });
  return { ...normalizedSchema, type: "object", properties: normalizedSchema.properties ?? {} };
}

function isValidKeyword(keyword: string, value: unknown): boolean {
  return KEYWORD_RULES.get(keyword)?.isValid(value) ?? (value !== null || keyword === "const" || keyword === "default");
}

/** Keeps a property whose schema is invalid, with the invalid value as its description. */
function replaceInvalidProperties(properties: JsonSchema): JsonSchema {
  const entries = Object.entries(properties).map(([name, property]) => {
    const isSchema = isRecord(property) || typeof property === "boolean";
    return [name, isSchema ? property : { description: JSON.stringify(property) }];
  });
  return Object.fromEntries(entries);
}

/** Converts a reference by `$id` or `$anchor` to a JSON pointer. Returns undefined if `root` has no such subschema. */
export function findNamedSchema(ref: string, root: JsonSchema): string | undefined {
  let pointer: string | undefined;
  visitSchema(root, ({ $id, $anchor }, path) => {
    if (typeof $anchor === "string" && ref === `#${$anchor}`) pointer ??= formatJsonPointer(path);
    if (typeof $id !== "string") return;
    const [document = "", fragment = ""] = ref.split("#");
    const isSameDocument = document !== "" && `/${$id.replace(/#$/, "")}`.endsWith(`/${document.replace(/^\//, "")}`);
    const candidate = formatJsonPointer(path) + fragment;
    if (isSameDocument && resolveJsonPointer(candidate, root) !== undefined) pointer ??= candidate;
  });
  return pointer;
}
