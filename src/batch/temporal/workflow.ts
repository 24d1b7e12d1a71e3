// This runs in Temporal's sandbox, so it is bundled by itself and imports only types from this package.
import { proxyActivities } from "@temporalio/workflow";
import type { ItemResult } from "../result.ts";
import type { Activities, ItemRequest, JobRef } from "./activities.ts";

export type { ItemRequest, ItemResult };

// A run has its own time limits and recovery, and its failure is a result. Only a lost worker causes a retry.
const activities = proxyActivities<Activities>({
  startToCloseTimeout: "30 days",
  heartbeatTimeout: "15 seconds",
  // Bounded, because an item may crash every worker that runs it.
  retry: { maximumAttempts: 25, maximumInterval: "10 seconds" },
});

/** Runs one item on a worker that has `createActivities`. Call it in a workflow, or start it as one. */
export function runItem<Value = unknown>(request: ItemRequest): Promise<ItemResult<Value>> {
  return activities.runItem(request) as Promise<ItemResult<Value>>;
}

/** The workflow that `anyharness batch` starts for each item. */
export function batchItem(jobRef: JobRef): Promise<string> {
  return activities.runJob(jobRef);
}
