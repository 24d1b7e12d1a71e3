import { cloneJson, isPlainObject, type Json, setOwn, toJson } from "./json.ts";
import { alignToCodePoint } from "./text.ts";

type Path = (string | number)[];

/** One patch operation on a JSON value. `splice` applies to an array or a string. */
export type Change =
  | { op: "set"; path: Path; value: Json }
  | { op: "delete"; path: Path }
  | { op: "splice"; path: Path; start: number; remove: number; insert: Json[] | string };

/** A shorter string is replaced whole, since its `set` operation is smaller than a `splice`. */
const MIN_SPLICED_STRING_LENGTH = 80;

/**
 * Returns the operations that turn `before` into `after`. Their size is proportional to the difference, also after
 * `items = [...items, item]`. Shared references are not traversed. Throws if `after` is not JSON.
 */
export function computeChanges(before: unknown, after: unknown, path: Path = []): Change[] {
  if (before === after) return [];
  if (Array.isArray(before) && Array.isArray(after)) return diffArrays(before, after, path);
  if (isPlainObject(before) && isPlainObject(after) && preservesKeyOrder(before, after)) {
    return diffObjects(before, after, path);
  }
  if (typeof before === "string" && typeof after === "string" && before.length > MIN_SPLICED_STRING_LENGTH) {
    const { prefixLength, suffixLength } = findCommonAffixes(before, after, (a, b) => a === b);
    const start = alignToCodePoint(after, prefixLength);
    const insert = after.slice(start, after.length - suffixLength);
    return [{ op: "splice", path, start, remove: before.length - start - suffixLength, insert }];
  }
  return [{ op: "set", path, value: toJson(after, path.join("."), path.length) }];
}

function diffObjects(before: Record<string, unknown>, after: Record<string, unknown>, path: Path): Change[] {
  const getOwn = (object: Record<string, unknown>, key: string) =>
    Object.hasOwn(object, key) ? object[key] : undefined;
  const deletedKeys = Object.keys(before).filter((key) => getOwn(after, key) === undefined);
  const changedKeys = Object.keys(after).filter(
    (key) => after[key] !== undefined && after[key] !== getOwn(before, key),
  );
  return [
    ...deletedKeys.map((key): Change => ({ op: "delete", path: [...path, key] })),
    ...changedKeys.flatMap((key) => computeChanges(getOwn(before, key), after[key], [...path, key])),
  ];
}

function diffArrays(before: unknown[], after: unknown[], path: Path): Change[] {
  const createSplice = (start: number, remove: number, items: unknown[]): Change => {
    const insert = toJson(items, `${path.join(".")}, in its new items,`, path.length) as Json[];
    return { op: "splice", path, start, remove, insert };
  };
  const shiftedCount = countShiftedItems(before, after);
  if (shiftedCount > 0) {
    const retainedCount = before.length - shiftedCount;
    return [
      createSplice(0, shiftedCount, []),
      ...(after.length > retainedCount ? [createSplice(retainedCount, 0, after.slice(retainedCount))] : []),
    ];
  }
  const { prefixLength, suffixLength } = findCommonAffixes(before, after, isJsonEqual);
  const end = Math.min(before.length, after.length) - suffixLength;
  const changes: Change[][] = [];
  for (let index = prefixLength; index < end; index++) {
    if (before[index] !== after[index]) changes.push(computeChanges(before[index], after[index], [...path, index]));
  }
  if (before.length !== after.length) {
    changes.push([
      createSplice(end, before.length - suffixLength - end, after.slice(end, after.length - suffixLength)),
    ]);
  }
  return changes.flat();
}

/** The number of items removed from the start of `before`, if `after` starts with all the others. Otherwise 0. */
function countShiftedItems(before: unknown[], after: unknown[]): number {
  const count = before.indexOf(after[0]);
  return count > 0 && before.every((item, index) => index < count || item === after[index - count]) ? count : 0;
}

/** Compares `a` and `b` as JSON text, so key order is significant. */
function isJsonEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b))
    return a.length === b.length && a.every((item, index) => isJsonEqual(item, b[index]));
  return isPlainObject(a) && isPlainObject(b) && isJsonEqual(Object.entries(a), Object.entries(b));
}

function findCommonAffixes<T>(a: ArrayLike<T>, b: ArrayLike<T>, isEqual: (a?: T, b?: T) => boolean) {
  const minLength = Math.min(a.length, b.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < minLength && isEqual(a[prefixLength], b[prefixLength])) prefixLength++;
  while (
    prefixLength + suffixLength < minLength &&
    isEqual(a[a.length - 1 - suffixLength], b[b.length - 1 - suffixLength])
  )
    suffixLength++;
  return { prefixLength, suffixLength };
}

/** Operations can only append keys. Integer keys are ignored, since JavaScript always sorts them first. */
function preservesKeyOrder(before: Record<string, unknown>, after: Record<string, unknown>): boolean {
  const isIndex = (key: string) => /^(0|[1-9]\d*)$/.test(key) && Number(key) < 2 ** 32 - 1;
  const getNonIndexKeys = (object: object) => Object.keys(object).filter((key) => !isIndex(key));
  const afterKeys = getNonIndexKeys(after);
  return getNonIndexKeys(before)
    .filter((key) => Object.hasOwn(after, key))
    .every((key, index) => afterKeys[index] === key);
}

/** Mutates `root`. */
export function applyChanges(root: object, changes: readonly Change[]): void {
  for (const change of changes) {
    const key = change.path.at(-1) as string | number;
    const parent = change.path.slice(0, -1).reduce(getChild, root) as object;
    if (change.op === "set") setOwn(parent, key, cloneJson(change.value));
    else if (change.op === "delete") Reflect.deleteProperty(parent, key);
    else setOwn(parent, key, applySplice(getChild(parent, key) as string | Json[], change));
  }
}

function applySplice(original: string | Json[], { start, remove, insert }: Change & { op: "splice" }): string | Json[] {
  const prefix = original.slice(0, start);
  const suffix = original.slice(start + remove);
  return typeof original === "string" ? `${prefix}${insert}${suffix}` : [...prefix, ...cloneJson(insert), ...suffix];
}

function getChild(parent: unknown, key: string | number): unknown {
  if (!Object.hasOwn(parent as object, key))
    throw new Error(`The path of a change contains the key "${key}", which does not exist`);
  return Reflect.get(parent as object, key);
}
