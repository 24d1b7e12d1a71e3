import { appendFileSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { JournalStore, JournalWriter, OpenWriterOptions } from "../../journal/store.ts";
import type { LogRecord } from "./log-index.ts";
import { streamRecords } from "./stream-records.ts";

const LOG_PREFIX = "logs/";
/** Has the form of a log's name, and belongs to no shard. */
const REPLICA_FILE_NAME = "0-of-0.jsonl";

/**
 * The logs of a batch in the caller's store, with one journal for each pass of a shard. They are replicated to a
 * temporary `directory`, where `LogIndex` reads them like those of any batch, so that results need not fit in memory.
 */
export class LogReplica {
  readonly directory: string;
  readonly #store: JournalStore;
  readonly #copiedCounts = new Map<string, number>();
  #ownLog: { key: string; writer: JournalWriter; isEmpty: boolean } | undefined;

  constructor(store: JournalStore, directory: string) {
    this.directory = directory;
    this.#store = store;
    rmSync(directory, { recursive: true, force: true });
    mkdirSync(directory, { recursive: true, mode: 0o700 });
  }

  /** Creates the journal to which `appendRecord` writes. */
  async openLog(shardName: string, options: Omit<OpenWriterOptions, "task">): Promise<void> {
    const key = `${LOG_PREFIX}${Date.now()}-${shardName}-${crypto.randomUUID()}`;
    this.#ownLog = { key, writer: await this.#store.openWriter(key, { ...options, task: {} }), isEmpty: true };
  }

  appendRecord(record: LogRecord): void {
    if (!this.#ownLog) return;
    this.#ownLog.writer.appendRecord({ type: "log", record });
    this.#ownLog.isEmpty = false;
  }

  /** Flushes this shard's records, and copies the new records of all other logs. */
  async synchronizeLogs(): Promise<void> {
    await this.#ownLog?.writer.flush();
    const keys: string[] = [];
    for await (const key of this.#store.listKeys(LOG_PREFIX)) if (key !== this.#ownLog?.key) keys.push(key);
    for (const key of keys.sort()) await this.#copyNewRecords(key);
  }

  async close({ keepsFiles = false } = {}): Promise<void> {
    await this.#ownLog?.writer.close();
    // An empty journal that remains is harmless.
    if (this.#ownLog?.isEmpty) await this.#store.deleteKey(this.#ownLog.key).catch(() => {});
    if (!keepsFiles) rmSync(this.directory, { recursive: true, force: true });
  }

  async #copyNewRecords(key: string): Promise<void> {
    const path = join(this.directory, REPLICA_FILE_NAME);
    let copiedCount = this.#copiedCounts.get(key) ?? 0;
    for await (const { record } of streamRecords(this.#store, key, copiedCount)) {
      appendFileSync(path, `${JSON.stringify(record)}\n`, { mode: 0o600 });
      this.#copiedCounts.set(key, ++copiedCount);
    }
  }
}
