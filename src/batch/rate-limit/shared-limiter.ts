import { getErrorPolicy } from "../../core/error-policy.ts";
import { ConfigurationError, ProviderError } from "../../core/errors.ts";
import type { Env } from "../../core/options.ts";
import { FLEX_TIMEOUT_MS } from "../../providers/flex.ts";
import { resolveModel } from "../../run/backend.ts";
import { type AgentConfig, formatCandidate } from "../../run/candidate.ts";
import type { AnyRunOptions } from "../../run/options.ts";
import type { Probe, RequestLimiter, Throttle } from "../../run/request-limiter.ts";
import { Pacer, type RunHistory } from "./pacer.ts";
import { type SharedPrefix, SharedPrefixFinder } from "./shared-prefix.ts";

/** The longest time for which items wait for the request that writes their shared prefix to the prompt cache. */
const MAX_PREFIX_WAIT_MS = 60_000;

/** One candidate at one base URL with one API key. Items may have keys of their own, which have separate limits. */
type EndpointState = {
  name: string;
  pacer: Pacer;
  disabledError?: Error;
  /** An error of unknown scope has occurred since the last response. */
  hasUnexplainedError?: boolean;
  pendingProbe?: ReturnType<Probe>;
};

export type RunLimiter = RequestLimiter & {
  /** Counts `config` among the candidates that keep `isExhausted` false. */
  registerCandidate(config: AgentConfig): void;
};

/** The rate limits, outages and disabled candidates that all runs of a batch share. */
export class SharedLimiter {
  readonly #reachableOrigins = new Set<string>();
  readonly #prefixFinder = new SharedPrefixFinder();
  readonly #endpoints = new Map<string, EndpointState>();
  readonly #enabledEndpoints = new Set<EndpointState>();
  readonly #disabledEndpoints = new Set<EndpointState>();

  /** True when every registered candidate is disabled. */
  get isExhausted(): boolean {
    return this.#disabledEndpoints.size > 0 && this.#enabledEndpoints.size === 0;
  }

  /** The error message of each disabled candidate, by candidate name. */
  getDisabledErrors(): Record<string, string> {
    const entries = [...this.#disabledEndpoints].map(({ name, disabledError }) => [name, disabledError?.message]);
    return Object.fromEntries(entries);
  }

  resetDisabled(): void {
    for (const endpoint of this.#disabledEndpoints) endpoint.disabledError = undefined;
    this.#disabledEndpoints.clear();
  }

  /** `onWait` receives the error kind while the run is throttled, and no argument when its request is sent. */
  createRunLimiter(options: AnyRunOptions, onWait: (errorKind?: string) => void): RunLimiter {
    const env = options.llm ? undefined : (options.env ?? process.env);
    const bindings = new Map<string, { endpoint: EndpointState; history: RunHistory }>();
    const getBinding = (config: AgentConfig) => {
      const name = formatCandidate(config);
      const binding = bindings.get(name) ?? { endpoint: this.#getEndpoint(config, env), history: { failureCount: 0 } };
      bindings.set(name, binding);
      return binding;
    };
    const itemText = this.#prefixFinder.registerItem(options);
    const maxPrefixWaitMs = options.tier === "flex" ? FLEX_TIMEOUT_MS / 2 : MAX_PREFIX_WAIT_MS;
    /** Set from the start of a new run until its first request. */
    let pendingPrefix: SharedPrefix | undefined;
    return {
      reachableOrigins: this.#reachableOrigins,
      getSharedPrefixLength: () => {
        pendingPrefix = itemText && this.#prefixFinder.findPrefix(itemText);
        return pendingPrefix?.length;
      },
      acquireSlot: async (config, signal, onThrottled) => {
        const { endpoint, history } = getBinding(config);
        const prefix = pendingPrefix;
        pendingPrefix = undefined;
        const reportWrite = prefix && (await prefix.waitUntilWritten(endpoint, config.model, maxPrefixWaitMs, signal));
        const reportThrottle = (throttle: Throttle) => {
          onWait(throttle.error.kind);
          onThrottled(throttle);
        };
        const releaseSlot = await endpoint.pacer.acquireSlot(history, signal, reportThrottle).catch((error) => {
          reportWrite?.({ status: "abandoned" });
          throw error;
        });
        onWait();
        return (outcome) => {
          if (outcome.status === "answered") endpoint.hasUnexplainedError = false;
          releaseSlot(outcome);
          reportWrite?.(outcome);
        };
      },
      getDisabledReason: (config) => getBinding(config).endpoint.disabledError,
      reportFailure: async (config, error, probe) => {
        const { endpoint } = getBinding(config);
        if (endpoint.disabledError || !(await affectsAllRuns(endpoint, error, probe))) return;
        endpoint.disabledError ??= error;
        this.#disabledEndpoints.add(endpoint);
        this.#enabledEndpoints.delete(endpoint);
      },
      registerCandidate: (config) => {
        const { endpoint } = getBinding(config);
        if (!endpoint.disabledError) this.#enabledEndpoints.add(endpoint);
      },
    };
  }

  #getEndpoint(config: AgentConfig, env: Env | undefined): EndpointState {
    const name = formatCandidate(config);
    const key = JSON.stringify([name, env && resolveAccount(config, env)]);
    const endpoint = this.#endpoints.get(key) ?? { name, pacer: new Pacer() };
    this.#endpoints.set(key, endpoint);
    return endpoint;
  }
}

/**
 * An error of unknown scope may be caused by one item's content. No error count can decide that, because such items may
 * be adjacent, so the second one in a row sends a probe.
 */
async function affectsAllRuns(endpoint: EndpointState, error: Error, probe: Probe | undefined): Promise<boolean> {
  if (!(error instanceof ProviderError) || getErrorPolicy(error).scope !== "unknown") return true;
  const isRepeated = endpoint.hasUnexplainedError;
  endpoint.hasUnexplainedError = true;
  if (!isRepeated || !probe) return false;
  endpoint.pendingProbe ??= probe().finally(() => (endpoint.pendingProbe = undefined));
  // The probe belongs to one run. If that run is aborted, the others have no result, and the next error probes again.
  const result = await endpoint.pendingProbe.catch(() => undefined);
  return result instanceof ProviderError && getErrorPolicy(result).action === "switch";
}

function resolveAccount(config: AgentConfig, env: Env): unknown {
  try {
    const { baseUrl, apiKey } = resolveModel(config, env);
    return [baseUrl, apiKey];
  } catch (error) {
    // The run throws the same ConfigurationError, and reports it.
    if (error instanceof ConfigurationError) return undefined;
    throw error;
  }
}
