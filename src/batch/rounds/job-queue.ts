import { randomBytes } from "node:crypto";
import { sleep } from "../../core/async.ts";
import { getErrorPolicy, isRetryable } from "../../core/error-policy.ts";
import { ProviderError } from "../../core/errors.ts";
import { formatCount } from "../../core/text.ts";
import { type BatchApi, type PreparedJob, REQUEST_OVERHEAD_BYTES } from "../../providers/batch-api/batch-api.ts";
import { CALL_TIMEOUT_MS } from "../../providers/batch-api/transport.ts";
import { publishLine } from "../../run/logging.ts";
import type { JobRegistry } from "./job-registry.ts";
import type { PlannedRequest, StoredJob } from "./stored-job.ts";
import { computeListingDelayMs, MAX_POLL_INTERVAL_MS, MIN_POLL_INTERVAL_MS } from "./timing.ts";

/** Bounds the memory of a round, since the bodies of a job are held until it is created. */
const MAX_BUFFERED_BYTES = 64 * 2 ** 20;
const POLL_INTERVAL_GROWTH = 1.5;
/** The shortest time for which a vendor keeps a job. */
const JOB_RETENTION_MS = 29 * 24 * 3_600_000;
/** An endpoint that has never accepted a connection gets this many attempts. */
const UNREACHABLE_ATTEMPTS = 4;

export type QueuedRequest = PlannedRequest & { body: Buffer };

/** Turns the requests for one model and account into jobs, and waits for those jobs. */
export class JobQueue {
  readonly api: BatchApi;
  /** Why the vendor accepts no job at all, such as an invalid key. Runs receive it as the error of their request. */
  permanentError: ProviderError | undefined;
  /** The estimated cost of the requests that are not yet in a job. */
  bufferedUsd = 0;
  readonly #name: string;
  readonly #registry: JobRegistry;
  readonly #signal: AbortSignal;
  readonly #awaitedJobs = new Set<StoredJob>();
  #requests: QueuedRequest[] = [];
  #byteCount = 0;
  /** Lowered while the vendor's queue has no room for a whole job. */
  #maxRequestCount: number;
  /** The last transient rejection of this round, and the size of its job. */
  #rejection: { error: ProviderError; requestCount: number } | undefined;
  #unreachableCount = 0;
  #hasResponded = false;
  /** Jobs are created one at a time, so that only one is ever being uploaded. */
  #submission: Promise<void> = Promise.resolve();

  constructor(name: string, api: BatchApi, registry: JobRegistry, signal: AbortSignal) {
    this.api = api;
    this.#name = name;
    this.#registry = registry;
    this.#signal = signal;
    this.#maxRequestCount = api.maxRequestCount;
  }

  /** Makes this round wait for `job`, which may be from an earlier pass. */
  awaitJob(job: StoredJob): void {
    this.#awaitedJobs.add(job);
  }

