import { OptionError } from "../core/errors.ts";
import { truncateText } from "../core/text.ts";
import type { BatchOptions } from "./options.ts";
import type { ItemSource } from "./source.ts";

/** Applies `only` and `limit`. The other items stay in the index, so their results are kept. */
export function selectItems<Item>(
  source: ItemSource<Item>,
  { only, limit }: Pick<BatchOptions<Item>, "only" | "limit">,
): ItemSource<Item> {
  if (only === undefined && limit === undefined) return source;
  const { itemIndex } = source;
  const onlyIds = only && new Set(only.map(String));
  const isListed = (id: string) => onlyIds?.has(id) ?? true;
  if (!itemIndex.isComplete) {
    const maxCount = Math.min(limit ?? Infinity, onlyIds?.size ?? Infinity);
    async function* readFirstEntries() {
      let selectedCount = 0;
      for await (const entry of source.readEntries()) {
        if (!isListed(String(entry.id))) continue;
        yield entry;
        if (++selectedCount === maxCount) return;
      }
    }
    return { ...source, readEntries: readFirstEntries };
  }

  const unknownIds = [...(onlyIds ?? [])].filter((id) => !itemIndex.refsById.has(id));
  if (unknownIds.length > 0) {
    const [exampleId] = itemIndex.refsById.keys();
    const receivedText = truncateText(unknownIds.map((id) => JSON.stringify(id)).join(", "), 500);
    throw new OptionError("only", `must list ids of the items, such as "${exampleId}", received ${receivedText}`);
  }
  // The selection precedes the sharding, so that all shards together run `limit` items.
  const selectedIds = new Set([...itemIndex.refsById.keys()].filter(isListed).slice(0, limit));
  async function* readEntries(isSelected: boolean) {
    for await (const entry of source.readEntries()) if (selectedIds.has(String(entry.id)) === isSelected) yield entry;
  }
  return {
    ...source,
    selectedCount: [...selectedIds].filter((id) => itemIndex.isInShard(id)).length,
    readEntries: () => readEntries(true),
    readOmittedEntries: () => readEntries(false),
  };
}
