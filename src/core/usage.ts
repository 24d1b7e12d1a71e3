export type TokenUsage = {
  /** Includes cache reads and writes. */
  promptTokens: number;
  /** Includes reasoning. */
  completionTokens: number;
  totalTokens: number;
  cachedTokens: number;
  cacheWriteTokens: number;
  reasoningTokens: number;
};

/** Missing `counts` default to 0. `totalTokens` is always `promptTokens + completionTokens`. */
export function createTokenUsage(counts: Partial<TokenUsage> = {}): TokenUsage {
  const {
    promptTokens = 0,
    completionTokens = 0,
    cachedTokens = 0,
    cacheWriteTokens = 0,
    reasoningTokens = 0,
  } = counts;
  const totalTokens = promptTokens + completionTokens;
  return { promptTokens, completionTokens, totalTokens, cachedTokens, cacheWriteTokens, reasoningTokens };
}

export function addUsage(a: TokenUsage, b: TokenUsage | undefined): TokenUsage {
  if (!b) return a;
  return createTokenUsage({
    promptTokens: a.promptTokens + b.promptTokens,
    completionTokens: a.completionTokens + b.completionTokens,
    cachedTokens: a.cachedTokens + b.cachedTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    reasoningTokens: a.reasoningTokens + b.reasoningTokens,
  });
}

/** The tokens of a request to `model`. `usage` is absent if the vendor did not report it. */
export type ModelUsage = { model: string; usage?: TokenUsage };
