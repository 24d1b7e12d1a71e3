// Detects a path under a protected glob that a command creates and removes again, which no later scan could see.
import { type FSWatcher, readdirSync, watch } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { getErrorMessage, tryOrUndefined } from "../../core/errors.ts";
import { isMissingError, isPermissionError } from "../errors.ts";
import { getEntryStats, joinPath } from "../paths.ts";
import type { TreeNode } from "../write/tree-scanner.ts";
import type { Protection } from "./protection.ts";

/** Watches every writable directory of `tree`, and each new directory from the moment at which it is reported. */
export class CreationWatcher implements Disposable {
  readonly #root: string;
  readonly #protection: Protection;
  readonly #mountedPaths: ReadonlySet<string>;
  readonly #watchers = new Map<string, FSWatcher>();
  readonly #createdPaths = new Set<string>();
  #error: Error | undefined;

  /** `mountedPaths` are the real paths of the entries that the command cannot change. */
  constructor(tree: TreeNode, protection: Protection, mountedPaths: ReadonlySet<string>) {
    this.#root = tree.realPath;
    this.#protection = protection;
    this.#mountedPaths = mountedPaths;
    this.#watchTree(tree);
  }

  /** Resolves to the protected paths that were created. */
  async stopWatching(): Promise<string[]> {
    // The queued events are delivered in the poll phase between these two callbacks.
    await setImmediate();
    await setImmediate();
    this[Symbol.dispose]();
    return [...this.#createdPaths];
  }

  /** Set if a directory could not be watched. */
  get errorMessage(): string | undefined {
    return (
      this.#error &&
      `The protected globs could not be monitored (${getErrorMessage(this.#error)}). Raise fs.inotify.max_user_watches, or protect only directories, such as "test/**"`
    );
  }

  [Symbol.dispose](): void {
    for (const watcher of this.#watchers.values()) watcher.close();
    this.#watchers.clear();
  }

  #watchTree(node: TreeNode): void {
    if (node.type !== "directory" || this.#mountedPaths.has(node.realPath)) return;
    this.#watchDirectory(node.path);
    for (const child of node.children) this.#watchTree(child);
  }

  #watchDirectory(path: string): void {
    const previousWatcher = this.#watchers.get(path);
    try {
      const watcher = watch(join(this.#root, path), { persistent: false }, (eventType, name) => {
        if (eventType === "rename" && name) this.#inspectEntry(joinPath(path, name));
      });
      this.#watchers.set(path, watcher.on("error", this.#recordError));
      previousWatcher?.close();
    } catch (error) {
      this.#recordError(error as Error);
    }
  }

  readonly #recordError = (error: Error) => {
    if (!isMissingError(error) && !isPermissionError(error)) this.#error ??= error;
  };

  #inspectEntry(path: string): void {
    const realPath = join(this.#root, path);
    if (this.#mountedPaths.has(realPath)) return;
    if (this.#protection.matchesGlob(path)) this.#createdPaths.add(path);
    else if (getEntryStats(realPath)?.isDirectory()) {
      this.#watchDirectory(path);
      for (const name of tryOrUndefined(() => readdirSync(realPath)) ?? []) this.#inspectEntry(joinPath(path, name));
    }
  }
}
