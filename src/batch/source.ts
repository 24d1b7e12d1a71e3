import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { raceWithAbort } from "../core/async.ts";
import { isRecord } from "../core/json.ts";
import { redactSecrets } from "../core/redact.ts";
import { readLines } from "../files/read-lines.ts";
import type { Identity } from "./identity.ts";
import { ItemIndex } from "./item-index.ts";
import type { BatchOptions, Shard } from "./options.ts";
import type { InputItem } from "./output-directory/input-items.ts";
import { checkColumns } from "./prompt-task.ts";
import { selectItems } from "./selection.ts";

/** `index` is the item's position in the input, from 0. An item of a directory or a glob has a `fileDigest`. */
export type ItemEntry<Item> = Identity & { item: Item; index: number; fromFile?: true; fileDigest?: string };

export type ItemEntries<Item> = Iterable<ItemEntry<Item>> | AsyncIterable<ItemEntry<Item>>;

export type ItemSource<Item> = {
  itemIndex: ItemIndex;
  /** The items of one shard. If `itemIndex.isComplete` before the first call, it can be called repeatedly. */
  readEntries(): ItemEntries<Item>;
  /** The items of all shards. Absent for a lazy iterable. */
  readInputs?(): Iterable<InputItem>;
  /** Under `only` or `limit`, except for a lazy iterable: how many entries are selected, and the shard's other ones. */
  selectedCount?: number;
  readOmittedEntries?(): ItemEntries<Item>;
};

/** `isRun` is false for a duplicate, and for an item of another shard. */
type IndexedEntry<Item> = { entry: ItemEntry<Item>; isRun: boolean };

/** `spoolPath` is where the items of a file or a directory may be copied to. */
export async function openItemSource<Item>(
  options: BatchOptions<Item>,
  spoolPath: string,
  signal: AbortSignal,
): Promise<ItemSource<Item>> {
  const { items, task, shard = { index: 0, count: 1 } } = options;
  const source =
    typeof items === "string"
      ? await raceWithAbort(createFileSource<Item>(items, options.exclude ?? [], shard, spoolPath, signal), signal)
      : createIterableSource(items, shard);
  if (task.columns && source.readInputs) {
    const columns = new Set<string>();
    for (const { item } of source.readInputs()) if (isRecord(item)) for (const key in item) columns.add(key);
    checkColumns(task, columns);
  }
  return selectItems(source, options);
}

/**
 * Validates a whole file before any run. The shard's items are then read from a copy at `spoolPath`, so the file may be
 * a pipe, or be edited while the batch runs.
 */
async function createFileSource<Item>(
  path: string,
  excludedPaths: readonly string[],
  shard: Shard,
  spoolPath: string,
  signal: AbortSignal,
): Promise<ItemSource<Item>> {
  const { readFileItems, resolveFileSet } = await import("./items/file-items.ts");
  const fileSet = resolveFileSet(path);
  const items: AsyncIterable<{ item: unknown; line?: number; fileDigest?: string }> = fileSet
    ? readFileItems(path, fileSet, excludedPaths)
    : (await import("./items/item-file.ts")).readItemFile(path);
  const itemIndex = new ItemIndex(shard, (line) => (fileSet ? path : `${path}, line ${line}`));
  async function* serializeEntries() {
    for await (const { item, line = 0, fileDigest } of items) {
      // A file is identified by its content and not by its directory, which may move.
      const identity = itemIndex.addItem(fileDigest ? { id: (item as Identity).id, fileDigest } : item, line);
      if (!identity) continue;
      const { isRun, ...fields } = identity;
      yield `${JSON.stringify({ entry: { ...fields, item, fromFile: true, fileDigest }, isRun })}\n`;
    }
  }
  function* readSpool(includesAll: boolean) {
    for (const { bytes } of readLines(spoolPath)) {
      const { entry, isRun } = JSON.parse(bytes.toString()) as IndexedEntry<Item>;
      if (isRun || includesAll) yield entry;
    }
  }
  await pipeline(serializeEntries, createWriteStream(spoolPath, { mode: 0o600 }), { signal });
  itemIndex.isComplete = true;
  return { itemIndex, readEntries: () => readSpool(false), readInputs: () => readSpool(true) };
}

/** An array is validated at once. Any other iterable may be endless or larger than memory, and is read on demand. */
function createIterableSource<Item>(items: Iterable<Item> | AsyncIterable<Item>, shard: Shard): ItemSource<Item> {
  const itemIndex = new ItemIndex(shard, (index) => `items[${index}]`);
  const indexItem = (item: Item, index: number): IndexedEntry<Item>[] => {
    const identity = itemIndex.addItem(item, index);
    if (!identity) return [];
    const { isRun, ...fields } = identity;
    return [{ entry: { ...fields, item }, isRun }];
  };
  const selectRunEntries = (indexedEntries: IndexedEntry<Item>[]) =>
    indexedEntries.flatMap(({ entry, isRun }) => (isRun ? [entry] : []));
  async function* readEntries() {
    let index = 0;
    for await (const item of items) yield* selectRunEntries(indexItem(item, index++));
    itemIndex.isComplete = true;
  }
  if (!Array.isArray(items)) return { itemIndex, readEntries };

  const indexedEntries = Array.from(items, indexItem).flat();
  const entries = selectRunEntries(indexedEntries);
  itemIndex.isComplete = true;
  // A program may keep credentials in its items, which were never meant to be written to disk.
  function* readInputs() {
    for (const { entry } of indexedEntries) yield { ...entry, item: redactSecrets(entry.item) };
  }
  return { itemIndex, readEntries: () => entries, readInputs };
}
