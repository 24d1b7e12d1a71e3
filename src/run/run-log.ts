import { getMonotonicMs } from "../core/async.ts";
import { extractText } from "../core/blocks.ts";
import { redactSecrets } from "../core/redact.ts";
import { escapeControlCharacters, formatCount, formatDuration, truncateText } from "../core/text.ts";
import type { JournalEvent, JournalEventByType } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";
import { isLoggingSilent, type LineLevel, publishLine } from "./logging.ts";

/** A call that took this long is logged when it ends. */
const SLOW_CALL_MS = 10_000;
/** A call that has been running for this long is logged while it runs. */
const STALLED_CALL_MS = 30_000;

const LEVELS: Partial<Record<JournalEvent["type"], LineLevel>> = { failed: "error", fallback: "warning" };

/** Logs one line for each event of a run that an operator may need. */
export class RunLog {
  readonly #label: string | undefined;
  readonly #state: RunState;
  readonly #startedAtMs = getMonotonicMs();
  readonly #durationsByTool = new Map<string, number>();
  readonly #stallTimers = new Map<string, ReturnType<typeof setTimeout>>();
  #lastFailureMessage = "";

  constructor(label: string | undefined, state: RunState) {
    this.#label = label;
    this.#state = state;
  }

  observe(event: JournalEvent): void {
    if (isLoggingSilent()) return;
    if (event.type === "tool_started") this.#startStallTimer(event);
    if (event.type === "tool_finished") {
      clearTimeout(this.#stallTimers.get(event.callId));
      this.#stallTimers.delete(event.callId);
    }
    const text = this.#describeEvent(event);
    if (text !== undefined) this.#publish(LEVELS[event.type] ?? "info", event.type, text);
  }

  close(): void {
    for (const timer of this.#stallTimers.values()) clearTimeout(timer);
  }

  #startStallTimer({ callId, name }: JournalEventByType<"tool_started">): void {
    const text = `${truncateText(name, 64)} has been running for ${formatDuration(STALLED_CALL_MS)}`;
    this.#stallTimers.set(
      callId,
      setTimeout(() => this.#publish("warning", "tool_slow", text), STALLED_CALL_MS).unref(),
    );
  }

  #publish(level: LineLevel, event: string, text: string): void {
    const line = escapeControlCharacters(`${this.#label ? `[${this.#label}] ` : ""}agent: ${text}`);
    publishLine(level, line, { label: this.#label, event });
  }

  #describeEvent(event: JournalEvent): string | undefined {
    switch (event.type) {
      case "run_resumed":
        return `resuming after ${formatCount(event.turns, "turn")}`;
      case "tool_started":
        return `${truncateText(event.name, 64)}(${truncateText(formatArguments(event.arguments), 160)})`;
      case "tool_finished":
        return this.#describeResult(event);
      case "prompted":
        return event.reason === "nudge" ? "nudge: the model stopped without submitting" : undefined;
      case "request_failed":
        this.#lastFailureMessage = formatMessage(event.error.message);
        return undefined;
      case "waiting":
        return `waiting ${formatDuration(event.ms)} after ${event.kind}: ${this.#lastFailureMessage}`;
      case "results_replaced":
        return `replaced ${formatCount(event.results.length, "tool result")} after a refusal: ${this.#lastFailureMessage}`;
      case "approval_requested":
        return `${truncateText(event.name, 64)} needs approval (${truncateText(event.approvalId, 100)})`;
      case "reset":
        return `reset: a fresh session, since ${event.reason === "context_length" ? "the context is full or was refused" : "a reply was truncated"}`;
      case "fallback":
        return `fallback from ${event.from} to ${event.to}: ${formatMessage(event.error.message)}`;
      case "finished":
        return `done in ${this.#formatSummary()}`;
      case "failed":
        return `failed after ${this.#formatSummary()}: ${formatMessage(event.error.message)}`;
      default:
        return undefined;
    }
  }

  #describeResult({ name, durationMs, result }: JournalEventByType<"tool_finished">): string | undefined {
    this.#durationsByTool.set(name, (this.#durationsByTool.get(name) ?? 0) + durationMs);
    const annotations: string[] = [];
    if (durationMs >= SLOW_CALL_MS) annotations.push(`was slow (${formatDuration(durationMs)})`);
    if (result.isError) annotations.push(`failed: ${formatMessage(extractText(result.content))}`);
    return annotations.length > 0 ? `${truncateText(name, 64)} ${annotations.join(" and ")}` : undefined;
  }

  #formatSummary(): string {
    const { turnCount, usage, usageComplete } = this.#state;
    const slowestTools = [...this.#durationsByTool]
      .sort((a, b) => b[1] - a[1])
      .slice(0, 3)
      .map(([name, ms]) => `${truncateText(name, 64)} ${formatDuration(ms)}`)
      .join(", ");
    const duration = formatDuration(getMonotonicMs() - this.#startedAtMs);
    const tokens = `${formatCount(usage.totalTokens, "token")}${usageComplete ? "" : " or more (usage is incomplete)"}`;
    return `${duration}, ${formatCount(turnCount, "turn")}, ${tokens}${slowestTools && `; slowest tools: ${slowestTools}`}`;
  }
}

/** Redacts first, since truncation could remove what identifies a secret. */
const formatMessage = (message: string) => truncateText(redactSecrets(message), 200);

/** `{ pattern: "a", path: "src" }` becomes `a, path="src"`. */
function formatArguments(args: Record<string, unknown>): string {
  return Object.entries(redactSecrets(args))
    .slice(0, 8)
    .map(([key, value], index) =>
      index === 0 && typeof value === "string"
        ? truncateText(value, 100)
        : `${key}=${truncateText(JSON.stringify(value) ?? "", 60)}`,
    )
    .join(", ");
}
