import type { IncompleteReason } from "../../agent/errors.ts";
import type { ErrorKind, ErrorRecord } from "../../core/errors.ts";
import { redactSecrets } from "../../core/redact.ts";
import { truncateText } from "../../core/text.ts";
import type { DocumentErrorReason } from "../../documents/index.ts";
import type { CheckpointErrorReason } from "../../journal/errors.ts";
import type { FailureCause } from "./types.ts";

type KnownCause =
  ErrorKind | IncompleteReason | CheckpointErrorReason | DocumentErrorReason | "AgentTimeoutError" | "AgentWaitError";

const MAX_CAUSE_COUNT = 50;

const CAUSE_TITLES: Record<KnownCause, string> = {
  rate_limit: "Rate limit",
  overloaded: "Vendor overloaded",
  server: "Vendor's server error",
  connection: "Connection failed",
  timeout: "Request timed out",
  auth: "Authentication failed",
  permission: "Permission denied",
  unknown_model: "Unknown model",
  quota: "Quota exceeded",
  context_length: "Context window exceeded",
  invalid_request: "Invalid request",
  protocol: "Unreadable reply",
  malformed: "Malformed tool call",
  maxTurns: "Turn limit reached",
  maxTotalTokens: "Token limit reached",
  maxCostUsd: "Cost cap reached",
  maxNudges: "Stopped without submitting",
  maxContextResets: "Context window exceeded",
  maxOutputResets: "Output limit reached",
  repeatedFailures: "Repeated tool errors",
  contentFilter: "Content filter",
  incompleteReply: "Incomplete reply",
  maxRejectedSubmissions: "Too many rejected submissions",
  stale: "Stale checkpoint",
  other_task: "Checkpoint of another task",
  newer_format: "Checkpoint of a newer release",
  damaged: "Corrupt checkpoint",
  in_use: "Checkpoint in use",
  lease_lost: "Checkpoint lease lost",
  io: "Checkpoint cannot be written",
  encrypted: "Encrypted document",
  corrupt: "Corrupt document",
  too_large: "Document too large",
  unsupported: "Unsupported document",
  AgentTimeoutError: "Run timed out",
  AgentWaitError: "Wait limit reached",
};

/** Errors from user code have no kind, and are grouped by message without numbers, paths and quotations. */
export function getCauseTitle({ name, message, kind, reason }: ErrorRecord): string {
  const key = kind ?? reason ?? name;
  if (Object.hasOwn(CAUSE_TITLES, key)) return CAUSE_TITLES[key as KnownCause];
  const [firstLine = ""] = truncateText(redactSecrets(message), 400).split("\n");
  const messagePattern = firstLine.replace(/"[^"]*"|(?<!\w)'[^']*'|\S*[\d/\\]\S*/g, "…");
  return truncateText(`${name}: ${messagePattern}`, 100);
}

/** Counts failures by title. Beyond `MAX_CAUSE_COUNT` titles, all further failures share one title. */
export class CauseCounter {
  readonly #causes = new Map<string, FailureCause>();

  /** Returns the title under which the failure was counted. */
  addFailure(title: string, example: string): string {
    const key = this.#causes.size < MAX_CAUSE_COUNT || this.#causes.has(title) ? title : "Other causes";
    const cause = this.#causes.get(key) ?? { title: key, count: 0, example };
    cause.count++;
    this.#causes.set(key, cause);
    return key;
  }

  /** The most frequent cause comes first. */
  listCauses(): FailureCause[] {
    return [...this.#causes.values()].sort((a, b) => b.count - a.count);
  }
}
