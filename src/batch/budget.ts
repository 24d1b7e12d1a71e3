import { CostCap, checkModelsHavePrices } from "../agent/cost/cost-cap.ts";
import { loadListPrices, type Prices, priceRequest } from "../agent/cost/prices.ts";
import type { Charge } from "../journal/charge.ts";
import { replayRecords } from "../journal/run-state.ts";
import type { JournalStore } from "../journal/store.ts";
import { listConfiguredModels } from "../run/backend.ts";
import type { AnyRunOptions } from "../run/options.ts";
import { resolveRunOptions } from "../run/resolve-options.ts";
import type { Shard } from "./options.ts";
import { ARCHIVE_PREFIX, CHECKPOINT_PREFIX, getShardIndex, parseIdHash } from "./output-directory/layout.ts";

const CONCURRENT_READS = 8;

/** A batch's `maxCostUsd`. Every checkpoint counts, also those of redone and removed items. */
export class BatchBudget {
  /** This shard's cap, which is valid after `prepareRun()`. */
  readonly cap = new CostCap(Infinity);
  readonly #store: JournalStore;
  readonly #shard: Shard;
  readonly #maxCostUsd: number;
  /** By checkpoint key: the estimate for the requests that were in flight when a process was killed. */
  readonly #interruptedCosts = new Map<string, number>();
  #loading: Promise<void> | undefined;

  constructor(store: JournalStore, shard: Shard, maxCostUsd: number) {
    this.#store = store;
    this.#shard = shard;
    this.#maxCostUsd = maxCostUsd;
  }

  /** Throws if a model of `options` has no price. The first call reads every checkpoint, at the `prices` of `options`. */
  async prepareRun(options: AnyRunOptions): Promise<void> {
    const configuredModels = listConfiguredModels(resolveRunOptions(options));
    await loadListPrices(configuredModels, options.prices);
    checkModelsHavePrices(configuredModels, options.prices);
    await this.#loadSpending(options.prices);
  }

  #loadSpending(prices: Prices | undefined): Promise<void> {
    this.#loading ??= this.#sumShardCosts(prices).then((shardCosts) => {
      this.cap.spentUsd = shardCosts[this.#shard.index] ?? 0;
      this.cap.limitUsd = this.#computeShardLimit(shardCosts);
    });
    return this.#loading;
  }

  /** A run that resumes charges its interrupted requests itself, so they must not count twice. */
  recordResume(key: string): void {
    this.cap.spentUsd -= this.#interruptedCosts.get(key) ?? 0;
    this.#interruptedCosts.delete(key);
  }

  /**
   * Shards do not communicate, so each has an equal share. If some have exceeded theirs, as after a change in their
   * number, the others' remainders shrink by that excess.
   */
  #computeShardLimit(shardCosts: readonly number[]): number {
    const shareUsd = this.#maxCostUsd / this.#shard.count;
    const totalUsd = shardCosts.reduce((sum, usd) => sum + usd, 0);
    const excessUsd = shardCosts.reduce((sum, usd) => sum + Math.max(usd - shareUsd, 0), 0);
    const remainderUsd = shareUsd - (shardCosts[this.#shard.index] ?? 0);
    if (remainderUsd <= 0) return shareUsd;
    const allRemaindersUsd = this.#maxCostUsd - totalUsd + excessUsd;
    return shareUsd - remainderUsd * Math.min(excessUsd / allRemaindersUsd, 1);
  }

  async #sumShardCosts(prices: Prices | undefined): Promise<number[]> {
    const keys: string[] = [];
    for (const prefix of [CHECKPOINT_PREFIX, ARCHIVE_PREFIX]) {
      for await (const key of this.#store.listKeys(prefix)) keys.push(key);
    }
    const shardCosts: number[] = [];
    const readRemainingKeys = async () => {
      for (let key = keys.pop(); key !== undefined; key = keys.pop()) {
        const idHash = parseIdHash(key);
        if (!idHash) continue;
        const shardIndex = getShardIndex(idHash, this.#shard.count);
        const usd = await this.#readCheckpointCost(key, prices);
        shardCosts[shardIndex] = (shardCosts[shardIndex] ?? 0) + usd;
      }
    };
    await Promise.all(Array.from({ length: CONCURRENT_READS }, readRemainingKeys));
    return shardCosts;
  }

  async #readCheckpointCost(key: string, prices: Prices | undefined): Promise<number> {
    const journal = await this.#store.readJournal(key).catch((error) => {
      // A corrupt checkpoint fails its own item only.
      if (error?.reason !== "damaged") throw error;
    });
    const state = replayRecords(journal?.records ?? []);
    const recordedCount = state.charges.length;
    const atMs = Number(journal?.records.at(-1)?.at ?? Date.now());
    state.apply({ type: "run_resumed", turns: state.turnCount, at: atMs });
    const interruptedUsd = await sumCharges(state.charges.slice(recordedCount), prices);
    if (interruptedUsd > 0) this.#interruptedCosts.set(key, interruptedUsd);
    return sumCharges(state.charges, prices);
  }
}

async function sumCharges(charges: readonly Charge[], prices: Prices | undefined): Promise<number> {
  const unrecordedCharges = charges.filter(({ costUsd }) => costUsd === undefined);
  await loadListPrices(
    unrecordedCharges.map(({ configuredModel }) => configuredModel),
    prices,
  );
  return charges.reduce((sum, charge) => sum + (priceRequest(charge, prices, charge.costUsd)?.usd ?? 0), 0);
}
