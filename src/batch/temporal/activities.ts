import { checkFunction, checkKeys } from "../../core/options.ts";
import type { JournalStore } from "../../journal/store.ts";
import { type BatchTask, checkStore } from "../options.ts";
import type { ItemResult } from "../result.ts";

/** `out` receives the item's checkpoint: a directory that every worker has at the same path, or a name in the workers' store. */
export type ItemRequest<Item = unknown> = { out: string; item: Item };

/** Names the journal that holds an item and its outcome. `storedName` is the batch's name in the workers' store. */
export type JobRef = { out: string; name: string; storedName?: string };

export type Activities<Item = unknown> = {
  /** Resolves even if the run fails. After a lost worker, it resumes from the checkpoint. */
  runItem(request: ItemRequest<Item>): Promise<ItemResult>;
  /** The activity of the `batchItem` workflow. Resolves to a status for Temporal's history. */
  runJob(jobRef: JobRef): Promise<string>;
};

/** For `Worker.create`. The runs of one worker share their rate limiter and disabled candidates. */
export function createActivities<Item>(
  task: BatchTask<Item>,
  options: { store?: JournalStore } = {},
): Activities<Item> {
  checkKeys("createActivities()", options, ["store"]);
  checkStore(options.store);
  checkFunction("The task of createActivities()", task);
  let runnerPromise: Promise<Activities<Item>> | undefined;
  const loadRunner = () => {
    runnerPromise ??= import("./activity-runner.ts").then(
      ({ ActivityRunner }) => new ActivityRunner(task, options.store),
    );
    return runnerPromise;
  };
  return {
    runItem: async (request) => (await loadRunner()).runItem(request),
    runJob: async (jobRef) => (await loadRunner()).runJob(jobRef),
  };
}

/** The path of `anyharness/temporal/workflow`, for a worker that has no workflows of its own. */
export function workflowsPath(): string {
  return process
    .getBuiltinModule("node:module")
    .createRequire(import.meta.url)
    .resolve("anyharness/temporal/workflow");
}
