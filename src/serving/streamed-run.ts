import { createSuspensionError } from "../agent/errors.ts";
import { createDeferred, raceWithAbort } from "../core/async.ts";
import { checkValue } from "../core/options.ts";
import { type ResolvedCheckpoint, resolveCheckpoint } from "../journal/checkpoint.ts";
import { CheckpointError } from "../journal/errors.ts";
import type { RunEvent } from "../journal/events.ts";
import type { Journal } from "../journal/journal.ts";
import { type RunState, replayRecords } from "../journal/run-state.ts";
import type { AnyRunOptions, RunResult } from "../run/options.ts";
import { runTask } from "../run/run-task.ts";
import { EventFeed } from "./event-feed.ts";

/** The interval at which a follower tries to acquire the lease, in case its holder has exited. */
const TAKEOVER_INTERVAL_MS = 5_000;
/** A run writes its last record shortly before it releases the lease. */
const RELEASE_WAIT_MS = 100;

/** Executes a run for a feed. A reconnection follows the run instead, while another writer holds the lease. */
export class StreamedRun {
  readonly feed: EventFeed;
  readonly #options: AnyRunOptions;
  readonly #checkpoint: ResolvedCheckpoint | undefined;
  readonly #lastEventId: string | number | undefined;
  #retryDeferred = createDeferred();

  constructor(options: AnyRunOptions, lastEventId: string | number | undefined) {
    this.#options = options;
    this.#checkpoint = options.checkpoint === undefined ? undefined : resolveCheckpoint(options.checkpoint);
    this.#lastEventId = lastEventId;
    this.feed = new EventFeed({
      checkpoint: this.#checkpoint,
      lastEventId: Number(lastEventId ?? 0),
      onRemoteStop: () => void setTimeout(() => this.#retryDeferred.resolve(), RELEASE_WAIT_MS),
    });
  }

  async execute(): Promise<RunResult> {
    try {
      return await (this.#lastEventId === undefined
        ? this.#runLocally(this.#options)
        : this.#reconnect(this.#lastEventId));
    } finally {
      this.feed.end();
    }
  }

  /** A local run continues. Polling for a remote run stops. */
  detachReader(): void {
    this.feed.detach();
    this.#retryDeferred.resolve();
  }

  async #runLocally(options: AnyRunOptions): Promise<RunResult> {
    const onEvent = (event: RunEvent<never>) => {
      if (event.type === "text_delta" || event.type === "thinking_delta") this.feed.pushDelta(event);
      return options.onEvent?.(event);
    };
    const onOpen = (journal: Journal, recordCount: number) => {
      // The other writer may have stopped the run while this one waited for the lease.
      if (this.#lastEventId !== undefined) this.#throwIfStopped(journal.state);
      this.feed.attachJournal(journal, recordCount);
    };
    return runTask({ ...options, onEvent }, undefined, onOpen);
  }

  async #reconnect(lastEventId: string | number): Promise<RunResult> {
    checkValue("lastEventId", lastEventId, "a non-negative integer", /^\d+$/.test(String(lastEventId)));
    const { redo, signal } = this.#options;
    // The client's ids refer to this journal, so a reconnection must not replace it.
    const options = { ...this.#options, redo: redo === "none" ? redo : undefined };
    while (true) {
      this.#retryDeferred = createDeferred();
      await this.#checkStoredRun(Number(lastEventId));
      try {
        return await this.#runLocally(options);
      } catch (error) {
        if (!(error instanceof CheckpointError && error.reason === "in_use")) throw error;
        if (this.feed.isDetached) throw error;
        const timer = setTimeout(this.#retryDeferred.resolve, TAKEOVER_INTERVAL_MS);
        await raceWithAbort(this.#retryDeferred.promise, signal).finally(() => clearTimeout(timer));
        if (this.feed.isDetached) throw error;
      }
    }
  }

  /** Takes no lease, so that a client that only reads does not block one that sends a decision. */
  async #checkStoredRun(lastEventId: number): Promise<void> {
    const checkpoint = this.#checkpoint;
    checkValue("checkpoint", checkpoint, "set when lastEventId is given", checkpoint !== undefined);
    const records = (await checkpoint.store.readJournal(checkpoint.key))?.records ?? [];
    const expectedRange = `at most ${records.length}, the length of the journal`;
    checkValue("lastEventId", lastEventId, expectedRange, lastEventId <= records.length);
    this.feed.followStore();
    this.#throwIfStopped(replayRecords(records));
  }

  /** Throws the error of a failed or suspended run. Browsers reconnect automatically, which must not restart it. */
  #throwIfStopped(state: RunState): void {
    const callIds = Object.keys(this.#options.approvals ?? {});
    if (callIds.some((callId) => state.approvals.get(callId)?.decision === undefined)) return;
    if (state.status === "suspended" && state.getPendingApprovals().length > 0) throw createSuspensionError(state);
    if (state.error) throw new Error(`The run has failed: ${state.error.message}`, { cause: state.error });
  }
}
