// Accessors for unvalidated JSON. Each returns an empty value if its argument has another type.
import { isRecord } from "./json.ts";

export type JsonObject = Readonly<Record<string, unknown>>;

const EMPTY_OBJECT: JsonObject = Object.freeze({});
const EMPTY_ARRAY: readonly unknown[] = [];

export const asObject = (value: unknown): JsonObject => (isRecord(value) ? value : EMPTY_OBJECT);

export const asArray = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : EMPTY_ARRAY);

export const asString = (value: unknown): string => (typeof value === "string" ? value : "");

export const asCount = (value: unknown): number =>
  typeof value === "number" && value > 0 && value <= Number.MAX_SAFE_INTEGER ? Math.round(value) : 0;
