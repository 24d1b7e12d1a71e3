import { expect, test } from "vitest";
import { runChaosBatch } from "../../bench/batch/chaos.mjs";
import { runRateLimitedBatch } from "../../bench/batch/fixed-rate.mjs";
import { createTempDirectory } from "../support/files.ts";

test.concurrent("faults, an outage, a revoked key and five kills add at most 3% to the answered requests", {
  timeout: 240_000,
}, async () => {
  const { extraRequestRatio, killCount } = await runChaosBatch(createTempDirectory(), {
    count: 50,
    concurrency: 3,
    outageMs: 300,
    maxBackoffMs: 20,
    maxStallCount: 2,
    seed: 1,
  });
  expect(killCount).toBe(5);
  expect(extraRequestRatio).toBeLessThanOrEqual(0.03);
});

test.concurrent("with excess concurrency and no rate-limit headers, under a fifth of the requests are rejected", {
  timeout: 240_000,
}, async () => {
  const limit = { count: 100, turns: 3, concurrency: 100, perSecond: 50, burst: 10 };
  const { answered, rejectedRatio } = await runRateLimitedBatch(createTempDirectory(), limit);
  expect(answered).toBe(300);
  expect(rejectedRatio).toBeLessThan(0.2);
});
