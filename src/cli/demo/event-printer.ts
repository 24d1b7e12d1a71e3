import { extractText } from "../../core/blocks.ts";
import { escapeControlCharacters, formatCount, formatDuration, truncateText } from "../../core/text.ts";
import type { JournalEventByType, RunEvent } from "../../journal/events.ts";
import { applyColor } from "../terminal.ts";
import { parseSearchResults } from "./search-results.ts";
import { SUBMIT_TOOL_NAME } from "./task.ts";

type Style = Parameters<typeof applyColor>[0];

export const styleStderr = (style: Style, text: string) =>
  applyColor(style, escapeControlCharacters(text), process.stderr);

export const writeLine = (line = "") => void process.stderr.write(`${line}\n`);

export const printField = (name: string, text: string) =>
  writeLine(`${styleStderr("bold", name.padEnd(9))} ${escapeControlCharacters(text)}`);

/** Returns an event listener that prints each tool call with its outcome. */
export function createEventPrinter(): (event: RunEvent<unknown>) => void {
  const argumentsByCallId = new Map<string, Record<string, unknown>>();
  let turn = 0;
  const printRow = (action: string, style: Style, outcome: string) =>
    writeLine(
      `  ${styleStderr("dim", `turn ${turn}`)}  ${escapeControlCharacters(truncateText(action, 42)).padEnd(42)}  ${styleStderr(style, truncateText(outcome, 80))}`,
    );

  return (event) => {
    if (event.type === "turn_started") turn = event.turn;
    if (event.type === "tool_started") argumentsByCallId.set(event.callId, event.arguments);
    if (event.type === "tool_finished")
      printRow(describeCall(event.name, argumentsByCallId.get(event.callId)), ...describeOutcome(event));
    if (event.type === "waiting") {
      printRow(event.kind.replace("_", " "), "yellow", `waiting ${formatDuration(event.ms)}; nothing is lost`);
    }
  };
}

function describeCall(name: string, { pattern, path, file_path, licence }: Record<string, unknown> = {}): string {
  if (name === SUBMIT_TOOL_NAME) return `Submit ${licence === null ? "no licence" : (JSON.stringify(licence) ?? "")}`;
  return `${name} ${pattern ?? file_path ?? ""}${path ? ` in ${path}` : ""}`;
}

function describeOutcome({ name, result, accepted }: JournalEventByType<"tool_finished">): [Style, string] {
  const text = extractText(result.content);
  if (accepted) return ["green", "✓ accepted"];
  if (result.isError) return ["red", `✗ ${name === SUBMIT_TOOL_NAME ? "rejected: " : ""}${text}`];
  if (name === "Read") return ["dim", formatCount(text.length, "character")];
  const matchCount = parseSearchResults(text).length;
  return ["dim", matchCount === 0 ? "nothing" : formatCount(matchCount, name === "Glob" ? "file" : "line")];
}
