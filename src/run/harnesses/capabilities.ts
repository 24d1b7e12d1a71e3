import { BUILTINS } from "../../tools/builtin/builtin-tools.ts";
import type { Capabilities } from "./harness.ts";

/** The capabilities that the host and `SessionClient` provide on any runtime. */
export function getDefaultCapabilities(): Capabilities {
  return {
    builtins: [...BUILTINS],
    imageToolResults: true,
    responseChaining: false,
    transcriptResume: true,
    contextPolicy: true,
    reportsCost: false,
  };
}
