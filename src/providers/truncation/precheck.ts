import type { TokenUsage } from "../../core/usage.ts";
import type { ModelTraits } from "../model-traits.ts";
import type { Vendor } from "../vendors.ts";

const MIN_WINDOW_TOKENS = 2048;
/** A truncated prompt differs from the window by the few tokens that the server reserves or adds. */
const WINDOW_TOLERANCE_TOKENS = 32;

/** False for most responses, which then need no `checkPromptTruncation`. */
export function mayBeTruncated(usage: TokenUsage, vendor: Vendor, traits: ModelTraits): boolean {
  return vendor.truncatesPrompts || traits.truncatesPrompts || isAtWindowSize(usage);
}

/** Gateways also report placeholder counts, or omit cached tokens. Those are rarely close to a power of two. */
export function isAtWindowSize({ promptTokens, cachedTokens }: TokenUsage): boolean {
  const windowTokens = 2 ** Math.round(Math.log2(promptTokens));
  const isNearWindow = Math.abs(promptTokens - windowTokens) <= WINDOW_TOLERANCE_TOKENS;
  return windowTokens >= MIN_WINDOW_TOKENS && isNearWindow && !cachedTokens;
}
