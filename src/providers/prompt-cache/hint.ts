import type { CompletionResponse } from "../../core/completion.ts";

/** The caller's forecast of how a request's prompt will be reused. A provider may ignore it. */
export type CacheHint = {
  /** A later request is expected to extend this conversation. */
  isContinued: boolean;
  /** The number of leading characters that other conversations share, in the system prompt and then the first message. */
  sharedPrefixLength?: number;
  /**
   * @internal Identifies a conversation whose messages and tools are never mutated. A request then compares them with
   * those of the previous request by identity, without a traversal.
   */
  immutableScope?: object;
  /** Called after a response, if the vendor has cached the prompt and can renew the entry. */
  onCached?(entry: CacheEntry): void;
};

/** A prompt in a vendor's cache. */
export type CacheEntry = {
  /** The entry's lifetime, from the start of the last request that wrote or read it. */
  ttlMs: number;
  /** The start of the request that wrote the entry, by `getMonotonicMs()`. */
  writtenAtMs: number;
  /** Reads the entry with a request that has no output. */
  renew(signal: AbortSignal): Promise<CompletionResponse>;
};
