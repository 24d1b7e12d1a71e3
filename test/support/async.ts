import { vi } from "vitest";

export async function collectItems(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** Returns the rejection reason of `promise`. The test fails if it resolves. */
export const getRejection = (promise) =>
  promise.then(
    () => Promise.reject(new Error("Expected promise to reject, but it resolved")),
    (error) => error,
  );

/** Retries `assertion` until it does not throw. The 30 s timeout allows for a loaded machine. */
export const waitUntil = (assertion) => vi.waitFor(assertion, { timeout: 30_000, interval: 5 });

export const waitForever = () => new Promise(() => {});
