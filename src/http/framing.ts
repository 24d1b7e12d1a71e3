import { createParser, type EventSourceMessage, type EventSourceParser } from "eventsource-parser";

/** Far above the length of any error that a server writes into a stream without framing. */
const MAX_UNFRAMED_LENGTH = 65_536;
/** Far above the line count of an event and its keep-alives. The parser allocates much more than a line's length. */
const MAX_LINES_BETWEEN_EVENTS = 500_000;

/**
 * Splits a response into server-sent events. Servers may send a document in place of a stream or vice versa, with
 * a wrong content type, so the first character determines the format.
 */
export class ResponseFramer {
  /** The text outside any event: an entire document, or the unframed lines of a stream. */
  unframedText = "";
  readonly #onEvent: (event: EventSourceMessage) => void;
  #parser: EventSourceParser | undefined;
  #isDocument = false;
  #linesSinceEvent = 0;
  #hadEvent = false;
  #hasPartialLine = false;

  constructor(onEvent: (event: EventSourceMessage) => void) {
    this.#onEvent = onEvent;
  }

  get isStream(): boolean {
    return this.#parser !== undefined;
  }

  /** True if a stream exceeds the limits on text outside its events. */
  get isMalformed(): boolean {
    return (
      this.isStream &&
      (this.unframedText.length > MAX_UNFRAMED_LENGTH || this.#linesSinceEvent > MAX_LINES_BETWEEN_EVENTS)
    );
  }

  feed(chunk: string): void {
    if (this.#parser) {
      this.#hadEvent = false;
      // The parser appends its whole input to a partial line, so the rest of that line is fed separately.
      const splitIndex = this.#hasPartialLine ? chunk.indexOf("\n") + 1 : 0;
      if (splitIndex > 0) this.#parser.feed(chunk.slice(0, splitIndex));
      this.#parser.feed(chunk.slice(splitIndex));
      this.#hasPartialLine = !chunk.endsWith("\n");
      this.#linesSinceEvent = this.#hadEvent ? 0 : this.#linesSinceEvent + chunk.split(/[\r\n]/).length - 1;
    } else if (this.#isDocument) this.unframedText += chunk;
    else this.#detectFormat(chunk.trimStart()); // also removes a byte order mark
  }

  /** Delivers a last event that has no blank line after it. */
  flush(): void {
    this.#parser?.feed("\n\n");
  }

  #detectFormat(text: string): void {
    if (!text) return;
    // A stream starts with a comment, or with data:, event:, id: or retry:.
    if (":deir".includes(text.charAt(0))) {
      const onError = ({ line = "" }) => {
        this.unframedText += `${line}\n`;
      };
      // Not stored in a field: V8 allocates such a function in the old generation, which would retain the whole call.
      const onEvent = (event: EventSourceMessage) => {
        this.#hadEvent = true;
        this.#onEvent(event);
      };
      this.#parser = createParser({ onEvent, onError });
    } else this.#isDocument = true;
    this.feed(text);
  }
}
