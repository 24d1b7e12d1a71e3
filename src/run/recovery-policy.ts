import { AgentWaitError } from "../agent/errors.ts";
import type { RetryPolicy } from "../agent/run-context.ts";
import { computeBackoffMs, getMonotonicMs, raceWithAbort, sleep } from "../core/async.ts";
import type { CompletionResponse } from "../core/completion.ts";
import { getErrorPolicy } from "../core/error-policy.ts";
import { ProviderError } from "../core/errors.ts";
import { formatDuration } from "../core/text.ts";
import type { Journal } from "../journal/journal.ts";
import type { Backend } from "./backend.ts";
import type { AgentConfig } from "./candidate.ts";
import type { Limits } from "./limits.ts";
import type { RequestLimiter, RequestOutcome, Throttle } from "./request-limiter.ts";
import { ServerErrorDetector } from "./server-error-detector.ts";
import type { WorkClock } from "./work-clock.ts";

const INITIAL_BACKOFF_MS = 500;
/** Under a batch's limiter, which pauses all runs if the rejections are not random. */
const PACED_INITIAL_BACKOFF_MS = 100;
/** While other requests succeed, a longer backoff would only delay the diagnosis. */
const ISOLATED_BACKOFF_MS = 1000;
/** An endpoint that has never responded gets this many attempts, in case it is still starting. */
const UNREACHABLE_ATTEMPTS = 4;
/** The attempts for an error that only `x-should-retry: true` makes retryable. */
const REQUESTED_ATTEMPTS = 5;

/** The recovery state that all candidates of one run share. */
export type RecoveryContext = {
  journal: Journal;
  limits: Limits;
  clock: WorkClock;
  limiter: RequestLimiter;
  signal: AbortSignal | undefined;
  /** The pool's candidates that this run, an ancestor or a descendant has fallen back from. */
  failedCandidates: Map<AgentConfig, ProviderError>;
  /** The time spent in waits and failed requests. */
  waitedMs: number;
};

type RecoveryTarget = Pick<Backend, "config" | "origin" | "sendProbe">;

/** Paces and retries the requests of one run to one candidate, by the table in core/error-policy.ts. */
export class RecoveryPolicy implements RetryPolicy {
  readonly #context: RecoveryContext;
  readonly #target: RecoveryTarget;
  readonly #hasNextCandidate: boolean;
  readonly #detector: ServerErrorDetector;
  #failureCount = 0;
  #outageStartedAtMs: number | undefined;
  #sentAtMs = 0;
  #reportOutcome: ((outcome: RequestOutcome) => void) | undefined;

  constructor(context: RecoveryContext, target: RecoveryTarget, hasNextCandidate: boolean) {
    this.#context = context;
    this.#target = target;
    this.#hasNextCandidate = hasNextCandidate;
    this.#detector = new ServerErrorDetector(`${target.origin} ${target.config.model}`);
  }

  /** Rejects without a request if a sub-agent has already fallen back from this candidate. */
  acquireSlot(): Promise<void> {
    const error = this.#hasNextCandidate && this.#context.failedCandidates.get(this.#target.config);
    if (error) return Promise.reject(new ProviderError(error.message, { ...error, cause: error }));
    return this.#acquireLimiterSlot();
  }

  releaseSlot(outcome: CompletionResponse | ProviderError | undefined): void {
    this.#releaseLimiterSlot(outcome);
    if (outcome === undefined) return;
    const hasFailed = outcome instanceof ProviderError;
    if (!hasFailed || outcome.status || outcome.outputBegan)
      this.#context.limiter.reachableOrigins.add(this.#target.origin);
    if (hasFailed) return;
    this.#failureCount = 0;
    this.#outageStartedAtMs = undefined;
    this.#detector.recordSuccess(this.#sentAtMs);
  }

  async waitForRetry(error: ProviderError): Promise<void> {
    const context = this.#context;
    // A failed request counts as waiting, or a vendor that always stalls would hold the run forever.
    const failedRequestMs = getMonotonicMs() - this.#sentAtMs;
    context.waitedMs += failedRequestMs;
    context.clock.subtractTime(failedRequestMs);
    this.#failureCount++;

    const ms = await this.#computeDelayMs(error);
    this.#checkTotalWait(ms, error);
    context.journal.record({ type: "waiting", kind: error.kind, ms });
    context.waitedMs += ms;
    await context.clock.pauseDuring(sleep(ms, context.signal));
    await this.acquireSlot();
  }

