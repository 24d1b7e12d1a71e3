import { ConfigurationError } from "./errors.ts";

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };

export type JsonSchema = Record<string, unknown>;

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns undefined if `text` is not valid JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const MAX_DEPTH = 512;

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Plain assignment would change the prototype when the key is `__proto__`. */
export function setOwn(target: object, key: string | number, value: unknown): void {
  if (key !== "__proto__") (target as Record<string, unknown>)[key] = value;
  else Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Deep-copies the arrays and plain objects in `value`. Other values, such as strings, are shared. */
export function cloneJson<T>(value: T): T {
  if (Array.isArray(value)) return value.map(cloneJson) as T;
  if (!isPlainObject(value)) return value;
  const result = {};
  for (const key of Object.keys(value)) setOwn(result, key, cloneJson(value[key]));
  return result as T;
}

/** Copies `value` without its undefined fields. Throws, naming the path under `name`, for any other non-JSON value. */
export function toJson(value: unknown, name: string, depth = 0): Json {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number" && Number.isFinite(value)) return value + 0; // -0 becomes 0
  if (depth > MAX_DEPTH) {
    throw new ConfigurationError(`${name.slice(0, 60)}… contains itself, or is nested over ${MAX_DEPTH} deep`);
  }
  if (Array.isArray(value)) return Array.from(value, (item, index) => toJson(item, `${name}[${index}]`, depth + 1));
  if (!isPlainObject(value)) {
    const kind = typeof value === "number" || value === undefined ? value : `a ${value.constructor?.name}`;
    throw new ConfigurationError(
      `${name} is ${kind}, which JSON cannot hold. Use plain objects, arrays and primitives.`,
    );
  }
  const result = {};
  for (const key of Object.keys(value)) {
    const field = value[key];
    if (field !== undefined) setOwn(result, key, toJson(field, `${name}.${key}`, depth + 1));
  }
  return result;
}
