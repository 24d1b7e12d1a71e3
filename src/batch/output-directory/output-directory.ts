import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { getMonotonicMs } from "../../core/async.ts";
import { ConfigurationError, getErrorMessage, OptionError } from "../../core/errors.ts";
import { CheckpointError } from "../../journal/errors.ts";
import type { JournalStore } from "../../journal/store.ts";
import { hasGeneratedId } from "../identity.ts";
import type { ItemIndex } from "../item-index.ts";
import { type ItemReads, listPresentFields } from "../item-reads.ts";
import type { Shard } from "../options.ts";
import type { ItemResult } from "../result.ts";
import type { ItemEntry } from "../source.ts";
import { CHECKPOINT_PREFIX, getCheckpointKey, getLogsPath, SHARD_LEASE_PREFIX } from "./layout.ts";
import { acquireLease, type ReleaseLease } from "./lease.ts";
import { type BatchLocation, initializeBatch } from "./location.ts";
import { LogIndex, type LogRecord } from "./log-index.ts";
import { LogReplica } from "./log-replica.ts";
import { PreviousItems } from "./previous-items.ts";
import { type ResultCounts, replaceResultsFile } from "./results-file.ts";
import { retryWhileLocked } from "./retry-lock.ts";
import { ShardLog } from "./shard-log.ts";

const RESULTS_LEASE_KEY = `${SHARD_LEASE_PREFIX}results.lease`;
const MIN_REFRESH_INTERVAL_MS = 1000;
/** A refresh rewrites the whole file. Pausing for this multiple of its duration keeps the total cost linear. */
const REFRESH_PAUSE_FACTOR = 20;

const formatShardName = ({ index, count }: Shard) => `${index}-of-${count}`;

/**
 * One shard's exclusive access to a batch's storage. Checkpoints and leases are in a `JournalStore`. The logs and
 * `results.jsonl` can be rebuilt from the checkpoints.
 */
export class OutputDirectory {
  readonly location: BatchLocation;
  readonly path: string;
  readonly store: JournalStore;
  /** A temporary file for this shard's items, which `close()` deletes. */
  readonly spoolPath: string;
  /** Whether any item had a checkpoint when the directory was opened. */
  hadCheckpoints = false;
  readonly previousItems: PreviousItems;
  readonly #replica: LogReplica | undefined;
  readonly #logIndex: LogIndex;
  readonly #log: ShardLog;
  readonly #releaseLease: ReleaseLease;
  /** The result of `previousItems.findReplacements()`. */
  #replacedIds = new Map<string, string>();
  #hasNewRecords = false;
  #nextRefreshAtMs = getMonotonicMs() + MIN_REFRESH_INTERVAL_MS;
  #refresh: Promise<unknown> | undefined;
  #hasLostLease = false;

