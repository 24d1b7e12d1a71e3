import type { CompletionResponse } from "../core/completion.ts";
import { formatCount, truncateText } from "../core/text.ts";
import type { RunState } from "../journal/run-state.ts";
import { AgentIncompleteError } from "./errors.ts";

/** Why a session ended. `answered` is a final reply in a run without a submit tool. */
export type Stop =
  | { reason: "accepted" | "answered" | "suspended" }
  | { reason: "incomplete"; error: AgentIncompleteError }
  | { reason: "failed"; error: unknown };

export type TurnLimits = { maxTurns: number; maxNudges: number; maxRejectedSubmissions?: number };

export const DEFAULT_MAX_NUDGES = 2;
const MAX_FAILURE_STREAK = 5;
/** A model that repeats one successful call gets a notice at `REPEAT_NOTICE_STREAK`, and is stopped at `MAX_REPEAT_STREAK`. */
export const REPEAT_NOTICE_STREAK = 5;
const MAX_REPEAT_STREAK = 10;

/** Returns the error for a model that makes no progress. */
export function checkProgress(
  { counters }: RunState,
  limits: TurnLimits,
  cause?: unknown,
): AgentIncompleteError | undefined {
  const { failureStreak, lastFailureMessage, repeatStreak, rejectedSubmissionCount } = counters;
  if (rejectedSubmissionCount >= (limits.maxRejectedSubmissions || Infinity)) {
    const message = `The check rejected ${formatCount(rejectedSubmissionCount, "submission")} (limits.maxRejectedSubmissions)`;
    return new AgentIncompleteError("maxRejectedSubmissions", message);
  }
  if (failureStreak >= MAX_FAILURE_STREAK) {
    const message = `The model failed ${failureStreak} times in a row. The last time: ${truncateText(lastFailureMessage, 500)}`;
    return new AgentIncompleteError("repeatedFailures", message, cause ? { cause } : undefined);
  }
  if (repeatStreak >= MAX_REPEAT_STREAK) {
    const toolName = counters.previousCalls[0]?.call.name;
    const message = `The model repeated the same call of ${toolName} ${repeatStreak} times in a row, with the same result`;
    return new AgentIncompleteError("repeatedFailures", message);
  }
  return undefined;
}

/** The error for a truncated or filtered reply. */
export function createIncompleteReplyError({
  finishReason,
  rawFinishReason = finishReason,
}: CompletionResponse): AgentIncompleteError {
  return finishReason === "content_filter"
    ? new AgentIncompleteError(
        "contentFilter",
        `The reply was refused or filtered (${rawFinishReason}). Change the prompt or its input, or use another model.`,
      )
    : new AgentIncompleteError(
        "incompleteReply",
        `The vendor left the reply incomplete (${rawFinishReason}). Run again, raise maxOutputTokens, or use another model.`,
      );
}
