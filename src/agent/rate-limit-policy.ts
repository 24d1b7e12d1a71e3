import { computeBackoffMs, sleep } from "../core/async.ts";
import { getErrorPolicy } from "../core/error-policy.ts";
import { ProviderError } from "../core/errors.ts";
import type { Journal } from "../journal/journal.ts";
import type { RetryPolicy } from "./run-context.ts";

const INITIAL_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 60_000;
const MAX_TOTAL_WAIT_MS = 12 * 3_600_000;

/** For a sub-agent that has no `runAgent` among its ancestors: waits out rate limits, and retries nothing else. */
export function createRateLimitPolicy(journal: Journal, signal: AbortSignal | undefined): RetryPolicy {
  let failureCount = 0;
  let waitedMs = 0;
  return {
    async acquireSlot() {},
    releaseSlot(outcome) {
      failureCount = outcome instanceof ProviderError ? failureCount + 1 : 0;
    },
    async waitForRetry(error) {
      const { action, scope } = getErrorPolicy(error);
      const ms = error.retryAfterMs || computeBackoffMs(failureCount, INITIAL_BACKOFF_MS, MAX_BACKOFF_MS);
      waitedMs += ms;
      if (action !== "wait" || scope !== "account" || error.shouldRetry === false || waitedMs > MAX_TOTAL_WAIT_MS)
        throw error;
      journal.record({ type: "waiting", kind: error.kind, ms });
      await sleep(ms, signal);
    },
  };
}
