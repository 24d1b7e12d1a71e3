import { getDefaultCapabilities } from "../capabilities.ts";
import type { Adapter, Harness } from "../harness.ts";

// `import()` of a cached module still costs time, and a batch calls `load` once for each item.
let adapterPromise: Promise<Adapter> | undefined;

export const native: Harness = {
  getCapabilities: getDefaultCapabilities,
  load() {
    adapterPromise ??= import("./adapter.ts");
    return adapterPromise;
  },
};
