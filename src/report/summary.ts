import { getCauseTitle } from "../batch/tables/causes.ts";
import type { ErrorRecord } from "../core/errors.ts";
import { redactSecrets } from "../core/redact.ts";
import { truncateText } from "../core/text.ts";
import type { JournalEvent } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";
import type { JournalRecord } from "../journal/store.ts";
import type { RunSummary } from "./data.ts";
import { Timeline } from "./timeline.ts";

const PREVIEW_CHARS = 160;

/** A batch also stores records that are not events, and those have no timestamp. */
export function selectEvents(records: readonly JournalRecord[]): (JournalEvent & { scope?: string })[] {
  return records.filter(({ at }) => typeof at === "number") as JournalEvent[];
}

/** A run that was aborted, or that stopped for an approval, has not failed. */
export function getRunError({ accepted, error }: RunState): ErrorRecord | undefined {
  return accepted || ["AbortError", "AgentApprovalError"].includes(error?.name ?? "") ? undefined : error;
}

/** The summary's `name` is the run's label, or else `fallbackName`. */
export function summarizeRun(records: readonly JournalRecord[], state: RunState, fallbackName: string): RunSummary {
  const timeline = new Timeline();
  for (const event of selectEvents(records)) if (!event.scope) timeline.addEvent(event, 0);
  return {
    name: truncateName(state.task.label || fallbackName),
    ...summarizeOutcome(state),
    backend: state.config ? `${state.config.harness}:${state.config.model}` : "",
    turns: state.turnCount,
    tokens: state.usage.totalTokens,
    time: timeline.computeTotals(),
  };
}

export const truncateName = (name: string) => truncateText(name, PREVIEW_CHARS);

function summarizeOutcome(state: RunState): Pick<RunSummary, "status" | "preview" | "cause"> {
  if (state.accepted) return summarizeAnswer(state.accepted.value);
  const error = getRunError(state);
  if (error) return summarizeError(error);
  if (state.getPendingApprovals().length > 0) return { status: "awaiting_approval", preview: "" };
  // A graph or an `Agent` finishes without a submission.
  return { status: state.status === "finished" ? "ok" : "unfinished", preview: "" };
}

export const summarizeAnswer = (answer: unknown) =>
  ({ status: "ok", preview: createPreview(JSON.stringify(redactSecrets(answer)) ?? "") }) as const;

export const summarizeError = (error: ErrorRecord) =>
  ({ status: "failed", preview: createPreview(redactSecrets(error.message)), cause: getCauseTitle(error) }) as const;

/** Cloned, because a V8 string slice would retain the whole answer. */
const createPreview = (text: string) => structuredClone(truncateText(text, PREVIEW_CHARS));
