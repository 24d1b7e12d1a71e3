// A request contains choices that the caller did not make: a default output limit, optional parameters, and the
// lowered form of each tool schema. When the vendor rejects one, the request is adjusted and sent again.
import type { ProviderError } from "../core/errors.ts";
import type { Endpoint } from "./endpoint.ts";
import type { ProviderOptions } from "./options.ts";
import type { PreparedRequest } from "./request.ts";
import type { ModelSettings, OptionalParameter, Wire } from "./wires/wire.ts";

export type Adjustments = {
  readonly omittedParameters: readonly OptionalParameter[];
  /** Replaces the vendor's default output limit. */
  readonly modelOutputLimit?: number;
  /** The part of the context window that this request's prompt leaves. Applies to this request only. */
  readonly remainingContextTokens?: number;
  readonly usesConservativeSchemas?: boolean;
};

export const NO_ADJUSTMENTS: Adjustments = { omittedParameters: [] };

export const SCHEMA_ERROR_PATTERN = /schema|grammar|function_?declarations|(tools?|function)\S*\.parameters/i;

/** False for an error that no adjustment can avoid. */
export function mayBeAdjustable({ kind, message, outputBegan }: ProviderError): boolean {
  if (outputBegan) return false;
  return kind === "server"
    ? SCHEMA_ERROR_PATTERN.test(message)
    : kind === "invalid_request" || kind === "context_length";
}

/** Everything that determines whether a vendor accepts a parameter. */
type AdjustmentScope = {
  endpoint: Endpoint;
  wire: Wire;
  settings: ModelSettings;
  headers: Record<string, string>;
  options: Pick<ProviderOptions, "extraBody" | "fetch">;
};

const MAX_SHARED_SCOPE_COUNT = 1000;
/** Each run of a batch has its own client, and would otherwise repeat the rejected request. */
const sharedAdjustments = new Map<string, Adjustments>();

function computeScopeKey({ endpoint, wire, settings, headers, options }: AdjustmentScope): string {
  const { vendor, ...modelSettings } = settings;
  // Other headers may differ for each session, like Claude Code's session id.
  const credentials = [endpoint.apiKey, headers.authorization, headers["x-api-key"]];
  const parameters = wire.optionalParameters.map(({ pattern }) => pattern.source);
  const request = [wire.name, parameters, vendor.defaultOutputTokens, modelSettings, options.extraBody];
  return JSON.stringify([vendor.name, endpoint.baseUrl, credentials, request]);
}

/**
 * Keeps the adjustments of successful requests for later ones. An adjustment that did not help is not kept. Output limits
 * and omitted parameters are shared by the clients in the process that have the same scope.
 */
export class AdjustmentTracker {
  readonly #scope: AdjustmentScope;
  /** A custom `fetch` decides where a request goes, so its client shares nothing. */
  readonly #adjustmentsByScope: Map<string, Adjustments>;
  #scopeKey: string | undefined;
  #acceptedToolsKey: string | undefined;
  #conservativeToolsKey: string | undefined;

  constructor(scope: AdjustmentScope) {
    this.#scope = scope;
    this.#adjustmentsByScope = scope.options.fetch ? new Map() : sharedAdjustments;
  }

  getAdjustments({ toolsKey }: PreparedRequest): Adjustments {
    const storedAdjustments =
      this.#adjustmentsByScope.size > 0 ? this.#adjustmentsByScope.get(this.#getScopeKey()) : undefined;
    const adjustments = storedAdjustments ?? NO_ADJUSTMENTS;
    const usesConservativeSchemas = toolsKey !== undefined && toolsKey === this.#conservativeToolsKey;
    return usesConservativeSchemas ? { ...adjustments, usesConservativeSchemas } : adjustments;
  }

  wereToolsAccepted({ toolsKey }: PreparedRequest): boolean {
    return toolsKey === this.#acceptedToolsKey;
  }

  /** `newAdjustments` is undefined if the request succeeded with the result of `getAdjustments`. */
  recordSuccess({ toolsKey }: PreparedRequest, newAdjustments: Adjustments | undefined): void {
    this.#acceptedToolsKey = toolsKey ?? this.#acceptedToolsKey;
    if (!newAdjustments) return;
    const { omittedParameters, modelOutputLimit, usesConservativeSchemas } = newAdjustments;
    if (usesConservativeSchemas) this.#conservativeToolsKey = toolsKey;
    if (this.#adjustmentsByScope.size >= MAX_SHARED_SCOPE_COUNT) this.#adjustmentsByScope.clear();
    this.#adjustmentsByScope.set(this.#getScopeKey(), { omittedParameters, modelOutputLimit });
  }

  #getScopeKey(): string {
    this.#scopeKey ??= computeScopeKey(this.#scope);
    return this.#scopeKey;
  }
}
