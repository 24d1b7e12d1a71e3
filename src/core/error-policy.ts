import type { ErrorKind } from "./errors.ts";

export type ErrorPolicy = {
  /**
   * - `wait`: resend after the vendor's delay. The pool never moves.
   * - `backoff`: resend with exponential backoff. The pool moves after `limits.outageMs`.
   * - `resend`: resend at once, and count a model failure.
   * - `shrink`: remove content from the conversation, then send a different request.
   * - `switch`: move the pool to its next candidate.
   * - `fail`: end the run.
   */
  action: "wait" | "backoff" | "resend" | "shrink" | "switch" | "fail";
  /** Which other requests would fail too: those to the `vendor`, those of the `account`, or none but this `request`. */
  scope: "vendor" | "account" | "request" | "unknown";
};

const ERROR_POLICIES: Record<ErrorKind, ErrorPolicy> = {
  rate_limit: { action: "wait", scope: "account" },
  overloaded: { action: "wait", scope: "vendor" },
  server: { action: "backoff", scope: "vendor" },
  connection: { action: "backoff", scope: "vendor" },
  timeout: { action: "backoff", scope: "vendor" },
  auth: { action: "switch", scope: "account" },
  quota: { action: "switch", scope: "account" },
  // Moderation and firewalls respond with 403, and a router with 404 when no host accepts an image.
  permission: { action: "switch", scope: "unknown" },
  unknown_model: { action: "switch", scope: "unknown" },
  context_length: { action: "shrink", scope: "request" },
  invalid_request: { action: "shrink", scope: "request" },
  malformed: { action: "resend", scope: "request" },
  protocol: { action: "fail", scope: "vendor" },
};

/** The one table of what to do about a failed request. A quota with a known reset time is a rate limit. */
export function getErrorPolicy({ kind, retryAfterMs }: { kind: ErrorKind; retryAfterMs?: number }): ErrorPolicy {
  return ERROR_POLICIES[kind === "quota" && retryAfterMs !== undefined ? "rate_limit" : kind];
}

/** True for the kinds where the same request may succeed later. */
export function isRetryable(kind: ErrorKind): boolean {
  const { action } = ERROR_POLICIES[kind];
  return action === "wait" || action === "backoff";
}
