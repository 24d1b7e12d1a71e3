import type { JsonSchema } from "./json.ts";

/** Returns the part of `root` that a reference such as `#/$defs/gene` points to, or undefined if there is none. */
export function resolveJsonPointer(ref: string, root: JsonSchema): unknown {
  const [document, ...segments] = parseJsonPointer(decodeFragment(ref));
  if (document !== "#") return undefined;
  return segments.reduce<unknown>(
    (node, segment) => (Object.hasOwn(Object(node), segment) ? (node as JsonSchema)[segment] : undefined),
    root,
  );
}

/** Splits `pointer` into unescaped segments. The first segment is the text before the first slash. */
export function parseJsonPointer(pointer: string): string[] {
  return pointer.split("/").map((segment) => segment.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** Formats `segments` as a reference within the same document. */
export function formatJsonPointer(segments: readonly string[]): string {
  const escapeSegment = (segment: string) =>
    encodeURIComponent(segment.replaceAll("~", "~0").replaceAll("/", "~1")).replaceAll("%24", "$");
  return ["#", ...segments.map(escapeSegment)].join("/");
}

/** Decodes the percent escapes of `ref`. Returns an empty string if one is malformed. */
export function decodeFragment(ref: string): string {
  try {
    return decodeURIComponent(ref);
  } catch {
    return "";
  }
}
