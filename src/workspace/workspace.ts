import { realpathSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../core/errors.ts";
import { formatValue } from "../core/options.ts";
import { containsPrivateKey, isCredentialDirectory, isCredentialPath } from "./credentials.ts";
import { isMissingError, PathError } from "./errors.ts";
import { readFileHead } from "./file-head.ts";
import { compilePathRule } from "./glob-pattern.ts";
import { findLookalikePath, getPathWithin, listPathPrefixes, resolveLinks, toWorkspacePath } from "./paths.ts";
import type { WorkspaceOptions } from "./query.ts";
import { isBatchEntryName, isOutputDirectory, isRunFile, SNAPSHOTS_DIRECTORY_NAME } from "./run-files.ts";

export type ResolvedPath = {
  /** The absolute path, with all links resolved. */
  realPath: string;
  /** The path that the model sees: relative to `cwd`, with forward slashes, and empty for `cwd` itself. */
  path: string;
};

const EXCLUSION_REASONS = {
  credential: "it may hold credentials",
  denied: "it matches denyPaths",
  run_file: "it belongs to a checkpoint or to a batch's output directory",
};
export type Exclusion = keyof typeof EXCLUSION_REASONS;

const MAX_PATH_LENGTH = 4096;

export const createExclusionError = (path: string, exclusion: Exclusion) =>
  new PathError("excluded", `${path} is excluded: ${EXCLUSION_REASONS[exclusion]}`);

/** Decides which paths under `cwd` a model may access. It caches nothing about their content. */
export class Workspace {
  readonly cwd: string;
  /** The real path of `cwd`. */
  readonly root: string;
  readonly #hasAllowPaths: boolean;
  readonly #isAllowed: (path: string) => boolean;
  readonly #isDenied: (path: string) => boolean;

  constructor({ cwd, allowPaths = [], denyPaths = [] }: WorkspaceOptions) {
    this.cwd = cwd;
    this.root = realpathSync.native(cwd);
    this.#hasAllowPaths = allowPaths.length > 0;
    this.#isAllowed = compilePathRules(allowPaths, { nocase: false });
    this.#isDenied = compilePathRules(denyPaths, { nocase: true });
  }

  /**
   * Resolves a path from the model, or throws a `PathError` if it is outside or excluded. `stats` is undefined for a
   * missing path. The error for an outside path is the same whether or not that path exists.
   */
  resolvePath(requestedPath: string): ResolvedPath & { stats: Stats | undefined } {
    if (requestedPath.length > MAX_PATH_LENGTH || requestedPath.includes("\0")) {
      throw new Error(
        `path must have at most ${MAX_PATH_LENGTH} characters and no NUL, received ${formatValue(requestedPath)}`,
      );
    }
    const createOutsideError = () => new PathError("outside", `${requestedPath} is outside the working directory`);
    const path = toWorkspacePath(this.cwd, requestedPath);
    if (path === undefined) throw createOutsideError();
    const realPath = resolveLinks(join(this.root, path));
    if (realPath === undefined) throw new PathError("unsupported", `${requestedPath} is a cycle of symbolic links`);
    const targetPath = getPathWithin(this.root, realPath);
    if (targetPath === undefined) throw createOutsideError();

    const stats = statIfExists(realPath);
    const isDirectory = stats?.isDirectory() ?? false;
    const exclusion =
      this.getNameExclusion(path, isDirectory) ??
      this.getNameExclusion(targetPath, isDirectory) ??
      (listPathPrefixes(targetPath).some((prefix) => this.isRunOutput(prefix)) ? "run_file" : undefined) ??
      (stats?.isFile() ? this.getContentExclusion({ path: targetPath, realPath }) : undefined);
    if (exclusion) throw createExclusionError(requestedPath, exclusion);
    return { path, realPath, stats };
  }

  /** As `resolvePath`, for a path that must exist. */
  resolveExistingPath(requestedPath: string): ResolvedPath & { stats: Stats } {
    const { path, realPath, stats } = this.resolvePath(requestedPath);
    if (stats) return { path, realPath, stats };
    throw new PathError("missing", `${requestedPath} does not exist${this.describeLookalike(path)}`);
  }

  /** A sentence to append to a message about the missing `path`. It is empty if there is no accessible lookalike. */
  describeLookalike(path: string): string {
    const lookalikePath = findLookalikePath(this.root, path);
    if (!lookalikePath || !tryOrUndefined(() => this.resolvePath(`./${lookalikePath}`))) return "";
    const escapeCodeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
    return `. A similar path exists: ${lookalikePath} (in JSON: ${JSON.stringify(lookalikePath).replace(/[^ -~]/g, escapeCodeUnit)})`;
  }

  getNameExclusion(path: string, isDirectory: boolean): Exclusion | undefined {
    if (this.#isDenied(path)) return "denied";
    // A credential directory may contain a file that allowPaths admits. Each of its files is still tested.
    const isCredential = isDirectory ? !this.#hasAllowPaths && isCredentialDirectory(path) : isCredentialPath(path);
    return isCredential && !this.#isAllowed(path) ? "credential" : undefined;
  }

  getContentExclusion({ path, realPath }: ResolvedPath, head = readFileHead(realPath)): Exclusion | undefined {
    if (isRunFile(realPath, head)) return "run_file";
    return this.exposesPrivateKey(path, head) ? "credential" : undefined;
  }

  /** Whether `content`, which is any part of the file at `path`, has a private key that allowPaths does not admit. */
  exposesPrivateKey(path: string, content: Buffer | string): boolean {
    return containsPrivateKey(content) && !this.#isAllowed(path);
  }

  /** Whether `path` is an output or snapshot directory, or one of the batch's own entries if `cwd` is the output directory. */
  isRunOutput(path: string, isDirectory = true): boolean {
    if (path.endsWith(SNAPSHOTS_DIRECTORY_NAME)) return true;
    if (isBatchEntryName(path) && isOutputDirectory(this.root)) return true;
    return isDirectory && isOutputDirectory(join(this.root, path));
  }
}

/** Returns a test of whether one of `globs` matches a path or a directory above it. */
export function compilePathRules(globs: readonly string[], options: { nocase: boolean }): (path: string) => boolean {
  const compiledGlobs = globs.map((glob) => compilePathRule(glob, options));
  return (path) =>
    compiledGlobs.some(({ matchesPath }) => listPathPrefixes(path).some((prefix) => matchesPath(prefix)));
}

export function statIfExists(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    if (isMissingError(error)) return undefined;
    throw error;
  }
}
