// A lease is a token in the journal's row. Every write checks the token under the row's lock, which fences a writer
// that has been replaced. The expiry only decides when another writer may replace it, and uses the server's clock.
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { sleep } from "../../core/async.ts";
import { CheckpointError } from "../errors.ts";
import type { Database } from "./database.ts";

const RENEWALS_PER_LEASE = 10;
const MAX_POLL_INTERVAL_MS = 250;

const NEW_EXPIRY = "clock_timestamp() + $4 * interval '1 millisecond'";
/** The writer's own token is there if the reply to an earlier attempt was lost. */
const IS_AVAILABLE = "lease_token IS NULL OR lease_token = $2 OR lease_expires_at < clock_timestamp()";
const RETURNING = "RETURNING id::text, task, record_count";

const ACQUIRE_EXISTING = `
  UPDATE anyharness_journals SET lease_token = $2, lease_holder = $3, lease_expires_at = ${NEW_EXPIRY}
  WHERE key = $1 AND (${IS_AVAILABLE}) ${RETURNING}`;
const ACQUIRE_OR_CREATE = `
  INSERT INTO anyharness_journals AS journal (key, lease_token, lease_holder, lease_expires_at, task)
  VALUES ($1, $2, $3, ${NEW_EXPIRY}, $5)
  ON CONFLICT (key) DO UPDATE SET lease_token = $2, lease_holder = $3, lease_expires_at = ${NEW_EXPIRY}
  WHERE ${IS_AVAILABLE.replaceAll("lease_", "journal.lease_")} ${RETURNING}`;
const READ_LEASE = `
  SELECT lease_token AS token, lease_holder AS holder, lease_expires_at::text AS expiry
  FROM anyharness_journals WHERE key = $1`;
const RENEW_LEASES = `
  UPDATE anyharness_journals SET lease_expires_at = clock_timestamp() + $3 * interval '1 millisecond'
  WHERE id = ANY($1) AND lease_token = ANY($2) RETURNING lease_token AS token`;
const RELEASE_LEASE = `
  UPDATE anyharness_journals SET lease_token = NULL, lease_holder = NULL, lease_expires_at = NULL
  WHERE id = $1 AND lease_token = $2`;

export type Lease = {
  key: string;
  journalId: string;
  token: string;
  /** The journal's fingerprint as JSON, and its length, when the lease was acquired. */
  task: string;
  recordCount: number;
  onLost?: () => void;
};

type JournalRow = { id: string; task: string; record_count: number };
type LeaseRow = { token: string | null; holder: string; expiry: string };

/** The leases of one store. One statement renews them all, so a lease occupies no connection. */
export class LeaseManager {
  readonly #leaseMs: number;
  readonly #database: Database;
  readonly #leasesByToken = new Map<string, Lease>();
  #renewalTimer: NodeJS.Timeout | undefined;

  constructor(database: Database, leaseMs: number) {
    this.#database = database;
    this.#leaseMs = leaseMs;
  }

  /**
   * Waits until the current holder renews its lease, and then rejects with `in_use`, or until that lease expires.
   * Creates a missing journal with `task`. Without `task`, resolves to undefined for a missing journal.
   */
  async acquire(key: string, task?: string, signal?: AbortSignal): Promise<Lease | undefined> {
    const token = randomUUID();
    const values = [key, token, `process ${process.pid} on ${hostname()}`, this.#leaseMs];
    let firstExpiry: string | undefined;
    while (true) {
      signal?.throwIfAborted();
      const [row] = await (task === undefined
        ? this.#database.query<JournalRow>(ACQUIRE_EXISTING, values, signal)
        : this.#database.query<JournalRow>(ACQUIRE_OR_CREATE, [...values, task], signal));
      if (row) return this.#addLease({ key, journalId: row.id, token, task: row.task, recordCount: row.record_count });

      const [leaseRow] = await this.#database.query<LeaseRow>(READ_LEASE, [key], signal);
      if (!leaseRow && task === undefined) return undefined;
      if (!leaseRow?.token) continue;
      firstExpiry ??= leaseRow.expiry;
      if (leaseRow.expiry !== firstExpiry || this.#leasesByToken.has(leaseRow.token)) {
        const { holder } = leaseRow;
        throw new CheckpointError("in_use", `The checkpoint ${JSON.stringify(key)} is in use by ${holder}`, { holder });
      }
      await sleep(Math.min(this.#leaseMs / RENEWALS_PER_LEASE, MAX_POLL_INTERVAL_MS), signal);
    }
  }

  /** Never rejects: a lease that cannot be released within `leaseMs` has expired. */
  async release({ journalId, token }: Lease): Promise<void> {
    this.#leasesByToken.delete(token);
    await this.#database.query(RELEASE_LEASE, [journalId, token], AbortSignal.timeout(this.#leaseMs)).catch(() => {});
  }

  #addLease(lease: Lease): Lease {
    this.#leasesByToken.set(lease.token, lease);
    if (!this.#renewalTimer) this.#scheduleRenewal();
    return lease;
  }

  #scheduleRenewal(): void {
    this.#renewalTimer = setTimeout(async () => {
      // An outage is reported by the writes that it fails.
      await this.#renewLeases().catch(() => {});
      this.#renewalTimer = undefined;
      if (this.#leasesByToken.size > 0) this.#scheduleRenewal();
    }, this.#leaseMs / RENEWALS_PER_LEASE).unref();
  }

  async #renewLeases(): Promise<void> {
    const leases = [...this.#leasesByToken.values()];
    if (leases.length === 0) return;
    const values = [leases.map(({ journalId }) => journalId), leases.map(({ token }) => token), this.#leaseMs];
    const rows = await this.#database.query<{ token: string }>(RENEW_LEASES, values);
    const renewedTokens = new Set(rows.map(({ token }) => token));
    for (const { token, onLost } of leases) {
      if (!renewedTokens.has(token) && this.#leasesByToken.delete(token)) onLost?.();
    }
  }
}
