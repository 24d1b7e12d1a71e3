import { addAbortListener, getMonotonicMs, MAX_TIMER_MS } from "../../core/async.ts";
import type { CompletionResponse, StreamEvent } from "../../core/completion.ts";
import { ConfigurationError } from "../../core/errors.ts";
import type { Message } from "../../core/messages.ts";
import { checkKeys, checkNumber } from "../../core/options.ts";
import type { CallOptions, LLM } from "../llm.ts";
import { Wrapper } from "./wrapper.ts";

export type RateLimitedOptions = {
  /** Calls started per second. May be fractional: `30 / 60` is 30 per minute. */
  rps: number;
  /** Bucket capacity: how many calls may start at once after an idle period. Default 1. */
  burst?: number;
};

type Waiter = { resolve(): void; reject(reason: unknown): void };

/** Timer delay up to this value is compensated, which keeps a high rate exact without a burst after a stall. */
const TIMER_TOLERANCE_MS = 10;

/** A token bucket with a FIFO queue. An aborted call leaves the queue and consumes no token. */
export class RateLimited<Inner extends LLM = LLM> extends Wrapper<Inner> {
  readonly #msPerToken: number;
  readonly #burst: number;
  readonly #queue = new Set<Waiter>();
  #tokenCount: number;
  #refilledAtMs = getMonotonicMs();
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(llm: Inner, options: RateLimitedOptions) {
    super("RateLimited", llm);
    checkKeys("RateLimited", options ?? {}, ["rps", "burst"]);
    const { rps, burst = 1 } = options ?? {};
    if (typeof rps !== "number" || !(rps > 0)) {
      throw new ConfigurationError(`rps must be a number greater than 0, received ${typeof rps} ${rps}`);
    }
    checkNumber("burst", burst, { min: 1, integer: true });
    this.#msPerToken = 1000 / rps;
    this.#burst = rps === Infinity ? Infinity : burst;
    this.#tokenCount = this.#burst;
  }

  async generate(messages: readonly Message[], options?: CallOptions): Promise<CompletionResponse> {
    await this.#acquireToken(options?.signal);
    this.throwIfCancelled(options?.signal);
    return this.inner.generate(messages, options);
  }

  override async *streamEvents(messages: readonly Message[], options?: CallOptions): AsyncIterable<StreamEvent> {
    await this.#acquireToken(options?.signal);
    this.throwIfCancelled(options?.signal);
    yield* this.inner.streamEvents(messages, options);
  }

  /** Also rejects the queued calls. */
  protected override closeInner(): Promise<void> {
    for (const waiter of this.#queue) waiter.reject(this.closeSignal.reason);
    return super.closeInner();
  }

  #acquireToken(signal: AbortSignal | undefined): Promise<void> | undefined {
    this.throwIfCancelled(signal);
    if (this.#queue.size === 0 && this.#tryConsumeToken(0)) return;
    return new Promise((resolve, reject) => {
      const dequeueWaiter = (settle: () => void) => {
        removeAbortListener();
        this.#queue.delete(waiter);
        if (this.#queue.size === 0) clearTimeout(this.#timer);
        settle();
      };
      const waiter: Waiter = {
        resolve: () => dequeueWaiter(resolve),
        reject: (reason) => dequeueWaiter(() => reject(reason)),
      };
      const removeAbortListener = addAbortListener(signal, () => waiter.reject(signal?.reason));
      this.#queue.add(waiter);
      if (this.#queue.size === 1) this.#scheduleRelease();
    });
  }

  #scheduleRelease(): void {
    const waitMs = Math.ceil((1 - this.#tokenCount) * this.#msPerToken);
    this.#timer = setTimeout(() => this.#releaseWaiters(), Math.min(waitMs, MAX_TIMER_MS));
  }

  #releaseWaiters(): void {
    for (const waiter of this.#queue) {
      if (!this.#tryConsumeToken(TIMER_TOLERANCE_MS)) break;
      waiter.resolve();
    }
    if (this.#queue.size > 0) this.#scheduleRelease();
  }

  #tryConsumeToken(toleranceMs: number): boolean {
    if (this.#burst === Infinity) return true;
    const nowMs = getMonotonicMs();
    const refillCount = (nowMs - this.#refilledAtMs) / this.#msPerToken;
    this.#tokenCount = Math.min(this.#tokenCount + refillCount, this.#burst + toleranceMs / this.#msPerToken);
    this.#refilledAtMs = nowMs;
    if (this.#tokenCount < 1) return false;
    this.#tokenCount--;
    return true;
  }
}
