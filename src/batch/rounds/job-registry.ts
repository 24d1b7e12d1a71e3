import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { ConfigurationError } from "../../core/errors.ts";
import type { JournalStore, OpenWriterOptions } from "../../journal/store.ts";
import type { Shard } from "../options.ts";
import { ROUNDS_PREFIX } from "./index.ts";
import { type JobPlan, type JobStorage, type PlannedRequest, StoredJob } from "./stored-job.ts";

export type SubmittedRequest = PlannedRequest & { job: StoredJob; index: number };

const NO_REQUESTS: ReadonlyMap<string, SubmittedRequest> = new Map();

/** One shard's jobs, and the latest submission of each request whose result no checkpoint has yet. */
export class JobRegistry {
  readonly jobs = new Set<StoredJob>();
  /** The estimated cost of the requests in the registry. */
  reservedUsd = 0;
  readonly #storage: JobStorage;
  readonly #keyPrefix: string;
  readonly #requestsByItem = new Map<string, Map<string, SubmittedRequest>>();

  constructor(out: string, store: JournalStore, shard: Shard, writerOptions: OpenWriterOptions) {
    this.#keyPrefix = `${ROUNDS_PREFIX}${shard.index}-of-${shard.count}/`;
    this.#storage = { store, resultsDirectory: join(out, this.#keyPrefix), writerOptions };
    mkdirSync(this.#storage.resultsDirectory, { recursive: true });
  }

  /** Throws if a job belongs to another partition of the items, whose requests this shard would submit again. */
  async loadJobs(shardCount: number): Promise<void> {
    for await (const key of this.#storage.store.listKeys(ROUNDS_PREFIX)) {
      const jobShardCount = Number(/-of-(\d+)\//.exec(key)?.[1]);
      if (jobShardCount !== shardCount) {
        throw new ConfigurationError(
          `The batch has uncollected requests in ${key}, so shard.count must be ${jobShardCount}, received ${shardCount}. Delete that file to abandon them.`,
          { option: "shard" },
        );
      }
      const job = key.startsWith(this.#keyPrefix) && (await StoredJob.load(this.#storage, key));
      if (job) this.jobs.add(job);
    }
    for (const job of [...this.jobs].sort((a, b) => a.plan.plannedAtMs - b.plan.plannedAtMs)) this.#indexRequests(job);
  }

  /** By request key. */
  getRequests(item: string): ReadonlyMap<string, SubmittedRequest> {
    return this.#requestsByItem.get(item) ?? NO_REQUESTS;
  }

  async addJob(plan: JobPlan): Promise<StoredJob> {
    const job = await StoredJob.recordPlan(this.#storage, `${this.#keyPrefix}${plan.token}.jsonl`, plan);
    this.jobs.add(job);
    this.#indexRequests(job);
    return job;
  }

  /** Forgets a request, so that the same key would be submitted again. */
  releaseRequest(item: string, key: string): void {
    const requests = this.#requestsByItem.get(item);
    const request = requests?.get(key);
    if (!requests || !request) return;
    request.job.releaseRequest(request.index);
    this.reservedUsd -= request.usd ?? 0;
    requests.delete(key);
    if (requests.size === 0) this.#requestsByItem.delete(item);
  }

  releaseJob(job: StoredJob): void {
    for (const [index, { item, key }] of job.plan.requests.entries()) {
      if (job.unreleasedIndexes.has(index)) this.releaseRequest(item, key);
    }
  }

  async deleteReleasedJobs(): Promise<void> {
    for (const job of this.jobs) {
      if (job.unreleasedIndexes.size > 0) continue;
      this.jobs.delete(job);
      await job.delete();
    }
  }

  async close(): Promise<void> {
    // A job that cannot be deleted now is deleted by the next pass.
    await this.deleteReleasedJobs().catch(() => {});
    await Promise.all([...this.jobs].map((job) => job.close()));
  }

  /** A request supersedes its earlier attempt. */
  #indexRequests(job: StoredJob): void {
    for (const [index, request] of job.plan.requests.entries()) {
      if (!job.unreleasedIndexes.has(index)) continue;
      const { item, key, usd = 0 } = request;
      this.releaseRequest(item, key);
      const requests = this.#requestsByItem.get(item) ?? new Map();
      this.#requestsByItem.set(item, requests.set(key, { ...request, job, index }));
      this.reservedUsd += usd;
    }
  }
}
