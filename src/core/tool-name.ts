import { ConfigurationError } from "./errors.ts";

export const MAX_NAME_CHARS = 64;

/** Converts `name` to a tool name that every vendor accepts. */
export function sanitizeToolName(name: string): string {
  return name
    .replace(/[^\w-]/gu, "_")
    .replace(/^(?![a-zA-Z_])/, "_")
    .slice(0, MAX_NAME_CHARS);
}

const TOOL_NAME_PATTERN = /^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$/;

export function checkToolName(name: unknown): void {
  if (typeof name === "string" && TOOL_NAME_PATTERN.test(name)) return;
  throw new ConfigurationError(
    `${JSON.stringify(name)} is not a tool name: use up to 64 letters, digits, "_" and "-", starting with a letter or "_"`,
  );
}
