// Discrete-event simulation of runs against a rate-limited vendor. The tests and `npm run bench:batch` share it.
import { createRandom } from "../../bench/lib/data.mjs";
import { Pacer } from "../../src/batch/rate-limit/pacer.ts";
import { ProviderError } from "../../src/core/errors.ts";

export class VirtualClock {
  #nowMs = 0;
  /** Sorted by due time, latest first. */
  timers = [];

  getTimeMs = () => this.#nowMs;
  sleep = (delayMs) => new Promise((resolve) => this.setTimer(resolve, delayMs));

  setTimer(callback, delayMs) {
    const timer = { callback, dueAtMs: this.#nowMs + delayMs };
    this.timers.splice(this.timers.findLastIndex(({ dueAtMs }) => dueAtMs > timer.dueAtMs) + 1, 0, timer);
    return () => {
      const index = this.timers.lastIndexOf(timer);
      if (index >= 0) this.timers.splice(index, 1);
    };
  }

  async advance(durationMs) {
    const endMs = this.#nowMs + durationMs;
    while (true) {
      // Drains the promise continuations that the previous timer started.
      for (let tick = 0; tick < 6; tick++) await undefined;
      if (!(this.timers.at(-1)?.dueAtMs <= endMs)) break;
      const { callback, dueAtMs } = this.timers.pop();
      this.#nowMs = dueAtMs;
      callback();
    }
    this.#nowMs = endMs;
  }
}

// A vendor maps the time of a request to `{ delayMs, bucket }`. A `delayMs` of 0 accepts the request.

export function createTokenBucket(perSecond, limit) {
  let tokenCount = limit;
  let updatedAtMs = 0;
  return (nowMs) => {
    const rate = (typeof perSecond === "function" ? perSecond(nowMs) : perSecond) / 1000;
    tokenCount = Math.min(limit, tokenCount + (nowMs - updatedAtMs) * rate);
    updatedAtMs = nowMs;
    const delayMs = tokenCount < 1 ? (1 - tokenCount) / rate : 0;
    if (delayMs === 0) tokenCount--;
    return { delayMs, bucket: { limit, remaining: Math.floor(tokenCount), resetMs: (limit - tokenCount) / rate } };
  };
}

export function createFixedWindow(limit, windowMs) {
  let windowIndex = 0;
  let requestCount = 0;
  return (nowMs) => {
    if (Math.floor(nowMs / windowMs) !== windowIndex) requestCount = 0;
    windowIndex = Math.floor(nowMs / windowMs);
    const resetMs = windowMs - (nowMs % windowMs);
    const remainingCount = limit - ++requestCount;
    return {
      delayMs: remainingCount < 0 ? resetMs : 0,
      bucket: { limit, remaining: Math.max(remainingCount, 0), resetMs },
    };
  };
}

export function createSlidingWindow(limit, windowMs) {
  const times = [];
  return (nowMs) => {
    while (times[0] <= nowMs - windowMs) times.shift();
    const delayMs = times.length >= limit ? times[0] + windowMs - nowMs : 0;
    if (delayMs === 0) times.push(nowMs);
    return { delayMs, bucket: { limit, remaining: limit - times.length, resetMs: times.at(-1) + windowMs - nowMs } };
  };
}

/** Rejects `ratio` of the requests at any rate, and passes the others to `vendor`. */
export function addRandomRejections(ratio, vendor = () => ({ delayMs: 0 }), seed = 5) {
  const random = createRandom(seed);
  return (nowMs) => (random() < ratio ? { delayMs: 1000 } : vendor(nowMs));
}

const RETRY_AFTER_FORMATS = { exact: Math.ceil, seconds: (ms) => Math.ceil(ms / 1000) * 1000, none: () => undefined };
/** The backoff of a single run after a 429 without `Retry-After`. */
const INITIAL_BACKOFF_MS = 100;

/** Runs `runCount` request loops for `seconds`. With `pacerCount: 0` they are plain loops that share nothing. */
export async function runSimulation({
  vendor,
  retryAfter,
  seconds,
  headers = "none",
  runCount = 200,
  pacerCount = 1,
  responseMs = 300,
  rejectionMs = 20,
  idleMs = 0,
}) {
  const clock = new VirtualClock();
  const random = createRandom(1);
  const pacers = Array.from({ length: pacerCount }, () => new Pacer(clock));
  const usage = { promptTokens: 900, completionTokens: 100, totalTokens: 1000, cachedTokens: 0 };
  const { signal } = new AbortController();
  let acceptedCount = 0;
  let rejectedCount = 0;

  function toRateLimit(bucket) {
    if (!bucket || headers === "none") return undefined;
    if (headers === "requests") return { requests: bucket };
    return { tokens: { ...bucket, limit: bucket.limit * 1000, remaining: bucket.remaining * 1000 } };
  }
  async function runLoop(pacer) {
    const run = { failureCount: 0 };
    let failureCount = 0;
    while (true) {
      const releaseSlot = await pacer?.acquireSlot(run, signal, () => {});
      const { delayMs, bucket } = vendor(clock.getTimeMs());
      const rateLimit = toRateLimit(bucket);
      if (delayMs === 0) {
        acceptedCount++;
        failureCount = 0;
        await clock.sleep(responseMs * (0.5 + random()));
        releaseSlot?.({ status: "answered", usage, rateLimit });
        continue;
      }
      rejectedCount++;
      await clock.sleep(rejectionMs * (0.75 + random() / 2));
      const retryAfterMs = RETRY_AFTER_FORMATS[retryAfter](delayMs);
      releaseSlot?.({
        status: "failed",
        error: new ProviderError("429", { kind: "rate_limit", retryAfterMs, rateLimit }),
      });
      await clock.sleep(retryAfterMs ?? INITIAL_BACKOFF_MS * 2 ** failureCount++ * (1 - random() / 4));
    }
  }

  if (idleMs > 0) {
    const releaseSlot = await pacers[0].acquireSlot({ failureCount: 0 }, signal, () => {});
    releaseSlot({ status: "answered" });
    await clock.advance(idleMs);
  }
  for (let index = 0; index < runCount; index++) runLoop(pacers[index % pacerCount]);
  await clock.advance(seconds * 1000 - 1);
  return { perSecond: acceptedCount / seconds, rejectedRatio: rejectedCount / (acceptedCount + rejectedCount) };
}

const SLOW_RESPONSES = { responseMs: 5000, rejectionMs: 200 };
/** Probes into an exhausted per-minute window are many relative to its few accepted requests. */
const PER_MINUTE_OPTIONS = { ...SLOW_RESPONSES, maxRejectedRatio: 0.35 };

/** Each entry is a name, the requests per second that the vendor allows, and a factory of `runSimulation` options. */
export const FIXED_LIMITS = [
  ["token bucket", 20, () => ({ vendor: createTokenBucket(20, 20), seconds: 120 })],
  ["token bucket, burst of 2", 20, () => ({ vendor: createTokenBucket(20, 2), seconds: 120 })],
  [
    "token bucket, burst of a minute",
    5 + 1 / 3,
    () => ({ vendor: createTokenBucket(5, 300), seconds: 900, ...SLOW_RESPONSES }),
  ],
  ["token bucket, 3 shards", 30, () => ({ vendor: createTokenBucket(30, 30), seconds: 120, pacerCount: 3 })],
  ["token bucket, after an idle hour", 20, () => ({ vendor: createTokenBucket(20, 20), seconds: 120, idleMs: 3.6e6 })],
  ["fixed window of a second", 50, () => ({ vendor: createFixedWindow(50, 1000), seconds: 60 })],
  [
    "fixed window of a minute",
    5,
    () => ({ vendor: createFixedWindow(300, 60_000), seconds: 900, ...PER_MINUTE_OPTIONS }),
  ],
  [
    "sliding window of a minute",
    5,
    () => ({ vendor: createSlidingWindow(300, 60_000), seconds: 900, ...PER_MINUTE_OPTIONS }),
  ],
  [
    "fixed window of 10 a minute",
    1 / 6,
    () => ({ vendor: createFixedWindow(10, 60_000), seconds: 3600, ...PER_MINUTE_OPTIONS }),
  ],
  ["falling limit", 9.5, () => ({ vendor: createTokenBucket((ms) => (ms < 30_000 ? 50 : 5), 10), seconds: 300 })],
  ["rising limit", 38.75, () => ({ vendor: createTokenBucket((ms) => (ms < 90_000 ? 5 : 50), 10), seconds: 360 })],
];

export const MIXED_LIMITS = [0.1, 0.25].map((ratio) => [
  `token bucket and ${ratio * 100}% random 429s`,
  20,
  () => ({ vendor: addRandomRejections(ratio, createTokenBucket(20, 20)), seconds: 200, randomRatio: ratio }),
]);

/** Each entry is a name and a factory of `runSimulation` options. Plain loops give the rate that the vendor allows. */
export const RANDOM_REJECTIONS = [
  [0.03, { runCount: 30, seconds: 100 }],
  [0.1, { runCount: 30, seconds: 100 }],
  [0.25, { runCount: 32, seconds: 40, responseMs: 1000 }],
  [0.4, { runCount: 30, seconds: 200 }],
  [0.1, { runCount: 8, seconds: 1200, ...SLOW_RESPONSES }],
  [0.1, { runCount: 200, seconds: 200, ...SLOW_RESPONSES }],
].map(([ratio, options]) => [
  `${ratio * 100}% random 429s, ${options.runCount} runs`,
  (seed) => ({ vendor: addRandomRejections(ratio, undefined, seed), ...options }),
]);
