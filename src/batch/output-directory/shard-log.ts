import { appendFileSync, closeSync, fstatSync, openSync, readSync } from "node:fs";
import { type LogIndex, type LogRecord, RecordReader, type RecordRef } from "./log-index.ts";

/** Appends to one shard's log, under the shard's lease. It is not synced, since checkpoints can restore any record. */
export class ShardLog {
  readonly #path: string;
  readonly #logIndex: LogIndex;
  readonly #fd: number;
  readonly #reader = new RecordReader();
  #size: number;
  #hasPartialLine: boolean;

  constructor(path: string, logIndex: LogIndex) {
    this.#path = path;
    this.#logIndex = logIndex;
    this.#fd = openSync(path, "a+", 0o600);
    this.#size = fstatSync(this.#fd).size;
    const lastByte = Buffer.alloc(1, "\n");
    readSync(this.#fd, lastByte, { position: Math.max(this.#size - 1, 0) });
    this.#hasPartialLine = lastByte.toString() !== "\n";
  }

  /** Returns the written record, or undefined if the item's latest record has the same result. */
  appendRecord(record: Omit<LogRecord, "at">): LogRecord | undefined {
    const latestRef = this.#logIndex.itemsById.get(String(record.id))?.latestRef;
    if (latestRef?.content === record.content && latestRef.status === record.result?.status) {
      const loggedResult = this.readRecord(latestRef).result;
      if (JSON.stringify(loggedResult) === JSON.stringify(record.result)) return undefined;
    }
    // Later than the item's latest record, even if the host that wrote it has a faster clock.
    const at = Math.max(Date.now(), (latestRef?.at ?? 0) + 1);
    const timedRecord = { ...record, at };
    this.#writeRecord(timedRecord);
    return timedRecord;
  }

  readRecord(ref: RecordRef): LogRecord {
    return this.#reader.readRecord(ref);
  }

  close(): void {
    this.#reader.close();
    closeSync(this.#fd);
  }

  #writeRecord(record: LogRecord): void {
    const line = `${JSON.stringify(record)}\n`;
    if (this.#hasPartialLine) {
      appendFileSync(this.#fd, "\n");
      this.#size = fstatSync(this.#fd).size;
    }
    // Stays true if the write fails midway.
    this.#hasPartialLine = true;
    appendFileSync(this.#fd, line);
    this.#hasPartialLine = false;
    const offset = this.#size;
    this.#size += Buffer.byteLength(line);
    this.#logIndex.addRecord(record, this.#path, offset, this.#size);
  }
}
