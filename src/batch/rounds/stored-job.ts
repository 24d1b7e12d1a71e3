import { closeSync, fdatasyncSync, openSync, readSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readLines } from "../../files/read-lines.ts";
import type { JournalStore, JournalWriter, OpenWriterOptions } from "../../journal/store.ts";
import type { BatchApi, BatchResult, JobIntent, JobState } from "../../providers/batch-api/batch-api.ts";
import { parseRequestIndex } from "../../providers/batch-api/batch-api.ts";

/** `key` is unique among the requests of the item with the hash `item`. `usd` is the estimated cost, under a cap. */
export type PlannedRequest = { item: string; key: string; attempt: number; usd?: number };

export type JobPlan = Omit<JobIntent, "requestCount"> & {
  plannedAtMs: number;
  byteCount: number;
  requests: PlannedRequest[];
};

type JobRecord =
  | ({ type: "job_planned" } & JobPlan)
  | { type: "job_created"; id: string }
  | { type: "job_ended"; resultBytes: number }
  | { type: "request_released"; index: number };

export type JobStorage = {
  store: JournalStore;
  /** The directory of the result files. */
  resultsDirectory: string;
  writerOptions: OpenWriterOptions;
};

/**
 * One job at a vendor, from the intent to create it until no run needs its results. Its journal is in the batch's store.
 * The results are in a file, which is downloaded again if it is incomplete.
 */
export class StoredJob {
  readonly key: string;
  readonly plan: JobPlan;
  /** The requests whose result no checkpoint has yet. */
  readonly unreleasedIndexes: Set<number>;
  /** False for a job of an earlier pass. */
  isFromThisPass = false;
  /** Undefined until the create call has returned, or the job has been found. */
  id: string | undefined;
  readonly #storage: JobStorage;
  readonly #writer: JournalWriter;
  readonly #resultsPath: string;
  /** By request index. Undefined until the job has ended. */
  #resultRanges: Map<number, { start: number; length: number }> | undefined;

  private constructor(storage: JobStorage, key: string, writer: JournalWriter, plan: JobPlan) {
    this.key = key;
    this.plan = plan;
    this.unreleasedIndexes = new Set(plan.requests.keys());
    this.#storage = storage;
    this.#writer = writer;
    this.#resultsPath = join(storage.resultsDirectory, `${plan.token}.results`);
  }

  /** Resolves once the intent is durable, which must be before the create call. */
  static async recordPlan(storage: JobStorage, key: string, plan: JobPlan): Promise<StoredJob> {
    const job = new StoredJob(storage, key, await storage.store.openWriter(key, storage.writerOptions), plan);
    job.isFromThisPass = true;
    try {
      await job.#appendDurably({ type: "job_planned", ...plan });
    } catch (error) {
      await job.close();
      throw error;
    }
    return job;
  }

  /** Deletes a journal that has no plan, since no create call can have followed it. */
  static async load(storage: JobStorage, key: string): Promise<StoredJob | undefined> {
    const writer = await storage.store.openWriter(key, storage.writerOptions);
    const [plan, ...records] = writer.journal.records as JobRecord[];
    if (plan?.type !== "job_planned") {
      await writer.close();
      await storage.store.deleteKey(key);
      return undefined;
    }
    const job = new StoredJob(storage, key, writer, plan);
    for (const record of records) {
      if (record.type === "job_created") job.id = record.id;
      else if (record.type === "request_released") job.unreleasedIndexes.delete(record.index);
      else if (record.type === "job_ended" && job.#getResultBytes() === record.resultBytes) job.#indexResults();
    }
    return job;
  }

  get hasEnded(): boolean {
    return this.#resultRanges !== undefined;
  }

  recordId(id: string): Promise<void> {
    this.id = id;
    return this.#appendDurably({ type: "job_created", id });
  }

  /** Polls the job once, and stores its results if it has ended. */
  async collectResults(api: BatchApi, id: string): Promise<JobState> {
    const { token } = this.plan;
    const descriptor = openSync(this.#resultsPath, "w", 0o600);
    let state: JobState;
    try {
      state = await api.pollJob(id, token, (requestId, result) => {
        const index = parseRequestIndex(token, requestId);
        if (index !== undefined) writeFileSync(descriptor, `${index} ${JSON.stringify(result)}\n`);
      });
      if (state.status === "ended") fdatasyncSync(descriptor);
    } finally {
      closeSync(descriptor);
    }
    if (state.status === "ended") await this.recordEnd();
    return state;
  }

  async recordEnd(): Promise<void> {
    await this.#appendDurably({ type: "job_ended", resultBytes: this.#getResultBytes() });
    this.#indexResults();
  }

  /** Returns undefined for a request that did not run. */
  readResult(index: number): BatchResult | undefined {
    const range = this.#resultRanges?.get(index);
    if (!range) return undefined;
    const buffer = Buffer.alloc(range.length);
    const descriptor = openSync(this.#resultsPath, "r");
    try {
      readSync(descriptor, buffer, { position: range.start });
    } finally {
      closeSync(descriptor);
    }
    return JSON.parse(buffer.toString());
  }

  /** Not flushed: if the record is lost, the result is only retained for longer. */
  releaseRequest(index: number): void {
    if (this.unreleasedIndexes.delete(index)) this.#writer.appendRecord({ type: "request_released", index });
  }

  close(): Promise<void> {
    return this.#writer.close();
  }

  async delete(): Promise<void> {
    await this.close();
    rmSync(this.#resultsPath, { force: true });
    await this.#storage.store.deleteKey(this.key);
  }

  #appendDurably(record: JobRecord): Promise<void> {
    this.#writer.appendRecord(record);
    return this.#writer.flush();
  }

  #getResultBytes(): number {
    return statSync(this.#resultsPath, { throwIfNoEntry: false })?.size ?? 0;
  }

  /** Each line is a request index, a space, and the result as JSON. */
  #indexResults(): void {
    this.#resultRanges = new Map();
    for (const { bytes, end } of readLines(this.#resultsPath)) {
      const separatorIndex = bytes.indexOf(" ");
      const length = bytes.length - separatorIndex;
      this.#resultRanges.set(Number(bytes.toString("latin1", 0, separatorIndex)), { start: end - length, length });
    }
  }
}
