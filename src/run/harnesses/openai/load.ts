import { importVersionedPeers } from "../../../core/peer-versions.ts";
import type { Adapter } from "../harness.ts";
import { importWithoutGlobalEffects } from "./global-effects.ts";

const PEERS = [
  { name: "@openai/agents", range: "0.20" },
  { name: "zod", range: "4" },
];

export function loadAdapter(): Promise<Adapter> {
  return importVersionedPeers("The openai harness", PEERS, () =>
    importWithoutGlobalEffects(() => import("./adapter.ts")),
  );
}
