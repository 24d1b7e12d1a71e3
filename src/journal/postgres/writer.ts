import { setImmediate } from "node:timers/promises";
import { MAX_LINE_BYTES } from "../../files/read-lines.ts";
import { CheckpointError } from "../errors.ts";
import type { JournalRecord, JournalWriter, StoredJournal } from "../store.ts";
import type { Database } from "./database.ts";
import type { Lease } from "./leases.ts";

/** A statement takes no further record once it has this many characters. */
const MAX_BATCH_LENGTH = 8 * 2 ** 20;

/**
 * Appends the lines of $5 from index $3, if the lease is still held. Sending it twice stores them once. A
 * `record_count` below $3 means that the server has lost commits, as in a failover, and the journal must get no gap.
 */
const APPEND = `
  WITH journal AS (
    UPDATE anyharness_journals SET record_count = greatest(record_count, $4)
    WHERE id = $1 AND lease_token = $2 AND record_count >= $3 RETURNING id
  ), inserted AS (
    INSERT INTO anyharness_records (journal_id, sequence_number, record)
    SELECT id, $3 + ordinality, record
    FROM journal, unnest(string_to_array($5, chr(10))) WITH ORDINALITY AS lines (record, ordinality)
    ON CONFLICT DO NOTHING
  )
  SELECT 1 FROM journal`;

export type PostgresWriterOptions = {
  database: Database;
  lease: Lease;
  journal: StoredJournal;
  onFailure(error: Error): void;
  releaseLease(): Promise<void>;
};

/** Sends the records of one event-loop iteration in one statement, and one statement at a time. */
export class PostgresWriter implements JournalWriter {
  readonly journal: StoredJournal;
  readonly #options: PostgresWriterOptions;
  #storedCount: number;
  /** The batch that still accepts records. */
  #openBatch: { lines: string[]; length: number } | undefined;
  #lastWrite: Promise<void> = Promise.resolve();
  #failure: Error | undefined;
  #closing: Promise<void> | undefined;

  constructor(options: PostgresWriterOptions) {
    this.journal = options.journal;
    this.#options = options;
    this.#storedCount = options.lease.recordCount;
    options.lease.onLost = () => this.#fail(this.#createLeaseError());
  }

  appendRecord(record: JournalRecord): void {
    if (this.#failure) throw this.#failure;
    if (this.#closing) throw new CheckpointError("io", `The checkpoint ${this.#name} has been closed`);
    const line = JSON.stringify(record);
    if (line.length > MAX_LINE_BYTES / 4 && Buffer.byteLength(line) > MAX_LINE_BYTES) {
      const message = `A ${record.type} record is over the checkpoint's limit of ${MAX_LINE_BYTES / 2 ** 20} MiB`;
      throw new CheckpointError("io", message);
    }
    if (!this.#openBatch || this.#openBatch.length >= MAX_BATCH_LENGTH) {
      const lines: string[] = [];
      this.#openBatch = { lines, length: 0 };
      this.#lastWrite = this.#lastWrite.then(() => this.#writeBatch(lines)).catch((error) => this.#fail(error));
    }
    this.#openBatch.lines.push(line);
    this.#openBatch.length += line.length;
  }

  async flush(): Promise<void> {
    await this.#lastWrite;
    if (this.#failure) throw this.#failure;
  }

  close(): Promise<void> {
    this.#closing ??= this.#lastWrite.then(this.#options.releaseLease);
    return this.#closing;
  }

  async #writeBatch(lines: string[]): Promise<void> {
    await setImmediate();
    if (this.#openBatch?.lines === lines) this.#openBatch = undefined;
    if (this.#failure) return;
    const { database, lease } = this.#options;
    const newCount = this.#storedCount + lines.length;
    const values = [lease.journalId, lease.token, this.#storedCount, newCount, lines.join("\n")];
    const rows = await database.query(APPEND, values);
    if (rows.length === 0) throw this.#createLeaseError();
    this.#storedCount = newCount;
  }

  #fail(error: Error): void {
    if (this.#failure) return;
    this.#failure = error;
    this.#options.onFailure(error);
  }

  #createLeaseError(): CheckpointError {
    const message = `Another process has taken over the checkpoint ${this.#name}, or the database has lost its last records`;
    return new CheckpointError("lease_lost", message);
  }

  get #name(): string {
    return JSON.stringify(this.#options.lease.key);
  }
}
