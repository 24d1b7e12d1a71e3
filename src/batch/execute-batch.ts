import { createLinkedController } from "../core/async.ts";
import { Batch } from "./batch.ts";
import { BatchBudget } from "./budget.ts";
import type { Engine } from "./engine.ts";
import { type BatchOptions, type BatchSummary, checkBatchOptions } from "./options.ts";
import { saveInputItems } from "./output-directory/input-items.ts";
import { isJoinPending, locateBatch } from "./output-directory/location.ts";
import { OutputDirectory } from "./output-directory/output-directory.ts";
import { openRounds } from "./rounds/index.ts";
import type { RoundScheduler } from "./rounds/round-scheduler.ts";
import { openItemSource } from "./source.ts";

/** Opens the batch's storage and input, runs one pass on `engine`, and closes them. */
export async function executeBatch<Item>(options: BatchOptions<Item>, engine: Engine<Item>): Promise<BatchSummary> {
  checkBatchOptions(options);
  const { out, store, approvals, maxCostUsd, shard = { index: 0, count: 1 } } = options;
  options.signal?.throwIfAborted();
  const abortController = createLinkedController(options.signal);
  const { signal } = abortController;
  let output: OutputDirectory | undefined;
  let rounds: RoundScheduler | undefined;
  try {
    output = await OutputDirectory.open(locateBatch(out, store), shard, abortController);
    let source = await openItemSource(options, output.spoolPath, signal);
    if (isJoinPending(output.location)) {
      const { joinStoredBatch } = await import("./join-batch.ts");
      source = await joinStoredBatch(options, output, source, signal);
    }
    if (approvals !== undefined) {
      const { storeDecisions } = await import("./approvals.ts");
      await storeDecisions({ out, store }, approvals, signal);
    }
    await saveInputItems(output.location, source, signal);
    const budget = maxCostUsd === undefined ? undefined : new BatchBudget(output.store, shard, maxCostUsd);
    rounds = await openRounds(options.tier, { out: output.path, store: output.store, shard, abortController });
    return await new Batch(options, { engine, output, source, signal, rounds, budget }).runPass();
  } finally {
    abortController.unlink();
    await rounds?.close();
    await output?.close();
  }
}
