import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ConfigurationError } from "../../core/errors.ts";
import { createIgnoreTest } from "../gitignore.ts";
import type { TreeNode } from "../write/tree-scanner.ts";
import {
  comparePaths,
  type EntryChange,
  isSameEntry,
  listEntryChanges,
  type Snapshot,
  type SnapshotEntry,
} from "./entries.ts";
import { PackFile } from "./pack-file.ts";

/**
 * Who changed a path. `external` covers the initial content, and whatever no call of the run can have changed.
 * `file_tool` is Write or Edit. `call` is any other call, although someone else may have changed the path during it.
 */
export type Author = "external" | "file_tool" | "call";

type RecordedChange = Pick<EntryChange, "path" | "newEntry"> & { author: Author };

/** A snapshot is stored as its difference from `parentId`. Its id is the digest of this record. */
type SnapshotRecord = { parentId?: string; changes: RecordedChange[] };

/** Files that someone else changed during the run, and that the run then changed too. */
export type OverwrittenEdits = { paths: string[]; backupDirectory: string };

/** `hasExternalEdit`: someone else changed the path between two of the run's changes. */
export type RunChange = EntryChange & { hasExternalEdit: boolean };

/** The snapshots of one run, from the first to `snapshotId`. */
export class SnapshotHistory implements Disposable {
  readonly directory: string;
  snapshotId: string | undefined;
  /** The content of the latest snapshot. */
  readonly entries = new Map<string, SnapshotEntry>();
  initialEntries: Snapshot = new Map();
  readonly #pack: PackFile;
  readonly #snapshotIds: string[] = [];
  readonly #runChanges = new Map<string, RunChange>();
  /** For each path that has changed since the first snapshot. */
  readonly #lastAuthors = new Map<string, Author>();
  #tree: TreeNode | undefined;

  constructor(directory: string, mode: "read" | "append", snapshotId: string | undefined) {
    const packPath = join(directory, "pack");
    if (!snapshotId) mkdirSync(directory, { recursive: true, mode: 0o700 });
    else if (!existsSync(packPath))
      throw new ConfigurationError(
        `The run's snapshots are missing from ${directory}. Move that directory together with the checkpoint.`,
      );
    this.directory = directory;
    this.#pack = new PackFile(packPath, mode, snapshotId);

    const records: [string, SnapshotRecord][] = [];
    for (let id = snapshotId; id; ) {
      const record: SnapshotRecord = JSON.parse(this.#pack.readObject(id).toString());
      records.push([id, record]);
      id = record.parentId;
    }
    for (const [id, record] of records.reverse()) this.#applyRecord(id, record);
  }

  /** Stores `tree` durably. An unchanged tree keeps its id. */
  async takeSnapshot(
    tree: TreeNode,
    getAuthor: (path: string) => Author,
  ): Promise<{ snapshotId: string; overwrittenEdits?: OverwrittenEdits }> {
    const storeContent = (content: Buffer) => this.#pack.addObject(content);
    const entryChanges = await listEntryChanges(this.entries, tree, { previousTree: this.#tree, storeContent });
    const changes = entryChanges.map(({ path, newEntry }) => ({ path, newEntry, author: getAuthor(path) }));
    const overwrittenEdits = this.#backUpOverwrittenFiles(changes, tree.realPath);
    let { snapshotId } = this;
    if (changes.length > 0 || !snapshotId) {
      const record = { parentId: snapshotId, changes };
      snapshotId = this.#pack.addObject(Buffer.from(JSON.stringify(record)));
      await this.#pack.flush();
      this.#applyRecord(snapshotId, record);
    }
    this.#tree = tree;
    return { snapshotId, overwrittenEdits };
  }

  /** The net effect of the run's own calls, sorted by path. */
  listRunChanges(): RunChange[] {
    return [...this.#runChanges.values()]
      .filter(({ oldEntry, newEntry }) => !isSameEntry(oldEntry, newEntry))
      .sort(comparePaths);
  }

  readContent(digest: string): Buffer {
    return this.#pack.readObject(digest);
  }

  /** Drops the content that neither the patch nor an undo needs. No further snapshot may be taken. */
  async compact(): Promise<void> {
    using compactPack = new PackFile(`${this.#pack.path}.tmp`, "append");
    const entries = this.listRunChanges().flatMap(({ oldEntry, newEntry }) => [oldEntry, newEntry]);
    const contentDigests = entries.flatMap((entry) => (entry?.type === "file" ? entry.digest : []));
    for (const digest of [...contentDigests, ...this.#snapshotIds]) compactPack.addObject(this.readContent(digest));
    await compactPack.flush();
    renameSync(compactPack.path, this.#pack.path);
  }

  [Symbol.dispose](): void {
    this.#pack[Symbol.dispose]();
  }

  /** Copies each version that `changes` replace and that may be a person's work, since `compact` drops it. */
  #backUpOverwrittenFiles(changes: readonly RecordedChange[], root: string): OverwrittenEdits | undefined {
    const backupDirectory = join(this.directory, "overwritten", String(this.#snapshotIds.length));
    const externalPaths: string[] = [];
    let isIgnored: ((path: string) => boolean) | undefined;
    for (const { path, newEntry, author } of changes) {
      const oldEntry = this.entries.get(path);
      const previousAuthor = this.#lastAuthors.get(path);
      if (author === "external" || !previousAuthor || previousAuthor === "file_tool") continue;
      if (oldEntry?.type !== "file" || (newEntry?.type === "file" && newEntry.digest === oldEntry.digest)) continue;
      isIgnored ??= createIgnoreTest(root);
      if (previousAuthor === "call" && isIgnored(path)) continue;
      mkdirSync(dirname(join(backupDirectory, path)), { recursive: true });
      writeFileSync(join(backupDirectory, path), this.readContent(oldEntry.digest));
      if (previousAuthor === "external") externalPaths.push(path);
    }
    return externalPaths.length > 0 ? { paths: externalPaths, backupDirectory } : undefined;
  }

  #applyRecord(id: string, { parentId, changes }: SnapshotRecord): void {
    for (const { path, newEntry, author } of changes) {
      const oldEntry = this.entries.get(path);
      // No tool can change an opaque entry.
      if (author !== "external" && oldEntry?.type !== "opaque") this.#addRunChange({ path, oldEntry, newEntry });
      if (parentId) this.#lastAuthors.set(path, author);
      if (newEntry) this.entries.set(path, newEntry);
      else this.entries.delete(path);
    }
    if (!parentId) this.initialEntries = new Map(this.entries);
    this.#snapshotIds.push(id);
    this.snapshotId = id;
  }

  #addRunChange(change: EntryChange): void {
    const runChange = this.#runChanges.get(change.path);
    if (!runChange || isSameEntry(runChange.oldEntry, runChange.newEntry)) {
      this.#runChanges.set(change.path, { ...change, hasExternalEdit: false });
      return;
    }
    runChange.hasExternalEdit ||= !isSameEntry(runChange.newEntry, change.oldEntry);
    runChange.newEntry = change.newEntry;
  }
}
