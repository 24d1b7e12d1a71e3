// The vendors' prompt caches, by their published rules. Prices are multiples of one uncached input token.
import { hash } from "node:crypto";

export const PRICES = { read: 0.1, write: 1.25, output: 5, discountedTier: 0.5 };
export const CHARS_PER_TOKEN = 4;

const MINUTE_MS = 60_000;
const MIN_CACHED_TOKENS = 1024;
const LOOKBACK_COUNT = 20;
export const MAX_BREAKPOINT_COUNT = 4;
const LIFETIMES = {
  "5m": { ttlMs: 5 * MINUTE_MS, writePrice: PRICES.write },
  "1h": { ttlMs: 60 * MINUTE_MS, writePrice: 2 },
  "30m": { ttlMs: 30 * MINUTE_MS, writePrice: PRICES.write },
  "12h": { ttlMs: 720 * MINUTE_MS, writePrice: 2.5 },
};

export const countTokens = (text) => Math.ceil(text.length / CHARS_PER_TOKEN);

export class PromptCache {
  #entries = new Map();

  /**
   * Charges one request. Each block is `{ key, text, ttl?, isSearchable }`, where `ttl` is present on a block with a breakpoint. The
   * entries that it writes are readable only after `publishEntries` is called, when its reply begins.
   */
  chargeRequest(model, blocks, nowMs) {
    let digest = model;
    let promptTokens = 0;
    const prefixes = blocks.map((block) => {
      digest = hash("sha1", digest + block.key);
      promptTokens += countTokens(block.text);
      return { ...block, digest, tokenCount: promptTokens };
    });
    const breakpoints = prefixes.filter(({ ttl, tokenCount }) => ttl && tokenCount >= MIN_CACHED_TOKENS);
    const cachedPrefix = breakpoints
      .flatMap((breakpoint) => [breakpoint, ...listEarlierPrefixes(prefixes, breakpoint)])
      .filter((prefix) => this.#entries.get(prefix.digest)?.expiresAtMs > nowMs)
      .sort((a, b) => b.tokenCount - a.tokenCount)[0];
    const readTokens = cachedPrefix?.tokenCount ?? 0;
    if (cachedPrefix) this.#storeEntry(cachedPrefix.digest, this.#entries.get(cachedPrefix.digest).ttlMs, nowMs);

    let cachedTokens = readTokens;
    let inputCost = readTokens * PRICES.read;
    for (const { ttl, tokenCount } of breakpoints.filter((breakpoint) => breakpoint.tokenCount > readTokens)) {
      inputCost += (tokenCount - cachedTokens) * LIFETIMES[ttl].writePrice;
      cachedTokens = tokenCount;
    }
    return {
      promptTokens,
      readTokens,
      writeTokens: cachedTokens - readTokens,
      inputCost: inputCost + promptTokens - cachedTokens,
      publishEntries: () => {
        for (const breakpoint of breakpoints)
          this.#storeEntry(breakpoint.digest, LIFETIMES[breakpoint.ttl].ttlMs, nowMs);
      },
    };
  }

  #storeEntry(digest, ttlMs, nowMs) {
    const expiresAtMs = nowMs + ttlMs;
    if (!(this.#entries.get(digest)?.expiresAtMs > expiresAtMs)) this.#entries.set(digest, { ttlMs, expiresAtMs });
  }
}

function listEarlierPrefixes(prefixes, breakpoint) {
  const earlierPrefixes = prefixes.slice(0, prefixes.indexOf(breakpoint));
  return earlierPrefixes.filter(({ isSearchable }) => isSearchable).slice(-LOOKBACK_COUNT);
}
