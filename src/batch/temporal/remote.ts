import type { Client, WorkflowHandle } from "@temporalio/client";
import { computeBackoffMs, raceWithAbort, sleep } from "../../core/async.ts";
import { ConfigurationError, type ErrorRecord, getErrorMessage, ProviderError } from "../../core/errors.ts";
import { computeDigest } from "../../journal/fingerprint.ts";
import type { Engine, Job, JobObserver, JobOutcome } from "../engine.ts";
import { executeBatch } from "../execute-batch.ts";
import { ItemCheckpoint } from "../item-checkpoint.ts";
import type { BatchOptions, BatchSummary, BatchTask } from "../options.ts";
import { hashId } from "../output-directory/layout.ts";
import { SharedLimiter } from "../rate-limit/shared-limiter.ts";
import { runJob } from "../run-job.ts";
import type { TaskOverrides } from "../task-options.ts";
import type { JobRef } from "./activities.ts";
import { JobJournal, NOT_SHARED } from "./job-journal.ts";
import { importTemporal } from "./sdk.ts";
import { type TemporalTarget, wrapTemporalError } from "./target.ts";

/** How long an aborted batch waits for the server to terminate its workflows. */
const TERMINATE_TIMEOUT_MS = 800;
const ACTIVITY_QUEUE_TYPE = 2;
const MIN_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 10_000;
/** The gRPC codes CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, INTERNAL and UNAVAILABLE. */
const TRANSIENT_GRPC_CODES = [1, 2, 4, 8, 10, 13, 14];

export type RemoteOptions = {
  target: TemporalTarget;
  overrides: TaskOverrides;
  onNoWorker(): void;
  /** Called once for each outage of the server. */
  onOutage(): void;
};

/** Runs a batch on Temporal workers, with one workflow for each item. */
export async function runOnTemporal<Item>(
  options: BatchOptions<Item>,
  remoteOptions: RemoteOptions,
): Promise<BatchSummary> {
  if (options.tier === "batch") {
    throw new ConfigurationError('tier "batch" needs no workers, and cannot be used with Temporal', { option: "tier" });
  }
  if (options.maxCostUsd !== undefined) {
    throw new ConfigurationError(
      "maxCostUsd cannot be enforced across Temporal workers. Return maxCostUsd from the task to cap each item, or use shards.",
      { option: "maxCostUsd" },
    );
  }
  const { Client, Connection } = await importTemporal(() => import("@temporalio/client"));
  const { target } = remoteOptions;
  const { address, apiKey, namespace, taskQueue } = target;
  const connection = await wrapTemporalError(target, Connection.connect({ address, apiKey }), options.signal);
  try {
    const queue = { namespace, taskQueue: { name: taskQueue }, taskQueueType: ACTIVITY_QUEUE_TYPE };
    const description = connection.workflowService.describeTaskQueue(queue);
    const { pollers } = await wrapTemporalError(target, description, options.signal);
    if (pollers.length === 0) remoteOptions.onNoWorker();
    return await executeBatch(
      options,
      new TemporalEngine(new Client({ connection, namespace }), options.task, remoteOptions),
    );
  } finally {
    await connection.close();
  }
}

class TemporalEngine<Item> implements Engine<Item> {
  readonly #client: Client;
  readonly #task: BatchTask<Item>;
  readonly #remoteOptions: RemoteOptions;
  readonly #limiter = new SharedLimiter();
  readonly #disabledErrors: Record<string, string> = {};
  #isInOutage = false;

  constructor(client: Client, task: BatchTask<Item>, remoteOptions: RemoteOptions) {
    this.#client = client;
    this.#task = task;
    this.#remoteOptions = remoteOptions;
  }

