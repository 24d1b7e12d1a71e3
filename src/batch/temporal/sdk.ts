import { importVersionedPeers } from "../../core/peer-versions.ts";

const PEERS = ["activity", "client", "worker", "workflow"].map((name) => ({
  name: `@temporalio/${name}`,
  range: "1",
  minimumVersion: "1.28.0",
}));

export const importTemporal = <T>(load: () => Promise<T>) => importVersionedPeers("Temporal", PEERS, load);
