import { hasGeneratedId } from "../identity.ts";
import type { ItemIndex } from "../item-index.ts";
import type { ItemEntry } from "../source.ts";
import { EquivalentRunIndex } from "./equivalent-runs.ts";
import type { LogIndex } from "./log-index.ts";

/**
 * Matches the current items to those of earlier passes where ids cannot, since every edit changes a generated id. An item
 * is equivalent to an earlier one if they differ only in unread fields, and otherwise replaces the one at its position.
 */
export class PreviousItems {
  /** The items that were logged at the start of this pass, in their input order. */
  readonly ids: readonly string[];
  readonly #logIndex: LogIndex;
  readonly #generatedIds = new Set<string>();
  /** By previous id. */
  readonly #equivalentIds = new Map<string, string>();
  readonly #matchedIds = new Set<string>();
  #equivalentRuns: EquivalentRunIndex | undefined;

  constructor(logIndex: LogIndex) {
    this.#logIndex = logIndex;
    this.ids = logIndex.listIdsByIndex();
    for (const [id, { latestRef }] of logIndex.itemsById) {
      if (hasGeneratedId({ id, content: latestRef.content })) this.#generatedIds.add(id);
    }
  }

  /** False if the item is logged under its own id, or if it and all earlier items have explicit ids. */
  needsMatch(entry: ItemEntry<unknown>): boolean {
    const id = String(entry.id);
    if (this.#logIndex.isPresent(id) || this.#matchedIds.has(id)) return false;
    return hasGeneratedId(entry) || this.#generatedIds.size > 0;
  }

  /** Yields the ids of absent items that are equivalent to `entry`. Each id is yielded once over all calls. */
  *takeEquivalentIds(entry: ItemEntry<unknown>, itemIndex: ItemIndex): Generator<string> {
    this.#equivalentRuns ??= new EquivalentRunIndex(this.#logIndex);
    for (const id of this.#equivalentRuns.takeCandidateIds(entry)) if (!itemIndex.refsById.has(id)) yield id;
  }

  recordEquivalent(previousId: string, entry: ItemEntry<unknown>): void {
    this.#equivalentIds.set(previousId, String(entry.id));
    this.#matchedIds.add(String(entry.id));
  }

  /**
   * Maps the id of each replacing item to the id that it replaces. As in a line diff, the removed and added items after
   * the same unchanged item are paired in order. `itemIndex` must be complete, and all equivalents recorded.
   */
  findReplacements({ refsById }: ItemIndex): Map<string, string> {
    let removedIds: string[] = [];
    const leadingRemovedIds = removedIds;
    const removedIdsByAnchor = new Map<string, string[]>();
    for (const previousId of this.ids) {
      const id = this.#equivalentIds.get(previousId) ?? previousId;
      if (refsById.has(id)) {
        removedIds = [];
        removedIdsByAnchor.set(id, removedIds);
      } else removedIds.push(previousId);
    }

    const replacements = new Map<string, string>();
    let candidateIds = leadingRemovedIds.values();
    for (const ref of refsById.values()) {
      const anchoredIds = removedIdsByAnchor.get(ref.id);
      if (anchoredIds) {
        candidateIds = anchoredIds.values();
        continue;
      }
      const previousId = candidateIds.next().value;
      if (previousId === undefined || !this.#logIndex.getAnswer(previousId)) continue;
      if (hasGeneratedId(ref) || this.#generatedIds.has(previousId)) replacements.set(ref.id, previousId);
    }
    return replacements;
  }
}
