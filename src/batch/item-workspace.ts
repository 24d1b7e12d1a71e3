// Gives each item that writes a copy of its `cwd`, unless no other item can use that directory.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import type { StoredJournal } from "../journal/store.ts";
import type { WorkspaceRecord } from "../journal/workspace-state.ts";
import { type AnyRunOptions, SOURCE_DIRECTORY } from "../run/options.ts";
import { resolveWorkspaceOptions } from "../tools/builtin/builtin-tools.ts";
import { listPathPrefixes, resolveLinks } from "../workspace/paths.ts";
import type { Job } from "./engine.ts";
import { ReadTracker } from "./item-reads.ts";
import type { BatchTask } from "./options.ts";
import { hashId } from "./output-directory/layout.ts";
import type { ItemEntries } from "./source.ts";

/** Resolves to true if exactly one item has `cwd`, a directory above it or one below it. */
export type ExclusivityTest = (cwd: string) => Promise<boolean>;

const getCopiesPath = ({ location, id }: Job<unknown>) => join(location.out, "workspaces", hashId(id));

/** The real path of `cwd` and of each directory above it. */
const listEnclosingPaths = (cwd: string) => listPathPrefixes(resolveLinks(resolve(cwd)) ?? cwd);

/** The first test calls `task` once for every item. */
export function createExclusivityTest<Item>(
  task: BatchTask<Item>,
  readEntries: () => ItemEntries<Item>,
): ExclusivityTest {
  async function countItems() {
    const counts = { exact: new Map<string, number>(), atOrBelow: new Map<string, number>() };
    const incrementCount = (map: Map<string, number>, path = "") => map.set(path, (map.get(path) ?? 0) + 1);
    for await (const entry of readEntries()) {
      // The tracker resolves lower-case column names, and undoes what the task modifies.
      const tracker = new ReadTracker(task, entry, entry.item);
      // An item whose task fails reports that itself.
      const options = await Promise.resolve(entry.item)
        .then(task)
        .catch(() => undefined);
      tracker.releaseItem(false);
      if (typeof options?.cwd !== "string") continue;
      const paths = listEnclosingPaths(options.cwd);
      incrementCount(counts.exact, paths.at(-1));
      for (const path of paths) incrementCount(counts.atOrBelow, path);
    }
    return counts;
  }
  let itemCounts: ReturnType<typeof countItems> | undefined;
  return async (cwd) => {
    itemCounts ??= countItems();
    const { exact, atOrBelow } = await itemCounts;
    const paths = listEnclosingPaths(cwd);
    return atOrBelow.get(paths.pop() ?? "") === 1 && !paths.some((path) => exact.has(path));
  };
}

function findWorkspaceRecord(journal: StoredJournal | undefined): WorkspaceRecord | undefined {
  return journal?.records.find(({ type }) => type === "workspace_opened")?.workspace as WorkspaceRecord | undefined;
}

/** Points `options` at the copy on which the stored run works. Returns undefined if an unfinished run's copy is gone. */
export function bindStoredCopy(
  job: Job<unknown>,
  options: AnyRunOptions,
  journal: StoredJournal,
): AnyRunOptions | undefined {
  const record = findWorkspaceRecord(journal);
  if (!record?.sourceDirectory || options.cwd === undefined) return options;
  const copyPath = join(getCopiesPath(job), basename(record.directory));
  if (existsSync(copyPath)) return { ...options, cwd: copyPath, [SOURCE_DIRECTORY]: resolve(options.cwd) };
  return journal.records.some(({ accepted, scope }) => accepted && !scope) ? options : undefined;
}

/** Returns the options for running an item that has `write`. A run that has started stays in its directory. */
export async function prepareWorkspace(
  job: Job<unknown>,
  options: AnyRunOptions & { signal: AbortSignal },
  journal: StoredJournal | undefined,
  isExclusive: ExclusivityTest | undefined,
): Promise<AnyRunOptions> {
  if (journal && findWorkspaceRecord(journal)) return bindStoredCopy(job, options, journal) ?? options;
  const source = resolveWorkspaceOptions(options);
  if (!source || (await isExclusive?.(source.cwd))) return options;

  await removeCopies(job);
  // The name ties the copy to one run, so that an archived run never continues on another's copy.
  const copyPath = join(getCopiesPath(job), randomUUID());
  const { copyWorkspace } = await import("../workspace/write/copy-workspace.ts");
  await copyWorkspace(source, copyPath, options.signal);
  return { ...options, cwd: copyPath, [SOURCE_DIRECTORY]: source.cwd };
}

/** A copy that cannot be removed costs only disk space, and must not fail a finished item. */
export function removeCopies(job: Job<unknown>): Promise<void> {
  return rm(getCopiesPath(job), { recursive: true, force: true }).catch(() => {});
}
