import { getDefaultCapabilities } from "../capabilities.ts";
import type { Harness } from "../harness.ts";
import { resolveApiMode } from "./api-mode.ts";

export const openai: Harness = {
  wires: ["responses", "chat"],
  getCapabilities(vendor, env) {
    const { usesChaining } = resolveApiMode(vendor, env);
    // `context` cannot trim a conversation that the vendor stores.
    return { ...getDefaultCapabilities(), responseChaining: usesChaining, contextPolicy: !usesChaining };
  },
  load: async () => (await import("./load.ts")).loadAdapter(),
};
