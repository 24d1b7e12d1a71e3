// The vendors' published prompt cache rules, as far as requests depend on them.
import type { ModelSettings } from "../wires/wire.ts";

/** No vendor caches a shorter prefix, even in a script with one character for each token. */
export const MIN_CACHEABLE_LENGTH = 512;

const DEFAULT_MIN_CACHED_TOKENS = 1024;
const MIN_CACHED_TOKENS: [modelPattern: RegExp, tokenCount: number][] = [
  [/claude-(opus-4[-.][56]|haiku-4[-.]5)|gemini-3/, 4096],
  [/claude-opus-4[-.]7|gemini-2/, 2048],
  [/claude-(opus|fable)-5/, 512],
];

/** From GPT-5.6 on, OpenAI charges for cache writes and accepts explicit breakpoints. */
const BREAKPOINT_MODELS = /^gpt-(5\.([6-9]|\d\d)|[6-9]|[1-2]\d)/;

/** The shortest prefix that the vendor of `model` caches. */
export function getMinCachedTokens(model: string): number {
  return MIN_CACHED_TOKENS.find(([pattern]) => pattern.test(model))?.[1] ?? DEFAULT_MIN_CACHED_TOKENS;
}

export function acceptsBreakpoints({ vendor, model }: ModelSettings): boolean {
  return vendor.name === "openai" && BREAKPOINT_MODELS.test(model);
}
