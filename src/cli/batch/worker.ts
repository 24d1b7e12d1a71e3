import { limitHeapGrowth } from "../../batch/heap-growth.ts";
import { captureStrayErrors } from "../../batch/stray-errors.ts";
import { resolveTemporalTarget } from "../../batch/temporal/target.ts";
import { serveTaskQueue } from "../../batch/temporal/worker.ts";
import { configureLogging } from "../../run/logging.ts";
import { exitWithFailure } from "../failure.ts";
import { openStore } from "../store.ts";
import { printStderr } from "../terminal.ts";
import { loadTask } from "./task-module.ts";

type Flags = { temporal: string; concurrency: number; store?: string; verbose?: boolean };

export async function runWorker(taskFile: string, flags: Flags, signal: AbortSignal): Promise<void> {
  const { temporal, concurrency, verbose } = flags;
  configureLogging({ stream: process.stderr, level: verbose ? "info" : "warning" });
  const task = await loadTask(taskFile, signal);
  captureStrayErrors(exitWithFailure);
  limitHeapGrowth(concurrency);
  const target = resolveTemporalTarget(taskFile, temporal);
  const onReady = () => printStderr(`Serving ${taskFile}, ${concurrency} at a time, on the queue ${target.taskQueue}`);
  const store = await openStore(flags.store);
  await serveTaskQueue(task, { target, concurrency, store, signal, onReady });
}
