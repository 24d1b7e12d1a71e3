import { createDeferred, type Deferred, raceWithAbort } from "../../core/async.ts";
import { ConfigurationError } from "../../core/errors.ts";
import { createTokenUsage } from "../../core/usage.ts";
import type { RunState } from "../../journal/run-state.ts";
import { estimateMessageTokens, estimateTextTokens } from "../../providers/media/estimate-tokens.ts";
import { type Prices, priceRequest } from "./prices.ts";

/** The least output that is reserved for a request. */
const MIN_RESERVED_OUTPUT_TOKENS = 1000;

/** A `maxCostUsd`, for one run with its sub-agents or for a whole batch. */
export class CostCap {
  limitUsd: number;
  /** Includes estimates. */
  spentUsd: number;
  #reservedUsd = 0;
  #reservationCount = 0;
  #nextRelease: Deferred<void> | undefined;

  constructor(limitUsd: number, spentUsd = 0) {
    this.limitUsd = limitUsd;
    this.spentUsd = spentUsd;
  }

  get isReached(): boolean {
    return this.spentUsd >= this.limitUsd;
  }

  /**
   * Reserves `usd` for one request, and resolves to the function that releases it. Waits while the requests in flight
   * could reach the cap, and resolves to undefined once it is reached.
   */
  async reserve(usd: number, signal: AbortSignal | undefined): Promise<(() => void) | undefined> {
    while (!this.isReached && this.#reservationCount > 0 && this.spentUsd + this.#reservedUsd >= this.limitUsd) {
      this.#nextRelease ??= createDeferred();
      await raceWithAbort(this.#nextRelease.promise, signal);
    }
    if (this.isReached) return undefined;
    this.#reservedUsd += usd;
    this.#reservationCount++;
    return () => {
      this.#reservedUsd -= usd;
      this.#reservationCount--;
      this.#nextRelease?.resolve();
      this.#nextRelease = undefined;
    };
  }
}

/** Adds the charges of one run and its descendants to a cap. */
export class CostMeter {
  readonly cap: CostCap;
  readonly #state: RunState;
  readonly #prices: Prices | undefined;
  #countedChargeCount: number;

  /** The first `countedChargeCount` charges are already part of `cap.spentUsd`. */
  constructor(cap: CostCap, state: RunState, prices: Prices | undefined, countedChargeCount = 0) {
    this.cap = cap;
    this.#state = state;
    this.#prices = prices;
    this.#countedChargeCount = countedChargeCount;
  }

  update(): void {
    const { charges } = this.#state;
    for (const charge of charges.slice(this.#countedChargeCount)) {
      this.cap.spentUsd += priceRequest(charge, this.#prices, charge.costUsd)?.usd ?? 0;
    }
    this.#countedChargeCount = charges.length;
  }
}

/** Throws unless each of `configuredModels` has a price. The list prices must have been loaded. */
export function checkModelsHavePrices(configuredModels: readonly string[], prices: Prices | undefined): void {
  for (const configuredModel of configuredModels) {
    if (priceRequest({ model: configuredModel, configuredModel, usage: createTokenUsage(), atMs: Date.now() }, prices))
      continue;
    const entry = `{ ${JSON.stringify(configuredModel)}: { input, output } }`;
    throw new ConfigurationError(
      `maxCostUsd needs a price for ${configuredModel}, and none is known. Add prices: ${entry}`,
      { option: "prices" },
    );
  }
}

/** An estimate of the next request of `state`, without any cache discount. */
export function estimateRequestUsd(state: RunState, configuredModel: string, prices: Prices | undefined): number {
  const { conversation, lastUsage, task } = state;
  const transcript = conversation.getTranscript();
  const firstNewIndex = conversation.findFirstUnansweredIndex();
  const knownUsage = firstNewIndex > 0 ? lastUsage : undefined;
  const knownTokens = knownUsage?.totalTokens ?? estimateTextTokens(task.system ?? "") + conversation.estimateTokens();
  const promptTokens = transcript
    .slice(knownUsage ? firstNewIndex : conversation.messages.length)
    .reduce((sum, message) => sum + estimateMessageTokens(message), knownTokens);
  const completionTokens = Math.max(lastUsage?.completionTokens ?? 0, MIN_RESERVED_OUTPUT_TOKENS);
  const usage = createTokenUsage({ promptTokens, completionTokens });
  return priceRequest({ model: configuredModel, configuredModel, usage, atMs: Date.now() }, prices)?.usd ?? 0;
}