  getDisabledErrors(): Record<string, string> {
    return { ...this.#disabledErrors };
  }

  async runJob(job: Job<Item>, observer: JobObserver, signal: AbortSignal): Promise<JobOutcome> {
    if (job.mode === "verify") {
      const outcome = await this.#verifyLocally(job, signal);
      // The task may fail here and work on the workers, which then verify the item.
      if (outcome.status !== "final" || outcome.result.status === "ok") return outcome;
    } else observer.onStart();

    const { location, ...request } = job;
    const { out, store, storedName } = location;
    const { target, overrides } = this.#remoteOptions;
    const digest = computeDigest(`${job.content} ${job.mode} ${target.taskQueue} ${storedName ?? out}`);
    const jobRef = { out, storedName, name: `${hashId(job.id)}-${digest.slice(0, 12)}` };
    const journal = new JobJournal(store, jobRef.name);
    await journal.writeMessage("request", { ...request, overrides }, signal);
    const workflowError = await this.#executeWorkflow(jobRef, job, signal);
    const response = workflowError ? undefined : await journal.readMessage("response");
    await journal.delete(signal);
    if (!response) {
      const error = workflowError ?? new Error(`The workflow for ${jobRef.name} ended without a response`);
      const result = await new ItemCheckpoint(job).readRejection(error);
      return { status: "final", result, hasRun: job.mode !== "verify" };
    }
    const { outcome, isFatal, disabledErrors } = response;
    Object.assign(this.#disabledErrors, disabledErrors);
    if (outcome.status !== "final") return outcome;
    const { result } = outcome;
    if (result.status === "failed" && isFatal) return { ...outcome, fatalError: restoreError(result.error) };
    if (result.status !== "ok") return outcome;
    // The queue's name does not cover the task's imports, of which the worker may have another version.
    const verification = await this.#verifyLocally(job, signal);
    return verification.status === "outdated" ? { ...outcome, result: { ...result, stale: true } } : outcome;
  }

  #verifyLocally(job: Job<Item>, signal: AbortSignal): Promise<JobOutcome> {
    return runJob({ ...job, mode: "verify" }, { task: this.#task, limiter: this.#limiter, signal });
  }

  /** Joins the workflow if a killed process left it running. Resolves to its error, or undefined if it completed. */
  async #executeWorkflow(jobRef: JobRef, { id }: Job<Item>, signal: AbortSignal): Promise<Error | undefined> {
    const { target } = this.#remoteOptions;
    const startWorkflow = (): Promise<WorkflowHandle> =>
      this.#client.workflow.start("batchItem", {
        args: [jobRef],
        taskQueue: target.taskQueue,
        workflowId: `anyharness-${jobRef.name}`,
        workflowIdConflictPolicy: "USE_EXISTING",
        memo: { id },
      });
    const handlePromise = this.#retryDuringOutage(startWorkflow, signal);
    const completion = handlePromise
      .then((handle) => this.#retryDuringOutage(() => handle.result(), signal))
      .then(() => undefined, unwrapWorkflowFailure);
    try {
      const workflowError = await wrapTemporalError(target, completion, signal);
      if (workflowError?.name === NOT_SHARED) throw new ConfigurationError(workflowError.message);
      return workflowError;
    } catch (error) {
      if (!signal.aborted) throw error;
      const termination = handlePromise.then((handle) => handle.terminate("The batch was stopped"));
      await raceWithAbort(termination, AbortSignal.timeout(TERMINATE_TIMEOUT_MS)).catch(() => {});
      throw error;
    }
  }

  /** The client stops retrying after about 20 s, while workflows survive an outage of any length. */
  async #retryDuringOutage<T>(sendRequest: () => Promise<T>, signal: AbortSignal): Promise<T> {
    for (let failureCount = 1; ; failureCount++) {
      try {
        const response = await sendRequest();
        this.#isInOutage = false;
        return response;
      } catch (error) {
        if (!isTransientGrpcError(error)) throw error;
      }
      if (!this.#isInOutage) this.#remoteOptions.onOutage();
      this.#isInOutage = true;
      await sleep(computeBackoffMs(failureCount, MIN_BACKOFF_MS, MAX_BACKOFF_MS), signal);
    }
  }
}

function isTransientGrpcError(error: unknown): boolean {
  if (!(error instanceof Error) || error.name === "WorkflowFailedError") return false;
  const { code } = error as { code?: number };
  return code === undefined ? isTransientGrpcError(error.cause) : TRANSIENT_GRPC_CODES.includes(code);
}

/** Returns the innermost cause of a workflow's failure. Rethrows any other error, which is the server's. */
function unwrapWorkflowFailure(error: Error): Error {
  if (error.name !== "WorkflowFailedError") throw error;
  let cause: Error & { type?: string } = error;
  while (cause.cause instanceof Error) cause = cause.cause;
  return Object.assign(new Error(getErrorMessage(cause)), { name: cause.type ?? cause.name });
}

function restoreError({ kind, message }: ErrorRecord): Error {
  return kind ? new ProviderError(message, { kind }) : new ConfigurationError(message);
}
