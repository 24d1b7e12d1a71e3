import { redactSecrets } from "../../core/redact.ts";
import { truncateText } from "../../core/text.ts";
import { replayRecords } from "../../journal/run-state.ts";
import type { ItemId } from "../result.ts";
import { CauseCounter, getCauseTitle } from "./causes.ts";
import { CostAccumulator } from "./cost-totals.ts";
import { createJournalReader, listUniqueItems, type ReadOptions, readItems, yieldPeriodically } from "./read-items.ts";
import type { CostTotal, FailureCause, ItemStatus, ModelTotal } from "./types.ts";

const EXAMPLE_CHARS = 200;

export type BatchStatus = CostTotal & {
  /** The sum of `counts`. */
  total: number;
  counts: Record<ItemStatus, number>;
  tokens: number;
  models: ModelTotal[];
  /** Includes the failures of stale items, which kept an earlier answer. */
  failures: (FailureCause & { ids: ItemId[] })[];
  /** The checkpoints that cannot be read. */
  unreadableCount: number;
};

/** Reads every checkpoint, so the totals include the requests of items that are still running. */
export async function getBatchStatus(out: string, options: ReadOptions): Promise<BatchStatus> {
  const items = listUniqueItems(await readItems(out, options));
  const readJournal = createJournalReader(out, options);
  const counts = { ok: 0, stale: 0, failed: 0, awaiting_approval: 0, unfinished: 0, pending: 0 };
  const costAccumulator = new CostAccumulator();
  const causeCounter = new CauseCounter();
  const idsByCause = new Map<string, ItemId[]>();
  let tokens = 0;
  let unreadableCount = 0;

  for (const [index, item] of items.entries()) {
    await yieldPeriodically(index, options.signal);
    counts[item.status]++;
    if (item.status === "pending") continue;
    const state = await readJournal(item.id).then(replayRecords, () => undefined);
    if (!state) unreadableCount++;
    tokens += (item.result ?? state)?.usage.totalTokens ?? 0;
    await costAccumulator.addItem(item, state?.charges ?? []);
    if (!item.error) continue;
    const title = causeCounter.addFailure(
      getCauseTitle(item.error),
      truncateText(redactSecrets(item.error.message), EXAMPLE_CHARS),
    );
    const ids = idsByCause.get(title) ?? [];
    ids.push(item.id);
    idsByCause.set(title, ids);
  }
  const failures = causeCounter.listCauses().map((cause) => ({ ...cause, ids: idsByCause.get(cause.title) ?? [] }));
  return { total: items.length, counts, tokens, ...costAccumulator.getTotals(), failures, unreadableCount };
}
