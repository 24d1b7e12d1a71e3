import { getDefaultCapabilities } from "../capabilities.ts";
import type { Harness } from "../harness.ts";

export const claude: Harness = {
  defaultModel: "claude-sonnet-5",
  defaultVendor: "anthropic",
  wires: ["anthropic"],
  reasoningEfforts: ["none", "minimal", "low", "medium", "high", "xhigh", "max"],
  getCapabilities: () => ({ ...getDefaultCapabilities(), reportsCost: true }),
  load: async () => (await import("./load.ts")).loadAdapter(),
};
