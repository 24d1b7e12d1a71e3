import { describe, expect, test } from "vitest";
import { Pacer } from "../../src/batch/rate-limit/pacer.ts";
import { ProviderError } from "../../src/core/errors.ts";
import {
  addRandomRejections,
  createTokenBucket,
  FIXED_LIMITS,
  MIXED_LIMITS,
  RANDOM_REJECTIONS,
  runSimulation,
  VirtualClock,
} from "./simulation.ts";

// These tests run on a virtual clock. chaos.test.ts uses a real server and real time.

const HOUR_MS = 3_600_000;
const { signal } = new AbortController();

describe.each(["exact", "seconds", "none"])("with Retry-After format %s", (retryAfter) => {
  describe.each(["none", "requests", "tokens"])("and rate-limit headers: %s", (headers) => {
    test.each([...FIXED_LIMITS, ...MIXED_LIMITS])(
      "reaches 90 percent of: %s",
      async (_, allowedPerSecond, createOptions) => {
        const options = createOptions();
        const { perSecond, rejectedRatio } = await runSimulation({ ...options, retryAfter, headers });
        expect(perSecond).toBeGreaterThan(allowedPerSecond * 0.9);
        // Without headers, the load of other shards cannot be distinguished from random 429s.
        if (options.pacerCount > 1 && headers === "none") return;
        expect(rejectedRatio - (options.randomRatio ?? 0)).toBeLessThan(options.maxRejectedRatio ?? 0.2);
      },
    );
  });
});

describe.each(["exact", "none"])("with Retry-After format %s", (retryAfter) => {
  test.each(RANDOM_REJECTIONS)("reaches 90 percent of plain loops under %s", async (_, createOptions) => {
    const pacedResult = await runSimulation({ ...createOptions(1), retryAfter });
    const plainResult = await runSimulation({ ...createOptions(1), retryAfter, pacerCount: 0 });
    expect(pacedResult.perSecond).toBeGreaterThan(plainResult.perSecond * 0.9);
  });

  // With these seeds, the first rejections are close together and look like a limit.
  test.each([7, 19, 23, 34])("a short batch recovers from early random 429s, seed %i", async (seed) => {
    const options = { runCount: 32, seconds: 40, responseMs: 1000, rejectionMs: 5, retryAfter };
    const pacedResult = await runSimulation({ ...options, vendor: addRandomRejections(0.25, undefined, seed) });
    const plainResult = await runSimulation({
      ...options,
      vendor: addRandomRejections(0.25, undefined, seed),
      pacerCount: 0,
    });
    expect(pacedResult.perSecond).toBeGreaterThan(plainResult.perSecond * 0.9);
  });
});

test.each(["requests", "tokens"])("%s headers prevent the 429s of a token bucket", async (headers) => {
  const { rejectedRatio } = await runSimulation({
    vendor: createTokenBucket(20, 20),
    retryAfter: "none",
    seconds: 60,
    headers,
  });
  expect(rejectedRatio).toBeLessThan(0.01);
});

test("obeys a fixed limit that follows a period of random 429s", async () => {
  const randomVendor = addRandomRejections(0.1);
  const limitedVendor = createTokenBucket(20, 20);
  const counts = { accepted: 0, rejected: 0 };
  function vendor(nowMs) {
    if (nowMs < 120_000) return randomVendor(nowMs);
    const response = limitedVendor(nowMs);
    counts[response.delayMs ? "rejected" : "accepted"]++;
    return response;
  }
  await runSimulation({ vendor, retryAfter: "seconds", seconds: 300, runCount: 30 });
  expect(counts.accepted).toBeGreaterThan(180 * 20 * 0.9);
  expect(counts.rejected / (counts.accepted + counts.rejected)).toBeLessThan(0.15);
});

