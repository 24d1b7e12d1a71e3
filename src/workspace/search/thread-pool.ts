// The pool of search threads, which all runs in the process share.
import { Worker } from "node:worker_threads";
import { createDeferred, type Deferred, raceWithAbort } from "../../core/async.ts";
import workerCode from "./worker-code.ts";

/** Searches share two threads. One that exceeds `SLOW_AFTER_MS` keeps its thread and stops counting against the two. */
const MAX_FAST_SEARCHES = 2;
const SLOW_AFTER_MS = 250;
const MAX_THREADS = 16;
const IDLE_TIMEOUT_MS = 1000;

/** A thread that is still running its job is terminated on release. */
type ThreadLease = { thread: Worker; releaseThread(requestState: { isRunning: boolean }): Promise<void> };

const requests = new Map<Deferred<void>, "queued" | "fast" | "slow">();
const idleTimers = new Map<Worker, NodeJS.Timeout>();

export async function acquireThread(signal: AbortSignal): Promise<ThreadLease> {
  const request = createDeferred();
  const removeRequest = () => {
    requests.delete(request);
    dispatchRequests();
  };
  requests.set(request, "queued");
  dispatchRequests();

  let thread: Worker;
  try {
    await raceWithAbort(request.promise, signal);
    thread = takeIdleThread() ?? startThread();
  } catch (error) {
    removeRequest();
    throw error;
  }
  const slowTimer = setTimeout(() => {
    requests.set(request, "slow");
    dispatchRequests();
  }, SLOW_AFTER_MS);
  return {
    thread,
    async releaseThread({ isRunning }) {
      clearTimeout(slowTimer);
      if (isRunning) await thread.terminate();
      else addIdleThread(thread);
      removeRequest();
    },
  };
}

/** Requests start in insertion order, so every started request precedes every queued one. */
function dispatchRequests(): void {
  let startedCount = 0;
  let fastCount = 0;
  for (const [request, requestState] of requests) {
    if (fastCount === MAX_FAST_SEARCHES || startedCount === MAX_THREADS) return;
    startedCount++;
    if (requestState !== "slow") fastCount++;
    if (requestState === "queued") {
      requests.set(request, "fast");
      request.resolve();
    }
  }
}

function startThread(): Worker {
  // The application's loaders and preloads must not run in the thread. The lease holder reports a thread's error.
  const thread = new Worker(workerCode, { eval: true, execArgv: [], env: {} });
  return thread.on("error", () => removeIdleThread(thread));
}

/** Takes the most recently used thread, so that surplus threads reach their idle timeout. */
function takeIdleThread(): Worker | undefined {
  const thread = [...idleTimers.keys()].at(-1);
  if (thread) removeIdleThread(thread).ref();
  return thread;
}

function addIdleThread(thread: Worker): void {
  thread.unref();
  idleTimers.set(thread, setTimeout(() => removeIdleThread(thread).terminate(), IDLE_TIMEOUT_MS).unref());
}

function removeIdleThread(thread: Worker): Worker {
  clearTimeout(idleTimers.get(thread));
  idleTimers.delete(thread);
  return thread;
}
