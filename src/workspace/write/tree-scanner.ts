// Lists a whole workspace with the rule that applies to each entry. A repeated scan costs one lstat for each entry.
import { isUtf8 } from "node:buffer";
import { accessSync, constants, lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { ConfigurationError } from "../../core/errors.ts";
import { isRecentTimestamp } from "../change-time.ts";
import { isMissingError, isPermissionError } from "../errors.ts";
import { joinPath } from "../paths.ts";
import { Protection } from "../protection/protection.ts";
import type { WorkspaceOptions } from "../query.ts";
import { type Exclusion, Workspace } from "../workspace.ts";
import type { ProtectionRule } from "./options.ts";

const MAX_ENTRY_COUNT = 500_000;
const MAX_BLOCKING_MS = 50;
const MAX_REUSE_AGE_MS = 100;
const LSTAT_OPTIONS = { throwIfNoEntry: false };

/** Immutable. An entry that has not changed, and below which nothing has, is the same object in the next scan. */
export type TreeNode = {
  /** Relative to the root, which has the empty path. */
  readonly path: string;
  readonly realPath: string;
  /** The bytes of a path that is not UTF-8, for which `realPath` is only a label. Such an entry is `special`. */
  readonly rawPath?: Buffer;
  readonly type: "file" | "directory" | "link" | "special";
  readonly stats: Pick<Stats, "mode" | "size" | "mtimeMs" | "ctimeMs" | "ino">;
  /** A further change in the same clock tick would not show in `stats`, so the next scan reads the entry again. */
  readonly isRecent: boolean;
  readonly isProtected: boolean;
  readonly exclusion?: Exclusion | "unreadable";
  readonly linkTarget?: string;
  /** Empty for an excluded directory. */
  readonly children: readonly TreeNode[];
  readonly hasSubdirectories: boolean;
};

type EntryLocation = Pick<TreeNode, "path" | "realPath" | "rawPath">;

const NO_CHILDREN: readonly TreeNode[] = [];

export const isGitObjectStore = (path: string) => /(^|\/)\.git\/(.+\/)?objects$/i.test(path);

export const createEventLoopYielder = () => {
  let deadlineMs = performance.now() + MAX_BLOCKING_MS;
  /** Returns a promise only when the event loop has been blocked for `MAX_BLOCKING_MS`. */
  return () => {
    if (performance.now() < deadlineMs) return undefined;
    deadlineMs = performance.now() + MAX_BLOCKING_MS;
    return setImmediate();
  };
};

export class TreeScanner {
  readonly workspace: Workspace;
  readonly protection: Protection;
  readonly #yieldIfDue = createEventLoopYielder();
  #tree: TreeNode | undefined;
  #reusableUntilMs = 0;

  constructor(options: WorkspaceOptions & { protectionRules?: readonly ProtectionRule[] }) {
    this.workspace = new Workspace(options);
    this.protection = new Protection(this.workspace.root, options.protectionRules ?? []);
  }

  /** The result of the last scan, which may be outdated. */
  get lastTree(): TreeNode | undefined {
    return this.#tree;
  }

  /** With `listingsOnly`, files in an unchanged directory are assumed to be unchanged. */
  async scanTree({ listingsOnly = false } = {}): Promise<TreeNode> {
    const { root } = this.workspace;
    const scan = { listingsOnly, entryCount: 0 };
    const tree = await this.#scanDirectory({ path: "", realPath: root }, lstatSync(root), this.#tree, scan);
    if (tree.exclusion) throw new ConfigurationError(`cwd must be a readable directory, received ${root}`);
    this.#tree = tree;
    this.#reusableUntilMs = listingsOnly ? 0 : performance.now() + MAX_REUSE_AGE_MS;
    return tree;
  }

  /** Checks only the listings if a full scan has just ended, as that of the snapshot before a command has. */
  refreshTree(): Promise<TreeNode> {
    return this.scanTree({ listingsOnly: performance.now() < this.#reusableUntilMs });
  }

  async #scanDirectory(
    location: EntryLocation,
    stats: Stats,
    previousNode: TreeNode | undefined,
    scan: { listingsOnly: boolean; entryCount: number },
  ): Promise<TreeNode> {
    const isListingUnchanged = previousNode !== undefined && isUnchanged(previousNode, stats);
    const node = isListingUnchanged ? previousNode : this.#createNode(location, stats);
    if (node.exclusion || (node.isProtected && isGitObjectStore(node.path))) return node;

    const listing = isListingUnchanged ? previousNode.children : listDirectory(node, previousNode);
    scan.entryCount += listing.length;
    if (scan.entryCount > MAX_ENTRY_COUNT) {
      throw new ConfigurationError(
        `cwd has more than the maximum of ${MAX_ENTRY_COUNT} entries for write and check. Use a subdirectory, or add large directories to denyPaths.`,
      );
    }
    const skipsFiles = scan.listingsOnly && isListingUnchanged;
    if (skipsFiles && !node.hasSubdirectories) return node;

    const children: TreeNode[] = [];
    for (const entry of listing) {
      const previousChild = "type" in entry ? entry : undefined;
      if (previousChild && skipsFiles && previousChild.type !== "directory") {
        children.push(previousChild);
        continue;
      }
      const childStats = lstatSync(entry.rawPath ?? entry.realPath, LSTAT_OPTIONS);
      if (!childStats) continue;
      if (childStats.isDirectory() && !entry.rawPath) {
        children.push(await this.#scanDirectory(entry, childStats, previousChild, scan));
      } else if (previousChild && isUnchanged(previousChild, childStats)) {
        children.push(previousChild);
      } else {
        children.push(this.#createNode(entry, childStats));
        await this.#yieldIfDue();
      }
    }
    await this.#yieldIfDue();
    const hasSameChildren =
      children.length === node.children.length && children.every((child, index) => child === node.children[index]);
    if (hasSameChildren) return node;
    return { ...node, children, hasSubdirectories: children.some(({ type }) => type === "directory") };
  }

  #createNode({ path, realPath, rawPath }: EntryLocation, stats: Stats): TreeNode {
    const { mode, size, mtimeMs, ctimeMs, ino } = stats;
    const type = rawPath ? "special" : getEntryType(stats);
    return {
      path,
      realPath,
      rawPath,
      type,
      stats: { mode, size, mtimeMs, ctimeMs, ino },
      isRecent: isRecentTimestamp(ctimeMs),
      // No glob can be tested against a name that is not UTF-8, or against the paths below it.
      isProtected: this.protection.isProtected(path) || (rawPath !== undefined && this.protection.hasGlobs),
      exclusion: type === "link" ? undefined : this.#findExclusion(path, realPath, type),
      linkTarget: type === "link" ? readlinkSync(realPath) : undefined,
      children: NO_CHILDREN,
      hasSubdirectories: false,
    };
  }

  #findExclusion(path: string, realPath: string, type: TreeNode["type"]): TreeNode["exclusion"] {
    const { workspace } = this;
    const isDirectory = type === "directory";
    if (path && workspace.isRunOutput(path, isDirectory)) return "run_file";
    const nameExclusion = path ? workspace.getNameExclusion(path, isDirectory) : undefined;
    if (nameExclusion) return nameExclusion;
    try {
      accessSync(realPath, isDirectory ? constants.R_OK | constants.X_OK : constants.R_OK);
    } catch (error) {
      // A command could make the entry readable, and it has not been checked for credentials.
      if (isPermissionError(error)) return "unreadable";
      if (!isMissingError(error)) throw error;
    }
    return type === "file" ? workspace.getContentExclusion({ path, realPath }) : undefined;
  }
}

function getEntryType(stats: Stats): TreeNode["type"] {
  if (stats.isFile()) return "file";
  if (stats.isDirectory()) return "directory";
  return stats.isSymbolicLink() ? "link" : "special";
}

function isUnchanged({ stats, isRecent }: TreeNode, currentStats: Stats): boolean {
  const hasSameTimes = stats.ctimeMs === currentStats.ctimeMs && stats.mtimeMs === currentStats.mtimeMs;
  const hasSameInode =
    stats.ino === currentStats.ino && stats.size === currentStats.size && stats.mode === currentStats.mode;
  return !isRecent && hasSameTimes && hasSameInode;
}

/** Returns the previous node for each entry that has one. */
function listDirectory(directory: TreeNode, previousNode: TreeNode | undefined): (TreeNode | EntryLocation)[] {
  const previousChildren = new Map(previousNode?.children.map((child) => [child.path, child]));
  const createEntry = (name: string, rawPath?: Buffer) => {
    const path = joinPath(directory.path, name);
    return previousChildren.get(path) ?? { path, realPath: `${directory.realPath}/${name}`, rawPath };
  };
  try {
    const names = readdirSync(directory.realPath).sort();
    if (!names.some((name) => name.includes("\ufffd"))) return names.map((name) => createEntry(name));
    return readdirSync(directory.realPath, "buffer").map((name) =>
      isUtf8(name)
        ? createEntry(name.toString())
        : createEntry(`\ufffd${name.toString("hex")}`, Buffer.concat([Buffer.from(`${directory.realPath}/`), name])),
    );
  } catch (error) {
    if (isMissingError(error)) return [];
    throw error;
  }
}

export type NodeChange = { path: string; oldNode?: TreeNode; newNode?: TreeNode };

/** Yields the entries below two directories that are not the same object, parents first. */
export function* compareTrees(oldNode: TreeNode | undefined, newNode: TreeNode | undefined): Generator<NodeChange> {
  if (oldNode === newNode) return;
  const remainingNodes = new Map(oldNode?.children.map((child) => [child.path, child]));
  for (const node of newNode?.children ?? []) {
    const previousNode = remainingNodes.get(node.path);
    remainingNodes.delete(node.path);
    if (previousNode === node) continue;
    yield { path: node.path, oldNode: previousNode, newNode: node };
    yield* compareTrees(previousNode, node);
  }
  for (const node of remainingNodes.values()) {
    yield { path: node.path, oldNode: node };
    yield* compareTrees(node, undefined);
  }
}
