import { sleep } from "../../core/async.ts";
import { CheckpointError } from "../../journal/errors.ts";

const MIN_DELAY_MS = 20;
const MAX_DELAY_MS = 1000;

/** Retries `operation` for as long as another live process holds a lease that it needs. */
export async function retryWhileLocked<T>(operation: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (let delayMs = MIN_DELAY_MS; ; delayMs = Math.min(delayMs * 2, MAX_DELAY_MS)) {
    try {
      return await operation();
    } catch (error) {
      const isLocked = error instanceof CheckpointError && (error.reason === "in_use" || error.reason === "lease_lost");
      if (!isLocked) throw error;
    }
    await sleep(delayMs, signal);
  }
}