describe.each(["seconds", "none"])("with Retry-After format %s", (retryAfter) => {
  test.each([
    [0, 1],
    [0, 600],
    [0.1, 60],
    [60, 600],
  ])("recovers after every request was rejected from second %d for %d s", async (startSecond, durationSeconds) => {
    const endMs = (startSecond + durationSeconds) * 1000;
    const limitedVendor = createTokenBucket(20, 20);
    const counts = { blocked: 0, recovered: 0 };
    function vendor(nowMs) {
      if (nowMs >= startSecond * 1000 && nowMs < endMs) {
        counts.blocked++;
        return { delayMs: endMs - nowMs };
      }
      const response = limitedVendor(nowMs);
      if (nowMs > endMs + 60_000 && response.delayMs === 0) counts.recovered++;
      return response;
    }
    await runSimulation({ vendor, retryAfter, seconds: endMs / 1000 + 120 });
    expect(counts.blocked).toBeLessThan(150);
    expect(counts.recovered).toBeGreaterThan(60 * 20 * 0.9);
  });
});

/** Resends one request until `shouldFail()` is false, and returns the time of the response. */
async function retryUntilAnswered(pacer, clock, shouldFail) {
  const run = { failureCount: 0 };
  while (true) {
    const releaseSlot = await pacer.acquireSlot(run, signal, () => {});
    const hasFailed = shouldFail();
    await clock.sleep(10);
    if (!hasFailed) {
      releaseSlot({ status: "answered" });
      return clock.getTimeMs();
    }
    releaseSlot({ status: "failed", error: new ProviderError("500", { kind: "server" }) });
    await clock.sleep(500);
  }
}

test.each([
  [8, 170],
  [1000, 950],
])("%i runs send under %i requests in an outage of an hour, then slow-start", async (runCount, maxRequestCount) => {
  const clock = new VirtualClock();
  const pacer = new Pacer(clock);
  let failureCount = 0;
  const shouldFail = () => clock.getTimeMs() < HOUR_MS && ++failureCount > 0;
  const runs = Array.from({ length: runCount }, () => retryUntilAnswered(pacer, clock, shouldFail));
  await clock.advance(HOUR_MS + 35_000);

  const responseTimes = await Promise.all(runs);
  expect(failureCount).toBeLessThan(maxRequestCount);
  expect(responseTimes.filter((timeMs) => timeMs < Math.min(...responseTimes) + 250).length).toBeLessThan(15);
  expect(clock.timers).toEqual([]);
});

test.each([3, 50])("%i runs that always get a 5xx do not delay later runs", async (failingCount) => {
  const clock = new VirtualClock();
  const pacer = new Pacer(clock);
  for (let index = 0; index < failingCount; index++) retryUntilAnswered(pacer, clock, () => true);
  await clock.advance(60_000);

  for (let index = 0; index < 5; index++) {
    const startedAtMs = clock.getTimeMs();
    const response = retryUntilAnswered(pacer, clock, () => false);
    await clock.advance(5000);
    expect((await response) - startedAtMs).toBeLessThan(50);
  }
});

test("an open circuit lets one run reach its probe without backoff, and the response closes it", async () => {
  const clock = new VirtualClock();
  const pacer = new Pacer(clock);
  let attemptCount = 0;
  const probeResponse = retryUntilAnswered(pacer, clock, () => ++attemptCount <= 5);
  let otherAttemptCount = 0;
  for (let index = 0; index < 20; index++) retryUntilAnswered(pacer, clock, () => ++otherAttemptCount > 0);
  await clock.advance(10_000);
  expect(attemptCount).toBe(6);
  expect(await probeResponse).toBeLessThan(4000);
  expect(otherAttemptCount).toBeGreaterThan(100);
});

test("aborting the last waiter cancels the timer", async () => {
  const clock = new VirtualClock();
  const pacer = new Pacer(clock);
  const abortController = new AbortController();
  const acquireSlot = () => pacer.acquireSlot({ failureCount: 0 }, abortController.signal, () => {});
  const releaseSlot = await acquireSlot();
  releaseSlot({ status: "failed", error: new ProviderError("429", { kind: "rate_limit", retryAfterMs: HOUR_MS }) });
  const pendingSlot = acquireSlot();
  await clock.advance(60_000);
  expect(clock.timers).toHaveLength(1);
  abortController.abort(new Error("stop"));
  await expect(pendingSlot).rejects.toThrow("stop");
  expect(clock.timers).toEqual([]);
});
