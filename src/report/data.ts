// The page's data. Times are milliseconds from the run's start, excluding pauses between a stop and a restart.

import type { Comparison } from "../batch/tables/compare/comparison.ts";
import type { CostTotal, FailureCause, ModelTotal, RowCost } from "../batch/tables/types.ts";

export type RunStatus = "ok" | "failed" | "awaiting_approval" | "unfinished";

export type TimelineLane = "model" | "tools" | "waiting";

/** The fields of a run that the batch table shows. */
export type RunSummary = RowCost & {
  name: string;
  status: RunStatus;
  /** The start of the answer, or of the error's message. */
  preview: string;
  /** The title under which similar failures are grouped. */
  cause?: string;
  /** `harness:model` */
  backend: string;
  turns: number;
  tokens: number;
  /** Absent when the checkpoint could not be read. */
  time?: Record<TimelineLane | "total", number>;
};

/** Text, and the number of characters truncated from its end. */
export type Excerpt = { text: string; omittedChars?: number };

/** `image` is an index into the run's `images`. `placeholder` describes content that the page cannot embed. */
export type ContentPart = Excerpt | { image: number } | { placeholder: string };

export type ToolCallEntry = {
  name: string;
  input: Excerpt;
  output?: ContentPart[];
  durationMs?: number;
  outcomeLabel?: string;
  /** The repairs that were applied to the arguments. */
  repairs?: string[];
  isFailed?: boolean;
};

export type TokenCounts = { input: number; cached: number; output: number };

export type ReplyEntry = {
  kind: "reply";
  turn: number;
  durationMs: number;
  tokens?: TokenCounts;
  thinking?: Excerpt;
  text?: Excerpt;
  /** Why the reply ended early. */
  stopReason?: string;
  /** The repairs that were applied to the reply. */
  repairs?: string[];
  calls: ToolCallEntry[];
};

export type RecoveryEntry = {
  kind: "session" | "error" | "wait" | "reset" | "fallback" | "resumed" | "approval" | "replaced";
  title: string;
  text?: Excerpt;
};

export type SubAgentEntry = {
  kind: "sub-agent";
  title: string;
  status: RunStatus;
  tokens: number;
  entries: TranscriptEntry[];
};

export type PromptEntry = { kind: "message"; title: string; text: Excerpt };

export type TranscriptEntry = { elapsedMs: number } & (ReplyEntry | RecoveryEntry | PromptEntry | SubAgentEntry);

/** `entryIndex` is the index of the corresponding transcript entry. */
export type Span = {
  lane: TimelineLane;
  startMs: number;
  endMs: number;
  label: string;
  entryIndex: number;
  isFailed?: boolean;
};

/** A quoted value in its source. `field` is its dotted path in the answer; `location` names the file and page or line. */
export type QuoteExcerpt = { field: string; location: string; before: string; match: string; after: string };

/** One field of an answer, with the quotes in it. `isQuote` is true if the whole value is one. */
export type AnswerCell = { value: string | number; isQuote?: boolean; quotes?: QuoteExcerpt[] };

export type RunDetails = {
  startedAt?: number;
  usageComplete: boolean;
  quotes?: QuoteExcerpt[];
  /** The answer or the error, in full. */
  outcome?: Excerpt;
  state?: Excerpt;
  /** The changes to the workspace, as a unified diff. */
  patch?: Excerpt;
  /** Why the patch cannot be shown. */
  patchError?: string;
  spans: Span[];
  entries: TranscriptEntry[];
  /** Data URLs, or null for an omitted image. */
  images: (string | null)[];
  /** The number of truncated excerpts. */
  truncatedCount: number;
};

export type RunRow = RunSummary & {
  /** The path that `anyharness report` takes. */
  checkpoint: string;
  /** One element for each of the batch's `answerFields`. Absent without an answer, and beyond the size limit. */
  answer?: (AnswerCell | null)[];
  /** Why a person should check the answer. */
  reviewReasons?: string[];
  /** The answer predates a change to the item. */
  isStale?: true;
  /** Why the checkpoint cannot be shown. */
  readError?: string;
};

export type BatchTotals = Record<RunStatus | "runs" | "turns" | "tokens" | "unreadable" | "pending", number>;

export type BatchOverview = {
  kind: "batch";
  path: string;
  totals: BatchTotals;
  cost: CostTotal & { models: ModelTotal[] };
  causes: FailureCause[];
  answerFields: string[];
  /** The fields that are not in `answerFields`. */
  omittedFieldCount: number;
  /** The rows whose `answer` is beyond the size limit. */
  omittedAnswerCount: number;
  rows: RunRow[];
  transcriptCount: number;
};

/** `rows` has the runs of each disagreement in turn, one for each batch. */
export type ComparisonOverview = {
  kind: "comparison";
  comparison: Comparison;
  disagreementCount: number;
  rows: RunRow[];
};

export type Report = BatchOverview | ComparisonOverview | { kind: "run"; path: string; summary: RunSummary };

/** The ids of the page's JSON elements. Each run has its own, which is parsed only when the run is opened. */
export const REPORT_ID = "report";
export const getDetailsId = (rowIndex: number) => `details-${rowIndex}`;

/** A call's arguments up to this length are shown beside its name, and nowhere else. */
export const ONE_LINE_CHARS = 100;
