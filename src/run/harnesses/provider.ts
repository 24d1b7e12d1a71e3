import { createLLM } from "../../providers/create-llm.ts";
import type { LLM } from "../../providers/llm.ts";
import type { ProviderOptions } from "../../providers/options.ts";
import { readApiVariable } from "./api-variable.ts";
import type { AdapterOptions } from "./harness.ts";

/** The provider of a native session. `maxRetries` is 0, since the host retries requests. */
export function createSessionProvider(options: AdapterOptions, overrides?: ProviderOptions): LLM {
  const { model, env, reasoningEffort, maxOutputTokens, temperature, requestTimeoutMs, idleTimeoutMs } = options;
  return createLLM(`${model.vendor.name}/${model.id}`, {
    env,
    api: model.vendor.wires.includes("responses") ? readApiVariable(env) : undefined,
    reasoningEffort,
    maxOutputTokens,
    temperature,
    timeoutMs: requestTimeoutMs,
    idleTimeoutMs,
    maxRetries: 0,
    tier: options.tier,
    ...overrides,
  });
}
