import type { Env } from "../../core/options.ts";
import { resolveEndpoint } from "../../providers/endpoint.ts";
import type { Vendor } from "../../providers/vendors.ts";
import { resolveClaudeModel } from "./claude/auth.ts";
import type { ResolvedModel } from "./harness.ts";
import type { HarnessName } from "./index.ts";

/** Finds the URL and key of a model in the vendor table. Claude Code has authentication methods of its own. */
export function resolveHarnessModel(harnessName: HarnessName, vendor: Vendor, id: string, env: Env): ResolvedModel {
  if (harnessName === "claude") return resolveClaudeModel(vendor, id, env);
  return { ...resolveEndpoint(vendor, { env }), vendor, id };
}
