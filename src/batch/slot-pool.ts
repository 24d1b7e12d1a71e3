import { createDeferred, type Deferred, raceWithAbort } from "../core/async.ts";

/** An item's share of the batch's concurrency. */
export type Slot = {
  /** Frees the slot during a backoff, unless `maxSuspendedCount` items are already suspended. */
  suspend(maxSuspendedCount: number): void;
  /** Resolves once a suspended item has its slot again. */
  resume(signal: AbortSignal): Promise<void>;
  release(): void;
};

/** A FIFO semaphore whose holders can suspend, so that items in backoff do not block the others. */
export class SlotPool {
  #freeCount: number;
  #suspendedCount = 0;
  readonly #waiters = new Set<() => void>();
  #slotFreed: Deferred<void> | undefined;

  constructor(size: number) {
    this.#freeCount = size;
  }

  /** Resolves when a slot is free, without taking it. */
  async waitForCapacity(): Promise<void> {
    while (this.#freeCount === 0) {
      this.#slotFreed ??= createDeferred();
      await this.#slotFreed.promise;
    }
  }

  async acquireSlot(): Promise<Slot> {
    await this.#takePermit();
    let state: "active" | "suspended" | "released" = "active";
    let resumption: Promise<void> | undefined;
    const activateSlot = () => {
      resumption = undefined;
      if (state === "released") return this.#returnPermit();
      this.#suspendedCount--;
      state = "active";
    };
    return {
      suspend: (maxSuspendedCount) => {
        if (state !== "active" || this.#suspendedCount >= maxSuspendedCount) return;
        state = "suspended";
        this.#suspendedCount++;
        this.#returnPermit();
      },
      resume: async (signal) => {
        if (state !== "suspended") return;
        resumption ??= this.#takePermit().then(activateSlot);
        await raceWithAbort(resumption, signal);
      },
      release: () => {
        if (state === "active") this.#returnPermit();
        if (state === "suspended") this.#suspendedCount--;
        state = "released";
      },
    };
  }

  async #takePermit(): Promise<void> {
    if (this.#freeCount > 0) this.#freeCount--;
    else await new Promise<void>((resolve) => this.#waiters.add(resolve));
  }

  #returnPermit(): void {
    const [waiter] = this.#waiters;
    if (waiter) {
      this.#waiters.delete(waiter);
      waiter();
      return;
    }
    this.#freeCount++;
    this.#slotFreed?.resolve();
    this.#slotFreed = undefined;
  }
}
