import type { CompletionResponse, StreamEvent } from "../core/completion.ts";
import { ConfigurationError } from "../core/errors.ts";
import type { Message } from "../core/messages.ts";
import { ModelClient } from "./client.ts";
import { findSecretValues, resolveEndpoint } from "./endpoint.ts";
import { EventQueue } from "./event-queue.ts";
import { checkTier } from "./flex.ts";
import { BaseLLM, type CallOptions, getTextDelta, type LLM } from "./llm.ts";
import { checkCallOptions, checkOptions, normalizeHeaders, type ProviderOptions } from "./options.ts";
import type { Vendor, WireName } from "./vendors.ts";
import { wires } from "./wires/index.ts";

/** A model behind one of the four wires. The key is stored in private fields only, so inspection never prints it. */
export class Provider extends BaseLLM {
  readonly vendor: string;
  readonly model: string;
  readonly #client: ModelClient;

  constructor(vendor: Vendor, model: string, options: ProviderOptions = {}) {
    super();
    checkOptions(model, options);
    const { temperature, maxOutputTokens, reasoningEffort, cachePrompt, cacheTtl, tier } = options;
    const settings = { vendor, model, temperature, maxOutputTokens, reasoningEffort, cachePrompt, cacheTtl, tier };
    checkTier(tier, vendor);

    const hasCredentialHeader = findSecretValues(Object.entries(normalizeHeaders(options.headers))).length > 0;
    const endpoint = resolveEndpoint(hasCredentialHeader ? { ...vendor, keyOptional: true } : vendor, options);
    const wire = wires[selectWire(vendor, endpoint.baseUrl, options.api)];

    this.vendor = vendor.name;
    this.model = model;
    this.#client = new ModelClient(endpoint, wire, settings, options);
  }

  /** @internal The client of `llm`, unless a wrapper or an override could change the messages that it receives. */
  static findClient(llm: LLM): ModelClient | undefined {
    const { generate, streamEvents } = Provider.prototype;
    return #client in llm && llm.generate === generate && llm.streamEvents === streamEvents ? llm.#client : undefined;
  }

  generate(messages: readonly Message[], options: CallOptions = {}): Promise<CompletionResponse> {
    try {
      checkCallOptions(options);
    } catch (error) {
      return Promise.reject(error);
    }
    return this.#client.send(messages, options);
  }

  override stream(messages: readonly Message[], options: CallOptions = {}): AsyncIterable<string> {
    return this.#createStream(messages, options, getTextDelta);
  }

  override streamEvents(messages: readonly Message[], options: CallOptions = {}): AsyncIterable<StreamEvent> {
    return this.#createStream(messages, options, (event) => event);
  }

  /** Rejects the active calls and all later ones, and closes the connections that no other provider shares. */
  override async close(): Promise<void> {
    this.#client.close();
  }

  #createStream<T>(
    messages: readonly Message[],
    options: CallOptions,
    selectValue: (event: StreamEvent) => T | undefined,
  ): AsyncIterable<T> {
    return new EventQueue(selectValue, options?.signal, (onDelta, callController) => {
      checkCallOptions(options);
      return this.#client.send(messages, { ...options, onDelta, callController });
    });
  }
}

/** A gateway that replaces OpenAI is far more likely to implement Chat Completions than Responses. */
function selectWire(vendor: Vendor, baseUrl: string, api: ProviderOptions["api"]): WireName {
  const [defaultWire = "chat"] = vendor.wires;
  if (api && !vendor.wires.includes("chat")) {
    throw new ConfigurationError(
      `The api option is not supported on ${vendor.name}, which has one API, received "${api}"`,
    );
  }
  if (api || defaultWire !== "responses" || vendor.resolveEndpoint) return api ?? defaultWire;
  // The suffix test includes regional hosts such as eu.api.openai.com.
  const isVendorHost = `.${new URL(baseUrl).host}`.endsWith(`.${new URL(vendor.baseUrl).host}`);
  return isVendorHost ? defaultWire : "chat";
}
