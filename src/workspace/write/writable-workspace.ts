import type { Stats } from "node:fs";
import { readFile } from "node:fs/promises";
import { ConfigurationError, tryOrUndefined } from "../../core/errors.ts";
import { formatCount } from "../../core/text.ts";
import { isDocument } from "../document-format.ts";
import { READ_FLAGS } from "../file-head.ts";
import { getEntryStats, getPathWithin } from "../paths.ts";
import type { CommandResult } from "../sandbox/run-limited.ts";
import { createExclusionError, type ResolvedPath } from "../workspace.ts";
import { type CommandContext, CommandRunner } from "./command-runner.ts";
import { editText } from "./edit-text.ts";
import type { EditInput, WritableWorkspaceOptions, WriteInput } from "./options.ts";
import { MAX_SNAPSHOT_FILE_BYTES } from "./restrictions.ts";
import { TreeScanner } from "./tree-scanner.ts";
import { writeWorkspaceFile } from "./write-file.ts";

export type { CommandContext };

const PROBE_TIMEOUT_MS = 60_000;

type TargetFile = ResolvedPath & { stats: Stats | undefined };

const formatFileVersion = (stats: Stats | undefined) => (stats ? `${stats.ino}:${stats.size}:${stats.mtimeMs}` : "");

const createConflictError = (path: string) =>
  new Error(`${path} was not written, because it has changed since you last saw it. Read it again, then retry.`);

/** The last call for each root, over all runs. A concurrent command could replace a checked path with a link. */
const lastCallByRoot = new Map<string, Promise<unknown>>();

/** Implements Write, Edit, Bash and the check. */
export class WritableWorkspace {
  readonly scanner: TreeScanner;
  readonly commandRunner: CommandRunner;
  /** By real path: the version of each file that the model last read or wrote. */
  readonly #knownVersions = new Map<string, string>();
  #writtenPath: string | undefined;
  #hasCheckedSandbox = false;

  constructor(options: WritableWorkspaceOptions) {
    this.scanner = new TreeScanner(options);
    this.commandRunner = new CommandRunner(this.scanner, options);
  }

  /** Throws `ConfigurationError` unless commands can run in this workspace. */
  async checkSandbox(signal: AbortSignal): Promise<void> {
    if (this.#hasCheckedSandbox) return;
    const { failure, output } = await this.runCommand("true", PROBE_TIMEOUT_MS, { signal });
    if (failure) throw new ConfigurationError(`The sandbox cannot run a command. ${failure}: ${output}`);
    this.#hasCheckedSandbox = true;
  }

  runCommand(command: string, timeoutMs: number, context: CommandContext, isCheck = false): Promise<CommandResult> {
    return this.#runExclusively(context.signal, () =>
      this.commandRunner.runCommand(command, timeoutMs, context, isCheck),
    );
  }

  /** Call this before `Read` opens the file. */
  recordRead(requestedPath: string): void {
    const file = tryOrUndefined(() => this.scanner.workspace.resolveExistingPath(requestedPath));
    if (file) this.#knownVersions.set(file.realPath, formatFileVersion(file.stats));
  }

  /** Returns the real path that Write or Edit has changed since the last call of this method. */
  takeWrittenPath(): string | undefined {
    const path = this.#writtenPath;
    this.#writtenPath = undefined;
    return path;
  }

  writeFile({ file_path: requestedPath, content }: WriteInput, signal: AbortSignal): Promise<string> {
    return this.#runExclusively(signal, async () => {
      const file = this.#resolveWritablePath(requestedPath, false);
      if (this.#hasUnseenChange(file)) {
        // The model may read the file with a command instead, so only the first attempt is refused.
        this.#knownVersions.set(file.realPath, formatFileVersion(file.stats));
        throw createConflictError(file.path);
      }
      await this.#replaceContent(file, content);
      return `${file.stats ? "Replaced" : "Created"} ${file.path}`;
    });
  }

  editFile(input: EditInput, signal: AbortSignal): Promise<string> {
    return this.#runExclusively(signal, async () => {
      const file = this.#resolveWritablePath(input.file_path, true);
      const { path, realPath } = file;
      const originalBytes = await readFile(realPath, { flag: READ_FLAGS });
      if (this.scanner.workspace.exposesPrivateKey(path, originalBytes)) throw createExclusionError(path, "credential");
      try {
        const { bytes, replacementCount } = editText(originalBytes, input);
        await this.#replaceContent(file, bytes);
        return `Edited ${path}: ${formatCount(replacementCount, "replacement")}`;
      } catch (error) {
        if (!isDocument(path, originalBytes) || !(error instanceof Error)) throw error;
        throw new Error(`${error.message} Read shows ${path} converted to text, whereas Edit matches its source.`);
      }
    });
  }

  /** Resolves when the calls in this directory have ended, including aborted ones. */
  async waitUntilIdle(): Promise<void> {
    await lastCallByRoot.get(this.scanner.workspace.root)?.catch(() => {});
  }

  #hasUnseenChange({ realPath, stats }: TargetFile): boolean {
    const knownVersion = this.#knownVersions.get(realPath);
    return stats !== undefined && knownVersion !== undefined && knownVersion !== formatFileVersion(stats);
  }

  async #replaceContent(file: TargetFile, content: Uint8Array | string): Promise<void> {
    const { path, realPath, stats } = file;
    const readVersion = () => formatFileVersion(getEntryStats(realPath));
    await writeWorkspaceFile(realPath, content, stats, () => {
      if (readVersion() !== formatFileVersion(stats)) throw createConflictError(path);
    });
    this.#writtenPath = realPath;
    // Edit preserves a change that the model has not seen, which a later Write must not overwrite either.
    if (!this.#hasUnseenChange(file)) this.#knownVersions.set(realPath, readVersion());
  }

  #resolveWritablePath(requestedPath: string, mustExist: boolean): TargetFile {
    const { workspace, protection } = this.scanner;
    const file = mustExist ? workspace.resolveExistingPath(requestedPath) : workspace.resolvePath(requestedPath);
    const targetPath = getPathWithin(workspace.root, file.realPath) ?? "";
    if (protection.isProtected(file.path) || protection.isProtected(targetPath))
      throw new Error(`${requestedPath} is protected and read-only`);
    if (file.stats && !file.stats.isFile()) throw new Error(`${requestedPath} is not a regular file`);
    if (file.stats && file.stats.size > MAX_SNAPSHOT_FILE_BYTES) {
      throw new Error(
        `${requestedPath} is read-only: its size exceeds the maximum of ${MAX_SNAPSHOT_FILE_BYTES} bytes`,
      );
    }
    return file;
  }

  async #runExclusively<Result>(signal: AbortSignal, operation: () => Promise<Result>): Promise<Result> {
    const { root } = this.scanner.workspace;
    const startOperation = () => {
      signal.throwIfAborted();
      return operation();
    };
    const call = (lastCallByRoot.get(root) ?? Promise.resolve()).then(startOperation, startOperation);
    lastCallByRoot.set(root, call);
    try {
      return await call;
    } finally {
      if (lastCallByRoot.get(root) === call) lastCallByRoot.delete(root);
    }
  }
}
