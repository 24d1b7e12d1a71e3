import { ModelCounter } from "./item-cost.ts";
import type { BatchProgress } from "./options.ts";
import type { ItemResult } from "./result.ts";

export type ItemProgress = {
  addUsage(tokenCount: number, costUsd: number): void;
  /** Replaces the usage so far with that of `result`, which includes sub-agents and earlier passes. */
  settleUsage(result: ItemResult): void;
  /** `errorKind` is the error that the item is waiting after, or undefined once it continues. */
  setWaiting(errorKind?: string): void;
  /** `result` is undefined if the item was interrupted or has yet to run. */
  finishItem(result?: ItemResult, isStored?: boolean): void;
};

const COUNT_NAMES = { ok: "done", failed: "failed", awaiting_approval: "awaitingApproval" } as const;

export class ProgressTracker {
  readonly counts: Omit<BatchProgress, "total" | "dropped" | "changed"> = {
    done: 0,
    failed: 0,
    awaitingApproval: 0,
    skipped: 0,
    running: 0,
    waiting: 0,
    waitingFor: undefined,
    tokens: 0,
    costUsd: 0,
  };
  readonly modelCounter = new ModelCounter();

  /** The items that wait for a round of `tier: "batch"`, by index. They count as running and waiting. */
  readonly #suspendedItems = new Map<number, ItemProgress>();

  suspendItem(index: number, item: ItemProgress): void {
    item.setWaiting("batch");
    this.#suspendedItems.set(index, item);
  }

  /** Continues the progress of the item at `index` if it was suspended. */
  startItem(index: number): ItemProgress {
    const item = this.#suspendedItems.get(index) ?? this.#createItemProgress();
    this.#suspendedItems.delete(index);
    item.setWaiting();
    return item;
  }

  #createItemProgress(): ItemProgress {
    const { counts } = this;
    let isWaiting = false;
    let itemTokens = 0;
    let itemCostUsd = 0;
    const addUsage = (tokenCount: number, costUsd: number) => {
      itemTokens += tokenCount;
      itemCostUsd += costUsd;
      counts.tokens += tokenCount;
      if (counts.costUsd !== undefined) counts.costUsd += costUsd;
    };
    const settleUsage = (result: ItemResult) => {
      addUsage(result.usage.totalTokens - itemTokens, (result.costUsd ?? 0) - itemCostUsd);
      if (result.costUsd === undefined) counts.costUsd = undefined;
      if (result.costEstimated) counts.costEstimated = true;
      this.modelCounter.addCosts(result);
    };
    const setWaiting = (errorKind?: string) => {
      counts.waiting += Number(errorKind !== undefined) - Number(isWaiting);
      counts.waitingFor = counts.waiting > 0 ? (errorKind ?? counts.waitingFor) : undefined;
      isWaiting = errorKind !== undefined;
    };
    const finishItem = (result?: ItemResult, isStored = false) => {
      setWaiting();
      counts.running--;
      if (!result) return;
      settleUsage(result);
      this.modelCounter.addItem(result);
      counts[COUNT_NAMES[result.status]]++;
      if (isStored && result.status === "ok") counts.skipped++;
    };
    counts.running++;
    return { addUsage, settleUsage, setWaiting, finishItem };
  }
}
