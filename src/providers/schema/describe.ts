import type { JsonSchema } from "../../core/json.ts";

/** Adds `keywords` to the description of `node` as JSON, so that the model still receives the keywords that a vendor rejects. */
export function appendDescription(node: JsonSchema, keywords: JsonSchema): JsonSchema {
  const json = JSON.stringify(keywords);
  if (json === "{}") return node;
  return { ...node, description: node.description ? `${node.description} ${json}` : json };
}

export function moveToDescription(node: JsonSchema, keyword: string): JsonSchema {
  const { [keyword]: value, ...otherKeywords } = node;
  return appendDescription(otherKeywords, { [keyword]: value });
}
