import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { Content } from "../core/blocks.ts";
import { toErrorRecord } from "../core/error-record.ts";
import type { ErrorRecord } from "../core/errors.ts";
import { redactSecrets } from "../core/redact.ts";
import { previewRun, type RunPreview } from "../run/preview-run.ts";
import { ItemCheckpoint } from "./item-checkpoint.ts";
import { type BatchChanges, type BatchOptions, checkBatchOptions } from "./options.ts";
import { type BatchLocation, locateBatch } from "./output-directory/location.ts";
import type { LogIndex } from "./output-directory/log-index.ts";
import { PreviousItems } from "./output-directory/previous-items.ts";
import { openLogs } from "./output-directory/read-batch.ts";
import { ChangeCounter, REPLACED_ITEM_REASON } from "./redo-policy.ts";
import type { ItemId } from "./result.ts";
import { type ItemEntry, type ItemSource, openItemSource } from "./source.ts";
import { resolveTaskOptions } from "./task-options.ts";

/** What `runBatch` would do with the same options. */
export type DryRun = {
  /** The items of this shard, after `only` and `limit`. */
  total: number;
  /** The items whose stored answer would be kept. */
  finished: number;
  /** The items that would send a request. */
  pending: number;
  /** The finished items that have changed, and how many of `pending` have an answer that would be replaced. */
  changed: BatchChanges;
  redone: number;
  /** True if the batch would refuse to start until `redo` is set. */
  exceedsRedoLimit: boolean;
  /** The items that would fail before any request, such as files that cannot be read. */
  failures: { id: ItemId; error: ErrorRecord }[];
  /** The first message of the first pending item. */
  firstRequest?: { id: ItemId; content: Content };
  /** Estimates for one request for each pending item. `costUsd` is undefined if a model has no price. */
  inputTokens: number;
  outputTokens: number;
  costUsd: number | undefined;
  models: string[];
  /** How many of `pending` have tools, and will probably need more than one request. */
  withTools: number;
};

export async function planBatch<Item>(options: BatchOptions<Item>): Promise<DryRun> {
  checkBatchOptions(options);
  const { signal = new AbortController().signal } = options;
  const location = locateBatch(options.out, options.store);
  const logs = await openLogs(location);
  const spoolDirectory = mkdtempSync(join(tmpdir(), "anyharness-"));
  try {
    const source = await openItemSource(options, join(spoolDirectory, "items"), signal);
    const planner = new Planner(options, location, logs.logIndex, signal);
    return await planner.planItems(source);
  } finally {
    rmSync(spoolDirectory, { recursive: true, force: true });
    await logs.close();
  }
}

class Planner<Item> {
  readonly #options: BatchOptions<Item>;
  readonly #location: BatchLocation;
  readonly #logIndex: LogIndex;
  readonly #signal: AbortSignal;
  readonly #changeCounter = new ChangeCounter();
  readonly #plan: Omit<DryRun, "changed" | "exceedsRedoLimit"> = {
    total: 0,
    finished: 0,
    pending: 0,
    redone: 0,
    failures: [],
    inputTokens: 0,
    outputTokens: 0,
    costUsd: 0,
    models: [],
    withTools: 0,
  };

  constructor(options: BatchOptions<Item>, location: BatchLocation, logIndex: LogIndex, signal: AbortSignal) {
    this.#options = options;
    this.#location = location;
    this.#logIndex = logIndex;
    this.#signal = signal;
  }

  async planItems({ itemIndex, readEntries }: ItemSource<Item>): Promise<DryRun> {
    const previousItems = new PreviousItems(this.#logIndex);
    // Only these entries are retained, until the end of the input shows which of them replace an item.
    const unmatchedEntries: ItemEntry<Item>[] = [];
    for await (const entry of readEntries()) {
      const needsMatch = previousItems.ids.length > 0 && previousItems.needsMatch(entry);
      const [previousId] = needsMatch ? previousItems.takeEquivalentIds(entry, itemIndex) : [];
      if (previousId) previousItems.recordEquivalent(previousId, entry);
      if (needsMatch && !previousId) unmatchedEntries.push(entry);
      else await this.#addItem(entry, previousId ?? entry.id, !!this.#logIndex.getInheritedAnswer(entry.id));
    }
    const replacedIds = previousItems.findReplacements(itemIndex);
    for (const entry of unmatchedEntries) await this.#addItem(entry, entry.id, replacedIds.has(String(entry.id)));

    const exceedsRedoLimit = !this.#options.redo && this.#changeCounter.exceedsRedoLimit(itemIndex.itemCount);
    return { ...this.#plan, changed: this.#changeCounter.changes, exceedsRedoLimit };
  }

  async #addItem(entry: ItemEntry<Item>, checkpointId: ItemId, inheritsAnswer: boolean): Promise<void> {
    await setImmediate(undefined, { signal: this.#signal });
    const { task, redo } = this.#options;
    const plan = this.#plan;
    plan.total++;
    try {
      const { options: taskOptions, tracker } = await resolveTaskOptions(task, entry);
      const options = { ...taskOptions, signal: this.#signal };
      const checkpoint = new ItemCheckpoint({ ...entry, id: checkpointId, location: this.#location, mode: "verify" });
      checkpoint.trackReads(tracker);
      let inspection = await checkpoint.inspectCheckpoint(options);
      if (inspection.status === "outdated") {
        inspection = (await checkpoint.findArchivedRun(options, true))?.inspection ?? inspection;
      }
      let changeReason = inspection.status === "outdated" && inspection.answer && inspection.reason;
      if (inspection.status === "runnable" && inheritsAnswer) changeReason = REPLACED_ITEM_REASON;
      if (changeReason) this.#changeCounter.addChange(changeReason);
      const hasAnswer = changeReason || inspection.status === "finished";
      if (hasAnswer && redo !== "all" && (!changeReason || redo === "none")) {
        plan.finished++;
        return;
      }
      this.#addPreview(entry.id, await previewRun(options, this.#options.tier));
      if (hasAnswer) plan.redone++;
    } catch (error) {
      this.#signal.throwIfAborted();
      plan.failures.push({ id: entry.id, error: redactSecrets(toErrorRecord(error)) });
    }
  }

  #addPreview(id: ItemId, { model, content, inputTokens, outputTokens, costUsd, hasTools }: RunPreview): void {
    const plan = this.#plan;
    plan.pending++;
    plan.firstRequest ??= { id, content };
    plan.inputTokens += inputTokens;
    plan.outputTokens += outputTokens;
    plan.costUsd = costUsd === undefined || plan.costUsd === undefined ? undefined : plan.costUsd + costUsd;
    if (!plan.models.includes(model)) plan.models.push(model);
    if (hasTools) plan.withTools++;
  }
}
