import { relative, resolve, sep } from "node:path";
import type { Evidence } from "../workspace/evidence.ts";
import type { RunState } from "./run-state.ts";

/** The absolute directories against which evidence is stored, so that it still applies after the project has moved. */
export type EvidenceRoots = { cwd?: string; store?: string };

export const HEARTBEAT_INTERVAL_MS = 5_000;
/** Allows for the resolution of file timestamps. */
const INTERRUPTION_MARGIN_MS = 25;

export const getEvidenceKey = ({ directory, key }: Evidence) => `${directory}\0${key}`;

/** Writes `directory` as `cwd:` or `store:` and a relative path. It stays absolute if neither root applies. */
export function toStoredDirectory(directory: string, { cwd, store }: EvidenceRoots): string {
  const isInsideCwd = cwd !== undefined && `${directory}${sep}`.startsWith(`${cwd}${sep}`);
  if (isInsideCwd) return `cwd:${relative(cwd, directory)}`;
  return store === undefined ? directory : `store:${relative(store, directory)}`;
}

export function toStoredEvidence(entry: Evidence, roots: EvidenceRoots): Evidence {
  return { ...entry, directory: toStoredDirectory(entry.directory, roots) };
}

function toAbsoluteEvidence(entry: Evidence, roots: EvidenceRoots): Evidence {
  const [, rootName, path = ""] = /^(cwd|store):(.*)$/s.exec(entry.directory) ?? [];
  if (!rootName) return entry;
  const root = roots[rootName as keyof EvidenceRoots] ?? ".";
  return { ...entry, directory: resolve(root, path) };
}

const loadEvidenceChecks = () => import("../workspace/check-evidence.ts");

/** Returns stored entries that replace those whose files have changed since `sinceMs`, when a call of the run started. */
export async function refreshEvidence(
  root: RunState,
  roots: EvidenceRoots,
  sinceMs: number,
  signal: AbortSignal,
): Promise<Evidence[]> {
  const entries = [...root.evidence.values()].map((entry) => toAbsoluteEvidence(entry, roots));
  const replacements = await (await loadEvidenceChecks()).refreshEvidence(entries, { sinceMs, signal });
  return replacements.map((entry) => toStoredEvidence(entry, roots));
}

/** The paths in which `replacements` differ from the entries of `root` that they replace. */
export async function listChangedPaths(root: RunState, replacements: readonly Evidence[]): Promise<string[]> {
  const { listDifferingPaths } = await loadEvidenceChecks();
  const paths = replacements.flatMap((entry) =>
    listDifferingPaths(root.evidence.get(getEvidenceKey(entry)) ?? entry, entry),
  );
  return [...new Set(paths)].sort();
}

/** Returns the replacements for changes that were made while an interrupted call may have been running. */
async function refreshAfterInterruption(
  root: RunState,
  roots: EvidenceRoots,
  signal: AbortSignal,
): Promise<Evidence[]> {
  // The rollback sorts out the changes since this call, and the model is told which of them remain.
  const rollbackSinceMs = root.workspace?.openCall?.started?.atMs;
  if (rollbackSinceMs !== undefined) return refreshEvidence(root, roots, rollbackSinceMs, signal);
  const calls = [...root.unfinishedEffects].flatMap(({ started }) => started ?? []);
  if (calls.length === 0) return [];
  const endTimes = calls.map(
    ({ atMs, heartbeatAtMs = atMs, interruptedAtMs }) => interruptedAtMs ?? heartbeatAtMs + HEARTBEAT_INTERVAL_MS,
  );
  const replacements = await refreshEvidence(root, roots, Math.min(...calls.map(({ atMs }) => atMs)), signal);
  if (replacements.length === 0) return [];
  const laterChanges = await refreshEvidence(root, roots, Math.max(...endTimes) + INTERRUPTION_MARGIN_MS, signal);
  const laterKeys = new Set(laterChanges.map(getEvidenceKey));
  return replacements.filter((entry) => !laterKeys.has(getEvidenceKey(entry)));
}

/** Compares the evidence of a stored run with the files. Changes that an interrupted call may have made do not count. */
export async function checkEvidence(
  root: RunState,
  roots: EvidenceRoots,
  signal: AbortSignal,
): Promise<{ stalePaths: string[]; replacements: Evidence[] }> {
  if (root.evidence.size === 0) return { stalePaths: [], replacements: [] };
  const replacements = await refreshAfterInterruption(root, roots, signal);
  const latestEntries = new Map([
    ...root.evidence,
    ...replacements.map((entry) => [getEvidenceKey(entry), entry] as const),
  ]);
  const entries = [...latestEntries.values()].map((entry) => toAbsoluteEvidence(entry, roots));
  return { stalePaths: await (await loadEvidenceChecks()).findStalePaths(entries, signal), replacements };
}
