import { setImmediate } from "node:timers/promises";
import { getMonotonicMs, raceWithAbort } from "../core/async.ts";
import type { BatchBudget } from "./budget.ts";
import type { Engine, FinalOutcome, JobMode, JobOutcome } from "./engine.ts";
import type { ItemIndex } from "./item-index.ts";
import type { ItemReads } from "./item-reads.ts";
import { createExclusivityTest, type ExclusivityTest } from "./item-workspace.ts";
import type { BatchOptions, BatchSummary } from "./options.ts";
import { getResultsPath } from "./output-directory/layout.ts";
import type { OutputDirectory } from "./output-directory/output-directory.ts";
import { ProgressTracker } from "./progress-tracker.ts";
import { ChangeCounter, REPLACED_ITEM_REASON } from "./redo-policy.ts";
import type { RoundScheduler } from "./rounds/round-scheduler.ts";
import { type Slot, SlotPool } from "./slot-pool.ts";
import type { ItemEntries, ItemEntry, ItemSource } from "./source.ts";

const TICK_MS = 250;
/** Yielding after every item would limit a busy process to one start for each iteration of its event loop. */
const YIELD_INTERVAL_MS = 20;
/** How long an aborted batch waits for another shard to finish writing `results.jsonl`. */
const ABORTED_WRITE_TIMEOUT_MS = 1000;
/** An iterable that has yielded no finished item for this long is assumed to have no more of them. */
const DEFERRAL_TIMEOUT_MS = 5000;

type FileCounts = Pick<BatchSummary, "removed" | "missing" | "stale">;

type BatchResources<Item> = {
  engine: Engine<Item>;
  output: OutputDirectory;
  source: ItemSource<Item>;
  signal: AbortSignal;
  rounds: RoundScheduler | undefined;
  budget: BatchBudget | undefined;
};

/** One shard's pass through its items. */
export class Batch<Item> {
  readonly #options: BatchOptions<Item>;
  readonly #engine: Engine<Item>;
  readonly #output: OutputDirectory;
  readonly #itemIndex: ItemIndex;
  readonly #source: ItemSource<Item>;
  readonly #signal: AbortSignal;
  readonly #rounds: RoundScheduler | undefined;
  readonly #budget: BatchBudget | undefined;
  readonly #slots: SlotPool;
  readonly #progress = new ProgressTracker();
  readonly #changeCounter = new ChangeCounter();
  readonly #activeJobs = new Set<Promise<unknown>>();
  readonly #activeCallbacks = new Set<Promise<unknown>>();
  /** The changed items of a lazy iterable, which wait while their count could still exceed the redo limit. */
  readonly #deferredEntries: ItemEntry<Item>[] = [];
  /** The items of a lazy iterable that may be new, or may replace an item without an id. */
  readonly #unmatchedEntries: ItemEntry<Item>[] = [];
  #hasStreamEnded = false;
  /** The items that wait for the current round, by index. An item of a file is not retained, but read again. */
  #suspendedEntries = new Map<number, ItemEntry<Item> | undefined>();
  #lastVerifiedAtMs = 0;
  /** After a failure no item starts, but running items may finish. */
  #failure: { error: unknown } | undefined;
  #isCapped = false;
  #retainedCount = 0;
  #isExclusiveCwd: ExclusivityTest | undefined;
  #omittedCount = 0;

  constructor(options: BatchOptions<Item>, { engine, output, source, signal, rounds, budget }: BatchResources<Item>) {
    this.#options = options;
    this.#engine = engine;
    this.#output = output;
    this.#source = source;
    this.#itemIndex = source.itemIndex;
    this.#signal = signal;
    this.#rounds = rounds;
    this.#budget = budget;
    this.#slots = new SlotPool(options.concurrency ?? 8);
  }

