// Decides which paths `protect` and the rule for `.git` cover.
import { dirname, join, resolve } from "node:path";
import { compilePathRule, expandBraces } from "../glob-pattern.ts";
import { getEntryStats, getPathWithin, isRealPath, resolveLinks } from "../paths.ts";
import { compilePathRules } from "../workspace.ts";
import type { ProtectionRule } from "../write/options.ts";

const GIT_PATH = /(^|\/)\.git(\/|$)/i;
/** A path without wildcards, and optionally a suffix that selects the whole content of that directory. */
const LITERAL_GLOB = /^(?<path>[^*?[{(\\]+?)(?<suffix>\/|\/\*\*?|\/\*\*\/\*\*?)?$/;
const GLOB_OPTIONS = { nocase: true };

export const isGitPath = (path: string) => GIT_PATH.test(path);

/** A regular expression for paths relative to `directory`, as JSON. */
export type SerializedPattern = { directory: string; source: string; flags: string };

type ParsedGlob = {
  /** The real path of the directory to which `glob` is relative. */
  directory: string;
  glob: string;
  /** The only absolute path that `glob` matches, apart from the paths below it. */
  exactPath?: string;
  /** The absolute path of a directory that `glob` names. */
  namedDirectory?: string;
};

function parseGlob(directory: string, glob: string): ParsedGlob {
  const { path, suffix } = LITERAL_GLOB.exec(glob)?.groups ?? {};
  if (path === undefined) return { directory, glob };
  const absolutePath = resolve(directory, path);
  const matchesAnyDepth = !glob.slice(0, -1).includes("/");
  return {
    directory,
    // A glob for every entry of a directory also covers the directory, so that one mount prevents new entries.
    glob: suffix?.includes("*") ? `${path}/**` : glob,
    exactPath: matchesAnyDepth ? undefined : absolutePath,
    namedDirectory: suffix && absolutePath,
  };
}

/** Paths are relative to the workspace root, unless stated otherwise. */
export class Protection {
  readonly hasGlobs: boolean;
  readonly #root: string;
  readonly #globs: ParsedGlob[];
  readonly #tests: ((path: string) => boolean)[];

  constructor(root: string, rules: readonly ProtectionRule[]) {
    this.#root = root;
    this.#globs = rules.flatMap(({ cwd, globs }) =>
      globs
        .flatMap(expandBraces)
        .filter(Boolean)
        .map((glob) => parseGlob(resolveLinks(cwd) ?? cwd, glob)),
    );
    this.#tests = this.#globs.map(({ directory, glob }) => {
      const matchesPath = compilePathRules([glob], GLOB_OPTIONS);
      if (directory === root) return matchesPath;
      return (path) => matchesPath(getPathWithin(directory, join(root, path)) ?? "");
    });
    this.hasGlobs = this.#globs.length > 0;
  }

  matchesGlob(path: string): boolean {
    return this.#tests.some((matchesPath) => matchesPath(path));
  }

  isProtected(path: string): boolean {
    return isGitPath(path) || this.matchesGlob(path);
  }

  /** Whether each glob names one existing entry, so that read-only mounts enforce all of them. */
  isCoveredByMounts(): boolean {
    return this.#globs.every(({ exactPath }) => exactPath && isRealPath(exactPath) && getEntryStats(exactPath));
  }

  /** The outermost directories that a glob names and that do not exist. */
  listMissingDirectories(): string[] {
    return this.#globs.flatMap(({ namedDirectory }) => {
      const path = namedDirectory && getPathWithin(this.#root, namedDirectory);
      const isMissing = path && !getEntryStats(namedDirectory) && isRealPath(namedDirectory);
      return isMissing && !(path.includes("/") && this.isProtected(dirname(path))) ? [path] : [];
    });
  }

  serializePatterns(): SerializedPattern[] {
    const serializePattern = (directory: string, { source, flags }: RegExp) => ({ directory, source, flags });
    const globPatterns = this.#globs.flatMap(({ directory, glob }) =>
      compilePathRule(glob, GLOB_OPTIONS)
        .toRegExps()
        .map((regExp) => serializePattern(directory, regExp)),
    );
    return [serializePattern(this.#root, GIT_PATH), ...globPatterns];
  }
}
