import { isRecord } from "../core/json.ts";
import type { TaskFingerprint } from "./store.ts";

/** Stored data contains these digests, so the function must never change. */
export function computeDigest(data: string | Uint8Array): string {
  return process.getBuiltinModule("node:crypto").hash("sha256", data, "hex").slice(0, 32);
}

/** Ignores the order of keys, which depends on the release of the library that wrote a schema. */
export function computeJsonDigest(value: unknown): string {
  return computeDigest(JSON.stringify(value, sortKeys));
}

function sortKeys(_key: string, value: unknown): unknown {
  return isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}

/** The names of the parts that differ, or that only one fingerprint has. */
export function compareFingerprints(storedFingerprint: TaskFingerprint, currentFingerprint: TaskFingerprint): string[] {
  return Object.keys({ ...currentFingerprint, ...storedFingerprint }).filter(
    (part) => storedFingerprint[part] !== currentFingerprint[part],
  );
}
