import { type CompletionResponse, isCompleteResponse, type StreamEvent } from "../../core/completion.ts";
import { ProviderError } from "../../core/errors.ts";
import type { Message } from "../../core/messages.ts";
import { checkKeys, checkNumber } from "../../core/options.ts";
import { type CallOptions, type LLM, toStreamEvents } from "../llm.ts";
import { computeCacheKey, ResponseCache } from "./response-cache.ts";
import { SharedRequest } from "./shared-request.ts";
import { isEmptyResponse, Wrapper } from "./wrapper.ts";

export type CachingOptions = {
  /** Maximum number of cached responses. Default 256. */
  maxSize?: number;
  /** Time to live of a cached response. By default it does not expire. */
  ttlMs?: number;
};

/**
 * Serves a repeated request from memory, and merges identical concurrent requests. A hit keeps the ids of its tool
 * calls: they are part of the next turn's key, so a repeated agent run hits on every turn.
 */
export class Caching<Inner extends LLM = LLM> extends Wrapper<Inner> {
  hits = 0;
  misses = 0;
  readonly #cache: ResponseCache;
  readonly #pendingRequests = new Map<string, SharedRequest>();

  constructor(llm: Inner, options: CachingOptions = {}) {
    super("Caching", llm);
    checkKeys("Caching", options, ["maxSize", "ttlMs"]);
    const { maxSize = 256, ttlMs = Infinity } = options;
    checkNumber("maxSize", maxSize, { min: 1, integer: true });
    checkNumber("ttlMs", ttlMs, { min: 1 });
    this.#cache = new ResponseCache(maxSize, ttlMs);
  }

  async generate(messages: readonly Message[], options?: CallOptions): Promise<CompletionResponse> {
    const entry = this.#resolveEntry(messages, options, (signal) =>
      generateAsStream(this.inner, messages, { ...options, signal }),
    );
    if (!(entry instanceof SharedRequest)) return entry;
    for await (const event of entry.subscribe(options?.signal)) if (event.type === "completed") return event.response;
    throw new ProviderError('The stream of the wrapped LLM ended without a "completed" event', { kind: "protocol" });
  }

  override async *streamEvents(messages: readonly Message[], options?: CallOptions): AsyncIterable<StreamEvent> {
    const entry = this.#resolveEntry(messages, options, (signal) =>
      this.inner.streamEvents(messages, { ...options, signal }),
    );
    if (entry instanceof SharedRequest) return yield* entry.subscribe(options?.signal);
    for (const event of toStreamEvents(entry)) {
      options?.signal?.throwIfAborted();
      yield event;
    }
  }

  /** Removes every response. Requests in flight are neither cached nor shared afterwards. The counters are not reset. */
  clear(): void {
    this.#cache.clear();
    this.#pendingRequests.clear();
  }

  /** Returns the cached response, else the identical request in flight, else a new request. */
  #resolveEntry(
    messages: readonly Message[],
    options: CallOptions | undefined,
    openStream: (signal: AbortSignal) => AsyncIterable<StreamEvent>,
  ): CompletionResponse | SharedRequest {
    this.throwIfCancelled(options?.signal);
    const key = computeCacheKey(messages, options);
    const existingEntry = this.#cache.get(key) ?? this.#pendingRequests.get(key);
    if (existingEntry) {
      this.hits++;
      return existingEntry;
    }
    this.misses++;
    const request = new SharedRequest(openStream, (response) => {
      const wasCleared = this.#pendingRequests.get(key) !== request;
      if (wasCleared) return;
      this.#pendingRequests.delete(key);
      if (response && isCacheable(response)) this.#cache.set(key, response);
    });
    this.#pendingRequests.set(key, request);
    return request;
  }
}

async function* generateAsStream(llm: LLM, messages: readonly Message[], options: CallOptions) {
  yield* toStreamEvents(await llm.generate(messages, options));
}

/** A caller that repeats a request after an unusable response must reach the model again. */
function isCacheable(response: CompletionResponse): boolean {
  const hasInvalidArguments = response.toolCalls.some((call) => call.invalidArguments !== undefined);
  return isCompleteResponse(response) && !isEmptyResponse(response) && !hasInvalidArguments;
}
