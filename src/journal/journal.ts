import { tryOrUndefined } from "../core/errors.ts";
import type { JournalEvent, UntimedEvent } from "./events.ts";
import { RunState } from "./run-state.ts";
import type { JournalWriter } from "./store.ts";

export type RecordSink = Pick<JournalWriter, "appendRecord" | "flush">;

/** All changes to a run pass through its journal, which appends each event to the sink, applies it, and notifies listeners. */
export class Journal {
  readonly state: RunState;
  /** Listeners get only the new events of this journal's scope. */
  readonly listeners = new Set<(event: JournalEvent) => void>();
  /** Tree listeners also get the events of descendants, one for each record. They must not throw. */
  readonly treeListeners = new Set<(event: JournalEvent, scope: string | undefined) => void>();
  readonly #sink: RecordSink | undefined;
  readonly #scope: string | undefined;
  #parent: Journal | undefined;

  constructor(state = new RunState(), sink?: RecordSink, scope?: string) {
    this.state = state;
    this.#sink = sink;
    this.#scope = scope;
  }

  /** True if the events are stored, so that their content must survive JSON. */
  get isStored(): boolean {
    return this.#sink !== undefined;
  }

  /** Adds `at` to `untimedEvent` itself. Throws if the event cannot be stored, or if a listener throws. */
  record(untimedEvent: UntimedEvent): void {
    const event = untimedEvent as JournalEvent;
    event.at = Date.now();

    this.#sink?.appendRecord(this.#scope ? { ...event, scope: this.#scope } : event);
    this.#applyEvent(event);
  }

  /** Records a `finished` event. The stored record has `storedResult`, since a result need not survive JSON. */
  recordResult(result: unknown, storedResult: unknown): void {
    const event = { type: "finished", result, at: Date.now() } as const;
    this.#sink?.appendRecord({ ...event, result: storedResult, scope: this.#scope });
    this.#applyEvent(event);
  }

  /** Records a `failed` event, and never throws: the error that ended the run may be that of the store or a listener. */
  recordFailure(untimedEvent: UntimedEvent & { type: "failed" }): void {
    const event = { ...untimedEvent, at: Date.now() };
    tryOrUndefined(() => this.#sink?.appendRecord({ ...event, scope: this.#scope }));
    tryOrUndefined(() => this.#applyEvent(event));
  }

  /** Resolves when the records so far are durable. Undefined without a store. */
  flush(): Promise<void> | undefined {
    return this.#sink?.flush();
  }

  /** The journal of a sub-agent, on the same sink. Neither key may contain `/` or `:`. */
  openChild(callKey: string, childKey: string): Journal {
    const scope = `${this.#scope ?? ""}/${callKey}:${childKey}`;
    const child = new Journal(this.state.getChild(callKey, childKey), this.#sink, scope);
    child.#parent = this;
    return child;
  }

  #applyEvent(event: JournalEvent): void {
    for (let journal: Journal | undefined = this; journal; journal = journal.#parent) {
      if (journal.treeListeners.size > 0) for (const listener of journal.treeListeners) listener(event, this.#scope);
    }
    this.state.apply(event);
    if (this.listeners.size > 0) for (const listener of this.listeners) listener(event);
  }
}
