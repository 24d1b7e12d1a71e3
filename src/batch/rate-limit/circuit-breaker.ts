import { computeBackoffMs } from "../../core/async.ts";
import { getErrorPolicy } from "../../core/error-policy.ts";
import type { ProviderError } from "../../core/errors.ts";

const FAILURE_THRESHOLD = 3;
const INITIAL_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 30_000;
/** While the circuit is open, first attempts are this fraction of the outage duration apart. */
const FIRST_ATTEMPT_INTERVAL_RATIO = 0.01;
const MIN_FIRST_ATTEMPT_INTERVAL_MS = 40;

/**
 * Detects a vendor outage. Only first attempts count: a retry may fail because of its own content. For the same reason
 * an open circuit backs off retries exponentially, but only spaces out first attempts, which are the better probes.
 */
export class CircuitBreaker {
  /** The failures since the last response. */
  #outage: { error: ProviderError; startedAtMs: number; failureCount: number } | undefined;
  #isOpen = false;
  #retryCount = 0;
  #nextRetryAtMs = 0;
  #nextFirstAttemptAtMs = 0;

  /** Undefined while the circuit is closed. */
  get outage(): { error: ProviderError; startedAtMs: number } | undefined {
    return this.#isOpen ? this.#outage : undefined;
  }

  getReadyAtMs(isRetry: boolean): number {
    if (!this.#isOpen) return 0;
    return isRetry ? this.#nextRetryAtMs : this.#nextFirstAttemptAtMs;
  }

  recordSend(isRetry: boolean, nowMs: number): void {
    if (!this.outage) return;
    if (isRetry) {
      this.#nextRetryAtMs = nowMs + computeBackoffMs(++this.#retryCount, INITIAL_BACKOFF_MS, MAX_BACKOFF_MS);
      return;
    }
    const intervalMs = (nowMs - this.outage.startedAtMs) * FIRST_ATTEMPT_INTERVAL_RATIO;
    this.#nextFirstAttemptAtMs = nowMs + Math.min(Math.max(intervalMs, MIN_FIRST_ATTEMPT_INTERVAL_MS), MAX_BACKOFF_MS);
  }

  recordFailure(error: ProviderError, request: { isRetry: boolean; inFlightCount: number }, nowMs: number): void {
    if (request.isRetry && !this.#outage) return;
    this.#outage ??= { error, startedAtMs: nowMs, failureCount: 0 };
    // Overload never moves a pool, so its duration does not count toward `limits.outageMs`.
    if (getErrorPolicy(this.#outage.error).action === "wait") this.#outage.startedAtMs = nowMs;
    this.#outage.error = error;
    if (!request.isRetry) this.#outage.failureCount++;
    // Failures arrive before responses do, so they must also outnumber the requests in flight.
    this.#isOpen ||= this.#outage.failureCount >= Math.max(FAILURE_THRESHOLD, request.inFlightCount);
    if (this.#isOpen) this.#nextRetryAtMs = Math.max(this.#nextRetryAtMs, nowMs + (error.retryAfterMs ?? 0));
  }

  close(): void {
    this.#outage = undefined;
    this.#isOpen = false;
    this.#retryCount = 0;
    this.#nextRetryAtMs = 0;
    this.#nextFirstAttemptAtMs = 0;
  }
}