  /** Sends one small request without any of the task's content. */
  async probe(): Promise<"answered" | ProviderError> {
    const { journal, clock, signal } = this.#context;
    await this.#acquireLimiterSlot();
    try {
      const response = await clock.pauseDuring(raceWithAbort(this.#target.sendProbe(signal), signal));
      this.#releaseLimiterSlot(response);
      journal.record({ type: "probe_finished", usage: response.usage });
      return "answered";
    } catch (error) {
      const isRefusal = error instanceof ProviderError && !signal?.aborted;
      this.#releaseLimiterSlot(isRefusal ? error : undefined);
      if (isRefusal) return error;
      throw error;
    }
  }

  /** Returns the delay before the same request is sent again. Throws if it must not be sent again. */
  async #computeDelayMs(error: ProviderError): Promise<number> {
    const { limits, limiter } = this.#context;
    const { action } = getErrorPolicy(error);
    const initialMs = action === "wait" && limiter.acquireSlot ? PACED_INITIAL_BACKOFF_MS : INITIAL_BACKOFF_MS;
    const backoffMs = computeBackoffMs(this.#failureCount, initialMs, limits.maxBackoffMs);
    // The lower bound grows, so that a vendor which keeps asking for a tiny delay does not cause a busy loop.
    let delayMs = Math.max(error.retryAfterMs || backoffMs, Math.min(this.#failureCount, 1000));

    const isServerError = error.kind === "server" && error.status !== undefined && !error.outputBegan;
    if (!isServerError) this.#detector.reset();
    if (error.shouldRetry === false) throw error;
    if (action === "resend") return 0;
    if (action === "wait") {
      this.#outageStartedAtMs = undefined;
      return delayMs;
    }
    if (action !== "backoff") {
      if (error.shouldRetry && this.#failureCount < REQUESTED_ATTEMPTS) return delayMs;
      throw error;
    }
    if (error.unreachable && !limiter.reachableOrigins.has(this.#target.origin)) {
      if (this.#failureCount >= UNREACHABLE_ATTEMPTS) throw error;
      return Math.min(delayMs, INITIAL_BACKOFF_MS);
    }

    this.#outageStartedAtMs ??= this.#sentAtMs;
    const diagnosis = isServerError ? this.#detector.diagnoseFailure() : "outage";
    if (diagnosis === "request") {
      this.#detector.reset();
      this.#failureCount = 0;
      const message = `This request keeps failing while other requests succeed: ${error.message}`;
      throw new ProviderError(message, { ...error, shouldRetry: false, cause: error });
    }
    if (diagnosis === "isolated" && !error.retryAfterMs) delayMs = Math.min(delayMs, ISOLATED_BACKOFF_MS);
    if (diagnosis === "probe" && (await this.probe()) === "answered") {
      // The outage may have just ended, so the request gets one more attempt.
      this.#detector.recordAnsweredProbe();
      return 0;
    }

    if (!this.#hasNextCandidate) return delayMs;
    const remainingOutageMs = Math.ceil(limits.outageMs - (getMonotonicMs() - this.#outageStartedAtMs));
    if (remainingOutageMs <= 0 || (error.retryAfterMs ?? 0) > remainingOutageMs) throw error;
    return Math.min(delayMs, remainingOutageMs);
  }

  async #acquireLimiterSlot(): Promise<void> {
    const { limiter, clock, signal, limits } = this.#context;
    this.#releaseLimiterSlot(undefined);
    const startedAtMs = getMonotonicMs();
    let wasThrottled = false;
    const onThrottled = ({ error, startedAtMs: throttledAtMs, remainingMs }: Throttle) => {
      const nowMs = getMonotonicMs();
      wasThrottled = true;
      // The outage counts from the first failure of any run, or each run would wait for the whole of `outageMs`.
      const isOutage = getErrorPolicy(error).action === "backoff";
      if (this.#hasNextCandidate && isOutage && nowMs - throttledAtMs >= limits.outageMs) {
        throw new ProviderError(error.message, { ...error, cause: error });
      }
      this.#checkTotalWait(nowMs - startedAtMs + remainingMs, error);
    };
    if (limiter.acquireSlot && signal) {
      this.#reportOutcome = await clock.pauseDuring(limiter.acquireSlot(this.#target.config, signal, onThrottled));
    }
    this.#sentAtMs = getMonotonicMs();
    if (wasThrottled) this.#context.waitedMs += this.#sentAtMs - startedAtMs;
  }

  #releaseLimiterSlot(outcome: CompletionResponse | ProviderError | undefined): void {
    const reportOutcome = this.#reportOutcome;
    if (!reportOutcome) return;
    this.#reportOutcome = undefined;
    if (outcome === undefined) reportOutcome({ status: "abandoned" });
    else if (outcome instanceof ProviderError) reportOutcome({ status: "failed", error: outcome });
    else reportOutcome({ status: "answered", usage: outcome.usage, rateLimit: outcome.rateLimit });
  }

  #checkTotalWait(ms: number, cause: ProviderError): void {
    const { waitedMs, limits } = this.#context;
    if (waitedMs + ms <= limits.maxTotalWaitMs) return;
    const limit = formatDuration(limits.maxTotalWaitMs);
    throw new AgentWaitError(
      `Waiting would take over ${limit} (limits.maxTotalWaitMs). The last failure: ${cause.message}`,
      { cause },
    );
  }
}
