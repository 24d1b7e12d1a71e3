/** Polls start this far apart, and slow down to the maximum. */
export const MIN_POLL_INTERVAL_MS = 100;
export const MAX_POLL_INTERVAL_MS = 60_000;

/** The delay after a round in which the vendor accepted no job. It doubles up to the maximum. */
export const MIN_REJECTION_BACKOFF_MS = 1000;
export const MAX_REJECTION_BACKOFF_MS = 10 * 60_000;

const BASE_LISTING_DELAY_MS = 30_000;
const LISTING_BYTES_PER_MS = 200;

/** How long after the end of a create call its job may still be missing from the vendor's list. */
export function computeListingDelayMs(byteCount: number): number {
  return BASE_LISTING_DELAY_MS + byteCount / LISTING_BYTES_PER_MS;
}
