export type { DryRun } from "./dry-run.ts";
export type { FileItem } from "./items/file-items.ts";
export type { BatchOptions, BatchProgress, BatchSummary, BatchTask } from "./options.ts";
export { createPromptTask, type PromptTaskOptions } from "./prompt-task.ts";
export type { ItemResult } from "./result.ts";
export { decideApprovals, dryRunBatch, listApprovals, runBatch } from "./run-batch.ts";
export * from "./tables/index.ts";
