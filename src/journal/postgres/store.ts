import { ConfigurationError, OptionError } from "../../core/errors.ts";
import { isRecord, parseJson } from "../../core/json.ts";
import { checkKeys, checkNumber, checkValue } from "../../core/options.ts";
import { CheckpointError } from "../errors.ts";
import type { JournalRecord, JournalStore, JournalWriter, OpenWriterOptions, StoredJournal } from "../store.ts";
import { Database, type PostgresPool } from "./database.ts";
import { type Lease, LeaseManager } from "./leases.ts";
import { PostgresWriter } from "./writer.ts";

export type PostgresStoreOptions = (
  | { connectionString: string; pool?: undefined }
  | { pool: PostgresPool; connectionString?: undefined }
) & {
  /** How long after its last renewal a writer's lease may be taken over. Default: 20,000. */
  leaseMs?: number;
  /** How long a statement is retried while the database is unavailable. Default: 120,000. */
  maxOutageMs?: number;
};

export interface PostgresStore extends JournalStore, AsyncDisposable {
  /** Flushes and closes the open writers, then ends the pool unless it was given as `pool`. */
  close(): Promise<void>;
}

/** An index entry holds about 2,700 bytes. */
const MAX_KEY_BYTES = 2_000;
const KEYS_PER_PAGE = 1_000;

const READ_JOURNAL = `
  SELECT id::text, task, record_count, record FROM anyharness_journals
  LEFT JOIN anyharness_records ON journal_id = id WHERE key = $1 ORDER BY sequence_number`;
const READ_RECORDS = `
  SELECT record FROM anyharness_journals JOIN anyharness_records ON journal_id = id
  WHERE key = $1 AND sequence_number > $2 ORDER BY sequence_number LIMIT $3`;
const LIST_KEYS = "SELECT key FROM anyharness_journals WHERE key LIKE $1 AND key > $2 ORDER BY key LIMIT $3";
const DELETE = "DELETE FROM anyharness_journals WHERE id = $1 AND lease_token = $2";
const RENAME = "UPDATE anyharness_journals SET key = $3 WHERE id = $1 AND lease_token = $2";

