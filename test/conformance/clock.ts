// Shortens waits while timers stay real, so that the leak check still sees them and other I/O needs no fake ticks.
import { onTestFinished, vi } from "vitest";

const { setTimeout: realSetTimeout } = globalThis;
const { hrtime: realHrtime } = process;

function stubSetTimeout(implementation) {
  globalThis.setTimeout = implementation;
  onTestFinished(() => {
    globalThis.setTimeout = realSetTimeout;
  });
}

/** Returns a function that advances the monotonic clock by whole seconds, and fires the timers that are then due. */
export function mockClock() {
  let offsetSeconds = 0;
  const getNowMs = () => performance.now() + offsetSeconds * 1000;
  const hrtimeSpy = vi.spyOn(process, "hrtime").mockImplementation(() => {
    const [seconds, nanoseconds] = realHrtime();
    return [seconds + offsetSeconds, nanoseconds];
  });
  Object.assign(hrtimeSpy, { bigint: realHrtime.bigint });
  onTestFinished(() => hrtimeSpy.mockRestore());

  const timerEntries = [];
  stubSetTimeout((callback, delayMs = 0, ...args) => {
    const timer = realSetTimeout(callback, delayMs, ...args);
    timerEntries.push({ timer, dueAtMs: getNowMs() + delayMs, runCallback: () => callback(...args) });
    return timer;
  });

  return function advanceClock(seconds) {
    offsetSeconds += seconds;
    for (const { timer, dueAtMs, runCallback } of [...timerEntries]) {
      if (timer._destroyed || dueAtMs > getNowMs()) continue;
      clearTimeout(timer);
      runCallback();
    }
  };
}

/** Divides the delay of each `setTimeout` by `factor` until the test finishes. */
export function accelerateTimers(factor) {
  stubSetTimeout((callback, delayMs = 0, ...args) => realSetTimeout(callback, delayMs / factor, ...args));
}
