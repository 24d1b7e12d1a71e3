import { hostname } from "node:os";
import { getErrorMessage } from "../../core/errors.ts";
import type { JournalStore } from "../../journal/store.ts";
import type { FinalOutcome, Job } from "../engine.ts";
import { identifyItem } from "../identity.ts";
import { type BatchTask, checkOutputPath } from "../options.ts";
import { type BatchLocation, locateBatch, locateStoredBatch } from "../output-directory/location.ts";
import { SharedLimiter } from "../rate-limit/shared-limiter.ts";
import type { ItemResult } from "../result.ts";
import { runJob } from "../run-job.ts";
import { applyOverrides } from "../task-options.ts";
import type { Activities, ItemRequest, JobRef } from "./activities.ts";
import { JobJournal, NOT_SHARED } from "./job-journal.ts";
import { importTemporal } from "./sdk.ts";

const HEARTBEAT_MS = 1000;

const loadActivitySdk = () => importTemporal(() => import("@temporalio/activity"));

/** The activities of one worker. */
export class ActivityRunner<Item> implements Activities<Item> {
  readonly #task: BatchTask<Item>;
  readonly #store: JournalStore | undefined;
  readonly #limiter = new SharedLimiter();
  #runningCount = 0;

  constructor(task: BatchTask<Item>, store: JournalStore | undefined) {
    this.#store = store;
    this.#task = task;
  }

  async runItem(request: ItemRequest<Item>): Promise<ItemResult> {
    const job = await runNonRetryable("ConfigurationError", async (): Promise<Job<Item>> => {
      const { out, item } = request ?? {};
      checkOutputPath(out);
      return {
        ...identifyItem(item, "The item"),
        item,
        index: 0,
        location: locateBatch(out, this.#store),
        mode: "run",
      };
    });
    const { outcome } = await this.#runWithHeartbeat(job, this.#task);
    return (outcome as FinalOutcome).result;
  }

  async runJob(jobRef: JobRef): Promise<string> {
    const location = await runNonRetryable(NOT_SHARED, async () => this.#locateJob(jobRef));
    const journal = new JobJournal(location.store, jobRef.name);
    // A failure of the store is retried by Temporal, and a missing request is not.
    const message = await journal.readMessage("request");
    const { overrides, ...request } =
      message ??
      (await runNonRetryable<never>(NOT_SHARED, async () => {
        const hint =
          jobRef.storedName === undefined
            ? "It must be on shared storage, at the same path on every machine."
            : "The batch and its workers must have the same store.";
        throw new Error(`The worker on ${hostname()} cannot read ${jobRef.storedName ?? jobRef.out}. ${hint}`);
      }));
    const { info, cancellationSignal } = (await loadActivitySdk()).Context.current();
    // A retry resumes what the lost worker restarted.
    const isRetry = info.attempt > 1;
    const mode = isRetry && request.mode === "restart" ? "run" : request.mode;
    const job = { ...request, mode, location } as Job<Item>;
    const { outcome, disabledErrors } = await this.#runWithHeartbeat(job, applyOverrides(this.#task, overrides));
    const { fatalError, ...serializableOutcome } = outcome as FinalOutcome;
    await journal.writeMessage(
      "response",
      { outcome: serializableOutcome, isFatal: !!fatalError, disabledErrors },
      cancellationSignal,
    );
    return outcome.status === "final" ? outcome.result.status : outcome.status;
  }

  #locateJob({ out, storedName }: JobRef): BatchLocation {
    if (storedName === undefined) return locateBatch(out);
    if (this.#store) return locateStoredBatch(out, this.#store, storedName);
    throw new Error(`The batch has a store, and the worker on ${hostname()} has none. Start it with the same --store.`);
  }

  async #runWithHeartbeat(job: Job<Item>, task: BatchTask<Item>) {
    const context = (await loadActivitySdk()).Context.current();
    // Temporal delivers cancellation only in response to a heartbeat.
    const timer = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    this.#runningCount++;
    try {
      const outcome = await runJob(job, { task, limiter: this.#limiter, signal: context.cancellationSignal });
      return { outcome, disabledErrors: this.#limiter.getDisabledErrors() };
    } finally {
      clearInterval(timer);
      // A worker outlives a batch, and an account may have new credit before the next batch.
      if (--this.#runningCount === 0) this.#limiter.resetDisabled();
    }
  }
}

/** Converts a rejection of `operation` into a non-retryable activity failure of `failureType`. */
async function runNonRetryable<T>(failureType: string, operation: () => Promise<T>): Promise<T> {
  const { ApplicationFailure } = await loadActivitySdk();
  return operation().catch((error) => {
    throw ApplicationFailure.nonRetryable(getErrorMessage(error), failureType);
  });
}
