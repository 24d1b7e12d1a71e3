/** The maximum `setTimeout` delay, nearly 25 days. Node fires a longer timer immediately. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Reads the monotonic clock. `performance.now()` would load nine modules on first use. */
export function getMonotonicMs(): number {
  const time = process.hrtime();
  return time[0] * 1e3 + time[1] / 1e6;
}

const listenersBySignal = new WeakMap<AbortSignal, Set<() => void>>();

function notifyListeners(this: AbortSignal): void {
  for (const listener of listenersBySignal.get(this) ?? []) listener();
}

/**
 * Calls `listener` when `signal` aborts, and returns the function that removes it. Check `signal.aborted` first.
 * Each signal gets one native listener, so any number of runs can share it without Node's leak warning.
 */
export function addAbortListener(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => {};
  const signalListeners = listenersBySignal.get(signal) ?? new Set();
  if (signalListeners.size === 0) {
    listenersBySignal.set(signal, signalListeners);
    signal.addEventListener("abort", notifyListeners);
  }
  signalListeners.add(listener);
  return () => {
    if (signalListeners.delete(listener) && signalListeners.size === 0)
      signal.removeEventListener("abort", notifyListeners);
  };
}

/** Settles as `work` does, or rejects with the signal's reason without waiting for it. */
export function raceWithAbort<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const rejectOnAbort = () => {
      removeListener();
      reject(signal.reason);
    };
    const removeListener = addAbortListener(signal, rejectOnAbort);
    if (signal.aborted) rejectOnAbort();
    promise.then(resolve, reject).then(removeListener);
  });
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const timerPromise = new Promise((resolve) => {
    timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS));
  });
  await raceWithAbort(timerPromise, signal).finally(() => clearTimeout(timer));
}

/** The exponential backoff after `failureCount` consecutive failures, capped at `maxMs`, with up to 25% jitter. */
export function computeBackoffMs(failureCount: number, initialMs: number, maxMs: number): number {
  return Math.round(Math.min(initialMs * 2 ** Math.min(failureCount - 1, 40), maxMs) * (1 - Math.random() / 4));
}

export type Deferred<T> = { promise: Promise<T>; resolve(value: T): void; reject(reason: unknown): void };

/** `Promise.withResolvers`, which Node 20 lacks. */
export function createDeferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise<T>((resolve, reject) => {
    result.resolve = resolve;
    result.reject = reject;
  });
  return result;
}

export type LinkedController = { signal: AbortSignal; abort(reason?: unknown): void; unlink(): void };

/** A controller that also aborts with any of `signals`, until `unlink` is called. */
export function createLinkedController(...signals: (AbortSignal | undefined)[]): LinkedController {
  const controller = new AbortController();
  const abort = (reason?: unknown) => controller.abort(reason);
  const removeListeners = signals.map((signal) => {
    if (signal?.aborted) abort(signal.reason);
    return addAbortListener(signal, () => abort(signal?.reason));
  });
  function unlink(): void {
    for (const removeListener of removeListeners) removeListener();
  }
  return { signal: controller.signal, abort, unlink };
}

/** Calls a user's `listener` without awaiting it. If it returns a promise that rejects, `onRejection` gets the reason. */
export function callListener<Value>(
  listener: (value: Value) => unknown,
  value: Value,
  onRejection: (reason: unknown) => void,
): void {
  const returnValue = listener(value) as PromiseLike<unknown> | undefined;
  if (typeof returnValue?.then === "function") returnValue.then(undefined, onRejection);
}
