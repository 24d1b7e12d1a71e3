import {
  addAbortListener,
  createDeferred,
  createLinkedController,
  type Deferred,
  type LinkedController,
} from "../core/async.ts";

type ChannelEnd = { error?: unknown };

/** Passes the values that a run pushes to a reader that pulls, with backpressure. */
export class Channel<T> implements AsyncIterableIterator<T> {
  readonly #produce: (channel: Channel<T>) => Promise<unknown>;
  readonly #callerSignal: AbortSignal | undefined;
  readonly #pendingReads: Deferred<IteratorResult<T>>[] = [];
  #controller: LinkedController | undefined;
  #queue: T[] = [];
  #producerPromise: Promise<void> | undefined;
  #queueDrained: Deferred<void> | undefined;
  #end: ChannelEnd | undefined;

  /** `produce` starts on the first read, and must settle once the channel's `signal` aborts. */
  constructor(produce: (channel: Channel<T>) => Promise<unknown>, signal: AbortSignal | undefined) {
    this.#produce = produce;
    this.#callerSignal = signal;
  }

  /** Aborts with the caller's signal, and when the reader leaves. */
  get signal(): AbortSignal {
    this.#controller ??= createLinkedController(this.#callerSignal);
    return this.#controller.signal;
  }

  push(value: T): void {
    if (this.#end) return;
    const pendingRead = this.#pendingReads.shift();
    if (pendingRead) pendingRead.resolve({ done: false, value });
    else this.#queue.push(value);
  }

  /** Returns a promise while there are unread values. After an abort nothing is awaited. */
  waitForReader(): Promise<void> | undefined {
    if (this.#queue.length === 0 || this.signal.aborted) return undefined;
    this.#queueDrained ??= createDeferred();
    return this.#queueDrained.promise;
  }

  next(): Promise<IteratorResult<T>> {
    this.#producerPromise ??= this.#runProducer();
    if (this.#queue.length > 0) {
      const value = this.#queue.shift() as T;
      if (this.#queue.length === 0) this.#releaseProducer();
      return Promise.resolve({ done: false, value });
    }
    const pendingRead = createDeferred<IteratorResult<T>>();
    this.#pendingReads.push(pendingRead);
    if (this.#end) this.#close(this.#end);
    return pendingRead.promise;
  }

  async return(): Promise<IteratorResult<T>> {
    if (!this.#end) this.#controller?.abort();
    this.#end = undefined;
    this.#close({});
    this.#queue = [];
    this.#producerPromise ??= Promise.resolve();
    await this.#producerPromise;
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async #runProducer(): Promise<void> {
    const removeListener = addAbortListener(this.signal, () => this.#releaseProducer());
    try {
      await this.#produce(this);
      this.#close({});
    } catch (error) {
      this.#close({ error });
    } finally {
      removeListener();
      this.#controller?.unlink();
    }
  }

  #releaseProducer(): void {
    this.#queueDrained?.resolve();
    this.#queueDrained = undefined;
  }

  /** An error is thrown to one read. Later reads are done. */
  #close(end: ChannelEnd): void {
    this.#end ??= end;
    for (const pendingRead of this.#pendingReads.splice(0)) {
      if ("error" in this.#end) pendingRead.reject(this.#end.error);
      else pendingRead.resolve({ done: true, value: undefined });
      this.#end = {};
    }
  }
}
