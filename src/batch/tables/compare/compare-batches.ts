import { ConfigurationError } from "../../../core/errors.ts";
import { formatCount } from "../../../core/text.ts";
import { replayRecords } from "../../../journal/run-state.ts";
import { addCost, computeItemCost } from "../cost-totals.ts";
import { type Fields, flattenFields, listFieldNames } from "../flatten.ts";
import {
  createJournalReader,
  getCheckpointPath,
  type ReadOptions,
  readItems,
  type StoredItem,
  yieldPeriodically,
} from "../read-items.ts";
import type { CostTotal } from "../types.ts";
import type { Accuracy, BatchScore, Comparison, Disagreement, FieldDifference } from "./comparison.ts";
import { readExpectedFile } from "./expected-file.ts";
import { inferFieldType } from "./expected-values.ts";
import { type CompareOptions, checkCompareOptions } from "./options.ts";
import { areValuesEqual } from "./values.ts";

/** The 97.5th percentile of the standard normal distribution. */
const Z_95 = 1.959964;

/** `answer` is absent unless the item's status is `ok`. */
type Run = { item: StoredItem; answer?: Fields };

/** `correctCounts` has one element for each batch. */
type FieldCounts = { itemCount: number; agreedCount: number; correctCounts: number[] };

export async function compareBatches(outs: readonly string[], options: CompareOptions): Promise<Comparison> {
  checkCompareOptions(outs, options);
  const batches: Map<string, Run>[] = [];
  for (const out of outs) {
    const items = await readItems(out, options, { includesInput: options.expected !== undefined });
    batches.push(new Map(items.map((item) => [String(item.id), toRun(item)])));
  }
  const allRuns = batches.flatMap((batch) => [...batch.values()]);
  const answerFields = listFieldNames(allRuns.flatMap(({ answer }) => answer ?? []));
  const expected = await readExpectedValues(allRuns, answerFields, options);

  const ids = new Set(expected?.valuesById.keys() ?? allRuns.map(({ item }) => String(item.id)));
  const runsByItem = [...ids].map((id) => batches.map((batch) => batch.get(id))).filter(areFinished);
  if (runsByItem.length === 0) {
    const condition = expected ? "has an expected value and is finished" : "is finished";
    throw new ConfigurationError(`No item ${condition} in each of ${outs.join(", ")}. Items are matched by id.`);
  }
  const warnings = expected?.warnings ?? [];
  if (runsByItem.length < ids.size) {
    warnings.push(`Left out: ${formatCount(ids.size - runsByItem.length, "item")} that not every batch has finished.`);
  }

  const createCounts = (): FieldCounts => ({ itemCount: 0, agreedCount: 0, correctCounts: outs.map(() => 0) });
  const countsByField = new Map(answerFields.map((field) => [field, createCounts()]));
  const disagreements: Disagreement[] = [];
  for (const runs of runsByItem) {
    const { id } = (runs[0] as Run).item;
    const differences = compareItem(runs, expected?.valuesById.get(String(id)), countsByField);
    if (differences.length > 0) disagreements.push({ id, runs: listRunLinks(runs, outs), fields: differences });
  }
  const comparedFields = [...countsByField].filter(([, { itemCount }]) => itemCount > 0);

  const scores: BatchScore[] = [];
  for (const [batchIndex, out] of outs.entries()) {
    const batchRuns = runsByItem.map((runs) => runs[batchIndex] as Run);
    const score = await summarizeBatch(out, batchRuns, options);
    const isIncorrect = ({ fields }: Disagreement) => fields.some(({ isCorrect }) => isCorrect?.[batchIndex] === false);
    const accuracy = computeAccuracy(runsByItem.length - disagreements.filter(isIncorrect).length, runsByItem.length);
    scores.push(expected ? addAccuracy(score, accuracy, batchIndex, comparedFields) : score);
  }
  const agreement = comparedFields.map(([field, { agreedCount, itemCount }]) => [field, agreedCount / itemCount]);
  return {
    itemCount: runsByItem.length,
    fields: comparedFields.map(([field]) => field),
    batches: scores,
    agreement: outs.length > 1 ? Object.fromEntries(agreement) : undefined,
    disagreements,
    warnings,
  };
}

function toRun(item: StoredItem): Run {
  return { item, answer: item.status === "ok" ? flattenFields(item.answer?.submitted, "answer") : undefined };
}

