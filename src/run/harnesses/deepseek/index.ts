import { getDefaultCapabilities } from "../capabilities.ts";
import type { Harness } from "../harness.ts";

export const deepseek: Harness = {
  wires: ["chat"],
  getCapabilities: getDefaultCapabilities,
  load: async () => (await import("./load.ts")).loadAdapter(),
};
