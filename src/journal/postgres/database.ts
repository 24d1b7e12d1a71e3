import { computeBackoffMs, getMonotonicMs, raceWithAbort, sleep } from "../../core/async.ts";
import { getErrorMessage, tryOrUndefined } from "../../core/errors.ts";
import { importVersionedPeers } from "../../core/peer-versions.ts";
import { redactSecrets } from "../../core/redact.ts";
import { CheckpointError } from "../errors.ts";
import { migrateSchema } from "./migrations.ts";

/** The part of a `pg.Pool` that the store uses. */
export interface PostgresPool {
  query(config: { text: string; values?: unknown[] }): Promise<{ rows: unknown[] }>;
  on(event: "error", listener: () => void): unknown;
  off(event: "error", listener: () => void): unknown;
  end(): Promise<void>;
  readonly ending?: boolean;
}

const PEERS = [{ name: "pg", range: "8", minimumVersion: "8.7.0" }];
const CONNECTION_TIMEOUT_MS = 10_000;
/** Ends a statement on a connection that was cut without a reset. */
const QUERY_TIMEOUT_MS = 60_000;

/** Connection exception, server shutdown or start-up, too many connections, rollback, and a standby after a failover. */
const TRANSIENT_SQLSTATE = /^(08|57P0[1235]|53300|40001|40P01|25006)/;

/** The pool emits `error` when an idle connection breaks, which ends the process if there is no listener. */
function ignoreIdleError(): void {}

/** Runs statements on a migrated database. Every statement must be idempotent, since it may be sent again. */
export class Database {
  readonly #source: string | PostgresPool;
  readonly #maxOutageMs: number;
  #pool: Promise<PostgresPool> | undefined;
  #migration: Promise<void> | undefined;
  #hasConnected = false;
  #isClosed = false;

  constructor(source: string | PostgresPool, maxOutageMs: number) {
    this.#source = source;
    this.#maxOutageMs = maxOutageMs;
  }

  async query<Row>(text: string, values: unknown[], signal?: AbortSignal): Promise<Row[]> {
    this.#migration ??= migrateSchema((statement) => this.#queryWithRetries(statement)).catch((error) => {
      this.#migration = undefined;
      throw error;
    });
    await raceWithAbort(this.#migration, signal);
    return this.#queryWithRetries(text, values, signal);
  }

  /** Ends the pool only if it was created here. */
  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    const pool = await this.#pool?.catch(() => undefined);
    if (pool === this.#source) pool.off("error", ignoreIdleError);
    else await pool?.end();
  }

  async #queryWithRetries<Row>(text: string, values?: unknown[], signal?: AbortSignal): Promise<Row[]> {
    const config = { text, values, query_timeout: QUERY_TIMEOUT_MS };
    let deadlineMs: number | undefined;
    for (let attempt = 1; ; attempt++) {
      if (this.#isClosed) throw new CheckpointError("io", "The PostgreSQL store has been closed");
      this.#pool ??= this.#openPool();
      const pool = await this.#pool;
      try {
        const { rows } = await pool.query(config);
        this.#hasConnected = true;
        return rows as Row[];
      } catch (error) {
        const sqlState = getSqlState(error);
        // A server that has never answered is more likely misconfigured than restarting, so that fails at once.
        const isTransient = sqlState ? TRANSIENT_SQLSTATE.test(sqlState) : this.#hasConnected && !pool.ending;
        deadlineMs ??= getMonotonicMs() + this.#maxOutageMs;
        if (!isTransient || getMonotonicMs() >= deadlineMs) throw this.#createError(error);
      }
      await sleep(computeBackoffMs(attempt, 50, 2_000), signal);
    }
  }

  async #openPool(): Promise<PostgresPool> {
    const pool = typeof this.#source === "string" ? await createPool(this.#source) : this.#source;
    pool.on("error", ignoreIdleError);
    return pool;
  }

  /** The driver's error is not the `cause`, since it may hold the connection string or the client with its password. */
  #createError(error: unknown): CheckpointError {
    const { code } = error as { code?: string };
    const secrets = typeof this.#source === "string" ? [getPassword(this.#source)] : [];
    const detail = redactSecrets(getErrorMessage(error) || String(code), secrets);
    return new CheckpointError("io", `The PostgreSQL store failed: ${detail}`, { cause: { code } });
  }
}

async function createPool(connectionString: string): Promise<PostgresPool> {
  const { default: pg } = await importVersionedPeers("createPostgresStore()", PEERS, () => import("pg"));
  return new pg.Pool({
    connectionString,
    fallback_application_name: "anyharness",
    connectionTimeoutMillis: CONNECTION_TIMEOUT_MS,
    keepAlive: true,
    allowExitOnIdle: true,
  });
}

/** Undefined unless the server sent the error. */
function getSqlState(error: unknown): string | undefined {
  const { severity, code } = error as { severity?: string; code?: string };
  return severity === undefined ? undefined : code;
}

function getPassword(connectionString: string): string | undefined {
  return tryOrUndefined(() => {
    const url = new URL(connectionString);
    return url.searchParams.get("password") ?? decodeURIComponent(url.password);
  });
}
