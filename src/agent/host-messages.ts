// What the host tells the model. No code reads these texts: a message's `origin` says why it was written.
import { formatCount, formatList } from "../core/text.ts";

export function formatNudge(submitTool: string): string {
  return `The task is not finished: no call of ${submitTool} has been accepted. Go on working, then call ${submitTool}.`;
}

export function formatTurnsLow(remainingTurns: number, submitTool: string): string {
  return `You have ${formatCount(remainingTurns, "turn")} left, counting this one. Call ${submitTool} before they run out.`;
}

export function formatTurnsRaised(remainingTurns: number): string {
  const turns = remainingTurns === Infinity ? "any number of turns" : formatCount(remainingTurns, "turn");
  return `The limit has been raised. You now have ${turns} left.`;
}

export function formatRepeatNotice(repeatCount: number): string {
  return `You have repeated the same call ${repeatCount} times, with the same result. Use that result or do something else, or the run will be stopped.`;
}

export function formatSubmitAfterFailure(submitTool: string, failedTool: string): string {
  return `${submitTool} was not run, because the call of ${failedTool} before it in the same reply failed. Read that error, then call ${submitTool} again.`;
}

export function formatMultipleSubmits(submitTool: string, callCount: number): string {
  return `${submitTool} was not run, because this reply calls it ${callCount} times with different arguments, and only one call can be accepted. Call it once, with the whole answer.`;
}

export function formatDenial(reason: string | undefined): string {
  return `This call was not approved, and did not run.${reason ? ` Reason: ${reason}` : ""}`;
}

export function formatEditedArguments(args: Record<string, unknown>): string {
  return `[This call was approved with edited arguments: ${JSON.stringify(args)}]`;
}

export function formatRollback(keptPaths: readonly string[]): string {
  const message = "This call was interrupted, and its changes to the working directory were undone (rolled back).";
  if (keptPaths.length === 0) return message;
  return `${message} These paths were changed by someone else since, and were kept. Read them again: ${formatList(keptPaths)}`;
}

export function formatChangedPaths(paths: readonly string[]): string {
  return `[These paths changed during this call, so earlier results about them are out of date: ${formatList(paths)}]`;
}

export const CONTINUE_MESSAGE = "Go on from where you stopped.";

export const INTERRUPTED_MESSAGE =
  "This call was interrupted. It may or may not have taken effect outside this run; nothing that it did was recorded.";
