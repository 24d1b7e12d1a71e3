import { addAbortListener, MAX_TIMER_MS } from "../core/async.ts";
import { formatDuration } from "../core/text.ts";
import type { AnyTool } from "./tool.ts";

export const DEFAULT_TIMEOUT_MS = 30 * 60_000;

/** The time limit of one call. Its signal and timer are created on demand, since most calls need neither. */
export class CallTimeout {
  readonly #toolName: string;
  readonly #timeoutMs: number;
  readonly #runSignal: AbortSignal | undefined;
  #controller: AbortController | undefined;
  #signal: AbortSignal | undefined;

  constructor({ name, timeoutMs, resumable }: AnyTool, runSignal: AbortSignal | undefined) {
    this.#toolName = name;
    // A resumable tool runs sub-agents, which can wait for hours on a rate limit.
    this.#timeoutMs = timeoutMs ?? (resumable ? Infinity : DEFAULT_TIMEOUT_MS);
    this.#runSignal = runSignal;
  }

  /** Aborts with the run or at the timeout. */
  get signal(): AbortSignal {
    if (this.#runSignal && this.#timeoutMs > MAX_TIMER_MS) return this.#runSignal;
    this.#controller ??= new AbortController();
    const ownSignal = this.#controller.signal;
    this.#signal ??= this.#runSignal ? AbortSignal.any([this.#runSignal, ownSignal]) : ownSignal;
    return this.#signal;
  }

  /** Returns a promise that settles as `returnValue` does, or rejects at the timeout. */
  limitDuration(returnValue: unknown): unknown {
    const isThenable = typeof (returnValue as PromiseLike<unknown> | undefined)?.then === "function";
    if (!isThenable || this.#timeoutMs > MAX_TIMER_MS || this.#runSignal?.aborted) return returnValue;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        clearTimer();
        const error = this.#createTimeoutError();
        reject(error);
        this.#controller ??= new AbortController();
        this.#controller.abort(error);
      }, this.#timeoutMs);
      const clearTimer = () => {
        clearTimeout(timer);
        removeAbortListener();
      };
      // After an abort, the timer of a handler that never settles would keep the process alive.
      const removeAbortListener = addAbortListener(this.#runSignal, clearTimer);
      Promise.resolve(returnValue).then(resolve, reject).then(clearTimer);
    });
  }

  #createTimeoutError(): DOMException {
    const message =
      `${this.#toolName} timed out after ${formatDuration(this.#timeoutMs)} (timeoutMs). ` +
      "The call may have taken effect, so check before repeating it.";
    return new DOMException(message, "TimeoutError");
  }
}
