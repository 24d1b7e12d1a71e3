import { existsSync, lstatSync, readdirSync, readlinkSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname } from "node:path";
import { ConfigurationError } from "../../core/errors.ts";
import { isWithin } from "../paths.ts";
import type { ResolvedSandboxOptions, SandboxLayout } from "./sandbox.ts";
import { SYSTEM_DIRECTORIES, type Toolchains } from "./toolchains.ts";

/** bubblewrap accepts 9,000 arguments. */
const MAX_WORKSPACE_MOUNTS = 2000;

/** The entries of /etc that programs need and that hold no secret. */
const SYSTEM_CONFIGURATION =
  /^(alternatives|ld\.so\.cache|localtime|passwd|group|hosts|mime\.types|fonts|java(-\d+-openjdk)?|R)$/;
const NETWORK_CONFIGURATION = ["resolv.conf", "nsswitch.conf", "ssl/certs", "pki/tls/certs", "pki/ca-trust"];
/** Container images keep applications and their configuration here. */
const PRIVATE_SYSTEM_DIRECTORIES = ["/usr/src", "/usr/local/src", "/usr/local/etc"];

/** Each hidden file is replaced with the content of one descriptor, numbered from `firstEmptyDescriptor`. */
export function buildBubblewrapArguments(
  { cwd, writable, readOnlyPaths, hiddenPaths }: SandboxLayout,
  { network, mounts, env }: ResolvedSandboxOptions,
  toolchains: Toolchains,
  firstEmptyDescriptor: number,
): { args: string[]; emptyDescriptorCount: number } {
  const args = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];
  let emptyDescriptorCount = 0;
  const bindPath = (path: string, isWritable: boolean) => args.push(isWritable ? "--bind" : "--ro-bind", path, path);
  const hidePath = (path: string) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory()) args.push("--tmpfs", path, "--remount-ro", path);
    else if (stats) args.push("--ro-bind-data", String(firstEmptyDescriptor + emptyDescriptorCount++), path);
  };

  if (network) args.push("--share-net");
  const searchPath = toolchains.searchPath.join(delimiter) || "/usr/bin:/bin";
  const variables = { PATH: searchPath, HOME: "/tmp", LANG: "C.UTF-8", TERM: "dumb", ...toolchains.env, ...env };
  for (const [name, value] of Object.entries(variables)) args.push("--setenv", name, value);

  for (const path of SYSTEM_DIRECTORIES) {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isSymbolicLink()) args.push("--symlink", readlinkSync(path), path);
    else if (stats) bindPath(path, false);
  }
  const configurationNames = readdirSync("/etc").filter((name) => SYSTEM_CONFIGURATION.test(name));
  for (const name of [...configurationNames, ...(network ? NETWORK_CONFIGURATION : [])]) {
    args.push("--ro-bind-try", `/etc/${name}`, `/etc/${name}`);
  }
  args.push("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp");
  // A service account's home can be a system directory itself, such as /usr/sbin.
  const homeInSystem = /^\/usr\/(?!s?bin$)./.test(homedir()) ? [homedir()] : [];
  for (const path of [...PRIVATE_SYSTEM_DIRECTORIES, ...homeInSystem].filter(existsSync)) args.push("--tmpfs", path);
  for (const path of toolchains.readOnlyPaths) args.push("--ro-bind-try", path, path);
  for (const path of toolchains.hiddenPaths) hidePath(path);
  for (const mount of mounts) bindPath(mount.path, mount.writable);

  // A mount point cannot be renamed, so these mounts keep a command from moving a restricted path out of its rule.
  // The workspace is then mounted over them, because a rename from one mount to another would fail.
  const ancestors = writable ? listAncestors(cwd, [...readOnlyPaths, ...hiddenPaths]) : [];
  checkMountCount(ancestors.length + readOnlyPaths.length + hiddenPaths.length);
  if (ancestors.length > 0) for (const path of [cwd, ...ancestors]) bindPath(path, false);
  bindPath(cwd, writable);
  for (const path of readOnlyPaths) bindPath(path, false);
  for (const path of hiddenPaths) hidePath(path);
  args.push("--remount-ro", "/", "--chdir", cwd);
  return { args, emptyDescriptorCount };
}

/** The directories between `root` and each of `paths`, parents first. */
function listAncestors(root: string, paths: readonly string[]): string[] {
  const ancestors = new Set<string>();
  for (const path of paths) {
    for (let parent = dirname(path); parent !== root && isWithin(root, parent); parent = dirname(parent)) {
      ancestors.add(parent);
    }
  }
  return [...ancestors].sort();
}

function checkMountCount(mountCount: number): void {
  if (mountCount <= MAX_WORKSPACE_MOUNTS) return;
  throw new ConfigurationError(
    `The protected and excluded paths need ${mountCount} mounts, which exceeds the maximum of ${MAX_WORKSPACE_MOUNTS}. In protect and denyPaths, name directories instead of single files.`,
  );
}
