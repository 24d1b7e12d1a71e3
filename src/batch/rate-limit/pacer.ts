import { addAbortListener, getMonotonicMs, MAX_TIMER_MS } from "../../core/async.ts";
import { getErrorPolicy } from "../../core/error-policy.ts";
import { ProviderError } from "../../core/errors.ts";
import type { RequestOutcome, Throttle } from "../../run/request-limiter.ts";
import { CircuitBreaker } from "./circuit-breaker.ts";
import { HeaderBuckets } from "./header-buckets.ts";
import { RateController, type SentRequest } from "./rate-controller.ts";

/** The send schedule catches up on this much timer lag. */
const TIMER_LAG_MS = 10;
/** A shorter delay is pacing: it is not reported as a throttle, and slow start does not follow it. */
const MIN_THROTTLE_MS = 1000;
/** `Retry-After` is rounded up to whole seconds. */
const RETRY_AFTER_RESOLUTION_MS = 1000;
/** A longer `Retry-After` than a per-minute limit can cause is an exhausted quota, so one rejection pauses all runs. */
const QUOTA_RETRY_AFTER_MS = 61_000;
/** Without `Retry-After`, a pause is this fraction of the time for which every request has been rejected. */
const PAUSE_RATIO = 0.3;
const MAX_PAUSE_MS = 30_000;

/** Enough failures for a run's recovery policy to reach its first probe. */
const MAX_TRIAL_FAILURES = 6;

export type Clock = { getTimeMs(): number; setTimer(callback: () => void, delayMs: number): () => void };

const SYSTEM_CLOCK: Clock = {
  getTimeMs: getMonotonicMs,
  setTimer(callback, delayMs) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
};

/** What the pacer records about one run: its consecutive vendor failures. */
export type RunHistory = { failureCount: number };

type Waiter = { failureCount: number; grantSlot(request: SentRequest): void; notifyThrottle(throttle: Throttle): void };

/**
 * Queues the requests of all runs on one model and key. A request is sent when the `RateController`, the `HeaderBuckets`
 * and the `CircuitBreaker` all allow it, and no pause is in effect.
 */
export class Pacer {
  readonly #clock: Clock;
  readonly #controller = new RateController();
  readonly #buckets = new HeaderBuckets();
  readonly #breaker = new CircuitBreaker();
  readonly #queue = new Set<Waiter>();
  #cancelTimer: (() => void) | undefined;
  #nextSendAtMs = 0;
  #inFlightCount = 0;
  #isReachable = false;
  /** The first run to fail since the last response. An open circuit does not back it off, so that it probes early. */
  #trialRun: RunHistory | undefined;
  /** Set while the vendor rejects every request. */
  #pause: { error: ProviderError; startedAtMs: number; endsAtMs: number; probeDelayMs: number } | undefined;

  constructor(clock = SYSTEM_CLOCK) {
    this.#clock = clock;
  }

  /** See `RequestLimiter.acquireSlot`. */
  acquireSlot(
    run: RunHistory,
    signal: AbortSignal,
    onThrottled: (throttle: Throttle) => void,
  ): Promise<(outcome: RequestOutcome) => void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const removeWaiter = () => {
        removeAbortListener();
        this.#queue.delete(waiter);
        if (this.#queue.size === 0) this.#cancelTimer?.();
      };
      const rejectWaiter = (error: unknown) => {
        removeWaiter();
        reject(error);
      };
      const removeAbortListener = addAbortListener(signal, () => rejectWaiter(signal.reason));
      const isTrial = run === this.#trialRun && run.failureCount <= MAX_TRIAL_FAILURES;
      const waiter: Waiter = {
        failureCount: isTrial ? 0 : run.failureCount,
        grantSlot: (request) => {
          removeWaiter();
          resolve((outcome) => this.#releaseSlot(request, run, outcome));
        },
        notifyThrottle: (throttle) => {
          try {
            onThrottled(throttle);
          } catch (error) {
            rejectWaiter(error);
          }
        },
      };
      this.#queue.add(waiter);
      this.#dispatchWaiters();
      if (this.#queue.has(waiter)) this.#notifyWaiters([waiter]);
    });
  }

