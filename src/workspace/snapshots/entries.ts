import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { isMissingError } from "../errors.ts";
import { READ_FLAGS } from "../file-head.ts";
import { isGitPath } from "../protection/protection.ts";
import { MAX_SNAPSHOT_FILE_BYTES } from "../write/restrictions.ts";
import { compareTrees, createEventLoopYielder, type TreeNode } from "../write/tree-scanner.ts";
import { computeContentDigest } from "./pack-file.ts";

/** One path of a snapshot. An `opaque` entry, such as a credential file, has no stored content. */
export type SnapshotEntry =
  | { type: "file"; mode: number; digest: string }
  | { type: "directory"; mode: number }
  | { type: "link"; target: string }
  | { type: "opaque"; fingerprint: string };

export type Snapshot = ReadonlyMap<string, SnapshotEntry>;

/** An absent side means that the path does not exist. */
export type EntryChange = { path: string; oldEntry?: SnapshotEntry; newEntry?: SnapshotEntry };

export const isSameEntry = (a: SnapshotEntry | undefined, b: SnapshotEntry | undefined) =>
  JSON.stringify(a) === JSON.stringify(b);

export const comparePaths = (a: { path: string }, b: { path: string }) => (a.path < b.path ? -1 : 1);

/** Returns undefined for a node that snapshots omit. `storeContent` returns the digest of a file's content. */
function readEntry(node: TreeNode, storeContent: (content: Buffer) => string): SnapshotEntry | undefined {
  const { type, stats, exclusion, linkTarget } = node;
  if (exclusion === "run_file" || type === "special" || isGitPath(dirname(node.path))) return undefined;
  // Only its existence is recorded, so that a rollback removes a repository that a killed command has created.
  if (isGitPath(node.path)) return { type: "opaque", fingerprint: "repository" };
  if (linkTarget !== undefined) return { type: "link", target: linkTarget };
  if (exclusion || stats.size > MAX_SNAPSHOT_FILE_BYTES) {
    return { type: "opaque", fingerprint: `${stats.size}:${stats.mtimeMs}` };
  }
  const mode = stats.mode & 0o7777;
  if (type === "directory") return { type, mode };
  try {
    // Node accepts numeric flags here, although its types do not.
    const content = readFileSync(node.realPath, { flag: READ_FLAGS as unknown as string });
    return { type: "file", mode, digest: storeContent(content) };
  } catch (error) {
    if (isMissingError(error)) return undefined;
    throw error;
  }
}

/** Lists how `tree` differs from `snapshot`. Given the `previousTree` of `snapshot`, it reads only what has changed. */
export async function listEntryChanges(
  snapshot: Snapshot,
  tree: TreeNode,
  {
    previousTree,
    storeContent = computeContentDigest,
  }: { previousTree?: TreeNode; storeContent?: (content: Buffer) => string } = {},
): Promise<EntryChange[]> {
  const changes: EntryChange[] = [];
  const unvisitedPaths = new Set(previousTree ? [] : snapshot.keys());
  const yieldIfDue = createEventLoopYielder();
  for (const { path, newNode: node } of compareTrees(previousTree, tree)) {
    unvisitedPaths.delete(path);
    const oldEntry = snapshot.get(path);
    const newEntry = node && readEntry(node, storeContent);
    if (!isSameEntry(oldEntry, newEntry)) changes.push({ path, oldEntry, newEntry });
    await yieldIfDue();
  }
  for (const path of unvisitedPaths) changes.push({ path, oldEntry: snapshot.get(path) });
  return changes.sort(comparePaths);
}
