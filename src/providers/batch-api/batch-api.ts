import type { ProviderError } from "../../core/errors.ts";

/** Identifies a job before the vendor has assigned its id. */
export type JobIntent = {
  /** A unique string that is part of each request id. */
  token: string;
  requestCount: number;
  /** The vendor's newest job before the create call. Older jobs need no search. */
  precedingJob?: ListedJob;
};

/** `createdAtMs` is by the vendor's clock. */
export type ListedJob = { id: string; createdAtMs: number };

export type PreparedJob = Pick<JobIntent, "precedingJob"> & {
  /** Resolves to the job's id. It is not idempotent: after a failure, only `findJob` can tell whether a job exists. */
  createJob(): Promise<string>;
};

/** `undecided`: a job that is still running may be the requested job. */
export type JobSearch = { status: "found"; id: string } | { status: "absent" | "undecided" };

/** The status and the body that a request would have received outside a batch. */
export type BatchResult = { status: number; body: unknown };

export type ResultListener = (requestId: string, result: BatchResult) => void;

/** A `rejected` job ran no request. An `ended` job has no result for a request that expired or was cancelled. */
export type JobState = { status: "running" | "ended" } | { status: "rejected"; error: ProviderError };

/** One vendor's Batch API, for one model and one account. Every method rejects with a `ProviderError`. */
export interface BatchApi {
  readonly maxRequestCount: number;
  /** For the bodies of one job, each with `REQUEST_OVERHEAD_BYTES`. */
  readonly maxJobBytes: number;
  /** Performs every step before the create call. It is safe to repeat. */
  prepareJob(token: string, bodies: readonly Buffer[]): Promise<PreparedJob>;
  /** `excludedIds` are known to be other jobs. The search may add to them. */
  findJob(intent: JobIntent, excludedIds: Set<string>): Promise<JobSearch>;
  /** If the job has ended, calls `onResult` for each of its results, in any order. */
  pollJob(id: string, token: string, onResult: ResultListener): Promise<JobState>;
}

/** An upper bound of the JSON around one body in a job. */
export const REQUEST_OVERHEAD_BYTES = 128;

export const formatRequestId = (token: string, index: number) => `${token}-${index}`;

/** Returns undefined for a request of another job. */
export function parseRequestIndex(token: string, requestId: string): number | undefined {
  const [, prefix, index] = /^(.+)-(\d+)$/.exec(requestId) ?? [];
  return prefix === token ? Number(index) : undefined;
}

/** Makes each body the last field of a JSON object, without copying it. `formatPrefix` opens that object. */
export function wrapBodies(
  token: string,
  bodies: readonly Buffer[],
  separator: string,
  formatPrefix: (requestId: string) => string,
): Buffer[] {
  const chunks = bodies.flatMap((body, index) => {
    const previousEnd = index === 0 ? "" : `}${separator}`;
    return [Buffer.from(previousEnd + formatPrefix(formatRequestId(token, index))), body];
  });
  return [...chunks, Buffer.from("}")];
}
