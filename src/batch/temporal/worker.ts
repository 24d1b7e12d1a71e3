import { addAbortListener } from "../../core/async.ts";
import type { JournalStore } from "../../journal/store.ts";
import type { BatchTask } from "../options.ts";
import { createActivities, workflowsPath } from "./activities.ts";
import { importTemporal } from "./sdk.ts";
import { type TemporalTarget, wrapTemporalError } from "./target.ts";

export type WorkerOptions = {
  target: TemporalTarget;
  concurrency: number;
  store?: JournalStore;
  signal: AbortSignal;
  onReady(): void;
};

/** Runs items until `signal` aborts, when running items move to another worker. Installs the process's Temporal runtime. */
export async function serveTaskQueue<Item>(
  task: BatchTask<Item>,
  { target, concurrency, store, signal, onReady }: WorkerOptions,
): Promise<void> {
  const { DefaultLogger, NativeConnection, Runtime, Worker } = await importTemporal(() => import("@temporalio/worker"));
  const { address, apiKey, namespace, taskQueue } = target;
  Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
  const connection = await wrapTemporalError(target, NativeConnection.connect({ address, apiKey }), signal);
  const workerPromise = Worker.create({
    connection,
    namespace,
    taskQueue,
    workflowsPath: workflowsPath(),
    activities: createActivities(task, { store }),
    maxConcurrentActivityTaskExecutions: concurrency,
    maxHeartbeatThrottleInterval: "1 second",
    // A cached workflow is tied to its worker, and would wait for one that has died. These workflows are trivial to replay.
    maxCachedWorkflows: 0,
  });
  const worker = await wrapTemporalError(target, workerPromise, signal);
  const runPromise = worker.run();
  const removeListener = addAbortListener(signal, () => worker.shutdown());
  onReady();
  await wrapTemporalError(target, runPromise).finally(removeListener);
  await connection.close();
}
