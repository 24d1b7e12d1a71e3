// Finds the directories that the programs on PATH need, without exposing the rest of the directories around them.
import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { LRUCache } from "lru-cache";
import { tryOrUndefined } from "../../core/errors.ts";
import { isCredentialPath } from "../credentials.ts";
import { isWithin, resolveLinks } from "../paths.ts";

export const SYSTEM_DIRECTORIES = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

const PROGRAM_DIRECTORY_NAMES = ["bin", "sbin", "shims"];
/** The entries of an installation prefix that hold code. `etc` and loose files can hold credentials. */
const PREFIX_ENTRIES = ["bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"];
/** Further entries for one kind of installation, by a path that identifies that kind. */
const ENTRIES_BY_MARKER = {
  shims: ["versions", "version", "plugins", "pyenv.d", "rbenv.d", "installs"],
  "pkg/tool": ["pkg", "src", "go.env", "VERSION"],
  jmods: ["conf", "jmods", "release"],
};

export type Toolchains = {
  /** The entries of PATH that exist in the sandbox. */
  searchPath: string[];
  readOnlyPaths: string[];
  /** Credential files directly inside a program directory. */
  hiddenPaths: string[];
  env: Record<string, string>;
};

const toolchainsCache = new LRUCache<string, Toolchains>({ max: 64, ttl: 60_000 });

export const listSearchPath = () =>
  (process.env.PATH ?? "")
    .split(delimiter)
    .filter(isAbsolute)
    .map((directory) => resolve(directory));

/** Nothing under `writablePaths` is examined, or a command could choose the next command's mounts by creating links. */
export function findToolchains(writablePaths: readonly string[]): Toolchains {
  const key = JSON.stringify([process.env.PATH, homedir(), writablePaths]);
  const toolchains = toolchainsCache.get(key) ?? collectToolchains(writablePaths);
  toolchainsCache.set(key, toolchains);
  return toolchains;
}

export const isUnderAny = (directories: readonly string[], path: string) =>
  directories.some((directory) => isWithin(directory, path) || isWithin(directory, resolveLinks(path) ?? path));

function collectToolchains(writablePaths: readonly string[]): Toolchains {
  const homeDirectory = resolveLinks(homedir()) ?? homedir();
  const privatePaths = [homeDirectory, "/tmp", "/etc", "/run", "/var", ...writablePaths];
  const containsPrivatePath = (path: string) =>
    privatePaths.some((privatePath) => isWithin(resolveLinks(path) ?? path, privatePath));
  const searchPath = [...new Set(listSearchPath())].filter((path) => existsSync(path) && !containsPrivatePath(path));
  const paths = new Set<string>();
  const hiddenPaths: string[] = [];
  const env: Record<string, string> = {};

  // Iterating over a Set also visits the directories that links add to it.
  const programDirectories = new Set(searchPath);
  for (const directory of programDirectories) {
    if (isUnderAny(writablePaths, directory) || /^(\/usr)?\/s?bin$/.test(directory)) continue;
    paths.add(directory);
    const prefix = dirname(directory);
    if (PROGRAM_DIRECTORY_NAMES.includes(basename(directory)) && !containsPrivatePath(prefix)) {
      for (const name of listPrefixEntries(prefix)) paths.add(join(prefix, name));
    }
    for (const entry of tryOrUndefined(() => readdirSync(directory, { withFileTypes: true })) ?? []) {
      const path = join(directory, entry.name);
      if (entry.isFile() && isCredentialPath(entry.name)) hiddenPaths.push(path);
      const targetDirectory = entry.isSymbolicLink() && dirname(resolveLinks(path) ?? path);
      if (targetDirectory && basename(targetDirectory) === "bin") programDirectories.add(targetDirectory);
    }
    // The programs in ~/.cargo/bin are proxies, which find the compilers through this variable.
    if (existsSync(join(directory, "rustup"))) {
      env.RUSTUP_HOME = process.env.RUSTUP_HOME ?? join(homeDirectory, ".rustup");
      paths.add(env.RUSTUP_HOME);
    }
  }

  const candidates = [...paths].filter((path) => existsSync(path) && !isUnderAny(writablePaths, path));
  const parentMounts = [...SYSTEM_DIRECTORIES, ...candidates];
  const readOnlyPaths = candidates.filter((path) => !parentMounts.some((parent) => path.startsWith(`${parent}/`)));
  return { searchPath, readOnlyPaths, hiddenPaths, env };
}

function listPrefixEntries(prefix: string): string[] {
  // ~/.local/share holds application data, such as keyrings.
  if (basename(prefix) === ".local") return ["lib"];
  const specificEntries = Object.entries(ENTRIES_BY_MARKER).flatMap(([marker, names]) =>
    existsSync(join(prefix, marker)) ? names : [],
  );
  return [...PREFIX_ENTRIES, ...specificEntries];
}
