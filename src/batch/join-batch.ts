// In a store only `out` names a batch, so another project may have chosen the same name.
import { raceWithAbort } from "../core/async.ts";
import { ConfigurationError } from "../core/errors.ts";
import { ItemCheckpoint } from "./item-checkpoint.ts";
import type { BatchOptions, BatchTask } from "./options.ts";
import { type BatchLocation, writeMarker } from "./output-directory/location.ts";
import type { OutputDirectory } from "./output-directory/output-directory.ts";
import type { ItemEntries, ItemEntry, ItemSource } from "./source.ts";
import { resolveTaskOptions } from "./task-options.ts";

const MAX_SAMPLE_COUNT = 10;

/**
 * Binds a new directory to the stored batch of its name. Without `redo`, throws before anything in the store has changed
 * if that batch has mostly other items or another task. The result replaces `source`, whose first item may be consumed.
 */
export async function joinStoredBatch<Item>(
  { task, redo }: BatchOptions<Item>,
  output: OutputDirectory,
  source: ItemSource<Item>,
  signal: AbortSignal,
): Promise<ItemSource<Item>> {
  const { location, previousItems } = output;
  if (redo || previousItems.ids.length === 0) {
    await writeMarker(location);
    return source;
  }
  const { itemIndex } = source;
  const isList = itemIndex.isComplete;
  const { firstEntries, readEntries } = await raceWithAbort(peekEntries(source), signal);
  const presentCount = previousItems.ids.filter((id) => itemIndex.refsById.has(id)).length;
  // Of a lazy iterable, only the items up to this shard's first one are known.
  const hasOtherItems = isList
    ? presentCount * 2 < previousItems.ids.length
    : presentCount === 0 && previousItems.ids.some((id) => itemIndex.isInShard(id));
  if (hasOtherItems || (await areRunsOutdated(task, firstEntries, location, signal))) {
    throw new ConfigurationError(
      `The store already has a batch named ${JSON.stringify(location.storedName)}, with ${hasOtherItems ? "other items" : "another task or other item content"}. Give out another name, or set redo to "changed" if it is this batch.`,
      { option: "out" },
    );
  }
  await writeMarker(location);
  return { ...source, readEntries };
}

/** `firstEntries` is all of a list, and the first entry of a lazy iterable, which `readEntries` then yields again. */
async function peekEntries<Item>({ itemIndex, readEntries }: ItemSource<Item>) {
  if (itemIndex.isComplete) return { firstEntries: readEntries(), readEntries };
  const remainingEntries = readEntries() as AsyncGenerator<ItemEntry<Item>>;
  const { value, done } = await remainingEntries.next();
  const firstEntries: ItemEntry<Item>[] = done ? [] : [value];
  async function* replayEntries() {
    yield* firstEntries;
    yield* remainingEntries;
  }
  return { firstEntries, readEntries: replayEntries };
}

/** True if most of the first checkpoints of `entries` do not belong to `task`. */
async function areRunsOutdated<Item>(
  task: BatchTask<Item>,
  entries: ItemEntries<Item>,
  location: BatchLocation,
  signal: AbortSignal,
): Promise<boolean> {
  const statuses: string[] = [];
  for await (const entry of entries) {
    const checkpoint = new ItemCheckpoint({ ...entry, location, mode: "verify" });
    try {
      if (!(await checkpoint.hasJournal())) continue;
      const { options, tracker } = await resolveTaskOptions(task, entry);
      checkpoint.trackReads(tracker);
      statuses.push((await checkpoint.inspectCheckpoint({ ...options, signal })).status);
    } catch {
      // The pass reports the item's error.
      signal.throwIfAborted();
    }
    if (statuses.length === MAX_SAMPLE_COUNT) break;
  }
  return statuses.filter((status) => status === "outdated").length * 2 > statuses.length;
}
