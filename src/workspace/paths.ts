import { lstatSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { tryOrUndefined } from "../core/errors.ts";

const MAX_LINKS = 40;

/** `path` relative to `directory`, with forward slashes: empty for `directory` itself, undefined if it is outside. */
export function getPathWithin(directory: string, path: string): string | undefined {
  const relativePath = relative(directory, path);
  const segments = relativePath.split(sep);
  return segments[0] === ".." || isAbsolute(relativePath) ? undefined : segments.join("/");
}

export const isWithin = (directory: string, path: string) => getPathWithin(directory, path) !== undefined;

/** Converts a path from the model as `getPathWithin` does. An absolute path may start with `cwd` or its real path. */
export function toWorkspacePath(cwd: string, path: string): string | undefined {
  const absolutePath = resolve(cwd, path.replace(/^~(?=$|[/\\])/, homedir));
  return getPathWithin(cwd, absolutePath) ?? getPathWithin(resolveLinks(cwd) ?? cwd, absolutePath);
}

export const joinPath = (directory: string, name: string) => (directory ? `${directory}/${name}` : name);

/** For "a/b/c", returns "a", "a/b" and "a/b/c". */
export function listPathPrefixes(path: string): string[] {
  const segments = path ? path.split("/") : [];
  return segments.map((_, index) => segments.slice(0, index + 1).join("/"));
}

/** `realpath`, extended to missing files and dangling links. Returns undefined for a cycle of links. */
export function resolveLinks(path: string, budget = { linkCount: MAX_LINKS }): string | undefined {
  const realPath = tryOrUndefined(() => realpathSync.native(path));
  if (realPath || dirname(path) === path) return realPath ?? path;
  const parent = resolveLinks(dirname(path), budget);
  if (!parent) return undefined;
  const entryPath = join(parent, basename(path));
  const target = tryOrUndefined(() => readlinkSync(entryPath));
  if (!target) return entryPath;
  return budget.linkCount-- > 0 ? resolveLinks(resolve(parent, target), budget) : undefined;
}

/** Finds an existing path that differs from `path` only by normalization form, case or lookalike characters. */
export function findLookalikePath(root: string, path: string): string | undefined {
  let existingPath = "";
  for (const segment of path.split("/")) {
    const names = tryOrUndefined(() => readdirSync(join(root, existingPath))) ?? [];
    const foldedSegment = foldName(segment);
    const name = names.includes(segment) ? segment : names.find((candidate) => foldName(candidate) === foldedSegment);
    if (name === undefined) return undefined;
    existingPath = joinPath(existingPath, name);
  }
  return existingPath === path ? undefined : existingPath;
}

function foldName(name: string): string {
  return name
    .normalize("NFKC")
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .replace(/\p{Quotation_Mark}/gu, "'")
    .replace(/\p{Dash}/gu, "-")
    .replace(/\s+/g, " ")
    .trim()
    .toLowerCase();
}

/** Whether `path` is reached without following a link. It need not exist. */
export const isRealPath = (path: string) => resolveLinks(path) === path;

/** Does not follow a link. Returns undefined if `path` is missing or inaccessible. */
export const getEntryStats = (path: string) => tryOrUndefined(() => lstatSync(path, { throwIfNoEntry: false }));
