import { setFlagsFromString } from "node:v8";

/** Below this concurrency the heap stays small, and the additional collections would only cost CPU. */
const MIN_CONCURRENCY = 250;

/**
 * Makes V8 collect garbage earlier. The objects of runs that wait for a reply survive young collections, and V8 responds
 * by growing its heap to several times the live data. This affects the whole process, so only the command calls it.
 */
export function limitHeapGrowth(concurrency: number): void {
  if (concurrency < MIN_CONCURRENCY) return;
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=30");
}
