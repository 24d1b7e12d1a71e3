import { raceWithAbort } from "../../core/async.ts";
import type { CompletionResponse, Delta, StreamEvent } from "../../core/completion.ts";
import { ProviderError } from "../../core/errors.ts";
import { deserializeUnbilledResponse } from "./response-cache.ts";

type Outcome =
  | { type: "completed"; response: CompletionResponse; json: string }
  | { type: "failed"; error: unknown }
  | { type: "ended" };

/**
 * One request with any number of subscribers (single flight). Any subscriber advances the source, so a slow one delays
 * no other. The request is aborted when its last subscriber leaves. Its usage is reported to exactly one subscriber.
 */
export class SharedRequest {
  readonly #abortController = new AbortController();
  readonly #deltas: Delta[] = [];
  readonly #source: AsyncIterator<StreamEvent>;
  readonly #onSettled: (response?: CompletionResponse) => void;
  #outcome: Outcome | undefined;
  #pendingRead: Promise<void> | undefined;
  #subscriberCount = 0;
  #isUsageReported = false;

  /** `onSettled` is called once, with no argument if the request failed or was abandoned. */
  constructor(
    openStream: (signal: AbortSignal) => AsyncIterable<StreamEvent>,
    onSettled: (response?: CompletionResponse) => void,
  ) {
    this.#source = openStream(this.#abortController.signal)[Symbol.asyncIterator]();
    this.#onSettled = onSettled;
  }

  /** Yields every event, from the first. `signal` ends only this subscription. */
  async *subscribe(signal: AbortSignal | undefined): AsyncIterable<StreamEvent> {
    this.#subscriberCount++;
    try {
      for (let index = 0; index < this.#deltas.length || !this.#outcome; ) {
        signal?.throwIfAborted();
        const delta = this.#deltas[index];
        if (delta) {
          index++;
          yield delta;
        } else {
          this.#pendingRead ??= this.#readEvent();
          await raceWithAbort(this.#pendingRead, signal);
        }
      }
      const isBilled = !this.#isUsageReported;
      this.#isUsageReported = true;
      const outcome = this.#outcome;
      if (outcome.type === "failed") throw isBilled ? outcome.error : copyErrorWithoutUsage(outcome.error);
      if (outcome.type === "ended") return;
      yield { type: "completed", response: isBilled ? outcome.response : deserializeUnbilledResponse(outcome.json) };
    } finally {
      if (--this.#subscriberCount === 0) await this.#closeSource(signal?.reason);
    }
  }

  async #readEvent(): Promise<void> {
    try {
      const { done, value: event } = await this.#source.next();
      if (done) this.#settle({ type: "ended" });
      else if (event.type === "completed") this.#settle({ ...event, json: JSON.stringify(event.response) });
      else this.#deltas.push(event);
    } catch (error) {
      this.#settle({ type: "failed", error });
    }
    this.#pendingRead = undefined;
  }

  #settle(outcome: Outcome): void {
    if (this.#outcome) return;
    this.#outcome = outcome;
    this.#onSettled(outcome.type === "completed" ? outcome.response : undefined);
  }

  async #closeSource(abortReason: unknown): Promise<void> {
    if (!this.#outcome) {
      this.#settle({ type: "ended" });
      this.#abortController.abort(abortReason);
    }
    // A cleanup error has no subscriber to receive it.
    const closePromise = this.#source.return?.().catch(() => {});
    // `return()` queues behind a pending read, which never ends in an LLM that ignores its signal.
    if (!this.#pendingRead) await closePromise;
  }
}

/** Each subscriber needs its own error object, because an agent attaches its transcript to it. */
function copyErrorWithoutUsage(error: unknown): unknown {
  if (!(error instanceof ProviderError)) return error;
  return new ProviderError(error.message, { ...error, usage: undefined, cause: error.cause });
}
