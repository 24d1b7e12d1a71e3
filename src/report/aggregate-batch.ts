import { CauseCounter } from "../batch/tables/causes.ts";
import { CostAccumulator } from "../batch/tables/cost-totals.ts";
import {
  createJournalReader,
  listUniqueItems,
  type ReadOptions,
  readItems,
  type StoredItem,
  yieldPeriodically,
} from "../batch/tables/read-items.ts";
import { addAnswerCells } from "./answer-table.ts";
import type { BatchTotals, RunRow } from "./data.ts";
import { buildItemRow } from "./item-row.ts";

const MAX_ROW_COUNT = 25_000;

/** Reads each checkpoint once. The totals count every run; beyond `MAX_ROW_COUNT`, successful rows are evicted first. */
export async function aggregateBatch(out: string, options: ReadOptions) {
  const items = listUniqueItems(await readItems(out, options));
  const startedItems = items.filter(({ status }) => status !== "pending");
  const totals: BatchTotals = {
    runs: startedItems.length,
    pending: items.length - startedItems.length,
    ok: 0,
    failed: 0,
    awaiting_approval: 0,
    unfinished: 0,
    turns: 0,
    tokens: 0,
    unreadable: 0,
  };
  const causeCounter = new CauseCounter();
  const costAccumulator = new CostAccumulator();
  const itemsByRow = new Map<RunRow, StoredItem>();
  const evictableRows: RunRow[] = [];

  const readJournal = createJournalReader(out, options);
  for (const [index, item] of startedItems.entries()) {
    await yieldPeriodically(index, options.signal);
    const { row, charges } = await buildItemRow(out, item, readJournal);
    await costAccumulator.addItem(item, charges);
    totals[row.status]++;
    totals.turns += row.turns;
    totals.tokens += row.tokens;
    if (row.readError) totals.unreadable++;
    if (row.cause) row.cause = causeCounter.addFailure(row.cause, row.preview);

    itemsByRow.set(row, item);
    if (row.status === "ok" && !row.readError && !row.reviewReasons) evictableRows.push(row);
    if (itemsByRow.size > MAX_ROW_COUNT) itemsByRow.delete(evictableRows.pop() ?? row);
  }
  const answerTable = addAnswerCells(itemsByRow);
  return {
    totals,
    cost: costAccumulator.getTotals(),
    causes: causeCounter.listCauses(),
    rows: [...itemsByRow.keys()],
    ...answerTable,
  };
}
