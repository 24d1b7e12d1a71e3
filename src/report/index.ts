// Each function loads its implementation on first use.
import type { Comparison } from "../batch/tables/compare/comparison.ts";
import type { ReadOptions } from "../batch/tables/read-items.ts";

/** Returns the HTML page of the checkpoint or the batch directory at `path`. */
export async function renderReport(path: string, options: ReadOptions = {}): Promise<string> {
  return (await import("./report.ts")).renderReport(path, options);
}

/** Returns the HTML page of a result of `compareBatches`, with the transcripts of its disagreements. */
export async function renderComparisonReport(comparison: Comparison, options: ReadOptions = {}): Promise<string> {
  return (await import("./report.ts")).renderComparisonReport(comparison, options);
}
