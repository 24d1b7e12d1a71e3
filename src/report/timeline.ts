import { truncateText } from "../core/text.ts";
import type { JournalEvent, JournalEventByType } from "../journal/events.ts";
import type { Span, TimelineLane } from "./data.ts";

/** A longer gap before a turn counts as a wait: the run was throttled, or its runtime was starting. */
const MIN_IDLE_MS = 250;

/** Converts journal events into timed spans. */
export class Timeline {
  readonly spans: Span[] = [];
  /** The time of the last event, relative to the start of the run. */
  elapsedMs = 0;
  /** The duration of the pause that preceded the last event. */
  pausedMs = 0;
  /** The duration of the most recently completed request. */
  lastRequestMs = 0;
  #lastTimestampMs: number | undefined;
  #turn = 0;
  #requestStartMs: number | undefined;
  #waitSpan: Span | undefined;
  readonly #toolSpans = new Map<string, Span>();

  /** `entryIndex` is the index of the transcript entry that `event` creates or extends. */
  addEvent(event: JournalEvent, entryIndex: number): void {
    // Timestamps can decrease after a clock adjustment or a move to another machine.
    const gapMs = Math.max(event.at - (this.#lastTimestampMs ?? event.at), 0);
    this.#lastTimestampMs = event.at;
    this.pausedMs = event.type === "run_resumed" ? gapMs : 0;
    this.elapsedMs += gapMs - this.pausedMs;
    this.#endWait();

    switch (event.type) {
      case "turn_started":
        if (gapMs > MIN_IDLE_MS)
          this.#addSpan("waiting", `Idle before turn ${event.turn}`, entryIndex).startMs -= gapMs;
        this.#turn = event.turn;
        this.#requestStartMs = this.elapsedMs;
        break;
      case "turn_finished":
        this.#endRequest(`Turn ${this.#turn}`, entryIndex);
        break;
      case "request_failed":
        this.#endRequest(`Turn ${this.#turn}: ${event.error.kind ?? event.error.name}`, entryIndex, true);
        break;
      case "waiting":
        this.#waitSpan = this.#addSpan("waiting", `Wait after ${event.kind}`, entryIndex);
        this.#waitSpan.endMs += Math.round(event.ms);
        break;
      case "tool_started":
        this.#toolSpans.set(event.callId, this.#addSpan("tools", truncateText(event.name, 64), entryIndex));
        break;
      case "tool_finished":
        this.#endTool(event);
        break;
      case "session_started":
      case "run_resumed":
        this.#requestStartMs = undefined;
        break;
    }
  }

  /** The duration of each lane. Overlapping spans count once. */
  computeTotals(): Record<TimelineLane | "total", number> {
    const time = { model: 0, tools: 0, waiting: 0, total: this.elapsedMs };
    const laneEndMs = { model: 0, tools: 0, waiting: 0 };
    for (const { lane, startMs, endMs } of this.spans) {
      time[lane] += Math.max(endMs - Math.max(startMs, laneEndMs[lane]), 0);
      laneEndMs[lane] = Math.max(laneEndMs[lane], endMs);
      time.total = Math.max(time.total, endMs);
    }
    return time;
  }

  /** The journal has the planned duration of a wait. The wait ends then, or at the next event if that is earlier. */
  #endWait(): void {
    if (!this.#waitSpan) return;
    this.#requestStartMs = this.#waitSpan.endMs = Math.min(this.#waitSpan.endMs, this.elapsedMs);
    this.#waitSpan = undefined;
  }

  #endRequest(label: string, entryIndex: number, isFailed?: true): void {
    const span = Object.assign(this.#addSpan("model", label, entryIndex), {
      startMs: this.#requestStartMs ?? this.elapsedMs,
      isFailed,
    });
    this.lastRequestMs = span.endMs - span.startMs;
    this.#requestStartMs = this.elapsedMs;
  }

  #endTool({ callId, result }: JournalEventByType<"tool_finished">): void {
    const span = this.#toolSpans.get(callId);
    if (!span) return;
    this.#toolSpans.delete(callId);
    span.endMs = this.elapsedMs;
    if (result.isError) span.isFailed = true;
  }

  #addSpan(lane: TimelineLane, label: string, entryIndex: number): Span {
    const span = { lane, startMs: this.elapsedMs, endMs: this.elapsedMs, label, entryIndex };
    this.spans.push(span);
    return span;
  }
}
