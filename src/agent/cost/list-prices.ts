import { calcPrice, type ModelPrice } from "@pydantic/genai-prices";
import type { Price, PricedRequest } from "./prices.ts";

/** Some prices depend on the date or the time of day, so a lookup is reused only within one interval. */
const LOOKUP_INTERVAL_MS = 5 * 60_000;
const MAX_CACHED_LOOKUPS = 1000;

const ratesCache = new Map<string, ModelPrice | undefined>();

/** The vendor's published price for the model that served `request`, at the rate for its prompt length. */
export function findListPrice({ model, configuredModel, usage, atMs }: PricedRequest): Price | undefined {
  const separatorIndex = configuredModel.indexOf("/");
  if (separatorIndex < 0) return undefined;
  const vendor = configuredModel.slice(0, separatorIndex);
  const configuredId = configuredModel.slice(separatorIndex + 1);
  // On Bedrock, only the configured id tells a global inference profile from a regional one, which costs more.
  const [preferredId, fallbackId] = vendor === "bedrock" ? [configuredId, model] : [model, configuredId];
  const rates = findRates(vendor, preferredId, atMs) ?? findRates(vendor, fallbackId, atMs);
  if (!rates) return undefined;

  const getRate = (key: string) => {
    const rate = rates[key];
    if (typeof rate !== "object") return rate;
    return rate.tiers.findLast(({ start }) => usage.promptTokens > start)?.price ?? rate.base;
  };
  const input = getRate("input_mtok") ?? 0;
  // A vendor that lists no cache price charges cached tokens as input.
  return {
    input,
    output: getRate("output_mtok") ?? 0,
    cacheRead: getRate("cache_read_mtok") ?? input,
    cacheWrite: getRate("cache_write_mtok") ?? input,
  };
}

function findRates(vendor: string, model: string, atMs: number): ModelPrice | undefined {
  const key = `${vendor}/${model}@${Math.floor(atMs / LOOKUP_INTERVAL_MS)}`;
  if (!ratesCache.has(key)) {
    if (ratesCache.size >= MAX_CACHED_LOOKUPS) ratesCache.clear();
    ratesCache.set(key, calcPrice({}, model, { providerId: vendor, timestamp: new Date(atMs) })?.model_price);
  }
  return ratesCache.get(key);
}
