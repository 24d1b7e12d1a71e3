import { parseJson } from "../../core/json.ts";
import { quoteUnsafeIntegers } from "../../core/tool-arguments.ts";
import { MAX_NESTING_DEPTH } from "../limits.ts";

/** Covers the deepest valid tool arguments inside any wire's envelope. */
const MAX_DEPTH = 2 * MAX_NESTING_DEPTH;

type Container = Record<string, unknown>;

/** Replaces, in place, each integer of `value` that `JSON.parse(json)` rounded with the string of its digits. */
export function restoreUnsafeIntegers(value: Container, json: string): void {
  const quotedJson = quoteUnsafeIntegers(json);
  if (quotedJson !== json) copyNumbers(parseJson(quotedJson) as Container, value, MAX_DEPTH);
}

function copyNumbers(source: Container, target: Container, maxDepth: number): void {
  for (const [key, child] of Object.entries(target)) {
    if (typeof child === "number") target[key] = source[key];
    else if (typeof child === "object" && child !== null && maxDepth > 0) {
      copyNumbers(source[key] as Container, child as Container, maxDepth - 1);
    }
  }
}
