import type { CompletionResponse } from "../../core/completion.ts";
import type { Message } from "../../core/messages.ts";
import { createTokenUsage } from "../../core/usage.ts";
import type { CallOptions } from "../llm.ts";

const MAX_UNHASHED_KEY_LENGTH = 1024;

/** The key of a long request is a digest, so that the cache does not retain its images. */
export function computeCacheKey(messages: readonly Message[], options: CallOptions = {}): string {
  const { tools = [], toolChoice = "auto" } = options;
  const schemas = tools.map(({ name, description, inputSchema }) => [name, description, inputSchema]);
  const requestJson = JSON.stringify([messages, schemas, toolChoice]);
  if (requestJson.length <= MAX_UNHASHED_KEY_LENGTH) return requestJson;
  return process.getBuiltinModule("node:crypto").hash("sha256", requestJson, "base64");
}

/** Returns a response for a caller that sent no request: its usage is zero, and it has no rate-limit status. */
export function deserializeUnbilledResponse(json: string): CompletionResponse {
  const { rateLimit: _rateLimit, failedRequests: _failedRequests, ...response }: CompletionResponse = JSON.parse(json);
  return { ...response, usage: createTokenUsage() };
}

/** An LRU cache with a TTL. Responses are stored as JSON, so that each reader gets its own copy. */
export class ResponseCache {
  /** Ordered from least to most recently used. */
  readonly #entries = new Map<string, { json: string; expiresAtMs: number }>();
  readonly #maxSize: number;
  readonly #ttlMs: number;

  constructor(maxSize: number, ttlMs: number) {
    this.#maxSize = maxSize;
    this.#ttlMs = ttlMs;
  }

  get(key: string): CompletionResponse | undefined {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    this.#entries.delete(key);
    // Expiry uses the wall clock, which also advances while the machine is suspended.
    if (Date.now() > entry.expiresAtMs) return undefined;
    this.#entries.set(key, entry);
    return deserializeUnbilledResponse(entry.json);
  }

  set(key: string, response: CompletionResponse): void {
    this.#entries.set(key, { json: JSON.stringify(response), expiresAtMs: Date.now() + this.#ttlMs });
    if (this.#entries.size > this.#maxSize) this.#entries.delete(this.#entries.keys().next().value as string);
  }

  clear(): void {
    this.#entries.clear();
  }
}
