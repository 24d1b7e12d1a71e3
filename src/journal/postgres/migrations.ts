import { CheckpointError } from "../errors.ts";

/** Migration N is at index N - 1. A released migration never changes. */
const MIGRATIONS = [
  // Records are text: jsonb reorders keys, which would change the bytes of a resumed request, and rejects \u0000.
  `CREATE TABLE anyharness_journals (
     id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
     key text COLLATE "C" NOT NULL UNIQUE,
     task text NOT NULL,
     record_count integer NOT NULL DEFAULT 0,
     created_at timestamptz NOT NULL DEFAULT now(),
     lease_token text,
     lease_holder text,
     lease_expires_at timestamptz
   ) WITH (fillfactor = 70);
   CREATE TABLE anyharness_records (
     journal_id bigint NOT NULL REFERENCES anyharness_journals ON DELETE CASCADE,
     sequence_number integer NOT NULL,
     record text NOT NULL,
     PRIMARY KEY (journal_id, sequence_number)
   );`,
];

/** An arbitrary key for the advisory lock, the same in every release. */
const MIGRATION_LOCK_KEY = "7020671384693466478";

type RunQuery = <Row>(text: string) => Promise<Row[]>;

/** Applies the missing migrations. An up-to-date schema is only read, so the role then needs no CREATE privilege. */
export async function migrateSchema(runQuery: RunQuery): Promise<void> {
  const version = await readSchemaVersion(runQuery);
  if (version > MIGRATIONS.length) {
    const message = `The PostgreSQL store has schema version ${version}, and this release reads up to ${MIGRATIONS.length}. Upgrade anyharness.`;
    throw new CheckpointError("newer_format", message);
  }
  if (version === MIGRATIONS.length) return;

  // The statements of one query are one transaction. Each sees what the previous holder of the lock has committed.
  await runQuery(`
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT pg_advisory_xact_lock(${MIGRATION_LOCK_KEY});
    CREATE TABLE IF NOT EXISTS anyharness_migrations (version integer PRIMARY KEY);
    ${MIGRATIONS.map((statements, index) => formatMigration(index + 1, statements)).join("\n")}`);
}

async function readSchemaVersion(runQuery: RunQuery): Promise<number> {
  const tables = await runQuery("SELECT 1 WHERE to_regclass('anyharness_migrations') IS NOT NULL");
  if (tables.length === 0) return 0;
  const [row] = await runQuery<{ version: number | null }>("SELECT max(version) AS version FROM anyharness_migrations");
  return row?.version ?? 0;
}

function formatMigration(version: number, statements: string): string {
  return `DO $migration$ BEGIN
    IF NOT EXISTS (SELECT FROM anyharness_migrations WHERE version = ${version}) THEN
      ${statements}
      INSERT INTO anyharness_migrations VALUES (${version});
    END IF;
  END $migration$;`;
}
