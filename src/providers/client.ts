import pLimit, { type LimitFunction } from "p-limit";
import { addAbortListener, getMonotonicMs } from "../core/async.ts";
import type { CompletionResponse, Delta } from "../core/completion.ts";
import { ProviderError } from "../core/errors.ts";
import type { Message } from "../core/messages.ts";
import { Destination, type HttpRequest } from "../http/send.ts";
import { type Adjustments, AdjustmentTracker, mayBeAdjustable } from "./adjustments.ts";
import { Attempt } from "./attempt.ts";
import { CallController } from "./call-controller.ts";
import { formatModel } from "./describe-model.ts";
import { buildRequestUrl, type Endpoint, findSecretValues, needsAuthorization, readEnvHeaders } from "./endpoint.ts";
import { prependFailedRequest, type RequestFailure } from "./failed-requests.ts";
import { FLEX_TIMEOUT_MS, getCapacityDelayMs } from "./flex.ts";
import { serializeBody } from "./json-encoding.ts";
import type { CallOptions } from "./llm.ts";
import { getModelTraits, type ModelTraits } from "./model-traits.ts";
import { normalizeHeaders, type ProviderOptions } from "./options.ts";
import type { CacheHint } from "./prompt-cache/hint.ts";
import { type PreparedRequest, RequestEncoder } from "./request.ts";
import { getRetryDelayMs } from "./retry-delay.ts";
import { restorePropertyNames } from "./schema/property-aliases.ts";
import { mayBeTruncated } from "./truncation/precheck.ts";
import type { Decoder } from "./wires/decoder.ts";
import type { ModelSettings, RequestBody, Wire } from "./wires/wire.ts";

export type ClientOptions = Pick<
  ProviderOptions,
  "env" | "fetch" | "headers" | "extraBody" | "maxRetries" | "maxConcurrency" | "timeoutMs" | "idleTimeoutMs"
>;

export type SendOptions = CallOptions & {
  /** Receives the output as it arrives. The request is streamed if this is set. */
  onDelta?(delta: Delta): void;
  /** For a caller that needs backpressure, or cancellation without the cost of an `AbortSignal`. */
  callController?: CallController;
};

type RequestHeaders = Pick<HttpRequest, "headers" | "privateHeaders">;
type ModelRequest = HttpRequest & { stream: boolean };

const DEFAULT_MAX_RETRIES = 2;
const DEFAULT_TIMEOUTS = { timeoutMs: 15 * 60_000, idleTimeoutMs: 5 * 60_000 };
const FLEX_TIMEOUTS = { timeoutMs: FLEX_TIMEOUT_MS, idleTimeoutMs: FLEX_TIMEOUT_MS };
/** After this many continuations, the response is returned with the finish reason "length". */
const MAX_CONTINUATION_COUNT = 32;
const BASE_HEADERS = { "content-type": "application/json", "user-agent": "anyharness" };

/** Sends requests to one model. Every provider and every harness reaches its model through `send`. */
export class ModelClient {
  readonly #endpoint: Endpoint;
  readonly #wire: Wire;
  readonly #settings: ModelSettings;
  readonly #options: ClientOptions;
  readonly #customHeaders: Record<string, string>;
  readonly #encoder: RequestEncoder;
  readonly #limitConcurrency: LimitFunction | undefined;
  readonly #adjustmentTracker: AdjustmentTracker;
  readonly #modelTraits: ModelTraits;
  /** Keyed by whether the request is streamed, which changes the URL on some wires. */
  readonly #destinations = new Map<boolean, Destination>();
  readonly #activeCalls = new Set<CallController>();
  #lastHeaders: (RequestHeaders & { settings: ModelSettings }) | undefined;
  #closeReason: DOMException | undefined;

