import { onTestFinished, vi } from "vitest";

/** Fakes the timer functions in `toFake` until the test finishes. */
export function useFakeTimers(...toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => vi.useRealTimers());
}

/** Freezes a run's clock. Returns an `onEvent` listener that advances it by the duration of each `waiting` event. */
export function skipWaits() {
  useFakeTimers("setTimeout", "clearTimeout", "hrtime");
  return ({ type, ms: delayMs }) => {
    // The run starts its timer after it has emitted the event.
    if (type === "waiting") setImmediate(() => vi.advanceTimersByTime(delayMs));
  };
}
