// Derives from a scan what a command must not read or change.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { tryOrUndefined } from "../../core/errors.ts";
import { isGitPath } from "../protection/protection.ts";
import type { TreeNode } from "./tree-scanner.ts";

/** A larger file is not stored in snapshots, so no tool may change it. */
export const MAX_SNAPSHOT_FILE_BYTES = 256 * 2 ** 20;

/** A mount cannot cover the `protectedLinks`. */
export type Restrictions = { readOnlyNodes: TreeNode[]; hiddenNodes: TreeNode[]; protectedLinks: TreeNode[] };

export const listRealPaths = (nodes: readonly TreeNode[]) => nodes.map(({ realPath }) => realPath);

/** Directories with no restriction below them. A node is immutable, so a later call can skip these. */
const unrestrictedDirectories = new WeakSet<TreeNode>();

export function listRestrictions(tree: TreeNode): Restrictions {
  const readOnlyNodes = tree.isProtected ? [tree] : [];
  const excludedNodes: TreeNode[] = [];
  const protectedLinks: TreeNode[] = [];
  const gitDirectories: TreeNode[] = [];
  const countNodes = () => readOnlyNodes.length + excludedNodes.length + protectedLinks.length + gitDirectories.length;

  function visitDirectory(directory: TreeNode): void {
    if (unrestrictedDirectories.has(directory)) return;
    const initialCount = countNodes();
    for (const node of directory.children) {
      if (node.rawPath) continue;
      // A socket or a named pipe leads to a process outside the sandbox.
      if (node.exclusion || node.type === "special") excludedNodes.push(node);
      else if (!directory.isProtected && (node.isProtected || node.stats.size > MAX_SNAPSHOT_FILE_BYTES)) {
        (node.type === "link" ? protectedLinks : readOnlyNodes).push(node);
      }
      if (node.children.length === 0) continue;
      if (basename(node.path) === ".git") gitDirectories.push(node);
      visitDirectory(node);
    }
    if (countNodes() === initialCount) unrestrictedDirectories.add(directory);
  }
  visitDirectory(tree);

  const hiddenRepositories = gitDirectories.filter((node) => tracksAnyNode(node, excludedNodes));
  const otherHiddenNodes = excludedNodes.filter(
    ({ path }) => !hiddenRepositories.some((repository) => path.startsWith(`${repository.path}/`)),
  );
  return { readOnlyNodes, hiddenNodes: [...otherHiddenNodes, ...hiddenRepositories], protectedLinks };
}

/** Whether the repository's index may list one of `nodes`, whose content `git show` would then print. */
function tracksAnyNode(gitDirectory: TreeNode, nodes: readonly TreeNode[]): boolean {
  const prefix = gitDirectory.path.slice(0, -".git".length);
  const candidates = nodes.filter(({ path }) => path.startsWith(prefix) && !isGitPath(path));
  const index = candidates.length > 0 && tryOrUndefined(() => readFileSync(`${gitDirectory.realPath}/index`));
  if (!index) return false;
  // Version 4 compresses its paths, and a split index or a submodule keeps them in another file.
  const hasOtherIndexes = gitDirectory.children.some(({ path }) => /\/(sharedindex\.\w+|modules)$/.test(path));
  if (index[7] === 4 || hasOtherIndexes) return true;
  return candidates.some(({ path, type }) =>
    index.includes(path.slice(prefix.length) + (type === "directory" ? "/" : "\0")),
  );
}
