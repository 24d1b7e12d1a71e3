import { ConfigurationError } from "../../core/errors.ts";
import type { BatchTier } from "../options.ts";
import type { RoundOptions, RoundScheduler } from "./round-scheduler.ts";

/** The keys of the job journals in the batch's store start with this. */
export const ROUNDS_PREFIX = "rounds/";

/** Resolves to undefined for any tier but `"batch"`. Throws if that pass would pay again for requests that are in a job. */
export async function openRounds(
  tier: BatchTier | undefined,
  options: RoundOptions,
): Promise<RoundScheduler | undefined> {
  if (tier === "batch") return (await import("./round-scheduler.ts")).RoundScheduler.open(options);
  for await (const key of options.store.listKeys(ROUNDS_PREFIX)) {
    throw new ConfigurationError(
      `The batch has uncollected requests in ${key}, so tier must be "batch", received ${tier}. Delete ${ROUNDS_PREFIX} to abandon them.`,
      { option: "tier" },
    );
  }
  return undefined;
}
