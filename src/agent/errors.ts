import { brandErrorClass } from "../core/error-brand.ts";
import type { Progress } from "../core/errors.ts";
import type { PendingApproval } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";

export abstract class RunError extends Error {
  /** The turns, usage and state of the run when it stopped. */
  declare progress: Progress;
}

/** The name of the limit that was reached, or the kind of model failure. */
export type IncompleteReason =
  | "maxTurns"
  | "maxTotalTokens"
  | "maxCostUsd"
  | "maxNudges"
  | "maxContextResets"
  | "maxOutputResets"
  | "maxRejectedSubmissions"
  | "repeatedFailures"
  | "contentFilter"
  | "incompleteReply";

/** The run ended without an answer. */
export class AgentIncompleteError extends RunError {
  override name = "AgentIncompleteError";
  readonly reason: IncompleteReason;

  constructor(reason: IncompleteReason, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.reason = reason;
  }
}
brandErrorClass(AgentIncompleteError, "AgentIncompleteError");

/** The run worked for longer than `limits.wallMs`. */
export class AgentTimeoutError extends RunError {
  override name = "AgentTimeoutError";
}
brandErrorClass(AgentTimeoutError, "AgentTimeoutError");

/** The run would have had to wait for longer than `limits.maxTotalWaitMs`. */
export class AgentWaitError extends RunError {
  override name = "AgentWaitError";
}
brandErrorClass(AgentWaitError, "AgentWaitError");

/** The run is suspended until it is called again with `approvals`. */
export class AgentApprovalError extends RunError {
  override name = "AgentApprovalError";
  readonly pending: PendingApproval[];

  constructor(pending: PendingApproval[]) {
    const calls = pending.map(({ name, callId }) => `${name} (${callId})`).join(", ");
    super(`These calls need approval: ${calls}. Run again with a decision for each callId in approvals.`);
    this.pending = pending;
  }
}
brandErrorClass(AgentApprovalError, "AgentApprovalError");

/** Thrown by an LLM whose reply comes later, as from a vendor's batch API. The run sends the same request when it continues. */
export class RunSuspension extends RunError {
  override name = "RunSuspension";
}

/** The error with which a suspended run rejects. */
export function createSuspensionError(state: RunState): AgentApprovalError | RunSuspension {
  const pending = state.getPendingApprovals();
  return pending.length > 0
    ? new AgentApprovalError(pending)
    : new RunSuspension("The run waits for the reply to a request");
}
