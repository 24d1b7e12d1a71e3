import type { StreamEvent } from "../../core/completion.ts";

/**
 * Withholds the leading whitespace of one attempt's stream. Until `hasEmittedText`, the reader has received at most
 * thinking, so another attempt can replace this one without corrupting the answer's text.
 */
export class LeadingWhitespaceBuffer {
  hasEmittedText = false;
  readonly #deltas: StreamEvent[] = [];

  /** Returns the events to emit now. */
  push(event: StreamEvent): StreamEvent[] {
    if (this.hasEmittedText || event.type === "thinking_delta") return [event];
    this.#deltas.push(event);
    if (event.type === "text_delta" && event.text.trim() === "") return [];
    this.hasEmittedText = true;
    return this.#deltas;
  }
}
