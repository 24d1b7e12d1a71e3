// Each function loads its implementation on first use.
import type { Comparison } from "./compare/comparison.ts";
import type { CompareOptions } from "./compare/options.ts";
import type { ExportOptions, ExportSummary } from "./export/export-results.ts";
import type { ReadOptions } from "./read-items.ts";
import type { BatchStatus } from "./status.ts";

export type { Accuracy, BatchScore, Disagreement, FieldDifference } from "./compare/comparison.ts";
export type { ItemStatus, ModelTotal } from "./types.ts";
export type { BatchStatus, CompareOptions, Comparison, ExportOptions, ExportSummary };

/** Returns the counts, cost and failures of the batch in the directory `out`, which may still be running. */
export async function getBatchStatus(out: string, options: ReadOptions = {}): Promise<BatchStatus> {
  return (await import("./status.ts")).getBatchStatus(out, options);
}

/** Writes the results of the batch in the directory `out` as CSV, XLSX or JSON Lines. */
export async function exportResults(out: string, options: ExportOptions): Promise<ExportSummary> {
  return (await import("./export/export-results.ts")).exportResults(out, options);
}

/** Compares the answers of the batches in the directories `outs` with each other, and with `options.expected`. */
export async function compareBatches(outs: readonly string[], options: CompareOptions = {}): Promise<Comparison> {
  return (await import("./compare/compare-batches.ts")).compareBatches(outs, options);
}
