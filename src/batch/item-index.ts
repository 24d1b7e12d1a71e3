import { ConfigurationError } from "../core/errors.ts";
import { truncateText } from "../core/text.ts";
import { hasGeneratedId, type Identity, identifyItem } from "./identity.ts";
import type { Shard } from "./options.ts";
import { getShardIndex, hashId } from "./output-directory/layout.ts";

/** At this count, each of the 4,096 checkpoint directories holds about 2,400 files. */
const MAX_ITEMS = 10_000_000;

/** `index` is the position in the input. `position` is what error messages show: a line number, or that index. */
export type ItemRef = { id: string; content: string; index: number; position: number };

/** The items read from the input so far, including those of other shards, without their data. */
export class ItemIndex {
  readonly refsById = new Map<string, ItemRef>();
  /** One for each line of `results.jsonl`. An item without an id has one for each occurrence. */
  readonly resultRefs: ItemRef[] = [];
  /** True once the input has been read to its end. */
  isComplete = false;
  /** `itemCount` and `duplicateCount` cover this shard only. */
  itemCount = 0;
  duplicateCount = 0;
  #nextIndex = 0;
  readonly #shard: Shard;
  readonly #formatPosition: (position: number) => string;

  constructor(shard: Shard, formatPosition: (position: number) => string) {
    this.#shard = shard;
    this.#formatPosition = formatPosition;
  }

  isInShard(id: string): boolean {
    const { index, count } = this.#shard;
    return count === 1 || getShardIndex(hashId(id), count) === index;
  }

  /** Returns undefined for a duplicate that gets no result. `isRun` is false for any other, and in another shard. */
  addItem(item: unknown, position: number): (Identity & { index: number; isRun: boolean }) | undefined {
    const location = this.#formatPosition(position);
    const identity = identifyItem(item, location);
    const ref = { id: String(identity.id), content: identity.content, index: this.#nextIndex++, position };
    const isInShard = this.isInShard(ref.id);
    if (this.resultRefs.length === MAX_ITEMS) {
      throw new ConfigurationError(`${location} exceeds the maximum of ${MAX_ITEMS} items in a batch`);
    }

    const firstRef = this.refsById.get(ref.id);
    if (!firstRef) {
      this.refsById.set(ref.id, ref);
      this.resultRefs.push(ref);
      if (isInShard) this.itemCount++;
      return { ...identity, index: ref.index, isRun: isInShard };
    }
    if (firstRef.content !== ref.content) {
      const id = JSON.stringify(truncateText(ref.id, 100));
      throw new ConfigurationError(
        `${location} has the id ${id}, and so does a different item: ${this.#formatPosition(firstRef.position)}`,
      );
    }
    if (isInShard) this.duplicateCount++;
    if (!hasGeneratedId(ref)) return undefined;
    this.resultRefs.push(ref);
    return { ...identity, index: ref.index, isRun: false };
  }
}
