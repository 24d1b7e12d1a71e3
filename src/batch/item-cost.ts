import { type Prices, summarizeCost } from "../agent/cost/prices.ts";
import type { Charge } from "../journal/charge.ts";
import { CUSTOM_LLM_ORIGIN, type RunState } from "../journal/run-state.ts";
import type { ItemCost, ItemResult } from "./result.ts";

/** `costUsd` is absent if the model has no price. */
export type ModelTotals = { items: number; costUsd?: number };

/** The cost fields of an item's result. */
export async function summarizeItemCost({ charges, config }: RunState, prices: Prices | undefined): Promise<ItemCost> {
  const cost = await summarizeCost(charges, prices);
  const models = new Set(charges.map(getChargedModel));
  if ([...models].every((model) => model === config?.model)) return cost;
  const entries: [string, number | null][] = [];
  for (const model of models) {
    const { costUsd } = await summarizeCost(
      charges.filter((charge) => getChargedModel(charge) === model),
      prices,
    );
    entries.push([model, costUsd ?? null]);
  }
  return { ...cost, modelCosts: Object.fromEntries(entries) };
}

/** Names the model as `effectiveConfig` does: on the caller's own LLM, that is the model of the reply. */
function getChargedModel({ session, model }: Charge): string {
  return session && !session.origin.startsWith(CUSTOM_LLM_ORIGIN) ? session.model : model;
}

/** Sums the results of a batch by model. An item counts for the model that ended it, and its cost for each that it used. */
export class ModelCounter {
  readonly #totals = new Map<string, { items: number; costUsd: number | undefined }>();

  get totals(): Record<string, ModelTotals> {
    const entries = [...this.#totals].map(([model, { items, costUsd }]) => [
      model,
      { items, ...(costUsd !== undefined && { costUsd }) },
    ]);
    return Object.fromEntries(entries);
  }

  addItem({ effectiveConfig }: ItemResult): void {
    if (effectiveConfig) this.#getTotals(effectiveConfig.model).items++;
  }

  addCosts({ effectiveConfig, costUsd, modelCosts }: ItemResult): void {
    if (!effectiveConfig) return;
    for (const [model, usd] of Object.entries(modelCosts ?? { [effectiveConfig.model]: costUsd ?? null })) {
      const totals = this.#getTotals(model);
      totals.costUsd = usd === null || totals.costUsd === undefined ? undefined : totals.costUsd + usd;
    }
  }

  #getTotals(model: string) {
    const totals = this.#totals.get(model) ?? { items: 0, costUsd: 0 };
    this.#totals.set(model, totals);
    return totals;
  }
}
