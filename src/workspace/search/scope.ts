// Determines which files a Glob or Grep query covers.
import { isAbsolute, posix } from "node:path";
import { PathError } from "../errors.ts";
import { compileGlob } from "../glob-pattern.ts";
import type { GlobInput, GrepInput, SearchQuery } from "../query.ts";
import type { Entry, WalkOptions } from "../walk.ts";
import type { Workspace } from "../workspace.ts";
import { compileFileType } from "./file-types.ts";

/** If `isSingleFile`, the scope is `start` itself. */
export type Scope = Omit<WalkOptions, "onSkip"> & { isSingleFile: boolean };

export function resolveScope(workspace: Workspace, query: SearchQuery): Scope {
  return query.tool === "Glob" ? resolveGlobScope(workspace, query.input) : resolveGrepScope(workspace, query.input);
}

/** Splits off the literal directories that lead `pattern`. */
export function splitGlobBase(pattern: string, cwd: string): { base: string; remainder: string } {
  // The name of `cwd` may itself contain glob characters.
  const prefixLength = pattern.startsWith(`${cwd}/`) ? cwd.length : 0;
  const literalPart = /^[^*?[{(\\]*\/(?!$)|^\//.exec(pattern.slice(prefixLength))?.[0] ?? "";
  const baseLength = prefixLength + literalPart.length;
  return { base: pattern.slice(0, baseLength), remainder: pattern.slice(baseLength) };
}

function resolveGlobScope(workspace: Workspace, { pattern, path = "." }: GlobInput): Scope {
  const directory = workspace.resolveExistingPath(path);
  if (!directory.stats.isDirectory()) throw new PathError("unsupported", `${path} is not a directory`);

  // The base is confined like any other path. The remainder is only compared with names.
  const { base, remainder } = splitGlobBase(pattern, workspace.cwd);
  const start = workspace.resolvePath(isAbsolute(base) || base.startsWith("~/") ? base : `./${directory.path}/${base}`);
  const listsDirectories = remainder.endsWith("/");
  const namePattern = listsDirectories ? remainder.slice(0, -1) : remainder;
  const { matchesPath, includesHidden, segments } = compileGlob(namePattern);
  return {
    start,
    isSingleFile: false,
    maxDepth: namePattern.includes("**") ? Number.POSITIVE_INFINITY : namePattern.split("/").length,
    includesHidden,
    explicitNames: segments,
    isSelected: (entry) => entry.isDirectory === listsDirectories && matchesPath(getPathBelow(start.path, entry)),
  };
}

function resolveGrepScope(workspace: Workspace, { path = ".", glob, type }: GrepInput): Scope {
  const start = workspace.resolveExistingPath(path);
  if (!start.stats.isFile() && !start.stats.isDirectory()) {
    throw new PathError("unsupported", `${path} is a pipe, socket or device, not a regular file`);
  }
  const isNegated = glob?.startsWith("!") ?? false;
  const compiledGlob = glob ? compileGlob(glob.slice(isNegated ? 1 : 0).replace(/\/$/, "/**")) : undefined;
  const matchesType = type ? compileFileType(type) : () => true;

  function matchesGlob(entry: Entry): boolean {
    if (!compiledGlob) return true;
    // Models write a glob with a slash relative to either `path` or `cwd`.
    const candidates = glob?.includes("/")
      ? [getPathBelow(start.path, entry), entry.path]
      : [posix.basename(entry.path)];
    return candidates.some((candidate) => compiledGlob.matchesPath(candidate)) !== isNegated;
  }

  const positiveGlob = isNegated ? undefined : compiledGlob;
  return {
    start,
    isSingleFile: start.stats.isFile(),
    maxDepth: Number.POSITIVE_INFINITY,
    includesHidden: positiveGlob?.includesHidden ?? false,
    explicitNames: positiveGlob?.segments ?? new Set(),
    isSelected: (entry) => !entry.isDirectory && matchesType(entry.path) && matchesGlob(entry),
  };
}

const getPathBelow = (startPath: string, { path }: Entry) => (startPath ? path.slice(startPath.length + 1) : path);
