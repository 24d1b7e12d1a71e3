import { asArray, asObject } from "../../core/coerce-json.ts";
import { isRecord, type JsonSchema } from "../../core/json.ts";
import { resolveJsonPointer } from "../../core/json-pointer.ts";
import { appendDescription } from "./describe.ts";
import { mergeObjectBranches } from "./merge-branches.ts";

/** Inlining can grow a schema exponentially. References after this many are left without a definition. */
const MAX_INLINED_REFERENCES = 500;
/** Keywords that constrain nothing, and so are not copied into a description. */
const OMITTED_KEYWORDS = new Set(["$defs", "definitions", "$anchor", "$comment", "title"]);

/**
 * Reduces a normalized schema to `type`, `description`, `properties`, `required` and `items`. References are inlined,
 * unions are merged, and all other constraints move into descriptions.
 */
export function toConservativeSchema(root: JsonSchema): JsonSchema {
  let inlinedCount = 0;

  function reduceNode(schema: unknown, ancestors: readonly unknown[]): JsonSchema {
    const { $ref, ...node } = asObject(schema);
    if (typeof $ref === "string") {
      const target = asObject(resolveJsonPointer($ref, root));
      const canInline = !ancestors.includes(target) && inlinedCount++ < MAX_INLINED_REFERENCES;
      const definition = canInline ? target : { type: target.type, description: `Same structure as ${$ref}.` };
      return reduceNode({ ...definition, ...node }, [...ancestors, target]);
    }
    const reduceChild = (child: unknown) => reduceNode(child, ancestors);
    const { type, description, properties, required, items, ...constraints } = mergeUnion(node, reduceChild);

    const types = [type ?? []].flat();
    const nonNullTypes = types.filter((name) => name !== "null");
    const reducedSchema: JsonSchema = {};
    if (nonNullTypes.length === 1) reducedSchema.type = nonNullTypes[0];
    if (types.length > 1 || types[0] === "null") constraints.type = types;
    if (description) reducedSchema.description = description;
    if (isRecord(properties)) {
      const entries = Object.entries(properties).map(([name, property]) => [name, reduceChild(property)]);
      reducedSchema.properties = Object.fromEntries(entries);
      if (required)
        reducedSchema.required = asArray(required).filter((name) => Object.hasOwn(properties, String(name)));
    }
    if (reducedSchema.type === "array") reducedSchema.items = reduceChild(items);
    if (constraints.additionalProperties === false) delete constraints.additionalProperties;
    const describedKeywords = Object.entries(constraints).filter(([keyword]) => !OMITTED_KEYWORDS.has(keyword));
    return appendDescription(reducedSchema, Object.fromEntries(describedKeywords));
  }

  return reduceNode(root, [root]);
}

function mergeUnion(node: JsonSchema, reduceChild: (child: unknown) => JsonSchema): JsonSchema {
  const { anyOf, oneOf, allOf, ...ownKeywords } = node;
  if (!anyOf && !oneOf && !allOf) return node;
  const declaredAlternatives = [...asArray(anyOf), ...asArray(oneOf)];
  const alternatives = declaredAlternatives.filter((branch) => asObject(branch).type !== "null").map(reduceChild);
  const conjuncts = asArray(allOf).map(reduceChild);
  const branches = [...alternatives, ...conjuncts];
  if (alternatives.length < declaredAlternatives.length) ownKeywords.nullable = true;

  if (branches.length === 1 && !ownKeywords.properties) return { ...branches[0], ...ownKeywords };
  if (branches.every(({ type = ownKeywords.type }) => type === "object")) {
    return mergeObjectBranches({ ...ownKeywords, anyOf: alternatives, allOf: conjuncts }, {});
  }
  const commonType = branches.every(({ type }) => type === branches[0]?.type) ? branches[0]?.type : undefined;
  return {
    type: commonType,
    ...ownKeywords,
    anyOf: anyOf || oneOf ? alternatives : undefined,
    allOf: allOf && conjuncts,
  };
}
