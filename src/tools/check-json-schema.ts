// Finds the errors in a plain JSON Schema that would otherwise show only after a paid request, or never.
import { isRecord, type JsonSchema } from "../core/json.ts";
import { resolveJsonPointer } from "../core/json-pointer.ts";
import { truncateText } from "../core/text.ts";
import { KEYWORD_RULES } from "../providers/schema/keywords.ts";
import { findNamedSchema } from "../providers/schema/normalize.ts";
import { SCHEMA_MAP_KEYWORDS, visitSchema } from "../providers/schema/traverse.ts";
import { upgradeSchema } from "../providers/schema/upgrade.ts";

/** Keywords that take any value, and the prefixes of core and extension keywords. */
const UNCHECKED_KEYWORD =
  /^(const|default|examples?|id|nullable|deprecated|readOnly|writeOnly|discriminator)$|^(\$|x-)/;
const CONSTRAINT_KEYWORDS = ["type", "enum", "const", "required", "$ref"];

export function checkJsonSchema(root: JsonSchema): void {
  visitSchema(root, (node, path) => {
    for (const [keyword, value] of Object.entries(node)) checkKeyword(keyword, value, path);
    if (typeof node.$ref === "string" && !isResolvable(node.$ref, root)) {
      throw new Error(`${formatLocation(path, "$ref")} must point into the schema, received "${node.$ref}"`);
    }
  });
  const fieldName = findMisplacedField(root);
  if (fieldName !== undefined) {
    throw new Error(
      `"${fieldName}" is not a JSON Schema keyword. Expected a schema, not a sample value: ` +
        'declare fields under "properties", with "type": "object".',
    );
  }
}

function checkKeyword(keyword: string, value: unknown, path: readonly string[]): void {
  const rule = KEYWORD_RULES.get(keyword);
  const isEmptyAnnotation = value === null && (keyword === "title" || keyword === "description");
  if (!rule || rule.isValid(value) || isEmptyAnnotation) return;
  const members = SCHEMA_MAP_KEYWORDS.has(keyword) && isRecord(value) ? Object.entries(value) : [];
  const invalidMember = members.find(([name, member]) => !rule.isValid({ [name]: member }));
  const receivedText = JSON.stringify(invalidMember ? Object.fromEntries([invalidMember]) : value);
  throw new Error(
    `${formatLocation(path, keyword)} must be ${rule.expected}, received ${truncateText(receivedText, 100)}`,
  );
}

function formatLocation(path: readonly string[], keyword: string): string {
  return ["#", ...path, keyword].join("/");
}

/** No reference is fetched. A nested `$id` changes the base of references, which only the validator resolves. */
function isResolvable(ref: string, root: JsonSchema): boolean {
  if (resolveJsonPointer(ref, root) !== undefined) return true;
  const upgradedSchema = upgradeSchema(root);
  let isResolved = findNamedSchema(ref, upgradedSchema) !== undefined;
  visitSchema(upgradedSchema, (node) => {
    isResolved ||= "$id" in node && resolveJsonPointer(ref, node) !== undefined;
  });
  return isResolved;
}

/** A sample value is also a valid schema, which accepts anything. Returns a field name that shows `root` to be one. */
function findMisplacedField(root: JsonSchema): string | undefined {
  const getUnknownKeys = (node: JsonSchema) =>
    Object.keys(node).filter((key) => !KEYWORD_RULES.has(key) && !UNCHECKED_KEYWORD.test(key));
  const hasConstraint = (node: unknown) => isRecord(node) && CONSTRAINT_KEYWORDS.some((keyword) => keyword in node);
  if (root.type === "object" && !root.properties) return getUnknownKeys(root).find((key) => hasConstraint(root[key]));
  if (root.type || root.$ref || root.$schema) return undefined;

  const nodes: JsonSchema[] = [];
  visitSchema(root, (node) => nodes.push(node));
  // A top-level array in `items` is a list of rows far more often than a tuple.
  if (nodes.some(hasConstraint)) return Array.isArray(root.items) ? nodes.flatMap(getUnknownKeys)[0] : undefined;
  return nodes.flatMap(getUnknownKeys)[0];
}