  /** Grants the slots that are due, and sets the timer for the next one. */
  #dispatchWaiters(): void {
    this.#cancelTimer?.();
    const nowMs = this.#clock.getTimeMs();
    for (let waiter = this.#selectWaiter(); waiter; waiter = this.#selectWaiter()) {
      const isRetry = waiter.failureCount > 0;
      const readyAtMs = Math.max(
        this.#nextSendAtMs,
        this.#pause?.endsAtMs ?? 0,
        this.#buckets.getReadyAtMs(),
        this.#breaker.getReadyAtMs(isRetry),
      );
      if (readyAtMs > nowMs) {
        const delayMs = Math.min(Math.ceil(readyAtMs - nowMs), MAX_TIMER_MS);
        this.#cancelTimer = this.#clock.setTimer(() => this.#dispatchAndNotify(), delayMs);
        return;
      }
      const request = this.#controller.recordSend(nowMs);
      this.#buckets.recordSend();
      this.#breaker.recordSend(isRetry, nowMs);
      this.#inFlightCount++;
      const intervalMs = 1 / this.#controller.getRate(nowMs);
      this.#nextSendAtMs = Math.max(this.#nextSendAtMs, nowMs - TIMER_LAG_MS) + intervalMs;
      if (this.#pause) {
        // The first request after a long pause is the only one in flight, until its rejection would have arrived.
        this.#nextSendAtMs = Math.max(this.#nextSendAtMs, nowMs + this.#pause.probeDelayMs);
        this.#pause.probeDelayMs = 0;
      }
      waiter.grantSlot(request);
    }
  }

  #dispatchAndNotify(): void {
    this.#dispatchWaiters();
    this.#notifyWaiters(this.#queue);
  }

  /** First in, first out. In an outage the run with the fewest failures goes first, as the most likely to succeed. */
  #selectWaiter(): Waiter | undefined {
    let selectedWaiter: Waiter | undefined;
    for (const waiter of this.#queue) {
      if (!this.#breaker.outage || waiter.failureCount === 0) return waiter;
      if (!selectedWaiter || waiter.failureCount < selectedWaiter.failureCount) selectedWaiter = waiter;
    }
    return selectedWaiter;
  }

  #notifyWaiters(waiters: Iterable<Waiter>): void {
    const throttle = this.#getThrottle();
    if (!throttle) return;
    for (const waiter of waiters) waiter.notifyThrottle(throttle);
  }

  #getThrottle(): Throttle | undefined {
    const nowMs = this.#clock.getTimeMs();
    if (this.#pause && this.#pause.endsAtMs > nowMs) {
      const { error, startedAtMs, endsAtMs } = this.#pause;
      return { error, startedAtMs, remainingMs: endsAtMs - nowMs };
    }
    const { outage } = this.#breaker;
    if (outage) return { error: outage.error, startedAtMs: outage.startedAtMs, remainingMs: 0 };
    const remainingMs = this.#buckets.getReadyAtMs() - nowMs;
    if (remainingMs < MIN_THROTTLE_MS) return undefined;
    const message = `The vendor's rate-limit headers allow no request for ${Math.ceil(remainingMs)} ms`;
    return { error: new ProviderError(message, { kind: "rate_limit" }), startedAtMs: nowMs, remainingMs };
  }

  #releaseSlot(request: SentRequest, run: RunHistory, outcome: RequestOutcome): void {
    this.#inFlightCount--;
    if (outcome.status === "abandoned") return;
    if (outcome.status === "failed") {
      this.#recordFailure(request, run, outcome.error);
    } else {
      this.#isReachable = true;
      run.failureCount = 0;
      if (outcome.rateLimit) this.#buckets.recordHeaders(request, outcome.rateLimit, outcome.usage);
      this.#closeCircuit();
    }
    if (this.#queue.size > 0) this.#dispatchAndNotify();
  }

  #recordFailure(request: SentRequest, run: RunHistory, error: ProviderError): void {
    // An address that has never responded is probably misconfigured, and its runs are about to fail.
    this.#isReachable ||= !error.unreachable;
    if (!this.#isReachable) return;
    if (error.rateLimit) this.#buckets.recordHeaders(request, error.rateLimit);
    const { action, scope } = getErrorPolicy(error);
    if (action !== "wait" && action !== "backoff") return;
    if (scope === "account") {
      this.#recordRejection(request, error);
    } else if (!error.outputBegan) {
      const attempt = { isRetry: run.failureCount > 0, inFlightCount: this.#inFlightCount };
      if (run.failureCount++ === 0) this.#trialRun ??= run;
      this.#breaker.recordFailure(error, attempt, this.#clock.getTimeMs());
    }
  }

  #recordRejection(request: SentRequest, error: ProviderError): void {
    const nowMs = this.#clock.getTimeMs();
    const { retryAfterMs = 0 } = error;
    this.#closeCircuit();
    this.#buckets.recordRejection(request);
    this.#controller.recordRejection(request, nowMs);
    if (this.#controller.blockedCount === 0 && retryAfterMs <= QUOTA_RETRY_AFTER_MS) {
      if (this.#pause && this.#pause.endsAtMs <= nowMs) this.#pause = undefined;
      return;
    }
    const { startedAtMs = nowMs, endsAtMs = nowMs } = this.#pause ?? {};
    const latencyMs = nowMs - request.sentAtMs;
    const backoffMs = Math.min((nowMs - startedAtMs) * PAUSE_RATIO + latencyMs, MAX_PAUSE_MS);
    const pauseMs = computePauseMs(backoffMs, error.retryAfterMs);
    const probeDelayMs = pauseMs >= MIN_THROTTLE_MS ? 2 * latencyMs : 0;
    this.#pause = { error, startedAtMs, endsAtMs: Math.max(endsAtMs, nowMs + pauseMs), probeDelayMs };
  }

  #closeCircuit(): void {
    const { outage } = this.#breaker;
    this.#breaker.close();
    this.#trialRun = undefined;
    if (!outage) return;
    const nowMs = this.#clock.getTimeMs();
    if (this.#queue.size > 0 && nowMs - outage.startedAtMs >= MIN_THROTTLE_MS) this.#controller.restartSlowStart(nowMs);
  }
}

/** The vendor's delay may have been rounded up, so the pause ends that much earlier, and `backoffMs` covers the rest. */
function computePauseMs(backoffMs: number, retryAfterMs: number | undefined): number {
  if (retryAfterMs === undefined) return backoffMs;
  return Math.max(retryAfterMs - RETRY_AFTER_RESOLUTION_MS, Math.min(backoffMs, retryAfterMs / 2));
}
