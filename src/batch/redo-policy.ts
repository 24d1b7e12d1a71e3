import { ConfigurationError } from "../core/errors.ts";
import { formatCount } from "../core/text.ts";
import type { BatchChanges } from "./options.ts";

const MIN_REDO_LIMIT = 10;
const REDO_LIMIT_RATIO = 0.05;
/** Reasons can name a different path for each item. */
const MAX_REASONS = 10;
const OTHER_REASONS = "other reasons";

export const REPLACED_ITEM_REASON = "item without an id changed";

const getRedoLimit = (itemCount: number) => Math.max(MIN_REDO_LIMIT, Math.floor(itemCount * REDO_LIMIT_RATIO));

export class RedoLimitError extends ConfigurationError {
  readonly reason = "redo_limit";
}

/** Counts the finished items that have changed or gone stale. */
export class ChangeCounter {
  #count = 0;
  readonly #reasonCounts = new Map<string, number>();

  get changes(): BatchChanges {
    return { count: this.#count, reasons: Object.fromEntries(this.#reasonCounts) };
  }

  addChange(reason: string): void {
    this.#count++;
    const key = this.#reasonCounts.has(reason) || this.#reasonCounts.size < MAX_REASONS ? reason : OTHER_REASONS;
    this.#reasonCounts.set(key, (this.#reasonCounts.get(key) ?? 0) + 1);
  }

  /** True if more items have changed than a batch of `itemCount` redoes without `redo`. */
  exceedsRedoLimit(itemCount: number): boolean {
    return this.#count > getRedoLimit(itemCount);
  }

  enforceRedoLimit(itemCount: number): void {
    if (!this.exceedsRedoLimit(itemCount)) return;
    throw new RedoLimitError(
      `${describeChanges(this.changes)}, which exceeds the limit of ${getRedoLimit(itemCount)}. Undo the change, or set redo to "changed" to run them again, or to "none" to keep their answers, marked stale.`,
    );
  }
}

export function describeChanges({ count, reasons }: BatchChanges): string {
  const details = Object.entries(reasons).map(([reason, reasonCount]) => `${reason}: ${reasonCount}`);
  return `${formatCount(count, "finished item")} changed or went stale (${details.join("; ")})`;
}
