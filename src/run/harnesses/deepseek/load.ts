import { createDeferred } from "../../../core/async.ts";
import { importVersionedPeers } from "../../../core/peer-versions.ts";
import type { Adapter } from "../harness.ts";

/** The plug-in API changes between release candidates, sometimes without an error, so the version is exact. */
const DSH_VERSION = "0.1.0-rc.8";

const PEERS = [
  { name: "@deepseek-ai/cordis", range: "4", minimumVersion: "4.0.4" },
  { name: "@deepseek-ai/dsh-agent", range: DSH_VERSION },
  { name: "@deepseek-ai/dsh-agent-loop", range: DSH_VERSION },
  { name: "@deepseek-ai/dsh-llm", range: DSH_VERSION },
  { name: "@deepseek-ai/dsh-session", range: DSH_VERSION },
  { name: "@deepseek-ai/dsh-system-prompt", range: DSH_VERSION },
  { name: "@deepseek-ai/dsh-tools", range: DSH_VERSION },
];

export function loadAdapter(): Promise<Adapter> {
  return importVersionedPeers("The deepseek harness", PEERS, () => {
    // The runtime targets Node 22, and `Promise.withResolvers` is the only API of that version that it needs.
    if (!("withResolvers" in Promise)) {
      Object.defineProperty(Promise, "withResolvers", { value: createDeferred, writable: true, configurable: true });
    }
    return import("./adapter.ts");
  });
}
