// Enforces `protect` around one command where a mount cannot: for links, and for paths that do not exist yet.
import { randomUUID } from "node:crypto";
import { chmodSync, cpSync, mkdirSync, renameSync, rmdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../core/errors.ts";
import { formatList } from "../../core/text.ts";
import { getEntryStats, isRealPath, listPathPrefixes } from "../paths.ts";
import { SNAPSHOTS_DIRECTORY_NAME } from "../run-files.ts";
import { getStateDirectory } from "../snapshots/location.ts";
import { listRealPaths, type Restrictions } from "../write/restrictions.ts";
import { compareTrees, type TreeNode, type TreeScanner } from "../write/tree-scanner.ts";
import { CleanupProcess } from "./cleanup-process.ts";
import { CreationWatcher } from "./creation-watcher.ts";

export class ProtectionGuard implements Disposable {
  readonly #scanner: TreeScanner;
  readonly #root: string;
  /** The real paths of the empty directories that exist only to be mounted, children first. */
  readonly #placeholders: string[];
  /** Someone else may have created an entry that must be removed, so it is moved to a directory with this path. */
  readonly #backupName = join(SNAPSHOTS_DIRECTORY_NAME, `protected-${Date.now()}-${randomUUID().slice(0, 4)}`);
  readonly #usedBackupDirectories = new Set<string>();
  readonly #cleanupProcess: CleanupProcess | undefined;
  #watcher: CreationWatcher | undefined;
  #initialTree: TreeNode | undefined;

  /** Creates the placeholders, so it must precede the scan from which the mounts are derived. */
  constructor(scanner: TreeScanner) {
    const { protection, workspace } = scanner;
    this.#scanner = scanner;
    this.#root = workspace.root;
    this.#placeholders = [...new Set(protection.listMissingDirectories().flatMap(listPathPrefixes))]
      .map((path) => join(this.#root, path))
      .filter((path) => !getEntryStats(path))
      .reverse();
    if (protection.isCoveredByMounts()) return;
    this.#cleanupProcess = new CleanupProcess(this.#root, this.#placeholders);
    for (const path of this.#placeholders.toReversed()) tryOrUndefined(() => mkdirSync(path));
  }

  /** `tree` is the workspace just before the command. */
  async startMonitoring(tree: TreeNode, restrictions: Restrictions, watchesCreation: boolean): Promise<void> {
    this.#initialTree = tree;
    if (!this.#cleanupProcess) return;
    const { protection } = this.#scanner;
    const mountedPaths = listRealPaths([...restrictions.readOnlyNodes, ...restrictions.hiddenNodes]);
    await this.#cleanupProcess.sendPlan({
      root: this.#root,
      patterns: protection.serializePatterns(),
      mountedPaths,
      links: restrictions.protectedLinks.map(({ realPath, linkTarget }) => [realPath, linkTarget as string]),
      backupDirectory: join(getStateDirectory(), this.#backupName),
    });
    if (watchesCreation) this.#watcher = new CreationWatcher(tree, protection, new Set(mountedPaths));
  }

  /** Removes new protected entries and restores protected links. Resolves to a message if there was a violation. */
  async revertViolations(): Promise<string | undefined> {
    if (!this.#initialTree) return undefined;
    const transientPaths = (await this.#watcher?.stopWatching()) ?? [];
    const tree = await this.#scanner.scanTree({ listingsOnly: true });
    const revertedPaths: string[] = [];
    let protectedPrefix: string | undefined;
    for (const { path, oldNode, newNode } of compareTrees(this.#initialTree, tree)) {
      if (!(newNode ?? oldNode)?.isProtected || (protectedPrefix && path.startsWith(protectedPrefix))) continue;
      protectedPrefix = `${path}/`;
      // The command could not write to an entry that was mounted, so such a change is someone else's.
      if (oldNode && (oldNode.type !== "link" || oldNode.linkTarget === newNode?.linkTarget)) continue;
      if (newNode) this.#moveToBackup(path, newNode.rawPath);
      if (oldNode?.linkTarget) this.#restoreLink(path, oldNode.linkTarget);
      revertedPaths.push(path);
    }
    if (revertedPaths.length > 0) {
      const backupList = [...this.#usedBackupDirectories].join(" and ");
      return `Changes to protected paths were reverted: ${formatList(revertedPaths)}${backupList && ` (moved to ${backupList})`}`;
    }
    if (transientPaths.length > 0) return `Protected paths were temporarily created: ${formatList(transientPaths)}`;
    return this.#watcher?.errorMessage;
  }

  [Symbol.dispose](): void {
    this.#watcher?.[Symbol.dispose]();
    // A directory that has gained an entry is no longer a placeholder.
    for (const path of this.#placeholders.filter(isRealPath)) tryOrUndefined(() => rmdirSync(path));
    this.#cleanupProcess?.cancel();
  }

  /** If the state directory cannot take the entry, it goes to a directory of the workspace that no tool can read. */
  #moveToBackup(path: string, rawPath?: Buffer): void {
    const sourcePath = rawPath ?? join(this.#root, path);
    for (const directory of [dirname(path), path]) grantOwnerWrite(join(this.#root, directory));
    const moveInto = (directory: string) => {
      moveEntry(sourcePath, join(directory, path));
      return this.#usedBackupDirectories.add(directory);
    };
    if (tryOrUndefined(() => moveInto(join(getStateDirectory(), this.#backupName)))) return;
    const fallbackDirectory = join(this.#root, this.#backupName);
    // The command may have created a link or a file in place of that directory.
    if (isRealPath(fallbackDirectory) && tryOrUndefined(() => moveInto(fallbackDirectory))) return;
    rmSync(sourcePath, { recursive: true, force: true });
  }

  /** The command may have removed a parent directory of the link, or replaced it with a file or another link. */
  #restoreLink(path: string, target: string): void {
    for (const parent of listPathPrefixes(path).slice(0, -1)) {
      if (getEntryStats(join(this.#root, parent))?.isDirectory() === false) this.#moveToBackup(parent);
      mkdirSync(join(this.#root, parent), { recursive: true });
    }
    symlinkSync(target, join(this.#root, path));
  }
}

/** A command can remove this permission, without which neither the directory nor its entries can be moved. */
function grantOwnerWrite(path: string): void {
  const stats = getEntryStats(path);
  if (stats?.isDirectory() && !(stats.mode & 0o200)) chmodSync(path, stats.mode | 0o200);
}

function moveEntry(sourcePath: string | Buffer, targetPath: string): void {
  mkdirSync(dirname(targetPath), { recursive: true, mode: 0o700 });
  try {
    renameSync(sourcePath, targetPath);
  } catch (error) {
    if (typeof sourcePath !== "string") throw error;
    cpSync(sourcePath, targetPath, { recursive: true, verbatimSymlinks: true });
    rmSync(sourcePath, { recursive: true });
  }
}
