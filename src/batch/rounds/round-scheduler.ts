import { CostCap } from "../../agent/cost/cost-cap.ts";
import { RunSuspension } from "../../agent/errors.ts";
import { computeBackoffMs, sleep } from "../../core/async.ts";
import { getErrorPolicy } from "../../core/error-policy.ts";
import { ConfigurationError, ProviderError } from "../../core/errors.ts";
import { CheckpointError } from "../../journal/errors.ts";
import { computeJsonDigest } from "../../journal/fingerprint.ts";
import type { JournalStore } from "../../journal/store.ts";
import { createBatchApi, requireBatchApiFactory } from "../../providers/batch-api/index.ts";
import type { BatchTarget } from "../../providers/batch-api/transport.ts";
import { formatCandidate, resolveCandidate } from "../../run/candidate.ts";
import type { AnyRunOptions, RunResult } from "../../run/options.ts";
import type { RequestLimiter } from "../../run/request-limiter.ts";
import { runTask } from "../../run/run-task.ts";
import type { Shard } from "../options.ts";
import { hashId } from "../output-directory/layout.ts";
import type { ItemId } from "../result.ts";
import { JobQueue } from "./job-queue.ts";
import { JobRegistry } from "./job-registry.ts";
import { PrefixWriteTracker } from "./prefix-write-tracker.ts";
import { RoundBudget } from "./round-budget.ts";
import { type PendingRequest, type RoundContext, RoundLLM } from "./round-llm.ts";
import { MAX_REJECTION_BACKOFF_MS, MIN_REJECTION_BACKOFF_MS } from "./timing.ts";

/** An item may ignore the results of one job, as after an edit. If it ignores more, it would pay in every round. */
const MAX_IGNORED_JOB_COUNT = 1;

export type RoundOptions = {
  out: string;
  store: JournalStore;
  shard: Shard;
  /** Aborted with any error that ends the batch. */
  abortController: AbortController;
};

/** What one item's run has requested and received since it last continued. */
type RunActivity = { pendingCalls: Map<string, PendingRequest>; deliveredKeys: string[]; hasFoundRequest: boolean };

/**
 * Runs a batch through vendors' Batch APIs. In each round every unfinished run continues from its checkpoint until it
 * needs a reply that no job has given, and suspends. Those requests become jobs, and the round waits for them.
 */
export class RoundScheduler {
  readonly #registry: JobRegistry;
  readonly #abortController: AbortController;
  readonly #prefixWrites = new PrefixWriteTracker();
  readonly #queues = new Map<string, JobQueue>();
  #budget: RoundBudget | undefined;
  #rejectedRoundCount = 0;

