import { closeSync, fchmodSync, fdatasync, ftruncateSync, openSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { tryOrUndefined } from "../../core/errors.ts";
import { CheckpointError } from "../errors.ts";
import type { JournalRecord, JournalWriter, OpenWriterOptions, StoredJournal } from "../store.ts";
import { createHeader, type RecordCodec } from "./format.ts";
import { createIoError, wrapIoErrors } from "./io.ts";
import type { Lease } from "./lease.ts";
import type { JournalFile } from "./read.ts";

const syncFile = promisify(fdatasync);

/** Writes each record synchronously, so that it outlives the process as soon as `appendRecord` returns. */
export class FileWriter implements JournalWriter {
  readonly journal: StoredJournal;
  readonly #path: string;
  readonly #codec: RecordCodec;
  readonly #lease: Lease;
  readonly #descriptor: number;
  readonly #stopRenewing: () => void;
  #failure: CheckpointError | undefined;
  #hasUnsyncedRecords = false;
  #lastSync: Promise<void> = Promise.resolve();
  #closing: Promise<void> | undefined;

  constructor(path: string, file: JournalFile, lease: Lease, { task, onFailure }: OpenWriterOptions) {
    this.journal = file.journal ?? { task, records: [] };
    this.#path = path;
    this.#codec = file.codec;
    this.#lease = lease;
    this.#descriptor = wrapIoErrors(path, () => openSync(path, "a", 0o600));
    try {
      this.#prepareFile(file);
    } catch (error) {
      closeSync(this.#descriptor);
      throw error;
    }
    this.#stopRenewing = lease.startRenewing((isHeld) => {
      if (!isHeld) this.#failure ??= this.#createLeaseError();
      if (this.#failure) onFailure(this.#failure);
      else this.flush().catch(onFailure);
    });
  }

  appendRecord(record: JournalRecord): void {
    if (this.#closing) throw new CheckpointError("io", `The checkpoint ${this.#path} has been closed`);
    if (!this.#lease.mayWrite()) this.#failure ??= this.#createLeaseError();
    if (this.#failure) throw this.#failure;
    this.#writeText(this.#codec.encode(record));
  }

  /** Concurrent sub-agents share the writer, so a call with nothing new to flush still waits for the flush in progress. */
  flush(): Promise<void> {
    if (!this.#hasUnsyncedRecords) return this.#lastSync;
    this.#hasUnsyncedRecords = false;
    this.#lastSync = syncFile(this.#descriptor).catch((cause) => {
      this.#failure ??= createIoError(this.#path, cause);
      throw this.#failure;
    });
    return this.#lastSync;
  }

  close(): Promise<void> {
    this.#closing ??= this.#flushAndRelease();
    return this.#closing;
  }

  async #flushAndRelease(): Promise<void> {
    this.#stopRenewing();
    // A failed flush must not discard an answer that was paid for.
    await this.flush().catch(() => {});
    tryOrUndefined(() => closeSync(this.#descriptor));
    this.#lease.release();
  }

  #prepareFile({ journal, size, validBytes, lacksLineBreak }: JournalFile): void {
    if (validBytes < size) wrapIoErrors(this.#path, () => ftruncateSync(this.#descriptor, validBytes));
    if (lacksLineBreak) this.#writeText("\n");
    if (journal) return;
    // An empty file may have existed with another mode. Some file systems have no modes.
    tryOrUndefined(() => fchmodSync(this.#descriptor, 0o600));
    this.#writeText(this.#codec.encode(createHeader(this.journal.task)));
  }

  #writeText(text: string): void {
    try {
      writeFileSync(this.#descriptor, text);
      this.#hasUnsyncedRecords = true;
    } catch (cause) {
      // Part of a line may have been written. With nothing after it, it is a torn end, which the next reader drops.
      this.#failure = createIoError(this.#path, cause);
      throw this.#failure;
    }
  }

  #createLeaseError(): CheckpointError {
    return new CheckpointError("lease_lost", `Another process has taken over the checkpoint ${this.#path}`);
  }
}