function areFinished(runs: (Run | undefined)[]): runs is Run[] {
  return runs.every((run) => run && ["ok", "failed", "stale"].includes(run.item.status));
}

async function readExpectedValues(runs: Run[], fields: string[], options: CompareOptions) {
  if (options.expected === undefined) return undefined;
  const listAnswers = (field: string) => runs.map(({ answer }) => answer?.get(field));
  const fieldTypes = new Map(fields.map((field) => [field, inferFieldType(listAnswers(field))]));
  const items = runs.map(({ item }) => item);
  return readExpectedFile(options.expected, items, fieldTypes, options);
}

/**
 * Adds one item to `countsByField`, and returns the fields in which it differs. With `expectedValues`, only the fields
 * that have one are compared. A run without an answer equals nothing.
 */
function compareItem(
  runs: Run[],
  expectedValues: Fields | undefined,
  countsByField: Map<string, FieldCounts>,
): FieldDifference[] {
  const differences: FieldDifference[] = [];
  for (const [field, counts] of countsByField) {
    if (expectedValues && !expectedValues.has(field)) continue;
    const values = runs.map(({ answer }) => answer?.get(field) ?? null);
    const compareRuns = (value: unknown) =>
      runs.map(({ answer }, index) => answer !== undefined && areValuesEqual(values[index], value));
    const expected = expectedValues?.get(field);
    const isCorrect = expectedValues && compareRuns(expected);
    const isAgreed = !compareRuns(values[0]).includes(false);
    counts.itemCount++;
    if (isAgreed) counts.agreedCount++;
    counts.correctCounts = counts.correctCounts.map((count, index) => count + (isCorrect?.[index] ? 1 : 0));
    if (isCorrect?.includes(false)) differences.push({ field, values, expected, isCorrect });
    else if (!isAgreed) differences.push({ field, values });
  }
  return differences;
}

function listRunLinks(runs: Run[], outs: readonly string[]): Disagreement["runs"] {
  return runs.map(({ item }, index) => ({
    status: item.status,
    checkpoint: getCheckpointPath(outs[index] as string, item.id),
  }));
}

async function summarizeBatch(out: string, runs: Run[], options: ReadOptions): Promise<BatchScore> {
  const readJournal = createJournalReader(out, options);
  const cost: CostTotal = { unpricedCount: 0 };
  const answerCounts = new Map<string, number>();
  for (const [index, { item }] of runs.entries()) {
    await yieldPeriodically(index, options.signal);
    const hasCost = item.result?.costUsd !== undefined;
    const charges = hasCost ? [] : replayRecords(await readJournal(item.id).catch(() => [])).charges;
    addCost(cost, await computeItemCost(item, charges));
    const model = item.answer?.effectiveConfig.model;
    if (model) answerCounts.set(model, (answerCounts.get(model) ?? 0) + 1);
  }
  const models = [...answerCounts].sort(([, a], [, b]) => b - a).map(([model]) => model);
  return { out, models, failedCount: runs.filter(({ answer }) => !answer).length, ...cost };
}

function addAccuracy(
  score: BatchScore,
  accuracy: Accuracy,
  batchIndex: number,
  comparedFields: [string, FieldCounts][],
): BatchScore {
  const fields = comparedFields.map(([field, { correctCounts, itemCount }]) => [
    field,
    computeAccuracy(correctCounts[batchIndex] as number, itemCount),
  ]);
  const { costUsd, unpricedCount } = score;
  const hasCostPerCorrectItem = costUsd !== undefined && unpricedCount === 0 && accuracy.correct > 0;
  const costPerCorrectUsd = hasCostPerCorrectItem ? costUsd / accuracy.correct : undefined;
  return { ...score, accuracy, fields: Object.fromEntries(fields), costPerCorrectUsd };
}

/** The Wilson score interval keeps its coverage for small samples and for ratios near 0 or 1. */
function computeAccuracy(correct: number, total: number): Accuracy {
  const zSquared = Z_95 ** 2;
  const center = (correct + zSquared / 2) / (total + zSquared);
  const margin = (Z_95 * Math.sqrt((correct * (total - correct)) / total + zSquared / 4)) / (total + zSquared);
  const low = correct === 0 ? 0 : center - margin;
  const high = correct === total ? 1 : center + margin;
  return { correct, total, ratio: correct / total, low, high };
}
