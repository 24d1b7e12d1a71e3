import { getMonotonicMs, MAX_TIMER_MS } from "../core/async.ts";

/** Measures a run's working time, which excludes waits, and calls `onExpiry` when it reaches `limitMs`. */
export class WorkClock {
  readonly #limitMs: number;
  readonly #onExpiry: () => void;
  /** A sub-agent's waits are not working time for its ancestors either. */
  readonly #parent: WorkClock | undefined;
  #workedMs: number;
  #resumedAtMs = 0;
  /** The clock runs while this is 0. */
  #pauseCount = 1;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** Starts at once. A `limitMs` of 0 means no limit. */
  constructor(limitMs: number, workedMs: number, onExpiry: () => void, parent?: WorkClock) {
    this.#limitMs = limitMs || Infinity;
    this.#workedMs = workedMs;
    this.#onExpiry = onExpiry;
    this.#parent = parent;
    this.#resume();
  }

  get workedMs(): number {
    return this.#workedMs + (this.#pauseCount === 0 ? getMonotonicMs() - this.#resumedAtMs : 0);
  }

  /** Subtracts `ms` that turned out not to be working time. */
  subtractTime(ms: number): void {
    this.#pause();
    this.#workedMs = Math.max(this.#workedMs - ms, 0);
    this.#resume();
    this.#parent?.subtractTime(ms);
  }

  async pauseDuring<T>(promise: Promise<T>): Promise<T> {
    this.#pause();
    try {
      return await (this.#parent ? this.#parent.pauseDuring(promise) : promise);
    } finally {
      this.#resume();
    }
  }

  stop(): void {
    this.#pause();
  }

  #pause(): void {
    this.#workedMs = this.workedMs;
    this.#pauseCount++;
    clearTimeout(this.#timer);
  }

  #resume(): void {
    if (--this.#pauseCount > 0) return;
    this.#resumedAtMs = getMonotonicMs();
    const remainingMs = Math.max(this.#limitMs - this.#workedMs, 0);
    if (remainingMs < MAX_TIMER_MS) this.#timer = setTimeout(this.#onExpiry, remainingMs);
  }
}
