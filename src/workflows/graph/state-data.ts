import { isPlainObject } from "../../core/json.ts";

/** Deep-copies plain objects, arrays, maps and sets. Unlike `structuredClone`, it shares class instances and functions. */
export function copyData<T>(value: T, copiesByOriginal = new Map<unknown, unknown>()): T {
  if (typeof value !== "object" || value === null) return value;
  const copy = copiesByOriginal.get(value) ?? createShallowCopy(value);
  if (copy === value || copiesByOriginal.has(value)) return copy as T;
  copiesByOriginal.set(value, copy);
  if (value instanceof Map)
    for (const [key, element] of value) (copy as typeof value).set(key, copyData(element, copiesByOriginal));
  if (value instanceof Set)
    for (const element of value) (copy as typeof value).add(copyData(element, copiesByOriginal));
  for (const [key, element] of Object.entries(value))
    (copy as Record<string, unknown>)[key] = copyData(element, copiesByOriginal);
  return copy as T;
}

function createShallowCopy(value: object): object {
  if (Array.isArray(value)) return value.slice();
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype) return { ...value };
  if (prototype === null) return Object.create(null);
  if (prototype === Map.prototype) return new Map();
  return prototype === Set.prototype ? new Set() : value;
}

/** Deep-freezes plain objects and arrays. A frozen value is not visited again. */
export function freezeData(value: unknown): void {
  if (Object.isFrozen(value) || !(Array.isArray(value) || isPlainObject(value))) return;
  for (const element of Object.values(Object.freeze(value))) freezeData(element);
}
