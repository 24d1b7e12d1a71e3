/** One digest for each part of a task. A journal is continued only by a task with the same fingerprint. */
export type TaskFingerprint = Record<string, string>;

/** A JSON object. A store must return it with the same key order, since requests are rebuilt from it. */
export type JournalRecord = {
  type: string;
  /** The path of the sub-agent or graph node that wrote the record. Absent for the root run. */
  scope?: string;
  [field: string]: unknown;
};

export type StoredJournal = { task: TaskFingerprint; records: JournalRecord[] };

export type OpenWriterOptions = {
  /** Stored when the journal is created. An existing journal keeps its own. */
  task: TaskFingerprint;
  /** Aborts the wait for the lease. */
  signal: AbortSignal;
  /** Called when the lease is lost or a background write fails. Every later write throws the same error. */
  onFailure(error: Error): void;
  /** The result of an earlier `readJournal`. If the journal is unchanged, the store may reuse it as `writer.journal`. */
  previous?: StoredJournal;
};

/** Append-only journals by key. Failures are `CheckpointError`s. */
export interface JournalStore {
  /** The absolute path under which the keys are files, if they are. Recorded paths are stored relative to it. */
  readonly directory?: string;
  /** Reads without the lease. Resolves to undefined if `key` has no journal. */
  readJournal(key: string): Promise<StoredJournal | undefined>;
  /** Optional: reads part of a journal without the lease, so that a stream can follow a run cheaply. */
  readRecords?(key: string, startIndex: number, maxCount: number): Promise<JournalRecord[]>;
  /** Acquires the lease of `key`, and creates its journal if there is none. Rejects with `in_use` while a live writer holds it. */
  openWriter(key: string, options: OpenWriterOptions): Promise<JournalWriter>;
  /** The keys that start with `prefix`, in no particular order. */
  listKeys(prefix?: string): AsyncIterable<string>;
  /** Replaces any journal at `toKey`. Does nothing if `fromKey` has none. Rejects with `in_use` while either has a writer. */
  renameKey(fromKey: string, toKey: string): Promise<void>;
  /** Does nothing if `key` has no journal. Rejects with `in_use` while it has a writer. */
  deleteKey(key: string): Promise<void>;
}

/** The exclusive right to append to one journal. After another writer has taken the lease, no append is stored. */
export interface JournalWriter {
  /** The content of the journal when the lease was acquired. */
  readonly journal: StoredJournal;
  /** Serializes `record` and starts to write it, in order. Throws if an earlier write failed or the lease is lost. */
  appendRecord(record: JournalRecord): void;
  /** Resolves when every appended record is durable. */
  flush(): Promise<void>;
  /** Flushes and releases the lease. Never rejects. */
  close(): Promise<void>;
}

/** A file path, or a key in a store. */
export type CheckpointLocation = string | { store: JournalStore; key: string };
