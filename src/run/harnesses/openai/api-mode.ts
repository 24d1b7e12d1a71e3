import { type Env, readEnvChoice } from "../../../core/options.ts";
import type { Vendor } from "../../../providers/vendors.ts";
import { readApiVariable } from "../api-variable.ts";

type ApiMode = { wireName: "responses" | "chat"; usesChaining: boolean };

/** Selects the API for `vendor`. Chaining makes the vendor store the conversation, so it is opt-in. */
export function resolveApiMode(vendor: Vendor, env: Env): ApiMode {
  const wireName = readApiVariable(env) ?? (vendor.wires.includes("responses") ? "responses" : "chat");
  const serverState = readEnvChoice(env, "OPENAI_AGENTS_SERVER_STATE", ["0", "1", "false", "true"]);
  return { wireName, usesChaining: wireName === "responses" && (serverState === "1" || serverState === "true") };
}
