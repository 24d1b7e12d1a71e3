// Compares recorded evidence with the current content of the workspace, by repeating the recorded queries.
import { existsSync } from "node:fs";
import { hasPathChanged, haveIgnoreRulesChanged } from "./change-time.ts";
import { retryOnDescriptorLimit } from "./descriptor-limit.ts";
import type { Evidence } from "./evidence.ts";
import type { SearchQuery, WorkspaceOptions } from "./query.ts";
import { computeMatchesDigest, observeQuery } from "./run-query.ts";
import { runSearch } from "./search/search.ts";

/** Returns the sorted paths, relative to each entry's `directory`, whose content or search matches now differ. */
export async function findStalePaths(evidence: readonly Evidence[], signal?: AbortSignal): Promise<string[]> {
  const stalePaths = new Set<string>();
  for (const recordedEntry of selectLatestEntries(evidence)) {
    const currentEntry = existsSync(recordedEntry.directory) ? await repeatQuery(recordedEntry, signal) : undefined;
    const paths = currentEntry ? listDifferingPaths(recordedEntry, currentEntry) : [getQueryPath(recordedEntry)];
    for (const path of paths) stalePaths.add(path);
  }
  return [...stalePaths].sort();
}

/**
 * Returns replacements for the entries that changes since `sinceMs` (a `Date.now()` value) have affected. A path that
 * changed earlier keeps its recorded digest, so `findStalePaths` still reports it.
 */
export async function refreshEvidence(
  evidence: readonly Evidence[],
  { sinceMs, signal }: { sinceMs: number; signal?: AbortSignal },
): Promise<Evidence[]> {
  const changeByScope = new Map<string, boolean>();
  const replacements: Evidence[] = [];

  /** Reads only metadata. Searches of the same files share one traversal. */
  async function mayHaveChanged(recordedEntry: Evidence): Promise<boolean> {
    const { directory, query } = recordedEntry;
    if (query.tool === "Read" || !recordedEntry.matches)
      return hasPathChanged(directory, getQueryPath(recordedEntry), sinceMs);
    const job = { options: getWorkspaceOptions(recordedEntry), query: getScopeQuery(query) };
    const scopeKey = JSON.stringify(job);
    if (!changeByScope.has(scopeKey)) {
      const jobSignal = signal ?? new AbortController().signal;
      const findChange = () => runSearch({ ...job, changedSinceMs: sinceMs }, jobSignal);
      // After a failure, repeating the query itself yields either the changed state or the error to report.
      const result = await retryOnDescriptorLimit(findChange, jobSignal).catch(() => undefined);
      changeByScope.set(scopeKey, result?.status !== "complete" || result.lines.length > 0);
    }
    return changeByScope.get(scopeKey) === true;
  }

  for (const recordedEntry of selectLatestEntries(evidence)) {
    if (!existsSync(recordedEntry.directory) || !(await mayHaveChanged(recordedEntry))) continue;
    const replacement = mergeRecentChanges(recordedEntry, await repeatQuery(recordedEntry, signal), sinceMs);
    if (replacement.digest !== recordedEntry.digest || replacement.truncated !== recordedEntry.truncated) {
      replacements.push(replacement);
    }
  }
  return replacements;
}

function selectLatestEntries(evidence: readonly Evidence[]): Iterable<Evidence> {
  return new Map(evidence.map((entry) => [`${entry.key} ${entry.directory}`, entry])).values();
}

function getWorkspaceOptions({ directory, allowPaths, denyPaths }: Evidence): WorkspaceOptions {
  return { cwd: directory, allowPaths, denyPaths };
}

function getQueryPath({ query }: Evidence): string {
  return (query.tool === "Read" ? query.input.file_path : query.input.path) || ".";
}

/** Keeps only the parameters that select files. */
function getScopeQuery(query: SearchQuery): SearchQuery {
  if (query.tool === "Glob") return query;
  const { path, glob, type } = query.input;
  return { tool: "Grep", input: { pattern: "", path, glob, type } };
}

