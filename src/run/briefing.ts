import { escapeControlCharacters, truncateText } from "../core/text.ts";
import { type CallLogEntry, MAX_LOGGED_RESULT_CHARS } from "../journal/call-log.ts";
import type { RunState } from "../journal/run-state.ts";
import { formatTaskHeading } from "../tools/builtin/tasks.ts";
import type { Task } from "../tools/tool-state.ts";

/** The list of effects is shortened toward this size, about 15,000 tokens. It exceeds it rather than omit an effect. */
const TARGET_EFFECTS_CHARS = 48_000;
/** The successive lengths to which results, prose and repeated values are truncated. */
const DETAIL_LEVELS = [300, 100, 40, 16] as const;
const MAX_DETAIL = DETAIL_LEVELS[0];
/** A string without whitespace up to this length may be an id, a path or a URL, and is never truncated. */
const MAX_IDENTIFIER_CHARS = 2_000;
const RECENT_CALL_COUNT = 10;
/** The last few of the recent calls are shown with more of their results. */
const LATEST_CALL_COUNT = 3;

/** Summarizes the earlier sessions for a fresh one. Returns an empty string if they did no work. */
export function buildBriefing(
  { callLog, toolState, lastCallComment, conversation, counters }: RunState,
  callerText: string | undefined,
): string {
  // A second reset before any reply means that the vendor refused the previous briefing, probably for a result in it.
  const omitsResults = counters.contextResetCount > 1 && conversation.findFirstUnansweredIndex() === 0;
  const entries = omitsResults
    ? callLog.entries.map((entry) => ({ ...entry, resultText: "(omitted)" }))
    : callLog.entries;
  const selectEntries = (...statuses: CallLogEntry["status"][]) =>
    entries.filter(({ status }) => statuses.includes(status));
  const recentLines = selectEntries("read", "failed")
    .slice(-RECENT_CALL_COUNT)
    .map((entry, index, { length }) => {
      const resultChars = index >= length - LATEST_CALL_COUNT ? MAX_LOGGED_RESULT_CHARS : 200;
      return formatLine(
        truncateText(
          formatCall(entry, (value) => truncateText(value, MAX_DETAIL)),
          MAX_DETAIL * 12,
        ),
        entry,
        resultChars,
      );
    });
  const sections = [
    formatSection("Your task list:", toolState.tasks.map(formatTask)),
    formatSection(
      "These calls succeeded, and their effects stand. Do not repeat them:",
      formatEffects(selectEntries("effect")),
    ),
    formatSection(
      "These calls were interrupted. They may have taken effect outside this run, but nothing that they did was recorded:",
      formatCalls(selectEntries("interrupted"), MAX_DETAIL).map((call) => `- ${call}`),
    ),
    formatSection("What you last looked at or tried:", recentLines),
    formatSection("Your last note:", lastCallComment ? [truncateText(lastCallComment, 2_000)] : []),
    callerText,
  ].filter(Boolean);
  if (sections.length === 0) return "";
  const heading =
    "# Work so far\n\nYou began this task in an earlier session, whose conversation is gone. Go on from here.";
  return [heading, ...sections].join("\n\n");
}

function formatEffects(entries: readonly CallLogEntry[]): string[] {
  let lines: string[] = [];
  for (const detail of DETAIL_LEVELS) {
    const calls = formatCalls(entries, detail);
    lines = entries.map((entry, index) => formatLine(calls[index] as string, entry, Math.max(detail, 40)));
    if (lines.reduce((sum, line) => sum + line.length + 1, 0) <= TARGET_EFFECTS_CHARS) break;
  }
  return lines;
}

/** Truncates only what does not identify a call: long prose, and a value that the previous call of the tool also had. */
function formatCalls(entries: readonly CallLogEntry[], detail: number): string[] {
  const previousValues = new Map<string, string>();
  const fullTextsByShortText = new Map<string, string>();
  return entries.map((entry) => {
    const shortText = formatCall(entry, (value, key) => {
      const field = `${entry.call.name}.${key}`;
      const isRepeated = previousValues.get(field) === value;
      previousValues.set(field, value);
      const isIdentifier = value.length <= MAX_DETAIL || (value.length <= MAX_IDENTIFIER_CHARS && !/\s/.test(value));
      return isIdentifier && !isRepeated ? value : truncateText(value, detail);
    });
    // Truncation must not make two different calls identical.
    const fullText = formatCall(entry, (value) => value);
    const earlierFullText = fullTextsByShortText.get(shortText) ?? fullText;
    fullTextsByShortText.set(shortText, earlierFullText);
    return earlierFullText === fullText ? shortText : fullText;
  });
}

function formatCall({ call }: CallLogEntry, truncateString: (value: string, key: string) => string): string {
  const args = JSON.stringify(call.arguments, (key, value) =>
    typeof value === "string" ? truncateString(value, key) : value,
  );
  return escapeControlCharacters(`${call.name}(${args})`);
}

function formatLine(call: string, { status, resultText }: CallLogEntry, resultChars: number): string {
  return `- ${call} -> ${status === "failed" ? "error: " : ""}${escapeControlCharacters(truncateText(resultText, resultChars))}`;
}

function formatSection(heading: string, lines: readonly string[]): string {
  return lines.length > 0 ? `${heading}\n${lines.join("\n")}` : "";
}

function formatTask(task: Task): string {
  return `- ${escapeControlCharacters(truncateText(`${formatTaskHeading(task)}: ${task.description}`, 500))}`;
}
