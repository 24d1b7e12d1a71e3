import { ConfigurationError } from "../core/errors.ts";
import { isRecord } from "../core/json.ts";
import { truncateText } from "../core/text.ts";
import { resolveModelPool } from "../run/config.ts";
import type { AnyRunOptions } from "../run/options.ts";
import { ModelPool } from "../run/pool.ts";
import { ReadTracker } from "./item-reads.ts";
import type { BatchTask } from "./options.ts";
import type { ItemEntry } from "./source.ts";

const PLACEHOLDER = "\u0000missing-field\u0000";

/** Options that the batch or the command line applies to every item. The path patterns are added to the task's own. */
export type TaskOverrides = {
  maxTurns?: number;
  tier?: "flex";
  allowPaths?: readonly string[];
  denyPaths?: readonly string[];
};

export function applyOverrides<Item>(task: BatchTask<Item>, overrides: TaskOverrides): BatchTask<Item> {
  const { maxTurns, tier, allowPaths, denyPaths } = overrides;
  const overriddenTask: BatchTask<Item> = async (item) => {
    const options = await task(item);
    if (!isRecord(options as unknown)) return options;
    return {
      ...options,
      ...(maxTurns && { maxTurns }),
      ...(tier && { tier }),
      ...(allowPaths && { allowPaths: allowPaths.concat(options.allowPaths ?? []) }),
      ...(denyPaths && { denyPaths: denyPaths.concat(options.denyPaths ?? []) }),
    };
  };
  return Object.assign(overriddenTask, { columns: task?.columns });
}

/** Calls `task` for one item. The returned options have a label, and a pool that no other item shares. */
export async function resolveTaskOptions<Item>(
  task: BatchTask<Item>,
  entry: ItemEntry<Item>,
  tracker = new ReadTracker(task, entry),
): Promise<{ options: AnyRunOptions; tracker: ReadTracker<Item> }> {
  const taskOptions: AnyRunOptions = await task(tracker.trackedItem);
  tracker.finishTaskCall();
  if (!isRecord(taskOptions as unknown)) {
    throw new ConfigurationError(`The task must return runAgent's options, received ${taskOptions}`);
  }
  for (const name of ["checkpoint", "redo"] as const) {
    if (taskOptions[name] === undefined) continue;
    throw new ConfigurationError(`The task must not set ${name}: the batch sets it for each item`);
  }
  await checkInterpolatedFields(
    task,
    { ...entry, item: tracker.snapshot.item },
    joinPrompts(taskOptions),
    tracker.missingFields,
  );

  const options = { ...taskOptions, label: taskOptions.label ?? truncateText(String(entry.id), 80) };
  if (options.llm !== undefined) return { options, tracker };
  const pool = new ModelPool(resolveModelPool(options).candidates);
  return { options: { ...options, harness: undefined, model: undefined, pool }, tracker };
}

const joinPrompts = ({ system = "", prompt }: AnyRunOptions) => `${system}\n${prompt}`;

/**
 * Throws if a missing field was interpolated into `promptText` as "undefined". That is the case when the task, given a
 * placeholder for the field, returns the same text with the placeholder at those positions.
 */
async function checkInterpolatedFields<Item>(
  task: BatchTask<Item>,
  entry: ItemEntry<Item>,
  promptText: string,
  missingFields: string[],
): Promise<void> {
  if (!promptText.includes("undefined")) return;
  for (const name of missingFields) {
    let probeText: string;
    try {
      const item = { ...entry.item, [name]: PLACEHOLDER };
      probeText = joinPrompts(await task(new ReadTracker(task, { ...entry, item }).trackedItem));
    } catch {
      // The task uses the field as something other than text.
      continue;
    }
    if (!probeText.includes(PLACEHOLDER) || probeText.replaceAll(PLACEHOLDER, "undefined") !== promptText) continue;
    const columns = Object.keys(entry.item as object).map((column) => JSON.stringify(column));
    throw new ConfigurationError(
      `The prompt would contain "undefined", because the item has no column ${JSON.stringify(name)}. Its columns are ${truncateText(columns.join(", "), 1000)}.`,
    );
  }
}
