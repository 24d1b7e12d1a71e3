import { constants } from "node:fs";
import { chmod, copyFile, cp, mkdir, symlink, utimes } from "node:fs/promises";
import { join } from "node:path";
import type { WorkspaceOptions } from "../query.ts";
import { listRestrictions } from "./restrictions.ts";
import { isGitObjectStore, type TreeNode, TreeScanner } from "./tree-scanner.ts";

/** Copies what a command could read of the workspace. Where the file system can, the copy shares its blocks. */
export async function copyWorkspace(
  options: WorkspaceOptions,
  targetDirectory: string,
  signal: AbortSignal,
): Promise<void> {
  const tree = await new TreeScanner(options).scanTree();
  const hiddenNodes = new Set(listRestrictions(tree).hiddenNodes);

  async function copyNode(node: TreeNode): Promise<void> {
    const { path, realPath, type, stats, linkTarget, children } = node;
    signal.throwIfAborted();
    if (hiddenNodes.has(node) || type === "special") return;
    const targetPath = join(targetDirectory, path);
    if (linkTarget !== undefined) return symlink(linkTarget, targetPath);
    if (type === "file") {
      await copyFile(realPath, targetPath, constants.COPYFILE_FICLONE);
      // Build tools compare modification times.
      return utimes(targetPath, new Date(), stats.mtimeMs / 1000);
    }
    if (isGitObjectStore(path)) return cp(realPath, targetPath, { recursive: true, mode: constants.COPYFILE_FICLONE });
    await mkdir(targetPath, { recursive: true, mode: 0o700 });
    for (const child of children) await copyNode(child);
    await chmod(targetPath, stats.mode & 0o7777);
  }
  await copyNode(tree);
}
