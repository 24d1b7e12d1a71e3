// Replaces src/batch/rounds/timing.ts.
export const MIN_POLL_INTERVAL_MS = 1;
export const MAX_POLL_INTERVAL_MS = 10;
export const MIN_REJECTION_BACKOFF_MS = 1;
export const MAX_REJECTION_BACKOFF_MS = 10;
export const computeListingDelayMs = () => 120;
