// The jobs of a search thread. A thread runs one at a time, so they use the faster, synchronous file system calls.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { hasInodeChanged, haveIgnoreRulesChanged } from "../change-time.ts";
import { type Entry, type SkipReason, type WalkOptions, walkWorkspace } from "../walk.ts";
import { Workspace } from "../workspace.ts";
import { createFileSearcher, type DocumentLoader } from "./grep.ts";
import type { ResultLine, SearchJob, SearchSummary } from "./protocol.ts";
import { ResultCollector } from "./results.ts";
import { resolveScope, type Scope } from "./scope.ts";

/** 32 KiB, less space for the notes. */
const MAX_GREP_BYTES = 30 * 1024;

export async function runJob(
  { options, query, stopAfterLines, changedSinceMs }: SearchJob,
  sendLine: (line: ResultLine) => void,
  loadDocument: DocumentLoader,
): Promise<SearchSummary> {
  const workspace = new Workspace(options);
  const scope = resolveScope(workspace, query);
  const grepLimits = query.tool === "Grep" ? { maxLines: query.input.head_limit, maxBytes: MAX_GREP_BYTES } : {};
  const results = new ResultCollector({ ...grepLimits, stopAfterLines }, sendLine);

  if (changedSinceMs !== undefined) {
    const changedPath = findChangedPath(workspace, scope, changedSinceMs, query.tool === "Grep");
    if (changedPath !== undefined) results.addLine(changedPath);
    return results.getSummary();
  }

  const onSkip = (reason: SkipReason, path: string) => results.addNote(reason, path);
  const visitEntry =
    query.tool === "Grep"
      ? createFileSearcher(workspace, query.input, results, loadDocument)
      : (entry: Entry) => listEntry(workspace, entry, results);
  let selectedCount = 0;
  for (const entry of listScope(workspace, { ...scope, onSkip })) {
    selectedCount++;
    await visitEntry(entry);
    if (results.isFull) break;
  }

  if (!existsSync(scope.start.realPath)) {
    results.addEmptyResultNote(`${scope.start.path} does not exist${workspace.describeLookalike(scope.start.path)}`);
  } else if (selectedCount === 0 && query.tool === "Grep" && (query.input.glob || query.input.type)) {
    results.addEmptyResultNote(`The ${query.input.glob ? "glob" : "type"} selected no file`);
  }
  return results.getSummary();
}

function listScope(workspace: Workspace, scope: Scope & WalkOptions): Iterable<Entry> {
  const { path, realPath } = scope.start;
  return scope.isSingleFile ? [{ path, realPath, isDirectory: false }] : walkWorkspace(workspace, scope);
}

function listEntry(workspace: Workspace, entry: Entry, results: ResultCollector): void {
  const exclusion = entry.isDirectory ? undefined : workspace.getContentExclusion(entry);
  if (!exclusion) results.addLine(entry.isDirectory ? `${entry.path}/` : entry.path);
  else if (exclusion !== "run_file") results.addNote("excluded", entry.path);
}

/** A directory's timestamp reveals created, deleted and renamed entries. Only Grep depends on the files' content. */
function findChangedPath(workspace: Workspace, scope: Scope, sinceMs: number, includesFiles: boolean) {
  const { start } = scope;
  const hasStartChanged = !existsSync(start.realPath) || hasInodeChanged(start.realPath, sinceMs);
  if (hasStartChanged || haveIgnoreRulesChanged(workspace.root, start.path, sinceMs)) return start.path;

  // Selecting by timestamp spares unchanged files the exclusion and ignore rules.
  const isSelected = (entry: Entry) =>
    entry.isDirectory || (includesFiles && scope.isSelected(entry) && hasInodeChanged(entry.realPath, sinceMs));
  for (const entry of listScope(workspace, { ...scope, isSelected, onSkip() {} })) {
    if (entry.isDirectory && hasInodeChanged(join(entry.realPath, ".gitignore"), sinceMs)) return entry.path;
    if (!hasInodeChanged(entry.realPath, sinceMs)) continue;
    // The run's own checkpoint changes with every call.
    if (entry.isDirectory || workspace.getContentExclusion(entry) !== "run_file") return entry.path;
  }
  return undefined;
}
