import { computeBackoffMs, sleep } from "../core/async.ts";
import { isDescriptorLimitError } from "./errors.ts";

const MAX_ATTEMPTS = 20;
/** The module loader opens several files in parallel. */
const IMPORT_DESCRIPTOR_COUNT = 8;

/** Repeats `operation` for about 13 s while the process has no free file descriptor. */
export async function retryOnDescriptorLimit<T>(operation: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await operation();
    } catch (error) {
      if (!isDescriptorLimitError(error) || attempt === MAX_ATTEMPTS) throw error;
      await sleep(computeBackoffMs(attempt, 25, 1000), signal);
    }
  }
}

/** Call this before an `import()`, which cannot be retried: Node caches its failure for the life of the process. */
export async function waitForFreeDescriptors(): Promise<void> {
  const { closeSync, openSync } = process.getBuiltinModule("node:fs");
  const probeDescriptors = async () => {
    const descriptors: number[] = [];
    try {
      while (descriptors.length < IMPORT_DESCRIPTOR_COUNT) descriptors.push(openSync(process.execPath, "r"));
    } finally {
      for (const descriptor of descriptors) closeSync(descriptor);
    }
  };
  // If the probe keeps failing, the import may still succeed, and otherwise reports its own error.
  await retryOnDescriptorLimit(probeDescriptors).catch(() => {});
}
