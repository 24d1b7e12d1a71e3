import { formatCount } from "../core/text.ts";
import type { RunState } from "../journal/run-state.ts";
import { CostCap, CostMeter, checkModelsHavePrices, estimateRequestUsd } from "./cost/cost-cap.ts";
import { loadListPrices, type Prices } from "./cost/prices.ts";
import { AgentIncompleteError } from "./errors.ts";
import type { RunContext } from "./run-context.ts";

/** The limits on one run together with its descendants. */
export type Budget = {
  state: RunState;
  maxTotalTokens: number;
  costMeters: readonly CostMeter[];
  /** Set once this budget has blocked a request. */
  enforcedError?: AgentIncompleteError;
};

type BudgetOptions = { maxTotalTokens: number; maxCostUsd?: number; prices?: Prices; batchCostCap?: CostCap };

/** A run's own budget, followed by `inheritedBudgets`. Loads the prices of `configuredModels`, which a cost cap requires. */
export async function createBudgets(
  state: RunState,
  configuredModels: readonly string[],
  { maxTotalTokens, maxCostUsd = Infinity, prices, batchCostCap }: BudgetOptions,
  inheritedBudgets: readonly Budget[] = [],
): Promise<Budget[]> {
  await loadListPrices(configuredModels, prices);
  const costMeters: CostMeter[] = [];
  if (maxCostUsd < Infinity) costMeters.push(new CostMeter(new CostCap(maxCostUsd), state, prices));
  // A batch has counted the earlier passes of its runs.
  if (batchCostCap) costMeters.push(new CostMeter(batchCostCap, state, prices, state.charges.length));
  const budgets = [{ state, maxTotalTokens, costMeters }, ...inheritedBudgets];
  if (hasCostCap(budgets)) checkModelsHavePrices(configuredModels, prices);
  return budgets;
}

export function createBudgetError(
  limit: "maxTurns" | "maxTotalTokens" | "maxCostUsd",
  amountUsed: string,
): AgentIncompleteError {
  return new AgentIncompleteError(limit, `No submission was accepted in ${amountUsed}. Raise ${limit} to continue.`);
}

/** Returns the error for the first of `budgets` that allows no further request. */
export function checkBudgets(budgets: readonly Budget[]): AgentIncompleteError | undefined {
  for (const { state, maxTotalTokens, costMeters } of budgets) {
    const { totalTokens } = state.usage;
    if (totalTokens >= maxTotalTokens) return createBudgetError("maxTotalTokens", formatCount(totalTokens, "token"));
    for (const meter of costMeters) {
      meter.update();
      if (meter.cap.isReached) return createBudgetError("maxCostUsd", `$${meter.cap.spentUsd.toFixed(4)}`);
    }
  }
  return undefined;
}

/** As `checkBudgets`, before a request. Marks the exhausted budgets, since a handler may catch the error of its child. */
export function enforceSharedBudgets(budgets: readonly Budget[]): AgentIncompleteError | undefined {
  const error = checkBudgets(budgets);
  if (error) for (const budget of budgets) budget.enforcedError ??= checkBudgets([budget]);
  return error;
}

export function findEnforcedError(budgets: readonly Budget[]): AgentIncompleteError | undefined {
  return budgets.find(({ enforcedError }) => enforcedError)?.enforcedError;
}

export const hasCostCap = (budgets: readonly Budget[]) => budgets.some(({ costMeters }) => costMeters.length > 0);

/**
 * Reserves the next request's estimated cost under every cap, and resolves to the function that adds the actual cost
 * and releases it. A cap that is reached reserves nothing, and `checkBudgets` then reports it.
 */
export async function reserveRequestCost(
  { journal, budgets, prices, signal }: RunContext,
  configuredModel: string,
): Promise<() => void> {
  const meters = budgets.flatMap(({ costMeters }) => costMeters);
  const usd = estimateRequestUsd(journal.state, configuredModel, prices);
  const releaseFunctions: ((() => void) | undefined)[] = [];
  function settleReservation(): void {
    for (const meter of meters) meter.update();
    for (const release of releaseFunctions.splice(0)) release?.();
  }
  try {
    for (const meter of meters) releaseFunctions.push(await meter.cap.reserve(usd, signal));
  } catch (error) {
    settleReservation();
    throw error;
  }
  return settleReservation;
}
