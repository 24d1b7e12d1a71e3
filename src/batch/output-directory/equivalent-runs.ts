import { hasGeneratedId, listVersion1Digests } from "../identity.ts";
import { computeFieldDigest } from "../item-reads.ts";
import type { ItemEntry } from "../source.ts";
import type { LogIndex } from "./log-index.ts";

type FieldGroup = { fieldNames: string[]; idsByDigests: Map<string, string[]> };

/**
 * The id of an item without one changes with every field, even an unread one. This index finds the item's earlier ids
 * by the fields that their runs read.
 */
export class EquivalentRunIndex {
  /** One group for each distinct set of field names. */
  readonly #groups = new Map<string, FieldGroup>();
  /** Layout version 1 did not record reads. */
  readonly #version1Ids = new Set<string>();

  constructor(logIndex: LogIndex) {
    for (const [id, { latestRef, answerOrRemoval, fields }] of [...logIndex.itemsById].reverse()) {
      if (fields) this.#addRun(id, fields);
      else if (hasGeneratedId({ id, content: latestRef.content }) || answerOrRemoval?.status === "removed") {
        this.#version1Ids.add(id);
      }
    }
  }

  /** Each id is yielded at most once over all calls, since a run belongs to one item. */
  *takeCandidateIds(entry: ItemEntry<unknown>): Generator<string> {
    for (const { fieldNames, idsByDigests } of this.#groups.values()) {
      const ids = idsByDigests.get(fieldNames.map((name) => computeFieldDigest(entry, name)).join()) ?? [];
      while (ids.length > 0) yield ids.pop() as string;
    }
    if (this.#version1Ids.size === 0) return;
    for (const id of listVersion1Digests(entry.item)) if (this.#version1Ids.delete(id)) yield id;
  }

  #addRun(id: string, fields: Record<string, string>): void {
    const fieldNames = Object.keys(fields).sort();
    if (fieldNames.length === 0) return;
    const groupKey = JSON.stringify(fieldNames);
    const group: FieldGroup = this.#groups.get(groupKey) ?? { fieldNames, idsByDigests: new Map() };
    this.#groups.set(groupKey, group);
    const digests = fieldNames.map((name) => fields[name]).join();
    const ids = group.idsByDigests.get(digests) ?? [];
    group.idsByDigests.set(digests, ids);
    ids.push(id);
  }
}
