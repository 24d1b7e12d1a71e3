import type { JsonSchema } from "../../core/json.ts";
import { resolveJsonPointer } from "../../core/json-pointer.ts";
import { mapSchema } from "./traverse.ts";

const BOUND_KEYWORDS = [
  ["exclusiveMinimum", "minimum"],
  ["exclusiveMaximum", "maximum"],
] as const;

/**
 * Rewrites the forms of drafts 4 to 2019-09 and OpenAPI 3.0 as JSON Schema 2020-12. Each form is recognized by its
 * shape, since `$schema` is often absent or wrong.
 */
export function upgradeSchema(root: JsonSchema): JsonSchema {
  return mapSchema(root, ({ $schema: _dialect, nullable, ...node }) => {
    for (const [exclusiveKeyword, boundKeyword] of BOUND_KEYWORDS) {
      if (typeof node[exclusiveKeyword] !== "boolean") continue;
      const isExclusive = node[exclusiveKeyword] && boundKeyword in node;
      if (isExclusive) node[exclusiveKeyword] = node[boundKeyword];
      delete node[isExclusive ? boundKeyword : exclusiveKeyword];
    }
    if (nullable === true && node.type) {
      node.type = [...new Set([node.type, "null"].flat())];
      if (Array.isArray(node.enum)) node.enum = [...new Set([...node.enum, null])];
    }
    if (typeof node.$ref === "string") node.$ref = upgradeTupleReference(node.$ref, root);
    return upgradeIdentifier(upgradeTuple(node));
  });
}

function upgradeTuple(node: JsonSchema): JsonSchema {
  if (!Array.isArray(node.items)) return node;
  const { items: prefixItems, additionalItems = {}, ...otherKeywords } = node;
  const items = Array.isArray(additionalItems) ? {} : additionalItems;
  return prefixItems.length > 0 ? { ...otherKeywords, prefixItems, items } : { ...otherKeywords, items };
}

function upgradeTupleReference(ref: string, root: JsonSchema): string {
  return ref.replace(/\/items(?=\/\d)/g, (segment, offset: number) =>
    Array.isArray(resolveJsonPointer(ref.slice(0, offset) + segment, root)) ? "/prefixItems" : segment,
  );
}

/** Draft 4 writes `$id` as `id`, and drafts before 2019-09 write an anchor as an identifier that starts with `#`. */
function upgradeIdentifier({ id, $id, ...node }: JsonSchema): JsonSchema {
  // Schema generators also use `id` for a plain label, which must not change the base of references.
  const identifier = $id ?? (typeof id === "string" && /^#|:/.test(id) ? id : undefined);
  if (typeof identifier !== "string") return node;
  if (!identifier.startsWith("#")) return { $id: identifier, ...node };
  return /^#[A-Za-z_][\w.-]*$/.test(identifier) ? { $anchor: identifier.slice(1), ...node } : node;
}
