import type { Host } from "../agent/host.ts";
import type { CompletionResponse, ToolSchema } from "../core/completion.ts";
import { ConfigurationError, OptionError } from "../core/errors.ts";
import { Message } from "../core/messages.ts";
import type { Env } from "../core/options.ts";
import { CUSTOM_LLM_ORIGIN } from "../journal/run-state.ts";
import { formatModel, listModels, type ModelDescription } from "../providers/describe-model.ts";
import type { LLM } from "../providers/llm.ts";
import { type AgentConfig, resolveCandidate } from "./candidate.ts";
import { createMissingModelError, defaultedCandidates } from "./default-model.ts";
import type { AdapterOptions, HarnessSession, ResolvedModel } from "./harnesses/harness.ts";
import { harnesses } from "./harnesses/index.ts";
import { openSession } from "./harnesses/native/adapter.ts";
import { createSessionProvider } from "./harnesses/provider.ts";
import { resolveHarnessModel } from "./harnesses/resolve-model.ts";
import type { RequestLimiter } from "./request-limiter.ts";
import type { ResolvedRunOptions } from "./resolve-options.ts";

const IDLE_TIMEOUT_MS = 5 * 60_000;
const PROBE_MESSAGES = [Message.human("Reply with OK.")];
const PROBE_OUTPUT_TOKENS = 16;
const PROBE_TIMEOUT_MS = 60_000;

/** A candidate whose key has been found and whose SDK has been loaded. */
export type Backend = {
  config: AgentConfig;
  /** The origin of its endpoint's URL. */
  origin: string;
  models: ReturnType<typeof listModels>;
  openSession(host: Host, tools: readonly ToolSchema[], signal: AbortSignal): Promise<HarnessSession>;
  sendProbe(signal: AbortSignal | undefined): Promise<CompletionResponse>;
};

/** Throws `ConfigurationError` if the key is missing. */
export function resolveModel(config: AgentConfig, env: Env): ResolvedModel {
  const { vendor, id } = resolveCandidate(config);
  try {
    return resolveHarnessModel(config.harness, vendor, id, env);
  } catch (error) {
    const isKeyMissing = error instanceof ConfigurationError && error.option === "apiKey";
    throw isKeyMissing && defaultedCandidates.has(config) ? createMissingModelError(env, error) : error;
  }
}

/** Throws `ConfigurationError` if the candidate's key or SDK is missing. */
export async function prepareBackend(
  config: AgentConfig,
  options: ResolvedRunOptions,
  createLLM?: RequestLimiter["createLLM"],
): Promise<Backend> {
  const { env, system, context, reasoningEffort, temperature, maxOutputTokens, tier, cwd, registry, limits } = options;
  const harness = harnesses[config.harness];
  if (createLLM && config.harness !== "native") {
    throw new OptionError("tier", `"batch" needs the native harness, received ${config.harness}`);
  }
  const model = resolveModel(config, env);
  const adapter = await harness.load();
  const adapterOptions: Omit<AdapterOptions, "signal"> = {
    model,
    env,
    system,
    tools: registry.tools,
    cwd,
    context,
    reasoningEffort,
    temperature,
    maxOutputTokens,
    tier,
    requestTimeoutMs: limits.requestTimeoutMs,
    // A queued flex request may send nothing.
    idleTimeoutMs: Math.min(limits.requestTimeoutMs, tier === "flex" ? Infinity : IDLE_TIMEOUT_MS),
  };
  return {
    config,
    origin: new URL(model.baseUrl).origin,
    models: [{ model: model.id, vendor: model.vendor.name }],
    async openSession(host, tools, signal) {
      const sessionOptions = { ...adapterOptions, tools, signal };
      return createLLM
        ? openSession(createLLM(config, sessionOptions), sessionOptions, host)
        : adapter.open(sessionOptions, host);
    },
    async sendProbe(signal) {
      const requestTimeoutMs = Math.min(limits.requestTimeoutMs, tier === "flex" ? Infinity : PROBE_TIMEOUT_MS);
      const probeOptions = {
        ...adapterOptions,
        reasoningEffort: undefined,
        maxOutputTokens: PROBE_OUTPUT_TOKENS,
        requestTimeoutMs,
      };
      await using llm = createSessionProvider(probeOptions as AdapterOptions);
      return await llm.generate(PROBE_MESSAGES, { signal });
    },
  };
}

/** The parts of a backend that recovery needs, for the caller's own LLM. */
export function describeCustomLLM(llm: LLM): Pick<Backend, "config" | "origin" | "models" | "sendProbe"> {
  const models = listModels(llm);
  const { model = "custom" } = models[0];
  return {
    config: { harness: "native", model },
    origin: CUSTOM_LLM_ORIGIN + model,
    models,
    sendProbe: (signal) => llm.generate(PROBE_MESSAGES, { signal }),
  };
}

/** The caller's own LLM, on the native harness. It stays open afterwards. */
export function createCustomBackend(llm: LLM, { system, context }: ResolvedRunOptions): Backend {
  return {
    ...describeCustomLLM(llm),
    openSession: async (host, tools, signal) => openSession(llm, { system, tools, context, signal }, host),
  };
}

export function describeCandidateModel(config: AgentConfig): ModelDescription {
  const { vendor, id } = resolveCandidate(config);
  return { model: id, vendor: vendor.name };
}

/** Every model that the run may call, as `vendor/id` where the vendor is known. */
export function listConfiguredModels({ pool, llm }: ResolvedRunOptions): string[] {
  if (!pool) return listModels(llm).map(formatModel);
  return pool.candidates.map(describeCandidateModel).map(formatModel);
}