async function repeatQuery(recordedEntry: Evidence, signal = new AbortController().signal): Promise<Evidence> {
  const { matches: recordedMatches = [], truncated, ...queryFields } = recordedEntry;
  if (recordedEntry.stopAfterLines === 0) return recordedEntry;
  const options = getWorkspaceOptions(recordedEntry);
  const { fingerprint, timedOut } = await observeQuery(
    options,
    recordedEntry.query,
    signal,
    recordedEntry.stopAfterLines,
  );
  if (!timedOut) return { ...queryFields, ...fingerprint };

  // The files that the repetition did not finish are assumed to be unchanged.
  const finishedMatches = fingerprint.matches?.slice(0, -1) ?? [];
  const lastFinishedPath = finishedMatches.at(-1)?.[0] ?? "";
  const matches = [...finishedMatches, ...recordedMatches.filter(([path]) => path > lastFinishedPath)];
  return { ...recordedEntry, matches, digest: computeMatchesDigest(matches) };
}

export function listDifferingPaths(recordedEntry: Evidence, currentEntry: Evidence): string[] {
  if (recordedEntry.digest === currentEntry.digest) {
    const hasFurtherMatches = currentEntry.truncated && !recordedEntry.truncated;
    return hasFurtherMatches ? [getQueryPath(recordedEntry)] : [];
  }
  const paths = listDifferingMatches(recordedEntry, currentEntry);
  const comparablePaths = paths.filter((path) => !isAtLimit(recordedEntry, path) && !isAtLimit(currentEntry, path));
  if (comparablePaths.length > 0) return comparablePaths;
  return [paths[0] ?? getQueryPath(recordedEntry)];
}

function listDifferingMatches(recordedEntry: Evidence, currentEntry: Evidence): string[] {
  const recordedDigests = new Map(recordedEntry.matches);
  const currentDigests = new Map(currentEntry.matches);
  const paths = new Set([...recordedDigests.keys(), ...currentDigests.keys()]);
  return [...paths].filter((path) => recordedDigests.get(path) !== currentDigests.get(path)).sort();
}

/** Whether the search stopped at or before `path`. A change in an earlier file moves that boundary. */
function isAtLimit({ matches, truncated, stopAfterLines }: Evidence, path: string): boolean {
  return (truncated === true || stopAfterLines !== undefined) && path >= (matches?.at(-1)?.[0] ?? "");
}

/** Takes from `current` the paths that changed since `sinceMs`, and all others from `recorded`. */
function mergeRecentChanges(recordedEntry: Evidence, currentEntry: Evidence, sinceMs: number): Evidence {
  const { directory } = recordedEntry;
  if (!recordedEntry.matches || !currentEntry.matches) {
    return hasPathChanged(directory, getQueryPath(recordedEntry), sinceMs) ? currentEntry : recordedEntry;
  }
  const recordedDigests = new Map(recordedEntry.matches);
  const mergedDigests = new Map(currentEntry.matches);
  const isRecent = (path: string) =>
    hasPathChanged(directory, path, sinceMs) ||
    (recordedDigests.has(path) !== mergedDigests.has(path) && haveIgnoreRulesChanged(directory, path, sinceMs));

  const earlierPaths = listDifferingMatches(recordedEntry, currentEntry).filter((path) => !isRecent(path));
  const hasRecentChange = earlierPaths.length < listDifferingMatches(recordedEntry, currentEntry).length;
  if (earlierPaths.length > 0 && !hasRecentChange) return recordedEntry;
  for (const path of earlierPaths) {
    if (isAtLimit(recordedEntry, path) || isAtLimit(currentEntry, path)) continue;
    const digest = recordedDigests.get(path);
    if (digest === undefined) mergedDigests.delete(path);
    else mergedDigests.set(path, digest);
  }
  const matches = [...mergedDigests].sort(([a], [b]) => (a < b ? -1 : 1));
  return { ...currentEntry, matches, digest: computeMatchesDigest(matches) };
}
