import { hash } from "node:crypto";
import { isAbsolute } from "node:path";
import type { ImageBlock } from "../core/blocks.ts";
import { retryOnDescriptorLimit } from "./descriptor-limit.ts";
import { isPermissionError, PathError } from "./errors.ts";
import type { Evidence, EvidenceRecorder } from "./evidence.ts";
import { toWorkspacePath } from "./paths.ts";
import type { Query, WorkspaceOptions } from "./query.ts";
import { readWorkspaceFile } from "./read.ts";
import type { ResultLine } from "./search/protocol.ts";
import { splitGlobBase } from "./search/scope.ts";
import { formatSearchResult, runSearch, type SearchResult } from "./search/search.ts";
import { Workspace } from "./workspace.ts";

type Fingerprint = Pick<Evidence, "digest" | "matches" | "truncated" | "stopAfterLines">;

/** The result of a query. `getContent` returns the tool result, or throws the tool's error. */
type QueryObservation = { fingerprint: Fingerprint; timedOut?: boolean; getContent(): string | ImageBlock[] };

const computeDigest = (value: unknown, length = 16) =>
  hash("sha256", JSON.stringify(value), "base64url").slice(0, length);

/** Runs one call of Read, Glob or Grep, and reports its evidence. */
export async function runQuery(
  options: WorkspaceOptions,
  query: Query,
  { signal, recordEvidence }: { signal: AbortSignal } & Partial<EvidenceRecorder>,
): Promise<string | ImageBlock[]> {
  const { fingerprint, getContent } = await observeQuery(options, query, signal);
  const { cwd, ...pathRules } = options;
  const relativeQuery = recordEvidence && toRelativeQuery(cwd, query);
  if (relativeQuery) {
    const key = computeDigest([relativeQuery, pathRules]);
    recordEvidence({ directory: cwd, key, query: relativeQuery, ...pathRules, ...fingerprint });
  }
  return getContent();
}

/** Rejects only for a failure that says nothing about the workspace's content, such as an invalid pattern. */
export function observeQuery(
  options: WorkspaceOptions,
  query: Query,
  signal: AbortSignal,
  stopAfterLines?: number,
): Promise<QueryObservation> {
  const runObservation = async (): Promise<QueryObservation> => {
    if (query.tool === "Read") {
      // The text of a page includes the file's size, unless the page ends the file.
      const content = await readWorkspaceFile(new Workspace(options), query.input, signal);
      return { fingerprint: { digest: computeDigest(content) }, getContent: () => content };
    }
    const result = await runSearch({ options, query, stopAfterLines }, signal);
    const getContent = () => formatSearchResult(query, result);
    return { fingerprint: computeSearchFingerprint(result), timedOut: result.status === "timed_out", getContent };
  };
  return retryOnDescriptorLimit(runObservation, signal).catch((error) => {
    if (!(error instanceof PathError) && !isPermissionError(error)) throw error;
    const getContent = () => {
      throw error;
    };
    return { fingerprint: { digest: error.code }, getContent };
  });
}

function computeSearchFingerprint({ lines, status }: SearchResult): Fingerprint {
  const linesByPath = new Map<string, ResultLine[]>();
  for (const line of lines) linesByPath.set(line.path, [...(linesByPath.get(line.path) ?? []), line]);
  const matches = [...linesByPath].map(([path, pathLines]): [string, string] => [path, computeDigest(pathLines, 8)]);
  const fingerprint: Fingerprint = { digest: computeMatchesDigest(matches), matches };
  if (status === "truncated") fingerprint.truncated = true;
  if (status === "timed_out") fingerprint.stopAfterLines = lines.length;
  return fingerprint;
}

export const computeMatchesDigest = (matches: Evidence["matches"]) => computeDigest(matches);

/** Makes the query independent of the location of `cwd`. Returns undefined for a path outside `cwd`. */
function toRelativeQuery(cwd: string, query: Query): Query | undefined {
  const toRelativePath = (path = ".") => {
    const relativePath = toWorkspacePath(cwd, path);
    return relativePath?.startsWith("~") ? `./${relativePath}` : relativePath;
  };
  if (query.tool === "Read") {
    const path = toRelativePath(query.input.file_path);
    return path === undefined ? undefined : { tool: "Read", input: { ...query.input, file_path: path } };
  }
  const path = toRelativePath(query.input.path);
  if (path === undefined) return undefined;
  if (query.tool === "Grep") return { tool: "Grep", input: { ...query.input, path } };

  const { base, remainder } = splitGlobBase(query.input.pattern, cwd);
  if (!isAbsolute(base) && !base.startsWith("~/")) return { tool: "Glob", input: { ...query.input, path } };
  const basePath = toRelativePath(base);
  if (basePath === undefined) return undefined;
  // A missing base gives an empty result, whereas a missing `path` is an error.
  const isLiteralBase = splitGlobBase(`${basePath}/*`, cwd).remainder === "*";
  const input =
    basePath && isLiteralBase
      ? { pattern: `${basePath}/${remainder}`, path: "" }
      : { pattern: remainder, path: basePath };
  return { tool: "Glob", input };
}
