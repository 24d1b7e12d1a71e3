import { asArray, asObject, asString } from "../../core/coerce-json.ts";
import type { JsonSchema } from "../../core/json.ts";
import { resolveJsonPointer } from "../../core/json-pointer.ts";

/**
 * Replaces the `anyOf`, `oneOf`, `allOf` and `$ref` of `schema` with one object schema that has the properties of all
 * branches, and requires those that every alternative requires.
 */
export function mergeObjectBranches(
  schema: JsonSchema,
  root: JsonSchema,
  ancestors: readonly unknown[] = [],
): JsonSchema {
  const { anyOf, oneOf, allOf, $ref, ...ownKeywords } = schema;
  if (!anyOf && !oneOf && !allOf && !$ref) return schema;
  if (ancestors.includes(schema)) return ownKeywords;
  const mergeBranch = (branch: unknown) => mergeObjectBranches(asObject(branch), root, [...ancestors, schema]);
  const conjuncts = [ownKeywords, ...[...asArray(allOf), resolveJsonPointer(asString($ref), root)].map(mergeBranch)];
  const alternatives = [...asArray(anyOf), ...asArray(oneOf)].map(mergeBranch);

  const variantsByName = new Map<string, Map<string, unknown>>();
  for (const branch of [...conjuncts, ...alternatives]) {
    for (const [name, property] of Object.entries(asObject(branch.properties))) {
      variantsByName.set(name, (variantsByName.get(name) ?? new Map()).set(JSON.stringify(property), property));
    }
  }
  const properties = [...variantsByName].map(([name, variants]) => {
    const distinctVariants = [...variants.values()];
    return [name, distinctVariants.length === 1 ? distinctVariants[0] : { anyOf: distinctVariants }];
  });

  const getRequired = (branch: JsonSchema | undefined) => asArray(branch?.required);
  const commonRequired = getRequired(alternatives[0]).filter((name) =>
    alternatives.every((branch) => getRequired(branch).includes(name)),
  );
  const required = new Set([...conjuncts.flatMap(getRequired), ...commonRequired]);
  return { ...ownKeywords, type: "object", properties: Object.fromEntries(properties), required: [...required] };
}