  private constructor(location: BatchLocation, shard: Shard, releaseLease: ReleaseLease, replica?: LogReplica) {
    const shardName = formatShardName(shard);
    const logsPath = replica?.directory ?? getLogsPath(location.out);
    this.location = location;
    this.path = location.out;
    this.store = location.store;
    this.spoolPath = join(logsPath, `${shardName}.items`);
    this.#replica = replica;
    this.#releaseLease = releaseLease;
    this.#logIndex = new LogIndex(location.out, logsPath);
    this.#log = new ShardLog(join(logsPath, `${shardName}.jsonl`), this.#logIndex);
    this.previousItems = new PreviousItems(this.#logIndex);
  }

  /** Losing the shard's lease aborts `abortController`. */
  static async open(location: BatchLocation, shard: Shard, abortController: AbortController): Promise<OutputDirectory> {
    const { out: path, store, storedName } = location;
    const shardName = formatShardName(shard);
    const { index, count } = shard;
    const { signal } = abortController;
    const subject = count === 1 ? `The batch in ${path}` : `Shard ${index}/${count} of the batch in ${path}`;
    let releaseLease: ReleaseLease | undefined;
    let replica: LogReplica | undefined;
    let output: OutputDirectory | undefined;
    const onFailure = (cause: Error) => {
      if (output) output.#hasLostLease = true;
      abortController.abort(new ConfigurationError(`${subject} has lost its lease: ${cause.message}`, { cause }));
    };
    try {
      await initializeBatch(location, signal);
      releaseLease = await acquireLease(store, `${SHARD_LEASE_PREFIX}${shardName}.lease`, { signal, onFailure });
      if (storedName !== undefined) replica = new LogReplica(store, join(getLogsPath(path), `${shardName}.replica`));
      else mkdirSync(getLogsPath(path), { recursive: true });
      await replica?.synchronizeLogs();
      await replica?.openLog(shardName, { signal, onFailure });
      const hadCheckpoints = await hasAnyKey(store, CHECKPOINT_PREFIX);
      output = new OutputDirectory(location, shard, releaseLease, replica);
      output.hadCheckpoints = hadCheckpoints;
      return output;
    } catch (cause) {
      await replica?.close();
      await releaseLease?.();
      if (cause instanceof CheckpointError && cause.reason === "in_use") {
        const message = `${subject} is being run by ${cause.holder}. Wait for it, or split the work into shards.`;
        throw new ConfigurationError(message, { cause });
      }
      if (cause instanceof ConfigurationError || signal.aborted) throw cause;
      throw new OptionError("out", `must be a usable directory, received ${path}: ${getErrorMessage(cause)}`, {
        cause,
      });
    }
  }

  hasAnswer({ id }: ItemEntry<unknown>): boolean {
    return this.#logIndex.getAnswer(id) !== undefined;
  }

  recordStart(entry: ItemEntry<unknown>, reads?: ItemReads): void {
    this.#appendRecord({ id: entry.id, content: entry.content, fields: selectLoggedFields(entry, reads) });
  }

  recordResult(entry: ItemEntry<unknown>, result: ItemResult, reads?: ItemReads): void {
    const { id, content, index } = entry;
    this.#appendRecord({ id, content, fields: selectLoggedFields(entry, reads), result: { ...result, index } });
  }

  /** Gives `entry` the checkpoint of an absent item without an id that differed from it only in unread fields. */
  async adoptEquivalentRun(entry: ItemEntry<unknown>, itemIndex: ItemIndex, signal: AbortSignal): Promise<void> {
    const key = getCheckpointKey(entry.id);
    if (!this.previousItems.needsMatch(entry) || (await hasAnyKey(this.store, key))) return;
    for (const id of this.previousItems.takeEquivalentIds(entry, itemIndex)) {
      await retryWhileLocked(() => this.store.renameKey(getCheckpointKey(id), key), signal);
      // The candidate's checkpoint may have been deleted, or adopted by another shard.
      if (!(await hasAnyKey(this.store, key))) continue;
      this.#appendRecord({ id, content: "", removed: true, fields: {} });
      this.previousItems.recordEquivalent(id, entry);
      return;
    }
  }

  /** Call this after `adoptEquivalentRun()` has seen every entry. */
  findReplacements(itemIndex: ItemIndex): void {
    this.#replacedIds = this.previousItems.findReplacements(itemIndex);
  }

  /** If `entry` replaces a finished item and has not run, logs that item's answer as its stale one, and returns it. */
  inheritAnswer({ id, content, index }: ItemEntry<unknown>): ItemResult | undefined {
    const replacedId = this.#logIndex.isPresent(String(id)) ? undefined : this.#replacedIds.get(String(id));
    const answerRef = replacedId ? this.#logIndex.getAnswer(replacedId) : this.#logIndex.getInheritedAnswer(id);
    if (!answerRef) return undefined;
    const result = { ...this.#log.readRecord(answerRef).result, id, index, stale: true } as ItemResult;
    this.#appendRecord({ id, content, result, inherited: true });
    if (replacedId) this.#appendRecord({ id: replacedId, content: "", removed: true });
    return result;
  }

  /** Removes and counts this shard's items that have left the input. Another shard may have a newer input. */
  removeAbsentItems(itemIndex: ItemIndex): number {
    this.#logIndex.readNewRecords();
    const isAbsent = (id: string) => this.#logIndex.isPresent(id) && !itemIndex.refsById.has(id);
    const absentIds = new Set(
      [...this.#logIndex.itemsById.keys()].filter((id) => isAbsent(id) && itemIndex.isInShard(id)),
    );
    // Another shard or a later pass still has to inherit these answers.
    for (const [id, replacedId] of this.#replacedIds) if (!this.#logIndex.isPresent(id)) absentIds.delete(replacedId);
    for (const id of absentIds) this.#appendRecord({ id, content: "", removed: true });
    return absentIds.size;
  }

  /** Starts to rewrite `results.jsonl` if that is due. A failure is left for `writeResults` to report. */
  refreshResults(itemIndex: ItemIndex, signal: AbortSignal): void {
    const startedAtMs = getMonotonicMs();
    if (this.#refresh || !this.#hasNewRecords || startedAtMs < this.#nextRefreshAtMs) return;
    this.#hasNewRecords = false;
    this.#refresh = this.#replaceResults(itemIndex, signal)
      .catch(() => (this.#hasNewRecords = true))
      .then(() => {
        const endedAtMs = getMonotonicMs();
        const pauseMs = Math.max(MIN_REFRESH_INTERVAL_MS, (endedAtMs - startedAtMs) * REFRESH_PAUSE_FACTOR);
        this.#nextRefreshAtMs = endedAtMs + pauseMs;
        this.#refresh = undefined;
      });
  }

  /** `signal` aborts only the wait for another shard's write. */
  async writeResults(itemIndex: ItemIndex, signal: AbortSignal): Promise<ResultCounts> {
    await this.#refresh;
    return retryWhileLocked(() => this.#replaceResults(itemIndex, signal), signal);
  }

  async close(): Promise<void> {
    await this.#refresh;
    this.#log.close();
    if (!this.#hasLostLease) rmSync(this.spoolPath, { force: true });
    // The process that has taken the lease may be using the same paths.
    await this.#replica?.close({ keepsFiles: this.#hasLostLease });
    await this.#releaseLease();
  }

  /** The lease prevents a shard that read the logs earlier from writing later. */
  async #replaceResults(itemIndex: ItemIndex, signal: AbortSignal): Promise<ResultCounts> {
    const releaseLease = await acquireLease(this.store, RESULTS_LEASE_KEY, { signal, onFailure: () => {} });
    try {
      await this.#replica?.synchronizeLogs();
      return await replaceResultsFile(this.path, itemIndex, this.#logIndex);
    } finally {
      await releaseLease();
    }
  }

  #appendRecord(record: Omit<LogRecord, "at">): void {
    const writtenRecord = this.#log.appendRecord(record);
    if (!writtenRecord) return;
    this.#replica?.appendRecord(writtenRecord);
    this.#hasNewRecords = true;
  }
}

async function hasAnyKey(store: JournalStore, prefix: string): Promise<boolean> {
  for await (const _key of store.listKeys(prefix)) return true;
  return false;
}

function selectLoggedFields(entry: ItemEntry<unknown>, reads: ItemReads | undefined): LogRecord["fields"] {
  if (!reads || !hasGeneratedId(entry)) return undefined;
  return Object.fromEntries(listPresentFields(reads).map((name) => [name, reads.fields[name] as string]));
}