/** A store in three tables of a PostgreSQL database. It connects and migrates on first use. */
export function createPostgresStore(options: PostgresStoreOptions): PostgresStore {
  checkKeys("createPostgresStore()", isRecord(options) ? options : {}, [
    "connectionString",
    "pool",
    "leaseMs",
    "maxOutageMs",
  ]);
  const source = resolveSource(options);
  const { leaseMs = 20_000, maxOutageMs = 120_000 } = options;
  checkValue(
    "leaseMs",
    leaseMs,
    "an integer from 100 to 86400000",
    Number.isInteger(leaseMs) && leaseMs >= 100 && leaseMs <= 86_400_000,
  );
  checkNumber("maxOutageMs", maxOutageMs);

  const database = new Database(source, maxOutageMs);
  const leases = new LeaseManager(database, leaseMs);
  const openWriters = new Set<JournalWriter>();
  /** The row that each result of `readJournal` came from, so that `openWriter` need not read it again. */
  const journalIds = new WeakMap<StoredJournal, string>();

  async function readJournal(key: string): Promise<StoredJournal | undefined> {
    checkKey("key", key);
    type Row = { id: string; task: string; record_count: number; record: string | null };
    const rows = await database.query<Row>(READ_JOURNAL, [key]);
    const [firstRow] = rows;
    if (!firstRow) return undefined;
    const records = rows.flatMap(({ record }) => (record === null ? [] : parseRecord(key, record)));
    if (records.length !== firstRow.record_count) {
      throw createCorruptionError(key, `it has ${records.length} records, expected ${firstRow.record_count}`);
    }
    const journal = { task: JSON.parse(firstRow.task), records };
    journalIds.set(journal, firstRow.id);
    return journal;
  }

  async function readRecords(key: string, startIndex: number, maxCount: number): Promise<JournalRecord[]> {
    checkKey("key", key);
    const rows = await database.query<{ record: string }>(READ_RECORDS, [key, startIndex, maxCount]);
    return rows.map(({ record }) => parseRecord(key, record));
  }

  async function readLeasedJournal(lease: Lease, { task, previous }: OpenWriterOptions): Promise<StoredJournal> {
    const isSameJournal = previous !== undefined && journalIds.get(previous) === lease.journalId;
    if (isSameJournal && previous.records.length === lease.recordCount) return previous;
    if (lease.recordCount === 0 && lease.task === JSON.stringify(task)) return { task, records: [] };
    return (await readJournal(lease.key)) ?? { task, records: [] };
  }

  async function openWriter(key: string, writerOptions: OpenWriterOptions): Promise<JournalWriter> {
    checkKey("key", key);
    const { task, signal, onFailure } = writerOptions;
    const lease = (await leases.acquire(key, JSON.stringify(task), signal)) as Lease;
    try {
      const journal = await readLeasedJournal(lease, writerOptions);
      const releaseLease = () => leases.release(lease).then(() => void openWriters.delete(writer));
      const writer: JournalWriter = new PostgresWriter({ database, lease, journal, onFailure, releaseLease });
      openWriters.add(writer);
      return writer;
    } catch (error) {
      await leases.release(lease);
      throw error;
    }
  }

  /** Does nothing if `key` has no journal. */
  async function runWithLease(key: string, operation: (lease: Lease) => Promise<unknown>): Promise<void> {
    const lease = await leases.acquire(key);
    if (lease) await operation(lease).finally(() => leases.release(lease));
  }

  async function deleteKey(key: string): Promise<void> {
    checkKey("key", key);
    await runWithLease(key, ({ journalId, token }) => database.query(DELETE, [journalId, token]));
  }

  async function renameKey(fromKey: string, toKey: string): Promise<void> {
    checkKey("fromKey", fromKey);
    checkKey("toKey", toKey);
    await runWithLease(fromKey, async ({ journalId, token }) => {
      if (toKey !== fromKey) await deleteKey(toKey);
      await database.query(RENAME, [journalId, token, toKey]);
    });
  }

  async function* listKeys(prefix = ""): AsyncIterable<string> {
    if (prefix !== "") checkKey("prefix", prefix);
    const pattern = `${prefix.replace(/[\\%_]/g, "\\$&")}%`;
    for (let lastKey: string | undefined = ""; lastKey !== undefined; ) {
      const rows: { key: string }[] = await database.query(LIST_KEYS, [pattern, lastKey, KEYS_PER_PAGE]);
      for (const { key } of rows) yield key;
      lastKey = rows[KEYS_PER_PAGE - 1]?.key;
    }
  }

  async function close(): Promise<void> {
    await Promise.all([...openWriters].map((writer) => writer.close()));
    await database.close();
  }

  return { readJournal, readRecords, openWriter, listKeys, renameKey, deleteKey, close, [Symbol.asyncDispose]: close };
}

/** The errors give only the type of a received value, which may contain a password. */
function resolveSource(options: PostgresStoreOptions | undefined): string | PostgresPool {
  const { connectionString, pool } = options ?? {};
  if (connectionString === undefined && typeof pool?.query === "function") return pool;
  if (pool !== undefined || typeof connectionString !== "string") {
    throw new ConfigurationError(
      `createPostgresStore() needs either { connectionString } or { pool }, received connectionString: ${typeof connectionString} and pool: ${typeof pool}`,
    );
  }
  if (/^postgres(ql)?:\/\//i.test(connectionString)) return connectionString;
  throw new OptionError(
    "connectionString",
    `must start with postgres:// or postgresql://, received another string of length ${connectionString.length}`,
  );
}

/** PostgreSQL rejects NUL, and the driver would turn every lone surrogate into the same character. */
function checkKey(name: string, key: string): void {
  const isValid =
    typeof key === "string" && key !== "" && Buffer.byteLength(key) <= MAX_KEY_BYTES && !/[\0\p{Surrogate}]/u.test(key);
  checkValue(name, key, `a well-formed string of 1 to ${MAX_KEY_BYTES} bytes without NUL`, isValid);
}

function parseRecord(key: string, text: string): JournalRecord {
  const record = parseJson(text);
  if (!isRecord(record)) throw createCorruptionError(key, "a record is not a JSON object");
  return record as JournalRecord;
}

function createCorruptionError(key: string, detail: string): CheckpointError {
  const message = `The checkpoint ${JSON.stringify(key)} is damaged: ${detail}. Restore it, or delete it to start again.`;
  return new CheckpointError("damaged", message);
}
