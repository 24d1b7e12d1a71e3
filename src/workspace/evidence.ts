import type { PathRules, Query } from "./query.ts";

/** A content digest of what one built-in call returned, with the inputs that are needed to compute it again. */
export type Evidence = PathRules & {
  /** The tool's `cwd`. Absolute in memory; the journal stores it relative to the run's `cwd`. */
  directory: string;
  /** Identifies the file or the search within `directory`. A later entry with the same key replaces an earlier one. */
  key: string;
  digest: string;
  /** The call, with its paths relative to `directory`. */
  query: Query;
  /** For a search: each path in the result, with a short digest of its result lines. */
  matches?: [path: string, digest: string][];
  /** For a search that reached a result limit. It implies nothing about the paths after its last match. */
  truncated?: boolean;
  /** For a search that timed out: the number of lines that it returned, at which a repetition stops. */
  stopAfterLines?: number;
};

/** The part of a tool's `ctx` through which the built-in file tools report evidence. */
export type EvidenceRecorder = { recordEvidence(evidence: Evidence): void };
