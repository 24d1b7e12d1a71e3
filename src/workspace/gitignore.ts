import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import ignore from "ignore";
import { readFileHead } from "./file-head.ts";
import { getPathWithin, joinPath, listPathPrefixes } from "./paths.ts";

const MAX_IGNORE_FILE_BYTES = 1024 * 1024;

/** The ignore rules in force in one directory. All paths are relative to the workspace root. */
export class IgnoreRules {
  /** The workspace root relative to the repository root, to which `#matcher`'s patterns are relative. */
  readonly #rootPrefix: string;
  readonly #matcher: ignore.Ignore | undefined;

  private constructor(rootPrefix: string, matcher?: ignore.Ignore) {
    this.#rootPrefix = rootPrefix;
    this.#matcher = matcher;
  }

  /** Loads `.git/info/exclude` and each `.gitignore` from the repository root down to the directory `startPath`. */
  static load(root: string, startPath: string): IgnoreRules {
    const repositoryRoot = findRepositoryRoot(root) ?? root;
    const rootPrefix = getPathWithin(repositoryRoot, root) ?? "";
    let rules = new IgnoreRules(rootPrefix).#addFile(join(repositoryRoot, ".git/info/exclude"), "");
    for (const directory of ["", ...listPathPrefixes(rootPrefix)].slice(0, -1)) {
      rules = rules.#addFile(join(repositoryRoot, directory, ".gitignore"), directory);
    }
    if (rootPrefix) rules = rules.unignoreDirectory("");
    for (const directory of ["", ...listPathPrefixes(startPath)]) {
      rules = rules.addDirectory(directory, join(root, directory));
    }
    return startPath ? rules.unignoreDirectory(startPath) : rules;
  }

  /** Returns these rules followed by those of the directory's own `.gitignore`. */
  addDirectory(path: string, realPath: string): IgnoreRules {
    return this.#addFile(join(realPath, ".gitignore"), path ? joinPath(this.#rootPrefix, path) : this.#rootPrefix);
  }

  /** For a directory that was named explicitly: discards the rules if they ignore an arbitrary entry of it. */
  unignoreDirectory(path: string): IgnoreRules {
    return this.isIgnored(joinPath(path, "\u{10ffff}"), false) ? new IgnoreRules(this.#rootPrefix) : this;
  }

  isIgnored(path: string, isDirectory: boolean): boolean {
    return this.#matcher?.ignores(joinPath(this.#rootPrefix, isDirectory ? `${path}/` : path)) ?? false;
  }

  #addFile(filePath: string, baseDirectory: string): IgnoreRules {
    if (!existsSync(filePath)) return this;
    const lines = new TextDecoder().decode(readFileHead(filePath, MAX_IGNORE_FILE_BYTES)).split(/\r?\n/);
    const patterns = lines.filter((line) => line.trim() && !line.startsWith("#"));
    const matcher = ignore({ ignoreCase: false, allowRelativePaths: true })
      .add(this.#matcher ?? [])
      .add(patterns.map((pattern) => rebasePattern(pattern, baseDirectory)));
    return new IgnoreRules(this.#rootPrefix, matcher);
  }
}

/** Returns a test of whether git ignores a file, for paths in any order. */
export function createIgnoreTest(root: string): (path: string) => boolean {
  const rulesByDirectory = new Map([[".", IgnoreRules.load(root, "")]]);
  const loadRules = (directory: string): IgnoreRules => {
    const rules =
      rulesByDirectory.get(directory) ?? loadRules(dirname(directory)).addDirectory(directory, join(root, directory));
    rulesByDirectory.set(directory, rules);
    return rules;
  };
  return (path) => loadRules(dirname(path)).isIgnored(path, false);
}

/** Rewrites a pattern of a nested file relative to the repository root, so that one list has git's precedence. */
function rebasePattern(pattern: string, baseDirectory: string): string {
  if (!baseDirectory) return pattern;
  const negation = pattern.startsWith("!") ? "!" : "";
  const patternBody = pattern.slice(negation.length);
  const isAnchored = patternBody.trimEnd().slice(0, -1).includes("/");
  const escapedBase = baseDirectory.replace(/[\\*?[\]]/g, "\\$&");
  return `${negation}/${escapedBase}/${isAnchored ? patternBody.replace(/^\//, "") : `**/${patternBody}`}`;
}

function findRepositoryRoot(directory: string): string | undefined {
  if (existsSync(join(directory, ".git"))) return directory;
  return dirname(directory) === directory ? undefined : findRepositoryRoot(dirname(directory));
}
