import type { JournalStore } from "../../journal/store.ts";
import type { Job, JobOutcome } from "../engine.ts";
import { retryWhileLocked } from "../output-directory/retry-lock.ts";
import type { TaskOverrides } from "../task-options.ts";

// Temporal rejects payloads over 2 MB and keeps every payload in its history, so items and results use the batch's store.

type JobMessages = {
  request: Omit<Job<unknown>, "location"> & { overrides: TaskOverrides };
  /** `outcome` has no `fatalError`, which JSON cannot hold. */
  response: { outcome: JobOutcome; isFatal: boolean; disabledErrors: Record<string, string> };
};

/** The failure type of the activity when a worker cannot read the request. */
export const NOT_SHARED = "NotShared";

/** The messages between a batch and the worker of one job. */
export class JobJournal {
  readonly #store: JournalStore;
  readonly #key: string;

  constructor(store: JournalStore, jobName: string) {
    this.#store = store;
    this.#key = `shards/jobs/${jobName}.jsonl`;
  }

  async writeMessage<Type extends keyof JobMessages>(
    type: Type,
    message: JobMessages[Type],
    signal: AbortSignal,
  ): Promise<void> {
    await retryWhileLocked(async () => {
      const writer = await this.#store.openWriter(this.#key, { task: {}, signal, onFailure: () => {} });
      try {
        writer.appendRecord({ type, message });
        await writer.flush();
      } finally {
        await writer.close();
      }
    }, signal);
  }

  /** Reads the latest message of `type`, if there is one. */
  async readMessage<Type extends keyof JobMessages>(type: Type): Promise<JobMessages[Type] | undefined> {
    const journal = await this.#store.readJournal(this.#key);
    const record = journal?.records.findLast((candidate) => candidate.type === type);
    return record?.message as JobMessages[Type] | undefined;
  }

  delete(signal: AbortSignal): Promise<void> {
    return retryWhileLocked(() => this.#store.deleteKey(this.#key), signal);
  }
}
