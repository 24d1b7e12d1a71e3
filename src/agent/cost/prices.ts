import type { Charge } from "../../journal/charge.ts";

/** US dollars per million tokens, on the standard tier. */
export type Price = { input: number; output: number; cacheRead?: number; cacheWrite?: number };

/** By model: as configured (`vendor/id`), as the vendor reports it, or by its id alone. */
export type Prices = Record<string, Price>;

/** `isEstimated` is true if a token count or a price had to be estimated. */
export type Cost = { usd: number; isEstimated: boolean };

/** The fields of a charge that determine its price. */
export type PricedRequest = Pick<Charge, "model" | "configuredModel" | "usage" | "tier" | "atMs">;

/** The flex and batch tiers cost half at every vendor that has them. */
const DISCOUNTED_TIER_FACTOR = 0.5;
/** For a price without `cacheWrite`, if the model's list price is unknown too. */
const DEFAULT_CACHE_WRITE_FACTOR = 1.25;

/** In its Batch API, Anthropic's cache is written for an hour, at 2 times the input price and not 1.25. */
const HOUR_CACHE_WRITE_FACTOR = 2 / 1.25;

/** A surcharge applies to some deployments and regions of these models, and no response says which one served it. */
const SURCHARGED_MODEL_PATTERN = /^azure\/|^vertex\/.*claude/;

let listPrices: typeof import("./list-prices.ts") | undefined;

/** Loads the list prices, unless `prices` has complete entries for all `configuredModels` that could have one. */
export async function loadListPrices(configuredModels: readonly string[], prices: Prices | undefined): Promise<void> {
  if (listPrices) return;
  const needsListPrice = (configuredModel: string) => {
    const price = findCustomPrice({ model: configuredModel, configuredModel }, prices);
    return configuredModel.includes("/") && (price?.cacheRead === undefined || price.cacheWrite === undefined);
  };
  if (configuredModels.some(needsListPrice)) listPrices = await import("./list-prices.ts");
}

/** The cost of `request` at the caller's price, else at `recordedUsd`, else at the list price if that has been loaded. */
export function priceRequest(
  request: PricedRequest,
  prices: Prices | undefined,
  recordedUsd?: number,
): Cost | undefined {
  const customPrice = findCustomPrice(request, prices);
  const mayHaveSurcharge = !customPrice && SURCHARGED_MODEL_PATTERN.test(request.configuredModel);
  if (!customPrice && recordedUsd !== undefined) return { usd: recordedUsd, isEstimated: mayHaveSurcharge };
  const listPrice = listPrices?.findListPrice(request);
  const price = customPrice ?? listPrice;
  if (!price) return undefined;

  // A missing cache price is the input price, times the ratio that the list price has.
  const { promptTokens, completionTokens, cachedTokens, cacheWriteTokens } = request.usage;
  const getListRatio = (rate: number | undefined) => (rate && listPrice?.input ? rate / listPrice.input : undefined);
  const cacheRead = price.cacheRead ?? price.input * (getListRatio(listPrice?.cacheRead) ?? 1);
  const cacheWrite =
    price.cacheWrite ?? price.input * (getListRatio(listPrice?.cacheWrite) ?? DEFAULT_CACHE_WRITE_FACTOR);
  const isWrittenForAnHour = request.tier === "batch" && request.configuredModel.startsWith("anthropic/");
  const microUsd =
    (promptTokens - cachedTokens - cacheWriteTokens) * price.input +
    cachedTokens * cacheRead +
    cacheWriteTokens * cacheWrite * (isWrittenForAnHour ? HOUR_CACHE_WRITE_FACTOR : 1) +
    completionTokens * price.output;
  return {
    usd: (microUsd / 1e6) * (request.tier ? DISCOUNTED_TIER_FACTOR : 1),
    isEstimated:
      mayHaveSurcharge ||
      (cachedTokens > 0 && price.cacheRead === undefined) ||
      (cacheWriteTokens > 0 && price.cacheWrite === undefined),
  };
}

/** The model that served the reply comes first, since a router may choose another than the configured one. */
function findCustomPrice(
  { model, configuredModel }: Pick<Charge, "model" | "configuredModel">,
  prices: Prices | undefined,
): Price | undefined {
  if (!prices) return undefined;
  const idStart = configuredModel.indexOf("/") + 1;
  const names = [configuredModel.slice(0, idStart) + model, model, configuredModel, configuredModel.slice(idStart)];
  const name = names.find((key) => Object.hasOwn(prices, key));
  return name === undefined ? undefined : prices[name];
}

/** The cost fields of a result. There are none if a model has no price, unless its runtime reported the session's cost. */
export async function summarizeCost(
  charges: readonly Charge[],
  prices?: Prices,
): Promise<{ costUsd?: number; costEstimated?: true }> {
  const unrecordedModels = charges
    .filter(({ costUsd }) => costUsd === undefined)
    .map(({ configuredModel }) => configuredModel);
  if (unrecordedModels.length > 0) await loadListPrices(unrecordedModels, prices);
  const costs = charges.map((charge) => priceRequest(charge, prices, charge.costUsd));
  const unpricedSessions = new Set(charges.filter((_, index) => !costs[index]).map(({ session }) => session));

  let costUsd = 0;
  let isEstimated = false;
  for (const session of unpricedSessions) {
    if (session?.reportedCostUsd === undefined) return {};
    costUsd += session.reportedCostUsd;
  }
  for (const [index, charge] of charges.entries()) {
    const cost = costs[index];
    if (!cost || unpricedSessions.has(charge.session)) continue;
    costUsd += cost.usd;
    isEstimated ||= cost.isEstimated || charge.isEstimated;
  }
  return { costUsd, ...(isEstimated && { costEstimated: true }) };
}
