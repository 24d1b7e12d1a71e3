import type { Attempt } from "./attempt.ts";

/** Cancels or pauses one model call, whether it is queued, in a request, or in a backoff. */
export class CallController {
  #attempt: Attempt | undefined;
  #waitRejecters: ((reason: unknown) => void)[] | undefined;
  #cancellation: { reason: unknown } | undefined;

  cancel(reason: unknown): void {
    if (this.#cancellation) return;
    this.#cancellation = { reason };
    this.#attempt?.cancel(reason);
    for (const reject of this.#waitRejecters ?? []) reject(reason);
  }

  pause(): void {
    this.#attempt?.exchange.pause();
  }

  resume(): void {
    this.#attempt?.exchange.resume();
  }

  throwIfCancelled(): void {
    if (this.#cancellation) throw this.#cancellation.reason;
  }

  /** Makes `attempt` the target of `cancel`, `pause` and `resume`. Throws if the call is already cancelled. */
  attachAttempt(attempt: Attempt): void {
    this.throwIfCancelled();
    this.#attempt = attempt;
  }

  /** The obsolete tables of a `Set` retain a deleted controller until a full GC, and it must not retain its request. */
  detachAttempt(): void {
    this.#attempt = undefined;
  }

  /** Settles like `promise`, or rejects as soon as the call is cancelled. */
  waitFor<T>(promise: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#waitRejecters ??= [];
      this.#waitRejecters.push(reject);
      promise.then(resolve, reject);
      this.throwIfCancelled();
    });
  }

  async sleep(delayMs: number): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const timerPromise = new Promise((resolve) => {
      timer = setTimeout(resolve, delayMs);
    });
    await this.waitFor(timerPromise).finally(() => clearTimeout(timer));
  }
}
