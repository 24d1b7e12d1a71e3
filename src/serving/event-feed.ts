import { createDeferred, getMonotonicMs } from "../core/async.ts";
import type { Delta } from "../core/completion.ts";
import type { ResolvedCheckpoint } from "../journal/checkpoint.ts";
import type { JournalEvent } from "../journal/events.ts";
import type { Journal } from "../journal/journal.ts";

/** `id` is the event's position in the journal, from 1. `scope` identifies a sub-agent. Deltas have neither. */
export type AgentStreamEvent =
  (JournalEvent & { id: number; scope?: string }) | (Delta & { id?: never; scope?: never });

/** The maximum number of buffered events, and of events in one read of the store. */
const MAX_BUFFERED_EVENTS = 1_000;
const MIN_POLL_INTERVAL_MS = 250;
/** Limits polling to a tenth of the time, for a store that reads the whole journal on each poll. */
const POLL_INTERVAL_TO_READ_TIME_RATIO = 10;

export type EventFeedOptions = {
  checkpoint: ResolvedCheckpoint | undefined;
  /** The id of the last event that the reader already has. */
  lastEventId: number;
  /** Called when a run that is followed through the store has ended or been suspended. */
  onRemoteStop(): void;
};

/**
 * Delivers the events of one run to one reader: from a bounded buffer while the reader keeps up with a local run, and
 * otherwise from the store. The run never waits for the reader.
 */
export class EventFeed {
  readonly #options: EventFeedOptions;
  /** The journal of the run, once it executes in this process. */
  #journal: Journal | undefined;
  #isFollowing = false;
  #buffer: AgentStreamEvent[] = [];
  /** The ids of the last record before the buffer, of the last record so far, and of the last record delivered. */
  #bufferStartId = 0;
  #latestId = 0;
  #deliveredId: number;
  #hasEnded = false;
  #isDetached = false;
  #changeDeferred = createDeferred();

  constructor(options: EventFeedOptions) {
    this.#options = options;
    this.#deliveredId = options.lastEventId;
  }

  get isDetached(): boolean {
    return this.#isDetached;
  }

  /** Takes events from the store until `attachJournal` is called. */
  followStore(): void {
    this.#isFollowing = true;
    this.#notifyReader();
  }

  attachJournal(journal: Journal, recordCount: number): void {
    this.#journal = journal;
    this.#bufferStartId = recordCount;
    this.#latestId = recordCount;
    journal.treeListeners.add((event, scope) =>
      this.#pushEvent({ ...event, id: ++this.#latestId, ...(scope && { scope }) }),
    );
    this.#notifyReader();
  }

  pushDelta(delta: Delta): void {
    const lastEvent = this.#buffer.at(-1);
    if (lastEvent?.type === delta.type) lastEvent.text += delta.text;
    else this.#pushEvent({ ...delta });
  }

  /** Ends the iteration after the remaining events. */
  end(): void {
    this.#hasEnded = true;
    this.#notifyReader();
  }

  /** Ends the iteration immediately. */
  detach(): void {
    this.#isDetached = true;
    this.#buffer = [];
    this.#notifyReader();
  }

  async *readEvents(): AsyncGenerator<AgentStreamEvent, void> {
    while (!this.#isDetached) {
      const hadEnded = this.#hasEnded;
      this.#changeDeferred = createDeferred();
      const startedAtMs = getMonotonicMs();
      const events = await this.#takeEvents();
      for (const event of events) {
        this.#deliveredId = event.id ?? this.#deliveredId;
        yield event;
      }
      if (events.length > 0) continue;
      if (hadEnded) return;
      await this.#waitForChange(getMonotonicMs() - startedAtMs);
    }
  }

  #pushEvent(event: AgentStreamEvent): void {
    if (this.#isDetached) return;
    this.#buffer.push(event);
    if (this.#buffer.length > MAX_BUFFERED_EVENTS) this.#takeBuffer();
    this.#notifyReader();
  }

  #takeBuffer(): AgentStreamEvent[] {
    this.#bufferStartId = this.#latestId;
    return this.#buffer.splice(0);
  }

  async #takeEvents(): Promise<AgentStreamEvent[]> {
    const journal = this.#journal;
    if (!journal) return this.#isFollowing ? this.#readRemoteEvents() : [];
    const missedCount = this.#bufferStartId - this.#deliveredId;
    if (missedCount > 0) {
      await journal.flush();
      return this.#readStoredEvents(Math.min(missedCount, MAX_BUFFERED_EVENTS));
    }
    // A read of the store that overlapped the start of the run may have delivered the first buffered events.
    const buffer = this.#takeBuffer();
    const events = buffer.slice(buffer.findIndex(({ id }) => id === this.#deliveredId) + 1);
    // An id is delivered only for a durable record. After a crash, it would otherwise identify a different event.
    if (events.some(({ id }) => id !== undefined)) await journal.flush();
    return events;
  }

  async #readRemoteEvents(): Promise<AgentStreamEvent[]> {
    const events = await this.#readStoredEvents(MAX_BUFFERED_EVENTS);
    const hasStopped = events.some(
      ({ type, scope }) => !scope && ["finished", "failed", "run_suspended"].includes(type),
    );
    if (hasStopped) this.#options.onRemoteStop();
    return events;
  }

  async #readStoredEvents(maxCount: number): Promise<AgentStreamEvent[]> {
    const { checkpoint } = this.#options;
    if (!checkpoint) {
      throw new RangeError(
        `The reader is more than ${MAX_BUFFERED_EVENTS} events behind, and the run has no checkpoint to replay them from. Set checkpoint.`,
      );
    }
    const { store, key } = checkpoint;
    const startIndex = this.#deliveredId;
    const records = store.readRecords
      ? await store.readRecords(key, startIndex, maxCount)
      : ((await store.readJournal(key))?.records.slice(startIndex, startIndex + maxCount) ?? []);
    return records.map((record, index) => ({ ...record, id: startIndex + index + 1 }) as AgentStreamEvent);
  }

  async #waitForChange(readDurationMs: number): Promise<void> {
    const intervalMs = Math.max(MIN_POLL_INTERVAL_MS, readDurationMs * POLL_INTERVAL_TO_READ_TIME_RATIO);
    const timer =
      this.#isFollowing && !this.#journal ? setTimeout(this.#changeDeferred.resolve, intervalMs) : undefined;
    await this.#changeDeferred.promise;
    clearTimeout(timer);
  }

  #notifyReader(): void {
    this.#changeDeferred.resolve();
  }
}
