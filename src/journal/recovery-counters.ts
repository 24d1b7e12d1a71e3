import { extractText } from "../core/blocks.ts";
import { getErrorPolicy } from "../core/error-policy.ts";
import type { JournalEventByType } from "./events.ts";
import type { PendingCall } from "./pending-call.ts";

/** The counts that the recovery limits apply to. A restart or a fallback starts them again; a suspension does not. */
export class RecoveryCounters {
  nudgeCount = 0;
  contextResetCount = 0;
  outputResetCount = 0;
  rejectedSubmissionCount = 0;
  /** Consecutive replies that were malformed, were interrupted, or repeated a failing call. */
  failureStreak = 0;
  lastFailureMessage = "";
  /** Consecutive turns with the same successful calls, the same results and no change of state. */
  repeatStreak = 0;
  /** The part of `failureStreak` that is due to interrupted replies of the current turn. */
  interruptedReplyCount = 0;
  previousCalls: readonly PendingCall[] = [];

  /** A change of `state` is progress, which renews the nudges, resets and submissions. */
  applyStateChange(): void {
    this.nudgeCount = 0;
    this.contextResetCount = 0;
    this.outputResetCount = 0;
    this.rejectedSubmissionCount = 0;
  }

  /**
   * An interrupted reply counts against the model, which may be the cause. A later failure without output shows
   * that the vendor is down, and removes those counts.
   */
  applyRequestFailure({ error: { kind, message }, outputBegan }: JournalEventByType<"request_failed">): void {
    const action = kind && getErrorPolicy({ kind }).action;
    if (action === "resend") this.#addFailure(message);
    if (action !== "backoff") return;
    if (outputBegan) {
      this.interruptedReplyCount++;
      this.#addFailure(message);
    } else {
      this.failureStreak -= this.interruptedReplyCount;
      this.interruptedReplyCount = 0;
    }
  }

  /** Evaluates a turn once all of its `calls` have a final outcome. */
  applyTurn(calls: readonly PendingCall[], submitTool: string | undefined): void {
    const { previousCalls } = this;
    this.previousCalls = calls;
    this.interruptedReplyCount = 0;
    this.repeatStreak = isRepeatedSuccess(calls, previousCalls) ? this.repeatStreak + 1 : 1;

    // A reply counts once however many failed calls it has, since the model has seen none of the errors yet.
    if (!calls.every(hasFailed)) {
      this.failureStreak = 0;
      return;
    }
    const previousFailures = previousCalls.every(hasFailed) ? previousCalls : [];
    const repeatedCall = calls.find((call) => previousFailures.some((previousCall) => isSameCall(call, previousCall)));
    const failedCall = repeatedCall ?? calls.find((call) => isMalformed(call, submitTool));
    // The first occurrence of an error counts once it has been repeated.
    if (repeatedCall) this.failureStreak ||= 1;
    if (failedCall) this.#addFailure(`${failedCall.call.name}: ${getResultText(failedCall)}`);
    else this.failureStreak = 0;
  }

  #addFailure(message: string): void {
    this.failureStreak++;
    this.lastFailureMessage = message;
  }
}

const hasFailed = ({ outcome }: PendingCall) => outcome?.failure !== undefined;

const getResultText = ({ outcome }: PendingCall) => extractText(outcome?.result.content ?? "");

function isMalformed({ call, outcome }: PendingCall, submitTool: string | undefined): boolean {
  if (outcome?.failure === "invalid_arguments") return call.name === submitTool;
  return outcome?.failure === "invalid_json" || outcome?.failure === "unknown_tool";
}

function isRepeatedSuccess(calls: readonly PendingCall[], previousCalls: readonly PendingCall[]): boolean {
  if (calls.length !== previousCalls.length || calls.every(hasFailed)) return false;
  return calls.every((call, index) => !call.outcome?.changes && isSameCall(call, previousCalls[index] as PendingCall));
}

/** Compares the tool, the arguments and the result. */
function isSameCall(a: PendingCall, b: PendingCall): boolean {
  return (
    a.call.name === b.call.name &&
    isSameJson(a.outcome?.result.content, b.outcome?.result.content) &&
    isSameJson(a.call.arguments, b.call.arguments)
  );
}

function isSameJson(a: unknown, b: unknown): boolean {
  return typeof a === "string" ? a === b : JSON.stringify(a) === JSON.stringify(b);
}
