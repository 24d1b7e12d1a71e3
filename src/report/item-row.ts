import { computeItemCost } from "../batch/tables/cost-totals.ts";
import { getCheckpointPath, type JournalReader, type StoredItem } from "../batch/tables/read-items.ts";
import { getErrorMessage } from "../core/errors.ts";
import { redactSecrets } from "../core/redact.ts";
import { truncateText } from "../core/text.ts";
import type { Charge } from "../journal/charge.ts";
import { replayRecords } from "../journal/run-state.ts";
import { formatCandidate } from "../run/candidate.ts";
import { listReviewReasons } from "./answer-table.ts";
import type { RunRow } from "./data.ts";
import { summarizeAnswer, summarizeError, summarizeRun, truncateName } from "./summary.ts";

/** The item's result takes precedence: it may have failed before its run started, or its checkpoint may be missing. */
export async function buildItemRow(
  out: string,
  item: StoredItem,
  readJournal: JournalReader,
): Promise<{ row: RunRow; charges: Charge[] }> {
  const { id, result } = item;
  const name = truncateName(redactSecrets(String(id)));
  const checkpoint = getCheckpointPath(out, id);
  const { records, state, readError } = await loadRun(item, checkpoint, readJournal);
  const row: RunRow = {
    ...summarizeRun(records, state, name),
    ...(await computeItemCost(item, state.charges)),
    ...(readError && { readError, time: undefined }),
    ...(result && summarizeResult(result)),
    name,
    checkpoint,
    reviewReasons: listReviewReasons(item, records),
  };
  if (item.status === "stale") row.isStale = true;
  if (result?.effectiveConfig) row.backend = formatCandidate(result.effectiveConfig);
  return { row, charges: state.charges };
}

async function loadRun({ id, result }: StoredItem, checkpoint: string, readJournal: JournalReader) {
  try {
    const records = await readJournal(id);
    if (records.length === 0 && result?.turns) throw new Error(`The checkpoint ${checkpoint} is missing or empty.`);
    return { records, state: replayRecords(records) };
  } catch (error) {
    return {
      records: [],
      state: replayRecords([]),
      readError: truncateText(redactSecrets(getErrorMessage(error)), 400),
    };
  }
}

function summarizeResult(result: NonNullable<StoredItem["result"]>): Partial<RunRow> {
  const usageFields = { turns: result.turns, tokens: result.usage.totalTokens };
  if (result.status === "ok") return { ...usageFields, ...summarizeAnswer(result.submitted), cause: undefined };
  const failure = { ...usageFields, ...summarizeError(result.error) };
  return result.status === "failed" ? failure : { ...failure, status: result.status, cause: undefined };
}
