import { isDeepStrictEqual } from "node:util";
import { cloneJson, isPlainObject } from "../core/json.ts";
import { computeValueDigest } from "./identity.ts";
import { readsFieldNames } from "./name-reads.ts";
import { getUnobservedValue, isObservable, observeReads } from "./observe-reads.ts";
import type { ItemEntry } from "./source.ts";

/** What a task and its tools have read of an item, as digests. A run is valid while all of them are unchanged. */
export type ItemReads = {
  /** By field name. A field that the item lacked has the digest of `undefined`. */
  fields: Record<string, string>;
  /** The item's digest, if the field names were enumerated, or reads of the item cannot be observed. */
  whole?: string;
  /** The field names that the item had. */
  names?: string[];
};

type ItemData = Pick<ItemEntry<unknown>, "item" | "content" | "fromFile" | "fileDigest">;

const MISSING_DIGEST = computeValueDigest(undefined);

/** The `path` of a directory's item stands for the content of that file. */
const isFileField = ({ fileDigest }: ItemData, name: string) => fileDigest !== undefined && name === "path";

/** In an item from a file, a column `Title` can also be read as `title`. */
export function resolveFieldName({ item, fromFile }: ItemData, name: string): string {
  if (!fromFile || Object.hasOwn(item as object, name)) return name;
  return Object.keys(item as object).find((key) => key.toLowerCase() === name) ?? name;
}

export function computeFieldDigest(data: ItemData, name: string): string {
  if (isFileField(data, name)) return data.fileDigest as string;
  if (!isPlainObject(data.item)) return MISSING_DIGEST;
  const key = resolveFieldName(data, name);
  return Object.hasOwn(data.item, key) ? computeValueDigest(data.item[key]) : MISSING_DIGEST;
}

/** The fields in `reads` that the item had. */
export function listPresentFields({ fields }: ItemReads): string[] {
  return Object.keys(fields).filter((name) => fields[name] !== MISSING_DIGEST);
}

export function mergeReads(allReads: readonly ItemReads[]): ItemReads {
  const fields = Object.fromEntries(allReads.flatMap((reads) => Object.entries(reads.fields)));
  const whole = allReads.findLast((reads) => reads.whole)?.whole;
  return { fields, whole, names: allReads.findLast((reads) => reads.names)?.names };
}

/** Records which top-level fields are read through `trackedItem`, during the task call and later through closures. */
export class ReadTracker<Item> {
  readonly trackedItem: Item;
  /** A copy of the item from before the task call. A task that modifies its item must not change the digests. */
  readonly snapshot: ItemData & { item: Item };
  readonly #callTask: (item: unknown) => unknown;
  readonly #fields = new Map<string, string>();
  readonly #fieldNames: string[];
  readonly #stopObserving: (() => void) | undefined;
  /** The fields that the task call modified. Undefined until it has returned. */
  #taskModifiedFields: string[] | undefined;
  /** How many of the fields, from the first, have just been read in their order. */
  #scanLength = 0;
  #isWholeRead = false;
  #isDirty = true;

