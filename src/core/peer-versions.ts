import { ConfigurationError } from "./errors.ts";
import { formatInstallCommand, importPeer } from "./peers.ts";

/** The supported versions of an optional peer. package.json allows all, so that no peer range blocks `npm install`. */
export type PeerPackage = {
  name: string;
  /** A whole version or its leading components, such as "0.3". */
  range: string;
  minimumVersion?: string;
};

/** A batch loads its harness once for each item, but the manifests are read once. */
const verifiedPeers = new Set<PeerPackage>();

export function toInstallSpecifiers(peers: readonly PeerPackage[]): string[] {
  return peers.map(({ name, range }) => `${name}@${range}`);
}

/** `importPeer`, after checking the installed versions: the code of an unsupported version may not even load. */
export async function importVersionedPeers<T>(
  feature: string,
  peers: readonly PeerPackage[],
  load: () => Promise<T>,
): Promise<T> {
  const specifiers = toInstallSpecifiers(peers);
  for (const peer of peers.filter((candidate) => !verifiedPeers.has(candidate))) {
    const version = readInstalledVersion(peer.name);
    if (version === undefined) continue;
    if (!isSupportedVersion(version, peer)) {
      const expected = peer.minimumVersion ? `${peer.range}.x, at least ${peer.minimumVersion}` : peer.range;
      throw new ConfigurationError(
        `${feature} needs ${peer.name} ${expected}, but ${version} is installed. Run: ${formatInstallCommand(specifiers)}`,
      );
    }
    verifiedPeers.add(peer);
  }
  return importPeer(feature, specifiers, load);
}

/** Undefined when the package is in no `node_modules` directory: it is missing, or bundled into the application. */
export function readInstalledVersion(packageName: string): string | undefined {
  const { existsSync, readFileSync } = process.getBuiltinModule("node:fs");
  const { createRequire } = process.getBuiltinModule("node:module");
  // A CommonJS bundle has no `import.meta`.
  const modulePath = import.meta.url ?? __filename;
  // `require.resolve` cannot find a package.json that the package's `exports` omit.
  const directories = createRequire(modulePath).resolve.paths(packageName) ?? [];
  const manifestPath = directories.map((directory) => `${directory}/${packageName}/package.json`).find(existsSync);
  return manifestPath && JSON.parse(readFileSync(manifestPath, "utf8")).version;
}

function isSupportedVersion(version: string, { range, minimumVersion = version }: PeerPackage): boolean {
  const isInRange = version === range || version.startsWith(`${range}.`);
  return isInRange && version.localeCompare(minimumVersion, "en", { numeric: true }) >= 0;
}
