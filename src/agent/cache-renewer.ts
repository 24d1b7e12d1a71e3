import { getMonotonicMs } from "../core/async.ts";
import type { CompletionResponse } from "../core/completion.ts";
import type { CacheEntry } from "../providers/prompt-cache/hint.ts";

/** The part of an entry's lifetime after which it is renewed. */
const RENEWAL_FRACTION = 0.9;
/** A renewal costs 0.1 times the input price, and losing the entry 1.15 times, so a twelfth renewal costs more than it saves. */
const MAX_RENEWAL_COUNT = 11;

type RenewerOptions = {
  /** False once the session has ended, or a budget allows no further request. */
  canSend(): boolean;
  onRenewed(response: CompletionResponse): void;
};

/** Keeps a conversation in the vendor's prompt cache while its session waits for a tool, a slot or a retry. */
export class CacheRenewer {
  readonly #options: RenewerOptions;
  #entry: CacheEntry | undefined;
  #usedAtMs = 0;
  #renewalCount = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #pendingRenewal: { abortController: AbortController; completion: Promise<void> } | undefined;

  constructor(options: RenewerOptions) {
    this.#options = options;
  }

  readonly setEntry = (entry: CacheEntry): void => {
    this.#entry = entry;
    this.#usedAtMs = entry.writtenAtMs;
    this.#renewalCount = 0;
  };

  /** Call when a request has ended. `minWaitMs` is the time until the next one, as far as it is known. */
  schedule(minWaitMs = 0): void {
    this.pause();
    const entry = this.#entry;
    if (!entry) return;
    const intervalMs = entry.ttlMs * RENEWAL_FRACTION;
    const ageMs = getMonotonicMs() - this.#usedAtMs;
    const requiredCount = Math.max(1, Math.ceil((ageMs + minWaitMs - entry.ttlMs) / intervalMs));
    if (this.#renewalCount + requiredCount > MAX_RENEWAL_COUNT) return;
    this.#timer = setTimeout(() => this.#startRenewal(entry), Math.max(0, intervalMs - ageMs)).unref();
  }

  /** Call when a request starts, since it renews the entry itself. */
  pause(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  /** Resolves once no renewal is in flight. */
  async stop(): Promise<void> {
    this.pause();
    this.#entry = undefined;
    this.#pendingRenewal?.abortController.abort();
    await this.#pendingRenewal?.completion;
  }

  #startRenewal(entry: CacheEntry): void {
    // Renewing an entry that has expired would write it again.
    const hasExpired = getMonotonicMs() - this.#usedAtMs >= entry.ttlMs;
    if (hasExpired || this.#pendingRenewal || !this.#options.canSend()) return;
    const abortController = new AbortController();
    this.#pendingRenewal = { abortController, completion: this.#renewEntry(entry, abortController.signal) };
  }

  async #renewEntry(entry: CacheEntry, signal: AbortSignal): Promise<void> {
    const startedAtMs = getMonotonicMs();
    // A failed renewal is not repeated: the vendor may have requested a delay, and only the cache discount is lost.
    const response = await entry.renew(signal).catch(() => undefined);
    this.#pendingRenewal = undefined;
    if (response) this.#options.onRenewed(response);
    if (entry !== this.#entry) return;
    if (!response?.usage?.cachedTokens) {
      this.#entry = undefined;
      return;
    }
    this.#usedAtMs = startedAtMs;
    this.#renewalCount++;
    const isPaused = this.#timer === undefined;
    if (!isPaused) this.schedule();
  }
}