  /** Tracks a copy, unless `trackedItem` is given. Call `releaseItem()` if that belongs to the caller. */
  constructor(task: (item: Item) => unknown, data: ItemData & { item: Item }, trackedItem?: Item) {
    this.#callTask = (item) => task(item as Item);
    const item = cloneJson(getUnobservedValue(data.item));
    this.snapshot = { ...data, item };
    this.trackedItem = trackedItem ?? cloneJson(item);
    this.#fieldNames = isPlainObject(item) ? Object.keys(item) : [];
    // The task may open the file by its id.
    if (data.fileDigest) this.#recordFieldRead("path");
    if (!isPlainObject(this.trackedItem) || !isObservable(this.trackedItem)) {
      this.#isWholeRead = true;
      return;
    }
    this.#stopObserving = observeReads(this.trackedItem, {
      onFieldRead: (name) => this.#recordFieldRead(name),
      onEnumeration: () => this.#recordWholeRead(),
    });
  }

  get reads(): ItemReads {
    const whole = this.#isWholeRead ? this.snapshot.content : undefined;
    return { fields: Object.fromEntries(this.#fields), whole, names: this.#fieldNames };
  }

  get missingFields(): string[] {
    return [...this.#fields].filter(([, digest]) => digest === MISSING_DIGEST).map(([name]) => name);
  }

  /** Returns all reads if there has been a new one since the previous call. */
  takeUpdate(): ItemReads | undefined {
    if (!this.#isDirty) return undefined;
    this.#isDirty = false;
    return this.reads;
  }

  /** Describes each difference between `storedReads` and the current item. */
  async listChanges({ fields, whole, names = this.#fieldNames }: ItemReads): Promise<string[]> {
    const { snapshot } = this;
    const fieldChanges = Object.keys(fields)
      .filter((name) => fields[name] !== computeFieldDigest(snapshot, name))
      .map((name) => (isFileField(snapshot, name) ? "file content" : `field ${JSON.stringify(name)}`));
    if (fieldChanges.length > 0) return fieldChanges;
    if (whole) return whole === snapshot.content ? [] : ["item content"];

    const addedNames = this.#fieldNames.filter((name) => !names.includes(name));
    const changedNames = [...addedNames, ...names.filter((name) => !this.#fieldNames.includes(name))];
    if (changedNames.length === 0 || !isPlainObject(snapshot.item)) return [];
    const resolveName = (name: string) => resolveFieldName(snapshot, name);
    return (await readsFieldNames(this.#callTask, snapshot.item, changedNames, resolveName)) ? ["field names"] : [];
  }

  finishTaskCall(): void {
    this.#taskModifiedFields = this.#listModifiedFields();
  }

  /**
   * Makes `trackedItem` an ordinary object again, and undoes what the task call modified, so that the next call gets the
   * same item. What tools modified is undone unless `hasEnded`.
   */
  releaseItem(hasEnded: boolean): void {
    this.#stopObserving?.();
    const fields = getUnobservedValue(this.trackedItem) as object;
    const initialFields = this.snapshot.item as Record<string, unknown>;
    for (const name of (hasEnded ? this.#taskModifiedFields : undefined) ?? this.#listModifiedFields()) {
      if (Object.hasOwn(initialFields, name)) Reflect.set(fields, name, initialFields[name]);
      else Reflect.deleteProperty(fields, name);
    }
  }

  #listModifiedFields(): string[] {
    const fields = getUnobservedValue(this.trackedItem) as Record<string, unknown>;
    const initialFields = this.snapshot.item as Record<string, unknown>;
    // Only plain objects and arrays are copied.
    if (fields === initialFields) return [];
    const names = new Set([...Object.keys(initialFields), ...Object.getOwnPropertyNames(this.trackedItem)]);
    const isAddedOrDeleted = (name: string) =>
      Object.hasOwn(initialFields, name) !== Object.hasOwn(this.trackedItem as object, name);
    return [...names].filter((name) => isAddedOrDeleted(name) || !isDeepStrictEqual(fields[name], initialFields[name]));
  }

  #recordWholeRead(): void {
    this.#isDirty ||= !this.#isWholeRead;
    this.#isWholeRead = true;
  }

  #recordFieldRead(name: string): string {
    if (this.#taskModifiedFields) this.#detectScan(name);
    const { id } = this.snapshot.item as { id?: unknown };
    // The id selects the checkpoint, where 7 and "7" are equal.
    const isCheckpointId = name === "id" && id !== undefined && id !== null && id !== "";
    if (!isCheckpointId && !this.#fields.has(name)) {
      this.#fields.set(name, computeFieldDigest(this.snapshot, name));
      this.#isDirty = true;
    }
    return resolveFieldName(this.snapshot, name);
  }

  /** In a tool, a spread, `Object.entries()` and `structuredClone()` are observable only as reads of all fields in order. */
  #detectScan(name: string): void {
    if (name === this.#fieldNames[0]) {
      this.#scanLength = 1;
      queueMicrotask(() => (this.#scanLength = 0));
    } else this.#scanLength = name === this.#fieldNames[this.#scanLength] ? this.#scanLength + 1 : 0;
    if (this.#scanLength > 1 && this.#scanLength === this.#fieldNames.length) this.#recordWholeRead();
  }
}
