import { setTimeout as sleep } from "node:timers/promises";
import { configureLogging } from "anyharness";
import { test } from "vitest";
import { runJob } from "../../bench/bill/clients/anyharness.mjs";
import { CLIENTS, JOBS, shrinkJob } from "../../bench/bill/jobs.mjs";
import { computeMinimum } from "../../bench/bill/minimum.mjs";
import { PromptCache } from "../../bench/bill/prompt-cache.mjs";
import { startServer } from "../../bench/bill/server.mjs";
import { Vendor } from "../../bench/bill/vendor.mjs";
import { ANSWER } from "../../bench/bill/workload.mjs";

configureLogging({ level: "silent" });

const CLOCK = { getTimeMs: () => performance.now(), sleepRealTime: (delayMs) => sleep(delayMs / 10) };

test.concurrent.for([
  ["turns", "Agent", 1.03],
  ["turns", "llm", 1.03],
  ["batch", "native", 1.05],
  ["batch-openai", "native", 1.05],
  ["extraction", "native", 1.05],
  ["single-call", "Agent", 1.01],
  ["flex", "native", 0.53],
])(
  "the bill of the job %s through %s is at most %d times the minimum",
  async ([jobName, clientName, maxRatio], { expect, onTestFinished }) => {
    const job = shrinkJob(JOBS[jobName]);
    const vendor = new Vendor(job);
    const { url, close } = await startServer(job, vendor, CLOCK);
    onTestFinished(close);
    const answers = await runJob(job, { ...CLIENTS[clientName].options, url });
    expect(answers.filter((answer) => answer.endsWith(ANSWER))).toHaveLength(job.itemCount);
    expect(vendor.bill / computeMinimum(job)).toBeGreaterThanOrEqual(job.tier ? 0.5 : 1);
    expect(vendor.bill / computeMinimum(job)).toBeLessThanOrEqual(maxRatio);
  },
);

test("the simulated cache charges writes, concurrent writes, reads, renewal by a read, and expiry", ({ expect }) => {
  const cache = new PromptCache();
  const blocks = [{ key: "a", text: "x".repeat(8000), ttl: "5m" }];
  const chargeAtMinute = (minute) => cache.chargeRequest("model", blocks, minute * 60_000);
  const firstCharge = chargeAtMinute(0);
  const concurrentCharge = chargeAtMinute(0);
  firstCharge.publishEntries();
  const charges = [firstCharge, concurrentCharge, ...[4, 8, 14].map(chargeAtMinute)];
  expect(charges.map(({ inputCost }) => inputCost)).toEqual([2500, 2500, 200, 200, 2500]);
});
