import { randomUUID } from "node:crypto";
import { readFileSync, readlinkSync, renameSync, statSync, unlinkSync, utimesSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { sleep } from "../../core/async.ts";
import { tryOrUndefined } from "../../core/errors.ts";
import { parseJson } from "../../core/json.ts";
import { CheckpointError } from "../errors.ts";

const RENEWAL_INTERVAL_MS = 5_000;
const EXPIRY_MS = 60_000;
/** A lock file is created and then written. One that is still empty after this time has lost its writer. */
const EMPTY_LOCK_EXPIRY_MS = 2_000;
const POLL_INTERVAL_MS = 100;
/** After reading its own token in the lock, a holder may write for this long without reading it again. */
const VERIFICATION_TTL_MS = 10;
/** After a takeover, a holder that may be alive has this long to see that it has been replaced. */
const TAKEOVER_DELAY_MS = 100;

/** `space` distinguishes the containers and boots of one host, between which process ids are not comparable. */
type LockOwner = { host: string; space?: string; pid: number; started?: string; token: string };

/** The exclusive right to write a file: a lock file that names its holder, who renews it by updating its mtime. */
export class Lease {
  readonly #path: string;
  readonly #content: string;
  #verifiedAtMs = Date.now();

  private constructor(path: string, content: string) {
    this.#path = path;
    this.#content = content;
  }

  /** Rejects with `in_use` while the holder is alive. For a holder on another host, that means waiting for a renewal. */
  static async acquire(path: string, signal?: AbortSignal): Promise<Lease> {
    const content = JSON.stringify({ ...getProcessIdentity(), token: randomUUID() } satisfies LockOwner);
    while (!createLock(path, content)) {
      const abandonedContent = await waitUntilAbandoned(path, signal);
      if (abandonedContent === undefined) continue;
      const lease = await Lease.#takeOver(path, abandonedContent, signal);
      if (lease) return lease;
    }
    return new Lease(path, content);
  }

  /** Returns undefined if another process took the lock first. */
  static async #takeOver(path: string, abandonedContent: string, signal?: AbortSignal): Promise<Lease | undefined> {
    // Several processes may have seen the lock abandoned. Only one at a time may check again and replace it.
    const takeoverLease = await Lease.acquire(`${path}.takeover`, signal);
    try {
      if (tryReadFile(path) !== abandonedContent) return undefined;
      renameSync(takeoverLease.#path, path);
    } finally {
      takeoverLease.release();
    }
    // A holder on another host may still be alive, if the clocks differ.
    if (!isLocalOwner(parseLockOwner(abandonedContent))) await sleep(TAKEOVER_DELAY_MS);
    return new Lease(path, takeoverLease.#content);
  }

  /** As `isHeld`, but reads the lock only once for a burst of records. */
  mayWrite(): boolean {
    // Only the wall clock counts the time for which a machine was suspended.
    return Math.abs(Date.now() - this.#verifiedAtMs) < VERIFICATION_TTL_MS || this.isHeld();
  }

  isHeld(): boolean {
    try {
      const nowMs = Date.now();
      const isHeld = readLock(this.#path) === this.#content;
      this.#verifiedAtMs = isHeld ? nowMs : 0;
      return isHeld;
    } catch (error) {
      // A temporary lack of file descriptors does not mean that the lock was lost.
      return ["EMFILE", "ENFILE"].includes((error as NodeJS.ErrnoException).code ?? "");
    }
  }

  /** Renews the lease until the returned function is called. */
  startRenewing(onRenewal: (isHeld: boolean) => void): () => void {
    const timer = setInterval(() => {
      const now = new Date();
      const isHeld = this.isHeld();
      if (isHeld) tryOrUndefined(() => utimesSync(this.#path, now, now));
      onRenewal(isHeld);
    }, RENEWAL_INTERVAL_MS).unref();
    return () => clearInterval(timer);
  }

  release(): void {
    if (this.isHeld()) tryOrUndefined(() => unlinkSync(this.#path));
  }
}

/** Returns false if the lock exists. */
function createLock(path: string, content: string): boolean {
  try {
    writeFileSync(path, content, { flag: "wx", mode: 0o600 });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
    throw error;
  }
}

/** Resolves to the lock's content once its holder has exited or its lease has expired, or to undefined if the holder has changed. */
async function waitUntilAbandoned(path: string, signal: AbortSignal | undefined): Promise<string | undefined> {
  const getRenewalMs = () => statSync(path, { throwIfNoEntry: false })?.mtimeMs;
  const content = readLock(path);
  const renewalMs = getRenewalMs();
  if (content === undefined || renewalMs === undefined) return undefined;

  const holder = parseLockOwner(content);
  if (holder && isLocalOwner(holder)) {
    if (isProcessAlive(holder)) throw createInUseError(path, holder);
    return content;
  }
  // The other host's clock may be ahead.
  const expiryMs = Math.min(renewalMs, Date.now()) + (holder ? EXPIRY_MS : EMPTY_LOCK_EXPIRY_MS);
  while (Date.now() < expiryMs) {
    await sleep(POLL_INTERVAL_MS, signal);
    if (tryReadFile(path) !== content) return undefined;
    if ((getRenewalMs() ?? renewalMs) !== renewalMs) throw createInUseError(path, holder);
  }
  return content;
}

function createInUseError(path: string, lockOwner: LockOwner | undefined): CheckpointError {
  const holder = `process ${lockOwner?.pid} on ${lockOwner?.host} (see ${path})`;
  return new CheckpointError("in_use", `The checkpoint is in use by ${holder}`, { holder });
}

const parseLockOwner = (content: string) => (parseJson(content) ?? undefined) as LockOwner | undefined;

function isLocalOwner(holder: LockOwner | undefined): boolean {
  const { host, space } = getProcessIdentity();
  return holder?.host === host && holder.space === space;
}

function isProcessAlive({ pid, started }: LockOwner): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EPERM") return false;
  }
  // The id may have been reused, or belong to a zombie.
  const status = readProcessStatus(pid);
  return !status || (status.state !== "Z" && status.started === (started ?? status.started));
}

/** Undefined except on Linux. */
function readProcessStatus(pid: number): { state?: string; started?: string } | undefined {
  const stat = tryReadFile(`/proc/${pid}/stat`);
  const fields = stat?.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields && { state: fields[0], started: fields[19] };
}

let processIdentity: Omit<LockOwner, "token"> | undefined;

function getProcessIdentity(): Omit<LockOwner, "token"> {
  processIdentity ??= {
    host: hostname(),
    space: tryOrUndefined(
      () => `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${readlinkSync("/proc/self/ns/pid")}`,
    ),
    pid: process.pid,
    started: readProcessStatus(process.pid)?.started,
  };
  return processIdentity;
}

/** Returns undefined for a missing lock, and throws any other error. */
function readLock(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

const tryReadFile = (path: string) => tryOrUndefined(() => readFileSync(path, "utf8"));
