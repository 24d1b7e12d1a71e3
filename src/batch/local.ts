import { executeBatch } from "./execute-batch.ts";
import type { BatchOptions, BatchSummary } from "./options.ts";
import { SharedLimiter } from "./rate-limit/shared-limiter.ts";
import { runJob } from "./run-job.ts";
import { applyOverrides } from "./task-options.ts";

/** Runs a batch with all its runs in this process. */
export function runLocally<Item>(options: BatchOptions<Item>): Promise<BatchSummary> {
  const limiter = new SharedLimiter();
  const task = options?.tier === "flex" ? applyOverrides(options.task, { tier: "flex" }) : options?.task;
  return executeBatch(options, {
    runJob: (job, observer, signal) => runJob(job, { task, limiter, observer, signal, tier: options.tier }),
    getDisabledErrors: () => limiter.getDisabledErrors(),
  });
}
