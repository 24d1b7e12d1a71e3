import { createRequire } from "node:module";
import { ConfigurationError } from "../../../core/errors.ts";
import { importVersionedPeers, toInstallSpecifiers } from "../../../core/peer-versions.ts";
import { formatInstallCommand } from "../../../core/peers.ts";
import type { Adapter } from "../harness.ts";

export const SDK_NAME = "@anthropic-ai/claude-agent-sdk";

// npm installs the SDK's own peers, but other package managers may not.
const PEERS = [
  { name: SDK_NAME, range: "0.3", minimumVersion: "0.3.358" },
  { name: "@modelcontextprotocol/sdk", range: "1", minimumVersion: "1.29.0" },
  { name: "zod", range: "4" },
];

export async function loadAdapter(): Promise<Adapter> {
  const adapter = await importVersionedPeers("The claude harness", PEERS, () => import("./adapter.ts"));
  assertBinaryInstalled();
  return adapter;
}

/** The Claude Code binary is an optional dependency of the SDK, which an install may have omitted. */
function assertBinaryInstalled(): void {
  const requireFromSdk = createRequire(createRequire(import.meta.url).resolve(SDK_NAME));
  const binaryPackage = `${SDK_NAME}-${process.platform}-${process.arch}`;
  const resolveManifestPath = (packageName: string) => {
    try {
      return requireFromSdk.resolve(`${packageName}/package.json`);
    } catch {
      return false;
    }
  };
  if ([binaryPackage, `${binaryPackage}-musl`].some(resolveManifestPath)) return;
  const command = formatInstallCommand(["--include=optional", ...toInstallSpecifiers(PEERS)]);
  throw new ConfigurationError(`The claude harness needs the Claude Code binary, ${binaryPackage}. Run: ${command}`);
}