  private constructor({ out, store, shard, abortController }: RoundOptions) {
    const writerOptions = { task: {}, signal: abortController.signal, onFailure: this.#abortBatch };
    this.#registry = new JobRegistry(out, store, shard, writerOptions);
    this.#abortController = abortController;
  }

  static async open(options: RoundOptions): Promise<RoundScheduler> {
    const scheduler = new RoundScheduler(options);
    try {
      await scheduler.#registry.loadJobs(options.shard.count);
    } catch (error) {
      await scheduler.close();
      throw error;
    }
    return scheduler;
  }

  /** Replaces `runTask`. Rejects with `RunSuspension` if the item has to continue in the next round. */
  async runItem(id: ItemId, options: AnyRunOptions, sharedLimiter: RequestLimiter): Promise<RunResult> {
    try {
      checkBatchTierSupport(options);
    } catch (error) {
      this.#abortBatch(error);
      throw error;
    }
    const item = hashId(id);
    const activity: RunActivity = { pendingCalls: new Map(), deliveredKeys: [], hasFoundRequest: false };
    this.#budget ??= sharedLimiter.costCap && new RoundBudget(sharedLimiter.costCap);
    // This cap only measures. The batch's own would refuse results that are already paid for.
    const costCap = this.#budget && new CostCap(Infinity);
    const limiter = { ...this.#createLimiter(item, activity, sharedLimiter), costCap };
    try {
      return await runTask(options, limiter).finally(() => this.#budget?.settleCost(costCap?.spentUsd ?? 0));
    } catch (error) {
      const mayLackResults = options.signal?.aborted || error instanceof CheckpointError;
      if (!mayLackResults) for (const key of activity.deliveredKeys) this.#registry.releaseRequest(item, key);
      // The checkpoint is durable by now, so a restarted run would make the same requests.
      if (error instanceof RunSuspension) await this.#queueCalls(item, activity, options);
      throw error;
    }
  }

  /** Drops the remaining results of an item that has its answer. */
  releaseItem(id: ItemId): void {
    const item = hashId(id);
    for (const key of [...this.#registry.getRequests(item).keys()]) this.#registry.releaseRequest(item, key);
  }

  /** Submits the queued requests, and resolves when the suspended items should continue. */
  async finishRound(): Promise<void> {
    await this.#registry.deleteReleasedJobs();
    const finishQueue = (queue: JobQueue) => queue.finishRound().catch(this.#abortBatch);
    const outcomes = await Promise.all([...this.#queues.values()].map(finishQueue));
    const { signal } = this.#abortController;
    signal.throwIfAborted();
    const hasEndedJob = outcomes.some((outcome) => outcome?.endedJobCount);
    const rejection = outcomes.find((outcome) => outcome?.rejection)?.rejection;
    this.#budget?.finishRound(hasEndedJob || rejection !== undefined);
    this.#prefixWrites.finishRound(hasEndedJob);

    if (hasEndedJob || !rejection) {
      this.#rejectedRoundCount = 0;
      return;
    }
    const backoffMs = computeBackoffMs(++this.#rejectedRoundCount, MIN_REJECTION_BACKOFF_MS, MAX_REJECTION_BACKOFF_MS);
    await sleep(rejection.retryAfterMs || backoffMs, signal);
  }

  async close(): Promise<void> {
    for (const queue of this.#queues.values()) await queue.waitUntilIdle();
    await this.#registry.close();
  }

  /** Has no `acquireSlot`, since a run sends nothing that needs pacing. */
  #createLimiter(item: string, activity: RunActivity, sharedLimiter: RequestLimiter): RequestLimiter {
    const context: RoundContext = {
      getQueue: (model, target) => this.#getQueue(model, target),
      findRequest: (key) => {
        // A run that sends a request again needs a new result.
        const request = activity.deliveredKeys.includes(key) ? undefined : this.#registry.getRequests(item).get(key);
        activity.hasFoundRequest ||= request !== undefined;
        return request;
      },
      onPending: (call) => {
        if (call.attempt !== undefined) this.#budget?.throwIfExhausted();
        activity.pendingCalls.set(call.key, call);
      },
      onDelivered: (keys, model, usage) => {
        activity.deliveredKeys.push(...keys);
        if (usage) this.#budget?.recordReply(model, usage.completionTokens);
      },
    };
    return {
      ...sharedLimiter,
      acquireSlot: undefined,
      createLLM: (_config, adapterOptions) => new RoundLLM(adapterOptions, context),
      // A result that is paid for is read even if its candidate has been disabled since.
      getDisabledReason: (config) =>
        this.#registry.getRequests(item).size > 0 ? undefined : sharedLimiter.getDisabledReason?.(config),
      reportFailure: async (config, error) => {
        // An error of unknown scope would cause a probe at the full price.
        if (error instanceof ProviderError && getErrorPolicy(error).scope === "unknown") return;
        await sharedLimiter.reportFailure?.(config, error);
      },
    };
  }

  #getQueue(model: string, target: BatchTarget): JobQueue {
    const key = computeJsonDigest([model, target.url, target.headers]);
    const { signal } = this.#abortController;
    const queue = this.#queues.get(key) ?? new JobQueue(model, createBatchApi(target, signal), this.#registry, signal);
    this.#queues.set(key, queue);
    return queue;
  }

  /** A call that is not admitted is dropped, and its run makes it again in the next round. */
  async #queueCalls(item: string, activity: RunActivity, options: AnyRunOptions): Promise<void> {
    if (!activity.hasFoundRequest) this.#checkReproducibility(item);
    for (const call of activity.pendingCalls.values()) {
      const { key, queue, submission, attempt } = call;
      if (attempt === undefined) {
        if (submission) queue.awaitJob(submission.job);
        this.#prefixWrites.recordCall(call);
        continue;
      }
      if (this.#prefixWrites.isBlocked(call)) continue;
      const usd = this.#budget?.estimateUsd(call, options.prices, options.maxOutputTokens);
      if (this.#budget?.admitRequest(usd ?? 0, this.#getReservedUsd() - (submission?.usd ?? 0)) === false) continue;
      this.#prefixWrites.recordCall(call);
      await queue.addRequest({ item, key, attempt, usd, body: Buffer.from(call.body) }).catch(this.#abortBatch);
    }
  }

  #getReservedUsd(): number {
    return [...this.#queues.values()].reduce((sum, queue) => sum + queue.bufferedUsd, this.#registry.reservedUsd);
  }

  #checkReproducibility(item: string): void {
    const jobs = new Set([...this.#registry.getRequests(item).values()].map(({ job }) => job));
    if ([...jobs].filter((job) => job.isFromThisPass).length <= MAX_IGNORED_JOB_COUNT) return;
    throw new ConfigurationError(
      'tier "batch" needs a task that makes the same request each time that it is called, and this one does not. Remove times and random values from its prompts and tool descriptions.',
    );
  }

  readonly #abortBatch = (error: unknown): undefined => {
    this.#abortController.abort(error);
  };
}

function checkBatchTierSupport({ llm, pool }: AnyRunOptions): void {
  if (llm !== undefined) {
    throw new ConfigurationError('tier "batch" needs a task with model or pool, received one with llm', {
      option: "tier",
    });
  }
  for (const candidate of pool?.candidates ?? []) {
    requireBatchApiFactory(resolveCandidate(candidate).vendor);
    if (candidate.harness === "native") continue;
    throw new ConfigurationError(
      `tier "batch" needs the native harness, received ${formatCandidate(candidate)}. Write the model as vendor/id, without another harness.`,
      { option: "tier" },
    );
  }
}
