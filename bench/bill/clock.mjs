// A clock that can jump forward. Timers and time sources otherwise run in real time.

/** Shorter timers are never fired early: they expire in real time soon enough. */
const MIN_TRACKED_DELAY_MS = 1000;

/** Replaces the global timers and time sources. Call it before any client is imported. */
export function installClock() {
  const { setTimeout: setRealTimeout, clearTimeout: clearRealTimeout } = globalThis;
  const getRealDateMs = Date.now;
  const getRealMs = performance.now.bind(performance);
  const pendingTimers = new Map();
  let offsetMs = 0;
  const getTimeMs = () => getRealMs() + offsetMs;

  Date.now = () => getRealDateMs() + offsetMs;
  performance.now = getTimeMs;
  const getHighResolutionTime = () => [Math.floor(getTimeMs() / 1000), Math.floor((getTimeMs() % 1000) * 1e6)];
  process.hrtime = Object.assign(getHighResolutionTime, { bigint: () => BigInt(Math.floor(getTimeMs() * 1e6)) });
  globalThis.clearTimeout = (timer) => {
    pendingTimers.delete(timer);
    clearRealTimeout(timer);
  };
  globalThis.setTimeout = (callback, delayMs, ...args) => {
    const fireTimer = () => {
      clearTimeout(timer);
      callback(...args);
    };
    const timer = delayMs >= MIN_TRACKED_DELAY_MS ? setRealTimeout(fireTimer, delayMs) : undefined;
    if (!timer) return setRealTimeout(callback, delayMs, ...args);
    pendingTimers.set(timer, { dueAtMs: getTimeMs() + delayMs, fireTimer });
    return timer;
  };

  return {
    getTimeMs,
    sleepRealTime: (delayMs) => new Promise((resolve) => setRealTimeout(resolve, delayMs)),
    /** Returns true if a timer fired. */
    advanceTime(durationMs) {
      offsetMs += durationMs;
      const dueTimers = [...pendingTimers.values()].filter(({ dueAtMs }) => dueAtMs <= getTimeMs());
      for (const { fireTimer } of dueTimers) fireTimer();
      return dueTimers.length > 0;
    },
  };
}
