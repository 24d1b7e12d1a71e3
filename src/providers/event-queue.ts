import type { CompletionResponse, Delta, StreamEvent } from "../core/completion.ts";
import { CallController } from "./call-controller.ts";

/** The socket is paused while this many values are unread. */
const HIGH_WATER_MARK = 1024;
const DONE = { done: true, value: undefined } as const;

type Result<T> = IteratorResult<T, undefined>;
type PendingRead<T> = (result: Result<T> | Promise<Result<T>>) => void;
type StartCall = (onDelta: (delta: Delta) => void, callController: CallController) => Promise<CompletionResponse>;

/**
 * Iterates over the values that `selectValue` extracts from a call's events. Like an async generator it starts at the
 * first `next()`, but it costs a fraction as much for each event.
 */
export class EventQueue<T> implements AsyncIterableIterator<T> {
  readonly #selectValue: (event: StreamEvent) => T | undefined;
  readonly #signal: AbortSignal | undefined;
  readonly #startCall: StartCall;
  readonly #callController = new CallController();
  /** Separate from `#laterReads`, since an array that empties at each event is reallocated at each event. */
  #firstRead: PendingRead<T> | undefined;
  /** The calls of `next()` that were made while `#firstRead` was pending. */
  readonly #laterReads: PendingRead<T>[] = [];
  readonly #addPendingRead = (read: PendingRead<T>) => {
    if (this.#firstRead) this.#laterReads.push(read);
    else this.#firstRead = read;
  };
  #values: T[] = [];
  #readIndex = 0;
  #isStarted = false;
  #isClosed = false;
  #failure: { error: unknown } | undefined;

  constructor(
    selectValue: (event: StreamEvent) => T | undefined,
    signal: AbortSignal | undefined,
    startCall: StartCall,
  ) {
    this.#selectValue = selectValue;
    this.#signal = signal;
    this.#startCall = startCall;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Result<T>> {
    if (!this.#isStarted && !this.#isClosed) void this.#runCall();
    // Unread text is delivered as one string.
    if (typeof this.#values[1] === "string") this.#values = [this.#values.join("") as T];
    const value = this.#values[this.#readIndex];
    if (value) {
      if (this.#signal?.aborted) {
        this.return();
        return Promise.reject(this.#signal.reason);
      }
      if (++this.#readIndex === this.#values.length) this.#clearValues();
      return Promise.resolve({ done: false, value });
    }
    if (!this.#isClosed) return new Promise(this.#addPendingRead);
    const failure = this.#failure;
    this.#failure = undefined;
    return failure ? Promise.reject(failure.error) : Promise.resolve(DONE);
  }

  return(): Promise<Result<T>> {
    this.#clearValues();
    this.#close();
    this.#failure = undefined;
    this.#callController.cancel(undefined);
    return Promise.resolve(DONE);
  }

  async #runCall(): Promise<void> {
    this.#isStarted = true;
    try {
      const response = await this.#startCall((delta) => this.#pushEvent(delta), this.#callController);
      this.#pushEvent({ type: "completed", response });
      this.#close();
    } catch (error) {
      this.#close({ error });
    }
  }

  #pushEvent(event: StreamEvent): void {
    const value = this.#selectValue(event);
    if (this.#isClosed || !value) return;
    const pendingRead = this.#takePendingRead();
    if (pendingRead) pendingRead({ done: false, value });
    else if (this.#values.push(value) === HIGH_WATER_MARK) this.#callController.pause();
  }

  #takePendingRead(): PendingRead<T> | undefined {
    const pendingRead = this.#firstRead;
    if (pendingRead) this.#firstRead = this.#laterReads.shift();
    return pendingRead;
  }

  #clearValues(): void {
    this.#values = [];
    this.#readIndex = 0;
    this.#callController.resume();
  }

  #close(failure?: { error: unknown }): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#failure = failure;
    while (this.#firstRead) this.#takePendingRead()?.(this.next());
  }
}
