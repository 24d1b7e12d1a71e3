import type { CostTotal, ItemStatus } from "../types.ts";

/** `low` and `high` are the bounds of the 95% Wilson score interval of `ratio`. */
export type Accuracy = { correct: number; total: number; ratio: number; low: number; high: number };

/** Every value covers the compared items only. The accuracies are absent without expected values. */
export type BatchScore = CostTotal & {
  out: string;
  /** The models that answered, most frequent first. */
  models: string[];
  /** The items without a current answer. Each is wrong in every field. */
  failedCount: number;
  /** An item is correct if every field that has an expected value is. */
  accuracy?: Accuracy;
  /** By field name. */
  fields?: Record<string, Accuracy>;
  /** The cost of all compared items, failed and wrong ones too, divided by the number of correct items. */
  costPerCorrectUsd?: number;
};

/** `values` and `isCorrect` have one element for each batch. `null` is no value. */
export type FieldDifference = { field: string; values: unknown[]; expected?: unknown; isCorrect?: boolean[] };

/** An item on which the batches differ from each other or from the expected values. */
export type Disagreement = {
  id: string | number;
  /** One for each batch. `checkpoint` is the path that `anyharness report` takes. */
  runs: { status: ItemStatus; checkpoint: string }[];
  fields: FieldDifference[];
};

export type Comparison = {
  /** The items that every batch has finished, and that have an expected value if `expected` was given. */
  itemCount: number;
  fields: string[];
  batches: BatchScore[];
  /** By field name: the fraction of items on which all batches have the same value. Absent for one batch. */
  agreement?: Record<string, number>;
  disagreements: Disagreement[];
  /** Messages that list what was omitted from the comparison. */
  warnings: string[];
};
