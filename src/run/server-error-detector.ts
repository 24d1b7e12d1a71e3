import { getMonotonicMs } from "../core/async.ts";

/** This process's requests to one model at one origin. A retry is not a first attempt. */
type EndpointStats = {
  successCount: number;
  /** When the latest of the successful requests was sent. */
  lastSuccessSentAtMs: number;
  firstAttemptCount: number;
  firstAttemptFailureCount: number;
  /** The first attempts that have failed since the last success. */
  failureStreak: number;
};

const statsByEndpoint = new Map<string, EndpointStats>();
const MAX_TRACKED_ENDPOINTS = 1000;

const MIN_ISOLATED_FAILURES = 5;
/** The highest accepted probability that the isolated failures were random ones. */
const MAX_FALSE_POSITIVE_RATE = 1e-7;
/** This many different requests failing in a row suggest that an outage has begun. */
const OUTAGE_FAILURE_STREAK = 3;
/** The unexplained failures before the first probe. Where other runs use the endpoint, they usually make it needless. */
const UNSHARED_PROBE_FAILURE_COUNT = 5;
const SHARED_PROBE_FAILURE_COUNT = 8;
const PROBE_INTERVAL_FACTOR = 4;

/**
 * - `request`: the request itself causes the error.
 * - `isolated`: other requests succeed, but the failures may still be random.
 * - `probe`: nothing else has been answered, so a probe should tell whether the vendor is up.
 * - `outage`: nothing contradicts an outage.
 */
export type ServerErrorDiagnosis = "request" | "isolated" | "probe" | "outage";

type FailureHistory = {
  statsAtFirstFailure: EndpointStats;
  lastFailureAtMs: number;
  isolatedCount: number;
  unexplainedCount: number;
  nextProbeCount: number;
  wasProbeAnswered: boolean;
};

/** Tells a 5xx that repeats for one request from an outage, by what happens to other requests meanwhile. */
export class ServerErrorDetector {
  readonly #stats: EndpointStats;
  #ownSuccessCount = 0;
  /** Of the current request, from its first 5xx on. */
  #history: FailureHistory | undefined;

  constructor(endpoint: string) {
    if (statsByEndpoint.size >= MAX_TRACKED_ENDPOINTS) statsByEndpoint.clear();
    this.#stats = statsByEndpoint.get(endpoint) ?? {
      successCount: 0,
      lastSuccessSentAtMs: 0,
      firstAttemptCount: 0,
      firstAttemptFailureCount: 0,
      failureStreak: 0,
    };
    statsByEndpoint.set(endpoint, this.#stats);
  }

  recordSuccess(sentAtMs: number): void {
    const stats = this.#stats;
    this.#ownSuccessCount++;
    stats.successCount++;
    stats.lastSuccessSentAtMs = Math.max(stats.lastSuccessSentAtMs, sentAtMs);
    stats.failureStreak = 0;
    if (!this.#history) stats.firstAttemptCount++;
    this.reset();
  }

  /** Forgets the current request's failures, as after another kind of error. */
  reset(): void {
    this.#history = undefined;
  }

  recordAnsweredProbe(): void {
    if (this.#history) this.#history.wasProbeAnswered = true;
  }

  diagnoseFailure(): ServerErrorDiagnosis {
    const stats = this.#stats;
    this.#history ??= this.#startHistory();
    const history = this.#history;
    if (history.wasProbeAnswered) return "request";

    // When the other requests have run out, as at the end of a batch, their last outcome still counts.
    const hasNewSuccess = stats.lastSuccessSentAtMs > history.lastFailureAtMs;
    const remainsIsolated = history.isolatedCount > 0 && stats.failureStreak < OUTAGE_FAILURE_STREAK;
    history.lastFailureAtMs = getMonotonicMs();
    if (hasNewSuccess || remainsIsolated) {
      const attemptCount = stats.firstAttemptCount - history.statsAtFirstFailure.firstAttemptCount;
      const failureCount = stats.firstAttemptFailureCount - history.statsAtFirstFailure.firstAttemptFailureCount;
      const failureRate = (failureCount + 1) / (attemptCount + 2);
      const isolatedCount = ++history.isolatedCount;
      return isolatedCount >= MIN_ISOLATED_FAILURES && failureRate ** isolatedCount < MAX_FALSE_POSITIVE_RATE
        ? "request"
        : "isolated";
    }
    if (++history.unexplainedCount < history.nextProbeCount) return "outage";
    history.nextProbeCount *= PROBE_INTERVAL_FACTOR;
    return "probe";
  }

  #startHistory(): FailureHistory {
    const stats = this.#stats;
    stats.firstAttemptCount++;
    stats.firstAttemptFailureCount++;
    stats.failureStreak++;
    return {
      statsAtFirstFailure: { ...stats },
      lastFailureAtMs: getMonotonicMs(),
      isolatedCount: 0,
      unexplainedCount: 0,
      nextProbeCount:
        stats.successCount > this.#ownSuccessCount ? SHARED_PROBE_FAILURE_COUNT : UNSHARED_PROBE_FAILURE_COUNT,
      wasProbeAnswered: false,
    };
  }
}
