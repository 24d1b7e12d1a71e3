import { summarizeCost } from "../../agent/cost/prices.ts";
import type { Charge } from "../../journal/charge.ts";
import type { StoredItem } from "./read-items.ts";
import type { CostTotal, ModelTotal, RowCost } from "./types.ts";

export function addCost(total: CostTotal, { costUsd, costEstimated }: RowCost): void {
  if (costUsd === undefined) total.unpricedCount++;
  else total.costUsd = (total.costUsd ?? 0) + costUsd;
  if (costEstimated) total.costEstimated = true;
}

/** The result line has the prices that the task configured, so it takes precedence over the journal's `charges`. */
export async function computeItemCost({ result }: StoredItem, charges: readonly Charge[]): Promise<RowCost> {
  const { costUsd, costEstimated } = result ?? {};
  if (costUsd !== undefined) return { costUsd, costEstimated };
  const isJournalMissing = charges.length === 0 && (result?.usage.totalTokens ?? 0) > 0;
  return isJournalMissing ? {} : summarizeCost(charges);
}

/** Sums tokens and cost for a batch, and for each model. */
export class CostAccumulator {
  readonly #total: CostTotal = { unpricedCount: 0 };
  readonly #models = new Map<string, ModelTotal>();

  async addItem(item: StoredItem, charges: readonly Charge[]): Promise<RowCost> {
    const cost = await computeItemCost(item, charges);
    // An item without a request would turn an unknown total into zero.
    if (charges.length > 0 || cost.costUsd !== 0) addCost(this.#total, cost);

    const modelNames = new Set(charges.map(({ configuredModel }) => configuredModel));
    const lastModel = charges.findLast(({ session }) => session)?.configuredModel;
    for (const model of modelNames) {
      const modelCharges = charges.filter(({ configuredModel }) => configuredModel === model);
      const total = this.#models.get(model) ?? { model, itemCount: 0, answerCount: 0, tokens: 0, unpricedCount: 0 };
      this.#models.set(model, total);
      total.itemCount++;
      if (item.result?.status === "ok" && model === lastModel) total.answerCount++;
      for (const { usage, isEstimated } of modelCharges) if (!isEstimated) total.tokens += usage.totalTokens;
      const recordedUsd = item.result?.modelCosts?.[model] ?? undefined;
      const modelCost = modelNames.size === 1 ? cost : await summarizeCost(modelCharges);
      addCost(total, { ...modelCost, costUsd: recordedUsd ?? modelCost.costUsd });
    }
    return cost;
  }

  getTotals(): CostTotal & { models: ModelTotal[] } {
    return { ...this.#total, models: [...this.#models.values()].sort((a, b) => b.itemCount - a.itemCount) };
  }
}