  async runPass(): Promise<BatchSummary> {
    const { task, shard } = this.#options;
    const hasAllItems = this.#itemIndex.isComplete && (shard?.count ?? 1) === 1;
    if (hasAllItems) this.#isExclusiveCwd = createExclusivityTest(task, this.#source.readEntries);
    const timer = setInterval(() => this.#onTick(), TICK_MS);
    this.#reportProgress();
    // The race is needed because an iterable may be waiting for its next item.
    await raceWithAbort(this.#processItems(), this.#signal).catch(this.#recordFailure);
    await this.#waitUntilIdle();
    await this.#runRounds().catch(this.#recordFailure);
    await this.#waitUntilIdle();
    clearInterval(timer);
    this.#reportProgress();

    const fileCounts = await this.#writeFinalResults().catch(this.#recordFailure);
    await Promise.all(this.#activeCallbacks);
    if (this.#failure || !fileCounts) throw this.#failure?.error;
    return this.#createSummary(fileCounts);
  }

  #createSummary(fileCounts: FileCounts): BatchSummary {
    const { running: _running, waiting: _waiting, waitingFor: _waitingFor, ...counts } = this.#progress.counts;
    const total = this.#source.selectedCount ?? this.#itemIndex.itemCount;
    const endedCount = counts.done + counts.failed;
    const meanCostUsd = counts.costUsd !== undefined && counts.done > 0 ? counts.costUsd / endedCount : undefined;
    const cap = this.#isCapped && this.#budget?.cap;
    return {
      total,
      ...counts,
      unfinished: total - counts.done - counts.failed - counts.awaitingApproval,
      models: this.#progress.modelCounter.totals,
      ...(cap && { costCap: { limitUsd: cap.limitUsd, spentUsd: cap.spentUsd } }),
      ...(this.#omittedCount > 0 && { omitted: this.#omittedCount }),
      ...(this.#omittedCount > 0 &&
        meanCostUsd !== undefined && { projectedCostUsd: meanCostUsd * this.#omittedCount }),
      changed: this.#changeCounter.changes,
      repeats: this.#itemIndex.duplicateCount,
      kept: this.#retainedCount,
      ...fileCounts,
      results: getResultsPath(this.#options.out),
    };
  }

  async #processItems(): Promise<void> {
    const { readEntries, readOmittedEntries } = this.#source;
    const { isComplete } = this.#itemIndex;
    if (isComplete && this.#output.hadCheckpoints) await this.#matchPreviousItems();
    if (readOmittedEntries) await this.#verifyOmitted(readOmittedEntries());
    if (this.#options.redo === "all") return this.#runEntries(readEntries(), "restart");
    if (!this.#output.hadCheckpoints) return this.#runEntries(readEntries(), "run");
    return isComplete ? this.#processList() : this.#processStream();
  }

  async #matchPreviousItems(): Promise<void> {
    const { readEntries, readOmittedEntries = () => [] } = this.#source;
    const hasAbsentItems = this.#output.previousItems.ids.some((id) => !this.#itemIndex.refsById.has(id));
    if (!hasAbsentItems) return;
    for (const entries of [readEntries(), readOmittedEntries()]) {
      await this.#scheduleEntries(entries, (entry) =>
        this.#output.adoptEquivalentRun(entry, this.#itemIndex, this.#signal),
      );
    }
    await this.#waitUntilIdle();
    this.#output.findReplacements(this.#itemIndex);
  }

  /** An item outside `only` and `limit` does not run, but its answer is marked stale if the task has changed. */
  async #verifyOmitted(entries: ItemEntries<Item>): Promise<void> {
    const observer = { addUsage() {}, settleUsage() {}, setWaiting() {}, onStart() {} };
    await this.#scheduleEntries(entries, async (entry, slot) => {
      const job = { ...entry, location: this.#output.location, mode: "verify" } as const;
      this.#output.inheritAnswer(entry);
      const outcome =
        this.#output.hasAnswer(entry) && (await this.#engine.runJob(job, { ...observer, slot }, this.#signal));
      const hasAnswer = outcome && "result" in outcome && outcome.status !== "capped" && outcome.result.status === "ok";
      if (hasAnswer) this.#output.recordResult(entry, outcome.result, outcome.reads);
      if (!hasAnswer || outcome.status === "outdated") this.#omittedCount++;
    });
    await this.#waitUntilIdle();
  }

  /** Verifies every item before it runs any, so that the redo limit is enforced before the first request. */
  async #processList(): Promise<void> {
    const pendingIndexes = new Set<number>();
    await this.#scheduleEntries(this.#source.readEntries(), async (entry, slot) => {
      if ((await this.#executeJob(entry, "verify", slot)) !== "final") pendingIndexes.add(entry.index);
    });
    await this.#waitUntilIdle();
    this.#enforceRedoLimit();
    if (pendingIndexes.size > 0) await this.#runEntries(selectEntries(this.#source, pendingIndexes), "run");
  }

  /** An iterable may be endless, so new items run at once. Only those that have or may have changed are deferred. */
  async #processStream(): Promise<void> {
    const { previousItems } = this.#output;
    const processEntry = async (entry: ItemEntry<Item>, slot: Slot) => {
      const status = await this.#executeJob(entry, "verify", slot);
      // Which items are replacements is known only at the end of the input.
      const mayReplaceItem = entry.index < previousItems.ids.length && previousItems.needsMatch(entry);
      const isUnmatched = status === "pending" && mayReplaceItem && !this.#hasStreamEnded;
      if (status !== "pending" || isUnmatched) this.#lastVerifiedAtMs = getMonotonicMs();
      if (isUnmatched) this.#unmatchedEntries.push(entry);
      else if (status !== "final" && !this.#options.redo && (status === "outdated" || this.#hasStreamEnded)) {
        this.#deferredEntries.push(entry);
        this.#enforceRedoLimit();
      } else if (status !== "final") await this.#executeJob(entry, "run", slot);
    };
    await this.#scheduleEntries(this.#source.readEntries(), processEntry);
    await this.#waitUntilIdle();
    this.#hasStreamEnded = true;
    if (this.#itemIndex.isComplete) this.#output.findReplacements(this.#itemIndex);
    await this.#scheduleEntries(this.#unmatchedEntries.splice(0), processEntry);
    await this.#waitUntilIdle();
    await this.#runEntries(this.#deferredEntries.splice(0), "run");
  }

  /** Under `tier: "batch"`, continues the suspended items after each round, until none is left. */
  async #runRounds(): Promise<void> {
    while (this.#rounds && this.#suspendedEntries.size > 0 && !this.#failure) {
      await this.#rounds.finishRound();
      const suspendedEntries = this.#suspendedEntries;
      this.#suspendedEntries = new Map();
      const retainedEntries = [...suspendedEntries.values()].filter((entry) => entry !== undefined);
      await this.#runEntries(
        retainedEntries.length > 0 ? retainedEntries : selectEntries(this.#source, suspendedEntries),
        "run",
      );
      await this.#waitUntilIdle();
      this.#signal.throwIfAborted();
    }
  }

  #enforceRedoLimit(): void {
    if (this.#options.redo) return;
    const { isComplete, itemCount } = this.#itemIndex;
    const previousCount = this.#output.previousItems.ids.length / (this.#options.shard?.count ?? 1);
    const expectedCount = isComplete ? itemCount : Math.max(itemCount, previousCount);
    this.#changeCounter.enforceRedoLimit(expectedCount);
  }

  #runEntries(entries: ItemEntries<Item>, mode: JobMode): Promise<void> {
    return this.#scheduleEntries(entries, (entry, slot) => this.#executeJob(entry, mode, slot));
  }

  /** Reads an entry only when a slot is free. Resolves when the last entry has been started. */
  async #scheduleEntries(
    entries: ItemEntries<Item>,
    processEntry: (entry: ItemEntry<Item>, slot: Slot) => Promise<unknown>,
  ): Promise<void> {
    let yieldAtMs = 0;
    // Already resolved if the event loop has advanced during the wait for a slot.
    let nextIteration = setImmediate();
    for await (const entry of entries) {
      const slot = await this.#slots.acquireSlot();
      if (this.#failure || this.#signal.aborted) return slot.release();
      this.#trackWork(this.#activeJobs, processEntry(entry, slot).catch(this.#recordFailure).finally(slot.release));
      // Finished items need no asynchronous I/O, and would starve signal handlers and timers.
      if (getMonotonicMs() >= yieldAtMs) {
        await nextIteration;
        nextIteration = setImmediate();
        yieldAtMs = getMonotonicMs() + YIELD_INTERVAL_MS;
      }
      await this.#slots.waitForCapacity();
      // At the cap, the remaining items still report their cost or collect a round's results, unless they may be endless.
      const skipsRemainder = this.#isCapped && !this.#rounds && !this.#itemIndex.isComplete;
      if (this.#failure || skipsRemainder) return;
    }
  }

  async #executeJob(entry: ItemEntry<Item>, mode: JobMode, slot: Slot): Promise<JobOutcome["status"]> {
    const itemProgress = this.#progress.startItem(entry.index);
    let isSuspended = false;
    let finalOutcome: FinalOutcome | undefined;
    try {
      if (mode === "verify") await this.#output.adoptEquivalentRun(entry, this.#itemIndex, this.#signal);
      const inheritedAnswer = this.#output.inheritAnswer(entry);
      const onStart = (reads?: ItemReads) => this.#output.recordStart(entry, reads);
      const job = { ...entry, location: this.#output.location, mode };
      const observer = {
        ...itemProgress,
        slot,
        rounds: this.#rounds,
        budget: this.#budget,
        isExclusiveCwd: this.#isExclusiveCwd,
        onStart,
      };
      let outcome = await this.#engine.runJob(job, observer, this.#signal);
      if (outcome.status === "pending" && inheritedAnswer) {
        outcome = { status: "outdated", reason: REPLACED_ITEM_REASON, result: inheritedAnswer };
      }
      if (outcome.status === "pending") return "pending";
      if (outcome.status === "capped") {
        this.#isCapped = true;
        if (outcome.result) itemProgress.settleUsage(outcome.result);
        return "capped";
      }
      if (outcome.status === "suspended") {
        isSuspended = true;
        this.#suspendedEntries.set(entry.index, entry.fromFile ? undefined : entry);
        return "suspended";
      }
      if (outcome.status === "outdated") this.#changeCounter.addChange(outcome.reason);
      if (outcome.status === "outdated" && this.#options.redo !== "none") {
        this.#output.recordResult(entry, outcome.result, outcome.reads);
        return "outdated";
      }
      finalOutcome = { hasRun: false, ...outcome, status: "final" };
      this.#publishOutcome(entry, finalOutcome);
      return "final";
    } finally {
      if (isSuspended) this.#progress.suspendItem(entry.index, itemProgress);
      else itemProgress.finishItem(finalOutcome?.result, !finalOutcome?.hasRun);
      if (finalOutcome) this.#reportProgress();
    }
  }

  #publishOutcome(entry: ItemEntry<Item>, { result, reads, hasRun, fatalError }: FinalOutcome): void {
    const retainsAnswer = result.status === "failed" && this.#output.hasAnswer(entry);
    if (retainsAnswer) this.#retainedCount++;
    // A task that throws says nothing about the stored answer, so that failure must not mark it stale.
    if (hasRun || !retainsAnswer) this.#output.recordResult(entry, result, reads);
    if (result.status === "ok") this.#rounds?.releaseItem(entry.id);
    if (fatalError) this.#recordFailure(fatalError);
    this.#invokeCallback(() => this.#options.onResult?.({ ...result, index: entry.index }, entry.item));
  }

  #onTick(): void {
    this.#reportProgress();
    this.#output.refreshResults(this.#itemIndex, this.#signal);
    if (this.#hasStreamEnded || getMonotonicMs() - this.#lastVerifiedAtMs <= DEFERRAL_TIMEOUT_MS) return;
    const entries = [...this.#deferredEntries.splice(0), ...this.#unmatchedEntries.splice(0)];
    if (entries.length > 0) this.#trackWork(this.#activeJobs, this.#runEntries(entries, "run"));
  }

  async #writeFinalResults(): Promise<FileCounts> {
    const removed = this.#itemIndex.isComplete ? this.#output.removeAbsentItems(this.#itemIndex) : 0;
    const signal = this.#signal.aborted ? AbortSignal.timeout(ABORTED_WRITE_TIMEOUT_MS) : this.#signal;
    const { missingCount, staleCount } = await this.#output.writeResults(this.#itemIndex, signal);
    return { removed, missing: missingCount, stale: staleCount };
  }

  #reportProgress(): void {
    const { isComplete, itemCount } = this.#itemIndex;
    this.#invokeCallback(() =>
      this.#options.onProgress?.({
        total: isComplete ? (this.#source.selectedCount ?? itemCount) : undefined,
        ...this.#progress.counts,
        dropped: this.#engine.getDisabledErrors(),
        changed: this.#changeCounter.changes,
      }),
    );
  }

  /** A callback that throws or rejects fails the batch. The batch does not settle before the callback's promise. */
  #invokeCallback(callback: () => unknown): void {
    try {
      const callbackResult = callback();
      if (callbackResult)
        this.#trackWork(this.#activeCallbacks, raceWithAbort(Promise.resolve(callbackResult), this.#signal));
    } catch (error) {
      this.#recordFailure(error);
    }
  }

  #trackWork(activeWork: Set<Promise<unknown>>, work: Promise<unknown>): void {
    const trackedWork: Promise<unknown> = work.catch(this.#recordFailure).then(() => activeWork.delete(trackedWork));
    activeWork.add(trackedWork);
  }

  async #waitUntilIdle(): Promise<void> {
    while (this.#activeJobs.size > 0) await Promise.all(this.#activeJobs);
  }

  readonly #recordFailure = (error: unknown): undefined => {
    this.#failure ??= { error };
  };
}

async function* selectEntries<Item>(
  source: ItemSource<Item>,
  indexes: Pick<Set<number>, "has">,
): AsyncIterable<ItemEntry<Item>> {
  for await (const entry of source.readEntries()) if (indexes.has(entry.index)) yield entry;
}
