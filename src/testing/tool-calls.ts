import type { ToolCall } from "../core/completion.ts";
import { isRecord, parseJson } from "../core/json.ts";

const ALPHANUMERICS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/** Ids are random, so that they do not collide with those of a transcript resumed from another instance. */
export function createPrefixedId(prefix: string, length = 24): string {
  return prefix + Array.from({ length }, () => ALPHANUMERICS.charAt(Math.random() * ALPHANUMERICS.length)).join("");
}

/** Sets `invalidArguments` if `argumentsJson` is neither blank nor a JSON object. */
export function parseToolCall(id: string, name: string, argumentsJson: string): ToolCall {
  const parsedArguments = argumentsJson.trim() ? parseJson(argumentsJson) : {};
  return isRecord(parsedArguments)
    ? { id, name, arguments: parsedArguments }
    : { id, name, arguments: {}, invalidArguments: argumentsJson };
}