  /** Submits the buffered requests first if `request` does not fit in their job. */
  async addRequest(request: QueuedRequest): Promise<void> {
    const byteCount = request.body.length + REQUEST_OVERHEAD_BYTES;
    const maxBytes = Math.min(this.api.maxJobBytes, MAX_BUFFERED_BYTES);
    if (this.#requests.length >= this.#maxRequestCount || this.#byteCount + byteCount > maxBytes) this.#flushRequests();
    this.#requests.push(request);
    this.#byteCount += byteCount;
    this.bufferedUsd += request.usd ?? 0;
    await this.#submission;
  }

  /** Submits the remaining requests and waits for every job. `rejection` is why some requests were not accepted. */
  async finishRound(): Promise<{ endedJobCount: number; rejection?: ProviderError }> {
    this.#flushRequests();
    await this.#submission;
    const jobs = [...this.#awaitedJobs];
    this.#awaitedJobs.clear();
    await this.#waitForJobs(jobs);

    const endedJobCount = jobs.filter((job) => job.hasEnded).length;
    const rejection = this.#rejection;
    this.#rejection = undefined;
    if (!rejection) this.#maxRequestCount = Math.min(this.#maxRequestCount * 2, this.api.maxRequestCount);
    else if (endedJobCount === 0 && getErrorPolicy(rejection.error).scope !== "vendor") {
      // The job may be larger than the account's whole queue, or than a gateway's size limit.
      this.#maxRequestCount = Math.ceil(rejection.requestCount / 2);
    }
    return { endedJobCount, rejection: rejection?.error };
  }

  /** Resolves when no submission can write to the store any more. */
  async waitUntilIdle(): Promise<void> {
    await this.#submission.catch(() => {});
  }

  #flushRequests(): void {
    const requests = this.#requests;
    const byteCount = this.#byteCount;
    this.#requests = [];
    this.#byteCount = 0;
    if (requests.length === 0) return;
    this.#submission = this.#submission.then(async () => {
      await this.#submitJob(requests, byteCount);
      for (const { usd = 0 } of requests) this.bufferedUsd -= usd;
    });
  }

  /** Requests that are not submitted are dropped: their runs repeat them in the next round. */
  async #submitJob(queuedRequests: QueuedRequest[], byteCount: number): Promise<void> {
    if (this.#rejection || this.permanentError) return;
    const token = `ah${randomBytes(12).toString("hex")}`;
    const requests = queuedRequests.map(({ body: _body, ...request }) => request);
    let preparedJob: PreparedJob;
    try {
      const bodies = queuedRequests.map(({ body }) => body);
      preparedJob = await this.api.prepareJob(token, bodies);
    } catch (error) {
      return this.#handleRejection(error, requests.length);
    }

    const { precedingJob } = preparedJob;
    const job = await this.#registry.addJob({ token, precedingJob, plannedAtMs: Date.now(), byteCount, requests });
    if (this.#signal.aborted) return this.#registry.releaseJob(job);
    try {
      const id = await preparedJob.createJob();
      this.#hasResponded = true;
      await job.recordId(id);
      this.#logLine("info", `submitted ${formatCount(requests.length, "request")} as the job ${id}`);
    } catch (error) {
      if (!(error instanceof ProviderError)) throw error;
      if (!mayHaveCreatedJob(error)) {
        this.#registry.releaseJob(job);
        return this.#handleRejection(error, requests.length);
      }
      this.#logLine("warning", `searching for a job whose create call failed: ${error.message}`);
    }
    this.#awaitedJobs.add(job);
  }

  /** Throws an error that is about the job as a whole, since no run could do anything about it. */
  #handleRejection(error: unknown, requestCount: number): void {
    if (!(error instanceof ProviderError)) throw error;
    this.#hasResponded ||= !error.unreachable;
    const isAbsent = !this.#hasResponded && ++this.#unreachableCount >= UNREACHABLE_ATTEMPTS;
    const { action } = getErrorPolicy(error);
    const isSplittable = error.status === 413 && requestCount > 1;
    if (action === "switch" || isAbsent) this.permanentError = error;
    else if (action === "wait" || action === "backoff" || isSplittable) this.#rejection = { error, requestCount };
    else throw error;
    this.#logLine("warning", `a job of ${formatCount(requestCount, "request")} was not accepted: ${error.message}`);
  }

  async #waitForJobs(jobs: StoredJob[]): Promise<void> {
    const startedAtMs = Date.now();
    const excludedIds = new Map(jobs.map((job) => [job, new Set<string>()]));
    const isOpen = (job: StoredJob) => !job.hasEnded && job.unreleasedIndexes.size > 0;
    for (let intervalMs = MIN_POLL_INTERVAL_MS; jobs.some(isOpen); ) {
      await sleep(intervalMs, this.#signal);
      intervalMs = Math.min(intervalMs * POLL_INTERVAL_GROWTH, MAX_POLL_INTERVAL_MS);
      for (const [job, otherIds] of excludedIds) {
        try {
          if (isOpen(job) && !job.id) await this.#searchForJob(job, otherIds, startedAtMs);
          if (isOpen(job) && job.id) await this.#pollJob(job, job.id);
        } catch (error) {
          if (!(error instanceof ProviderError && isRetryable(error.kind))) throw error;
          this.#logLine("warning", `a poll failed, and will be repeated: ${error.message}`);
        }
      }
    }
  }

  /** A job that is still absent after the listing delay was never created, and ends without results. */
  async #searchForJob(job: StoredJob, excludedIds: Set<string>, waitStartedAtMs: number): Promise<void> {
    const { token, precedingJob, requests, plannedAtMs, byteCount } = job.plan;
    const callEndedAtMs = Math.min(waitStartedAtMs, plannedAtMs + CALL_TIMEOUT_MS);
    const isConclusive = Date.now() >= callEndedAtMs + computeListingDelayMs(byteCount);
    for (const { id } of this.#registry.jobs) if (id) excludedIds.add(id);
    const search = await this.api.findJob({ token, precedingJob, requestCount: requests.length }, excludedIds);
    if (search.status === "found") await job.recordId(search.id);
    else if (search.status === "absent" && isConclusive) await job.recordEnd();
  }

  async #pollJob(job: StoredJob, id: string): Promise<void> {
    const state = await job.collectResults(this.api, id).catch(async (error) => {
      if (!(error instanceof ProviderError) || error.status !== 404) throw error;
      if (Date.now() - job.plan.plannedAtMs >= JOB_RETENTION_MS) return job.recordEnd();
      const message = `${this.#name} has no batch job ${id}. Use the API key that submitted it, or delete ${job.key} to submit its requests again.`;
      throw new ProviderError(message, { ...error, kind: "invalid_request", cause: error });
    });
    if (state?.status !== "rejected") return;
    this.#registry.releaseJob(job);
    this.#handleRejection(state.error, job.plan.requests.length);
  }

  #logLine(level: "info" | "warning", text: string): void {
    publishLine(level, `${this.#name}: ${text}`, { event: "batch_job" });
  }
}

/** Only a refused connection or a 4xx response proves that a create call had no effect. */
function mayHaveCreatedJob({ unreachable, status = 0 }: ProviderError): boolean {
  const isRejection = status >= 400 && status < 500 && status !== 408 && status !== 409;
  return !unreachable && !isRejection;
}
