import { ConfigurationError } from "../core/errors.ts";
import { checkChoice, type Env, formatValue, readEnvVariable } from "../core/options.ts";
import { isTextOnly } from "../providers/vendors.ts";
import { type AgentConfig, resolveCandidate } from "./candidate.ts";
import { DEFAULT_MODEL, defaultedCandidates } from "./default-model.ts";
import type { Capabilities } from "./harnesses/harness.ts";
import { HARNESS_NAMES, type HarnessName, harnesses } from "./harnesses/index.ts";
import { ModelPool, parseModelPool } from "./pool.ts";

/** These options take precedence over environment variables, and those over the defaults. */
export type BackendOptions = {
  harness?: HarnessName;
  /** `vendor/id`, as for `createLLM`. */
  model?: string;
  pool?: ModelPool;
  /** Read in place of `process.env`. */
  env?: Env;
};

/** The pool that a run would use. Without `pool` or `AGENT_MODEL_POOL` it has one candidate. */
export function resolveModelPool({ harness, model, pool, env = process.env }: BackendOptions = {}): ModelPool {
  const namesCandidate = harness !== undefined || model !== undefined;
  if (pool !== undefined) {
    if (namesCandidate)
      throw new ConfigurationError("Give either pool, or harness and model: a pool names both for each candidate");
    if (pool instanceof ModelPool) return pool;
    throw new ConfigurationError(
      `pool must be a ModelPool, received ${formatValue(pool)}. Use new ModelPool(parseModelPool("native:openai/gpt-6-luna"))`,
    );
  }
  const spec = readEnvVariable(env, "AGENT_MODEL_POOL");
  if (spec && !namesCandidate) return new ModelPool(parseModelPool(spec));

  const requestedModel = model ?? readEnvVariable(env, "MODEL");
  const harnessName =
    harness ??
    readEnvVariable(env, "HARNESS")?.toLowerCase() ??
    (String(requestedModel).includes("/") ? "native" : "openai");
  checkChoice(harness === undefined ? "HARNESS" : "harness", harnessName, HARNESS_NAMES);
  const namedModel = requestedModel ?? harnesses[harnessName].defaultModel;
  const config = { harness: harnessName, model: namedModel ?? DEFAULT_MODEL };
  // An invalid value is reported under the name of its source.
  if (model === undefined && requestedModel !== undefined) resolveCandidate(config, "MODEL");
  const singlePool = new ModelPool([config]);
  if (namedModel === undefined) defaultedCandidates.add(singlePool.current);
  return singlePool;
}

/** The harness and model that a run would start on. */
export function resolveAgentConfig(options?: BackendOptions): AgentConfig {
  return { ...resolveModelPool(options).current };
}

/** Returns the capabilities of the harness and model that `options` select. Loads no SDK. */
export function backendCapabilities(options: BackendOptions = {}): Capabilities {
  const config = resolveAgentConfig(options);
  const { vendor, id } = resolveCandidate(config);
  const capabilities = harnesses[config.harness].getCapabilities(vendor, options.env ?? process.env);
  return isTextOnly(vendor, id) ? { ...capabilities, imageToolResults: false } : capabilities;
}
