// The flex tier: an ordinary request at half price, which the vendor may queue for minutes or refuse for lack of capacity.
import { computeBackoffMs } from "../core/async.ts";
import { getErrorPolicy } from "../core/error-policy.ts";
import { OptionError, type ProviderError } from "../core/errors.ts";
import { checkChoice } from "../core/options.ts";
import type { Vendor } from "./vendors.ts";

export const REQUEST_TIERS = ["standard", "flex"] as const;
export type RequestTier = (typeof REQUEST_TIERS)[number];

/** Vendors aim to answer within 15 minutes. A queued stream may be silent, so this is the idle timeout too. */
export const FLEX_TIMEOUT_MS = 30 * 60_000;

const FLEX_VENDORS = ["openai", "gemini"];
const INITIAL_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 60_000;
/** With the backoff above, this is about an hour. */
const MAX_CAPACITY_RETRIES = 70;

export function checkTier(tier: RequestTier | undefined, vendor: Vendor): void {
  checkChoice("tier", tier, REQUEST_TIERS);
  if (tier !== "flex" || FLEX_VENDORS.includes(vendor.name)) return;
  throw new OptionError("tier", `"flex" needs one of the vendors ${FLEX_VENDORS.join(", ")}, received ${vendor.name}`);
}

/** Returns the delay before the next attempt if `error` may mean that the tier has no capacity, which is not billed. */
export function getCapacityDelayMs(error: ProviderError, failureCount: number): number | undefined {
  const isRefusal = getErrorPolicy(error).action === "wait" && error.kind !== "quota" && error.shouldRetry !== false;
  if (!isRefusal || failureCount > MAX_CAPACITY_RETRIES || (error.retryAfterMs ?? 0) > MAX_BACKOFF_MS) return undefined;
  return error.retryAfterMs ?? computeBackoffMs(failureCount, INITIAL_BACKOFF_MS, MAX_BACKOFF_MS);
}
