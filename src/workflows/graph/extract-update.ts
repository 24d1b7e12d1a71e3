// A node should return only its changes. When it returns a copy of the state, a reducer must not apply the copy again.
import { isDeepStrictEqual } from "node:util";
import { tryOrUndefined } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { quoteName } from "./errors.ts";
import { type NodeInput, SNAPSHOT_MARKER, type StateStore } from "./state.ts";
import { copyData } from "./state-data.ts";
import type { Reducer, Reducers, Update } from "./updates.ts";

/** Returns the fields that a node changed. Throws if a value may be either an addition or a copy of the current value. */
export async function extractUpdate(
  nodeResult: unknown,
  { readFields }: NodeInput,
  store: StateStore,
  reducers: Reducers,
  previousUpdate: Update = [],
): Promise<Update> {
  if (nodeResult == null) return [];
  if (!isRecord(nodeResult)) {
    const receivedType = Array.isArray(nodeResult) ? "an array" : typeof nodeResult;
    throw new TypeError(`it must return an object of changed fields or nothing, received ${receivedType}`);
  }
  const entries = Object.entries(nodeResult);
  const isShallowCopy = SNAPSHOT_MARKER in nodeResult;
  // A deep copy loses the marker, but it has every field, and making it reads every field.
  const isReadField = (field: string) => !readFields || readFields.has(field);
  const isCopiedField = (field: string) => Object.hasOwn(nodeResult, field) && isReadField(field);
  // A node in a loop may add the same value as in its `previousUpdate`, which can equal the whole current value.
  const mayRepeatAddition = (field: string) => previousUpdate.some(([previousField]) => previousField === field);
  if (!isShallowCopy && !store.everyDefinedField(isCopiedField)) {
    // An equal primitive is a write, as in `{ count: 1 }` for a sum that is 1.
    const changes = entries.filter(([field, value]) => !isReference(value) || value !== store.getField(field));
    // A node that has read every field, and returns most of them, may have deleted the others from a deep copy.
    let omittedCount = 0;
    const mayBePartialCopy = store.everyDefinedField(
      (field) => isReadField(field) && (Object.hasOwn(nodeResult, field) || ++omittedCount < entries.length),
    );
    for (const [field, value] of mayBePartialCopy ? changes : []) {
      if (isReference(value) && !mayRepeatAddition(field)) await checkAddition(field, value, store, reducers);
    }
    return changes;
  }

  // A shallow copy has identical values, and a single field is no evidence of a copy.
  const isDeepCopy = !isShallowCopy && entries.length > 1;
  const update: Update = [];
  for (const [field, value] of entries) {
    const currentValue = store.getField(field);
    if (!reducers.get(field)) {
      if (!Object.is(value, currentValue) && !isEqualData(value, currentValue)) update.push([field, value]);
      continue;
    }
    if (isDeepCopy && isClone(value, currentValue) && !mayRepeatAddition(field)) continue;
    await checkAddition(field, value, store, reducers);
    if (!Object.is(value, currentValue)) update.push([field, value]);
  }
  return update;
}

/** Throws if the reducer of `field` would apply its current value again as a part of `value`. */
async function checkAddition(field: string, value: unknown, store: StateStore, reducers: Reducers): Promise<void> {
  const reducer = reducers.get(field);
  if (!reducer || !(await isAppliedTwice(reducer, store.getField(field), value))) return;
  throw new TypeError(
    `it returned the whole state, so the reducer of ${quoteName(field)} would apply the current value twice. Return only the additions, and no copy of the state.`,
  );
}

const isReference = (value: unknown) => Object(value) === value;

/** Class instances are never equal here, since their private fields cannot be compared. */
function isEqualData(value: unknown, currentValue: unknown): boolean {
  return isDeepStrictEqual(value, currentValue) && isDeepStrictEqual(value, cloneStructured(value));
}

/** True if `value` is the object that `structuredClone` or a JSON round trip makes of `original`. */
function isClone(value: unknown, original: unknown): boolean {
  if (!isReference(value) || !isReference(original)) return false;
  // The size check keeps a small addition to a large value cheap.
  if (getSize(value as object) !== getSize(original as object)) return false;
  const cloneJson = () => JSON.parse(JSON.stringify(original));
  return isDeepStrictEqual(value, cloneStructured(original)) || isDeepStrictEqual(value, tryOrUndefined(cloneJson));
}

const cloneStructured = (value: unknown) => tryOrUndefined(() => structuredClone(value));

function getSize(value: object): number {
  if (Array.isArray(value)) return value.length;
  if (value instanceof Map || value instanceof Set) return value.size;
  return Object.values(value).filter((fieldValue) => fieldValue !== undefined).length;
}

/** True if `value` repeats `currentValue`, and `reducer` would add the repeated part again. */
async function isAppliedTwice(reducer: Reducer, currentValue: unknown, value: unknown): Promise<boolean> {
  if (currentValue === undefined) return false;
  if (Object.is(value, currentValue)) {
    return !isReference(value) && !Object.is(await reducer(currentValue, value), currentValue);
  }
  if (typeof currentValue === "string" && typeof value === "string") {
    const isExtension = currentValue !== "" && value.startsWith(currentValue);
    return isExtension && String(await reducer(currentValue, value)).length > value.length;
  }
  if (Array.isArray(currentValue) && Array.isArray(value)) {
    if (!repeatsElements(value, currentValue)) return false;
    const reducedValue = await reducer(copyData(currentValue), copyData(value));
    return Array.isArray(reducedValue) && reducedValue.length > value.length;
  }
  if (!isClone(value, currentValue)) return false;
  return !isDeepStrictEqual(await reducer(copyData(currentValue), copyData(value)), currentValue);
}

/** True if `list` starts with `currentList`, or has one of its objects at the same index, as an edited copy does. */
function repeatsElements(list: readonly unknown[], currentList: readonly unknown[]): boolean {
  if (currentList.length === 0 || list.length < currentList.length) return false;
  const isRepeated = (element: unknown, index: number) =>
    isDeepStrictEqual(list[index], element) || isClone(list[index], element);
  return (
    currentList.every(isRepeated) ||
    currentList.some((element, index) => isReference(element) && isRepeated(element, index))
  );
}
