import { basename } from "node:path";
import { summarizeCost } from "../agent/cost/prices.ts";
import { isBatch } from "../batch/output-directory/location.ts";
import type { Comparison, Disagreement } from "../batch/tables/compare/comparison.ts";
import { redactComparison } from "../batch/tables/compare/redact-comparison.ts";
import { formatFieldValue } from "../batch/tables/format.ts";
import {
  createJournalReader,
  type ReadOptions,
  readCheckpoint,
  readItemCheckpoint,
  readItems,
  type StoredItem,
  yieldPeriodically,
} from "../batch/tables/read-items.ts";
import type { RowCost } from "../batch/tables/types.ts";
import { ConfigurationError } from "../core/errors.ts";
import { truncateText } from "../core/text.ts";
import type { JournalEventByType } from "../journal/events.ts";
import { replayRecords } from "../journal/run-state.ts";
import { aggregateBatch } from "./aggregate-batch.ts";
import { getDetailsId, REPORT_ID, type Report, type RunRow } from "./data.ts";
import { buildRunDetails } from "./details.ts";
import { renderDataElement, renderPage } from "./html.ts";
import { buildItemRow } from "./item-row.ts";
import { selectEvents, summarizeRun } from "./summary.ts";

const MIB = 2 ** 20;
const SINGLE_RUN_LIMITS = { text: 16 * MIB, images: 48 * MIB };
const BATCH_RUN_LIMITS = { text: MIB / 4, images: MIB };
const BATCH_DETAILS_BYTES = 24 * MIB;
/** The number of runs of each group that get a transcript before any group gets more. */
const SAMPLE_COUNT = 10;
const MAX_DISAGREEMENTS = 2000;
const MAX_VALUE_CHARS = 500;

export async function renderReport(path: string, options: ReadOptions): Promise<string> {
  if (!(await isBatch(path, options.store))) return renderRunReport(path, options);
  const overview = await aggregateBatch(path, options);
  const details = await renderDetails(overview.rows, sortByPriority(overview.rows), options);
  return renderReportPage({ kind: "batch", path, ...overview, transcriptCount: details.length }, details);
}

async function renderRunReport(path: string, options: ReadOptions): Promise<string> {
  const checkpoint = await readCheckpoint(path, options);
  if (!checkpoint) throw new ConfigurationError(`${path} contains no run`);
  const { records } = checkpoint;
  const state = replayRecords(records);
  // The result has the prices that the run configured.
  const finishEvent = selectEvents(records).findLast(({ type, scope }) => type === "finished" && !scope);
  const result = (finishEvent as JournalEventByType<"finished"> | undefined)?.result as RowCost | undefined;
  const isPriced = state.status === "finished" && result?.costUsd !== undefined;
  const { costUsd, costEstimated } = isPriced ? result : await summarizeCost(state.charges);
  const summary = { ...summarizeRun(records, state, basename(path)), costUsd, costEstimated };
  const details = renderDataElement(getDetailsId(0), buildRunDetails(checkpoint, SINGLE_RUN_LIMITS));
  return renderReportPage({ kind: "run", path, summary }, [details]);
}

export async function renderComparisonReport(fullComparison: Comparison, options: ReadOptions): Promise<string> {
  const disagreements = fullComparison.disagreements.slice(0, MAX_DISAGREEMENTS);
  const rows: RunRow[] = [];
  for (const [batchIndex, { out }] of fullComparison.batches.entries()) {
    const itemsById = new Map((await readItems(out, options)).map((item) => [String(item.id), item]));
    const readJournal = createJournalReader(out, options);
    for (const [index, { id }] of disagreements.entries()) {
      await yieldPeriodically(index, options.signal);
      const item: StoredItem = itemsById.get(String(id)) ?? { id, status: "pending" };
      const { row } = await buildItemRow(out, item, readJournal);
      rows[index * fullComparison.batches.length + batchIndex] = { ...row, name: `${row.name} in ${out}` };
    }
  }
  const comparison = redactComparison({ ...fullComparison, disagreements });
  comparison.disagreements = comparison.disagreements.map(truncateValues);
  const report: Report = {
    kind: "comparison",
    comparison,
    disagreementCount: fullComparison.disagreements.length,
    rows,
  };
  return renderReportPage(report, await renderDetails(rows, rows, options));
}

function truncateValues({ fields, ...item }: Disagreement): Disagreement {
  const truncateValue = (value: unknown) => truncateText(formatFieldValue(value), MAX_VALUE_CHARS);
  const truncatedFields = fields.map(({ values, expected, ...field }) => ({
    ...field,
    values: values.map(truncateValue),
    expected: truncateValue(expected),
  }));
  return { ...item, fields: truncatedFields };
}

function renderReportPage(report: Report, details: string[]): string {
  return renderPage([renderDataElement(REPORT_ID, report), ...details]).join("");
}

/** Returns a data element for each of `prioritizedRows` that fits. Only one checkpoint is in memory at a time. */
async function renderDetails(
  rows: RunRow[],
  prioritizedRows: Iterable<RunRow>,
  options: ReadOptions,
): Promise<string[]> {
  const indexesByRow = new Map(rows.map((row, index) => [row, index]));
  const elements: string[] = [];
  let remainingBytes = BATCH_DETAILS_BYTES;
  for (const row of prioritizedRows) {
    if (row.readError) continue;
    await yieldPeriodically(elements.length, options.signal);
    const details = buildRunDetails(
      (await readItemCheckpoint(row.checkpoint, options)) ?? { records: [] },
      BATCH_RUN_LIMITS,
    );
    const element = renderDataElement(getDetailsId(indexesByRow.get(row) as number), details);
    remainingBytes -= Buffer.byteLength(element);
    if (remainingBytes < 0) break;
    elements.push(element);
  }
  return elements;
}

/** Samples of each cause and of each sort order come first, then unsuccessful runs, runs to review, and all others. */
function sortByPriority(rows: RunRow[]): Set<RunRow> {
  const sortDescending = (getValue: (row: RunRow) => number) => rows.toSorted((a, b) => getValue(b) - getValue(a));
  const unsuccessfulRows = rows.filter(({ status }) => status !== "ok");
  const causes = new Set(unsuccessfulRows.map(({ cause }) => cause));
  const rowsByCause = [...causes].map((cause) => unsuccessfulRows.filter((row) => row.cause === cause));
  const groups = [
    ...rowsByCause,
    rows,
    sortDescending((row) => row.tokens),
    sortDescending((row) => row.turns),
    sortDescending((row) => row.time?.total ?? 0),
  ];
  const samples = Array.from({ length: SAMPLE_COUNT }, (_, rank) => groups.flatMap((group) => group[rank] ?? []));
  return new Set([...samples.flat(), ...unsuccessfulRows, ...rows.filter((row) => row.reviewReasons), ...rows]);
}