  /** An undefined `settings.maxOutputTokens` selects the vendor's default, which is lowered if the model rejects it. */
  constructor(endpoint: Endpoint, wire: Wire, settings: ModelSettings, options: ClientOptions = {}) {
    const { env = process.env, headers, extraBody, maxConcurrency } = options;
    this.#endpoint = endpoint;
    this.#settings = settings;
    this.#options = { ...options, env };
    this.#customHeaders = { ...readEnvHeaders(settings.vendor, endpoint.baseUrl, env), ...normalizeHeaders(headers) };
    this.#wire = endpoint.adaptWire?.(wire, this.#customHeaders) ?? wire;
    this.#encoder = new RequestEncoder(this.#wire, settings, extraBody);
    this.#modelTraits = getModelTraits(endpoint.baseUrl, settings, extraBody);
    this.#adjustmentTracker = new AdjustmentTracker({
      endpoint,
      wire,
      settings,
      options,
      headers: this.#customHeaders,
    });
    this.#limitConcurrency = maxConcurrency === undefined ? undefined : pLimit(maxConcurrency);
  }

  /** Makes one model call, with its retries and continuations. `messages` are encoded before this returns. */
  async send(messages: readonly Message[], options: SendOptions = {}): Promise<CompletionResponse> {
    const { signal, callController = new CallController() } = options;
    if (signal?.aborted) throw signal.reason;
    if (this.#closeReason) throw this.#closeReason;
    const request = this.#encoder.prepareRequest(messages, options);

    const unregisterCall = this.#registerCall(callController, signal);
    try {
      if (!this.#limitConcurrency) return await this.#runAttempts(request, callController, options);
      return await callController.waitFor(
        this.#limitConcurrency(() => this.#runAttempts(request, callController, options)),
      );
    } finally {
      unregisterCall();
    }
  }

  /** Rejects the active calls and all later ones, and closes the connections that no other client shares. */
  close(): void {
    this.#closeReason ??= new DOMException("The provider was closed.", "AbortError");
    for (const callController of this.#activeCalls) callController.cancel(this.#closeReason);
    for (const destination of this.#destinations.values()) destination.close();
  }

  async #runAttempts(
    request: PreparedRequest,
    callController: CallController,
    { onDelta, cache }: SendOptions,
  ): Promise<CompletionResponse> {
    const { vendor, model } = this.#settings;
    const { usedCallIds } = request;
    const initialAdjustments = this.#adjustmentTracker.getAdjustments(request);
    let adjustments = initialAdjustments;
    let previousSegment: Decoder | undefined;
    let continuationCount = 0;
    let failureCount = 0;
    const retriedErrors: RequestFailure[] = [];

    while (true) {
      callController.throwIfCancelled();
      const traits = this.#modelTraits;
      const decoder = this.#wire.createDecoder({
        vendor: vendor.name,
        model,
        usedCallIds,
        onDelta,
        previousSegment,
        traits,
      });
      const httpRequest = this.#buildHttpRequest(request, adjustments, onDelta !== undefined, previousSegment);

      let attempt: Attempt | undefined;
      const sentAtMs = getMonotonicMs();
      let response: CompletionResponse;
      try {
        const authorizedRequest = needsAuthorization(this.#endpoint)
          ? await this.#authorizeRequest(httpRequest, callController)
          : httpRequest;
        attempt = this.#createAttempt(authorizedRequest, decoder);
        callController.attachAttempt(attempt);
        response = await attempt.send();
      } catch (error) {
        // A second attempt would repeat the deltas that the caller has already received.
        if (!(error instanceof ProviderError) || decoder.hasEmittedDelta) throw error;
        const newAdjustments =
          attempt &&
          mayBeAdjustable(error) &&
          (await this.#findAdjustments(request, adjustments, error, attempt.errorBody));
        if (newAdjustments) {
          adjustments = newAdjustments;
          continue;
        }
        const delayMs = this.#getRetryDelayMs(error, ++failureCount);
        if (delayMs === undefined) throw error;
        // The `usage` of a continuation's error includes the earlier segments, which the response reports.
        retriedErrors.push(previousSegment ? { ...error, usage: undefined } : error);
        await callController.sleep(delayMs);
        continue;
      }

      this.#adjustmentTracker.recordSuccess(request, adjustments === initialAdjustments ? undefined : adjustments);
      const { usage } = response;
      if (usage && !previousSegment && mayBeTruncated(usage, vendor, traits)) {
        const { checkPromptTruncation } = await import("./truncation/check.ts");
        checkPromptTruncation(httpRequest.body, usage, vendor, traits);
      }
      if (!decoder.needsContinuation || ++continuationCount > MAX_CONTINUATION_COUNT) {
        restoreArgumentNames(response, request);
        if (cache?.onCached) this.#reportCacheEntry(cache, request, adjustments, response, sentAtMs);
        for (const error of retriedErrors.reverse())
          response = prependFailedRequest(response, formatModel({ vendor: vendor.name, model }), error);
        return response;
      }
      previousSegment = decoder;
      failureCount = 0;
    }
  }

  /** Returns undefined if `error` must not be retried. Unless `maxRetries` is set, the flex tier waits for capacity. */
  #getRetryDelayMs(error: ProviderError, failureCount: number): number | undefined {
    const { maxRetries } = this.#options;
    const waitsForCapacity = this.#settings.tier === "flex" && maxRetries === undefined;
    const capacityDelayMs = waitsForCapacity ? getCapacityDelayMs(error, failureCount) : undefined;
    const hasRetriesLeft = failureCount <= (maxRetries ?? DEFAULT_MAX_RETRIES);
    return capacityDelayMs ?? (hasRetriesLeft ? getRetryDelayMs(error, failureCount) : undefined);
  }

  #reportCacheEntry(
    hint: CacheHint,
    request: PreparedRequest,
    adjustments: Adjustments,
    { usage }: CompletionResponse,
    writtenAtMs: number,
  ): void {
    const { cacheRenewal } = this.#wire;
    const isCached = request.breakpoints.conversation && usage && usage.cachedTokens + usage.cacheWriteTokens > 0;
    if (!cacheRenewal || !isCached) return;
    const renew = (signal: AbortSignal) => this.#sendRenewal(request, adjustments, cacheRenewal.fields, signal);
    hint.onCached?.({ ttlMs: cacheRenewal.ttlMs, writtenAtMs, renew });
  }

  /** Repeats `request` once, with the `fields` that suppress its output. */
  async #sendRenewal(
    request: PreparedRequest,
    adjustments: Adjustments,
    fields: RequestBody,
    signal: AbortSignal,
  ): Promise<CompletionResponse> {
    signal.throwIfAborted();
    if (this.#closeReason) throw this.#closeReason;
    const { vendor, model } = this.#settings;
    const body = serializeBody({ ...this.#encoder.buildBody(request, adjustments, false), ...fields });
    const httpRequest = { ...this.#buildHttpRequest(request, adjustments, false), stream: false, body };
    const callController = new CallController();
    const unregisterCall = this.#registerCall(callController, signal);
    try {
      const authorizedRequest = needsAuthorization(this.#endpoint)
        ? await this.#authorizeRequest(httpRequest, callController)
        : httpRequest;
      const attempt = this.#createAttempt(authorizedRequest, this.#wire.createDecoder({ vendor: vendor.name, model }));
      callController.attachAttempt(attempt);
      return await attempt.send();
    } finally {
      unregisterCall();
    }
  }

  /** Makes `signal` and `close()` cancel the call, until the returned function is called. */
  #registerCall(callController: CallController, signal: AbortSignal | undefined): () => void {
    const removeAbortListener = signal && addAbortListener(signal, () => callController.cancel(signal.reason));
    this.#activeCalls.add(callController);
    return () => {
      this.#activeCalls.delete(callController);
      callController.detachAttempt();
      removeAbortListener?.();
    };
  }

  /** Returns the first adjustments that may avoid `error` and that change the request. */
  async #findAdjustments(
    request: PreparedRequest,
    currentAdjustments: Adjustments,
    error: ProviderError,
    errorBody: string | undefined,
  ): Promise<Adjustments | undefined> {
    const { proposeAdjustments } = await import("./propose-adjustments.ts");
    const wire = this.#wire;
    const wereToolsAccepted = this.#adjustmentTracker.wereToolsAccepted(request);
    const rejection = { error, errorBody, wire, settings: this.#settings, tools: request.tools, wereToolsAccepted };
    const formatRequest = (adjustments: Adjustments) => {
      const { body, headers } = this.#buildHttpRequest(request, adjustments, true);
      return JSON.stringify(headers) + body.join("");
    };
    return proposeAdjustments(currentAdjustments, rejection).find(
      (proposal) => formatRequest(proposal) !== formatRequest(currentAdjustments),
    );
  }

  #buildHttpRequest(
    request: PreparedRequest,
    adjustments: Adjustments,
    hasDeltaListener: boolean,
    previousSegment?: Decoder,
  ): ModelRequest {
    const settings = this.#encoder.resolveSettings(adjustments);
    const { extraBody } = this.#options;
    const isStreamOverridden = extraBody !== undefined && "stream" in extraBody;
    const stream = hasDeltaListener || (!isStreamOverridden && this.#wire.requiresStreaming?.(settings) === true);
    const body = this.#encoder.buildBody(request, adjustments, stream);
    const { headers, privateHeaders } = this.#getHeaders(settings);
    return {
      stream,
      body: serializeBody(previousSegment ? previousSegment.buildContinuationBody(body) : body),
      headers,
      privateHeaders,
    };
  }

  #getHeaders(settings: ModelSettings): RequestHeaders {
    if (this.#lastHeaders?.settings !== settings) {
      const { publicHeaders, secretHeaders } = this.#wire.buildHeaders(this.#endpoint, settings, this.#customHeaders);
      this.#lastHeaders = {
        settings,
        headers: { ...BASE_HEADERS, ...publicHeaders },
        privateHeaders: { ...secretHeaders, ...this.#customHeaders, ...publicHeaders },
      };
    }
    return this.#lastHeaders;
  }

  async #authorizeRequest(request: ModelRequest, callController: CallController): Promise<ModelRequest> {
    const { authorizeRequest } = await import("./authorize.ts");
    callController.throwIfCancelled();
    return authorizeRequest(request, {
      endpoint: this.#endpoint,
      url: this.#getDestination(request.stream).target.url,
      vendor: this.#settings.vendor.name,
      timeoutMs: this.#options.timeoutMs ?? DEFAULT_TIMEOUTS.timeoutMs,
      callController,
      buildKeyHeaders: (apiKey) =>
        this.#wire.buildHeaders({ apiKey }, this.#settings, this.#customHeaders).secretHeaders,
    });
  }

  #createAttempt(request: ModelRequest, decoder: Decoder): Attempt {
    const defaultTimeouts = this.#settings.tier === "flex" ? FLEX_TIMEOUTS : DEFAULT_TIMEOUTS;
    const { timeoutMs = defaultTimeouts.timeoutMs, idleTimeoutMs = defaultTimeouts.idleTimeoutMs } = this.#options;
    const destination = this.#getDestination(request.stream);
    return new Attempt({
      destination,
      request,
      timeouts: { timeoutMs, idleTimeoutMs: request.stream ? idleTimeoutMs : Infinity },
      decoder,
      vendor: this.#settings.vendor,
      getSecrets: () =>
        findSecretValues([...Object.entries(request.privateHeaders), ...destination.target.url.searchParams]),
    });
  }

  #getDestination(stream: boolean): Destination {
    let destination = this.#destinations.get(stream);
    if (!destination) {
      const { env = process.env, fetch } = this.#options;
      const url = buildRequestUrl(this.#endpoint.baseUrl, this.#wire.getPath(this.#settings.model, stream));
      destination = new Destination({ url, env, fetch });
      this.#destinations.set(stream, destination);
    }
    return destination;
  }
}

/** Reverses the property aliases in the lowered schemas. */
function restoreArgumentNames({ toolCalls }: CompletionResponse, { tools }: PreparedRequest): void {
  for (const call of toolCalls) {
    const tool = tools.find(({ name }) => name === call.name);
    if (tool) call.arguments = restorePropertyNames(call.arguments, tool.inputSchema);
  }
}
