import { extractText } from "../../core/blocks.ts";
import { toToolSchema } from "../../core/completion.ts";
import { computeDigest } from "../../journal/fingerprint.ts";
import { estimateTextTokens } from "../../providers/media/estimate-tokens.ts";
import { getMinCachedTokens } from "../../providers/prompt-cache/rules.ts";
import type { PendingRequest } from "./round-llm.ts";

/**
 * The requests of a job run concurrently, so each would pay to write a prefix that they share. Of the first requests
 * that share one, a round admits only one, and the others read its cache entry in the next round.
 */
export class PrefixWriteTracker {
  readonly #cachedPrefixes = new Set<string>();
  readonly #writtenPrefixes = new Set<string>();

  /** True if another request of this round writes the prefix of `call`. */
  isBlocked(call: PendingRequest): boolean {
    const prefix = isLaterTurn(call) ? undefined : computePrefixDigest(call);
    return prefix !== undefined && this.#writtenPrefixes.has(prefix) && !this.#cachedPrefixes.has(prefix);
  }

  /** Notes that `call` is in a job of this round. A later turn shows that an earlier round has written the prefix. */
  recordCall(call: PendingRequest): void {
    const prefix = computePrefixDigest(call);
    if (prefix) (isLaterTurn(call) ? this.#cachedPrefixes : this.#writtenPrefixes).add(prefix);
  }

  finishRound(hasEndedJob: boolean): void {
    if (hasEndedJob) for (const prefix of this.#writtenPrefixes) this.#cachedPrefixes.add(prefix);
    this.#writtenPrefixes.clear();
  }
}

const isLaterTurn = ({ messages }: PendingRequest) => messages.some(({ role }) => role === "assistant");

/** Undefined if the marked prefix is too short to cache, or the vendor documents no caching in batches. */
function computePrefixDigest({ model, messages, options }: PendingRequest): string | undefined {
  if (model.startsWith("gemini/")) return undefined;
  const getText = (role: string) => extractText(messages.find((message) => message.role === role)?.content ?? "");
  const system = getText("system");
  const sharedText = (system + getText("user")).slice(0, options.cache?.sharedPrefixLength ?? system.length);
  const prefix = JSON.stringify(options.tools?.map(toToolSchema) ?? []) + sharedText;
  return estimateTextTokens(prefix) < getMinCachedTokens(model) ? undefined : computeDigest(model + prefix);
}
