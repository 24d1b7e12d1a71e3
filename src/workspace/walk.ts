import { type Dirent, readdirSync } from "node:fs";
import { sep } from "node:path";
import { isDescriptorLimitError, isMissingError, PathError } from "./errors.ts";
import { IgnoreRules } from "./gitignore.ts";
import { joinPath } from "./paths.ts";
import type { ResolvedPath, Workspace } from "./workspace.ts";

/** The number of skipped paths that a note names, for each reason. */
export const MAX_NAMED_PATHS = 3;

export type Entry = ResolvedPath & { isDirectory: boolean };

export type SkipReason = "hidden" | "ignored" | "excluded" | "linked_directory" | "invalid_link" | "unreadable";

export type WalkOptions = {
  start: ResolvedPath;
  /** 1 visits only the entries of `start`. */
  maxDepth: number;
  includesHidden: boolean;
  /** Entries with these names are visited even if `.gitignore` lists them. */
  explicitNames: ReadonlySet<string>;
  /** Chooses the entries to yield. It does not affect which directories are entered. */
  isSelected(entry: Entry): boolean;
  onSkip(reason: SkipReason, path: string): void;
};

/**
 * Yields the selected entries under `start`, sorted by path. Exclusions by name and batch output are applied here.
 * The caller applies `Workspace.getContentExclusion`, which needs the file's first bytes.
 */
export function walkWorkspace(workspace: Workspace, options: WalkOptions): Generator<Entry> {
  const { start, maxDepth, includesHidden, explicitNames, isSelected, onSkip } = options;
  const omissionCounts = { hidden: 0, ignored: 0 };

  function* walkDirectory(directory: ResolvedPath, ignoreRules: IgnoreRules, depth: number): Generator<Entry> {
    for (const dirent of listDirectory(directory)) {
      const isLink = dirent.isSymbolicLink();
      if (!isLink && !dirent.isFile() && !dirent.isDirectory()) continue;
      const path = joinPath(directory.path, dirent.name);
      const entry = { path, realPath: directory.realPath + sep + dirent.name, isDirectory: dirent.isDirectory() };
      const shouldDescend = entry.isDirectory && depth < maxDepth;
      const isHidden = dirent.name.startsWith(".") && !includesHidden;
      if (!isHidden && !isLink && !shouldDescend && !isSelected(entry)) continue;
      if (workspace.isRunOutput(path, entry.isDirectory)) continue;

      const isExplicit = explicitNames.has(dirent.name);
      if (workspace.getNameExclusion(path, entry.isDirectory)) {
        if (!isHidden) onSkip("excluded", path);
      } else if (isHidden) {
        if (dirent.name !== ".git") reportOmission("hidden", entry);
      } else if (!isExplicit && ignoreRules.isIgnored(path, entry.isDirectory)) {
        reportOmission("ignored", entry);
      } else if (isLink) {
        const target = resolveLink(entry);
        // A linked directory is not entered: its files have a path of their own.
        if (target?.isDirectory && depth < maxDepth) onSkip("linked_directory", path);
        if (target && isSelected(target)) yield target;
      } else {
        if (!shouldDescend || isSelected(entry)) yield entry;
        if (!shouldDescend) continue;
        const nestedRules = ignoreRules.addDirectory(path, entry.realPath);
        yield* walkDirectory(entry, isExplicit ? nestedRules.unignoreDirectory(path) : nestedRules, depth + 1);
      }
    }
  }

  /** A note must not name a checkpoint. The check opens the file, so it is limited to the first few omissions. */
  function reportOmission(reason: "hidden" | "ignored", entry: Entry): void {
    const shouldCheck = !entry.isDirectory && omissionCounts[reason] < MAX_NAMED_PATHS;
    if (shouldCheck && workspace.getContentExclusion(entry)) return;
    omissionCounts[reason]++;
    onSkip(reason, entry.path);
  }

  function resolveLink(link: Entry): Entry | undefined {
    try {
      const { realPath, stats } = workspace.resolvePath(`./${link.path}`);
      if (stats?.isFile() || stats?.isDirectory())
        return { path: link.path, realPath, isDirectory: stats.isDirectory() };
      onSkip("invalid_link", link.path);
    } catch (error) {
      if (isDescriptorLimitError(error)) throw error;
      const isExcluded = error instanceof PathError && error.code === "excluded";
      if (!isExcluded) onSkip("invalid_link", link.path);
      else if (isSelected(link)) onSkip("excluded", link.path);
    }
    return undefined;
  }

  function listDirectory({ path, realPath }: ResolvedPath): Dirent[] {
    try {
      return readdirSync(realPath, { withFileTypes: true }).sort((a, b) => (getSortKey(a) < getSortKey(b) ? -1 : 1));
    } catch (error) {
      if (isDescriptorLimitError(error)) throw error;
      if (!isMissingError(error)) onSkip("unreadable", path || ".");
      return [];
    }
  }

  return walkDirectory(start, IgnoreRules.load(workspace.root, start.path), 1);
}

/** With this key, a depth-first walk yields files in the order of their whole paths. */
const getSortKey = (dirent: Dirent) => (dirent.isDirectory() ? `${dirent.name}/` : dirent.name);
