// Finds the text that the items of a batch start with, so that it is written to the vendor's prompt cache only once.
import { createDeferred, type Deferred, getMonotonicMs, raceWithAbort } from "../../core/async.ts";
import { toToolSchema } from "../../core/completion.ts";
import { estimateTextTokens } from "../../providers/media/estimate-tokens.ts";
import { getMinCachedTokens, MIN_CACHEABLE_LENGTH } from "../../providers/prompt-cache/rules.ts";
import type { AnyRunOptions } from "../../run/options.ts";
import type { RequestOutcome } from "../../run/request-limiter.ts";

/** Each item is compared with this many of the items that were registered last. */
const MAX_RECENT_ITEMS = 8;
const MAX_KNOWN_PREFIXES = 32;
/** A prefix that is longer by fewer characters is not worth a cache entry of its own. */
const MIN_GAIN_LENGTH = 2048;
/** The shortest lifetime of an entry at any vendor. */
const CACHE_TTL_MS = 5 * 60_000;

export type ItemText = { tools: string; system: string; prompt: string };

/** `prefix.prompt` is empty unless `prefix.system` is the whole system prompt. */
export class SharedPrefix {
  readonly text: ItemText;
  readonly length: number;
  readonly #tokenCount: number;
  /** By endpoint. `pendingWrite` is set while a request is writing the entry. */
  readonly #entries = new Map<object, { usedAtMs: number; pendingWrite?: Deferred<void> }>();

  constructor(item: ItemText, length: number) {
    const { tools, system, prompt } = item;
    this.text = {
      tools,
      system: system.slice(0, length),
      prompt: prompt.slice(0, Math.max(0, length - system.length)),
    };
    this.length = length;
    this.#tokenCount = estimateTextTokens(tools + this.text.system + this.text.prompt);
  }

  /**
   * Simultaneous requests would each pay for the write. So the first one resolves at once, and the others when it has
   * been answered, or after `maxWaitMs`. Call the result with the outcome of the request.
   */
  async waitUntilWritten(
    endpoint: object,
    model: string,
    maxWaitMs: number,
    signal: AbortSignal,
  ): Promise<((outcome: RequestOutcome) => void) | undefined> {
    if (this.#tokenCount < getMinCachedTokens(model)) return undefined;
    const entry = this.#entries.get(endpoint) ?? { usedAtMs: -Infinity };
    this.#entries.set(endpoint, entry);
    const deadlineMs = getMonotonicMs() + maxWaitMs;
    while (entry.pendingWrite && getMonotonicMs() < deadlineMs) await raceWithAbort(entry.pendingWrite.promise, signal);

    const isWriter = !entry.pendingWrite && getMonotonicMs() - entry.usedAtMs >= CACHE_TTL_MS;
    const pendingWrite = isWriter && getMonotonicMs() < deadlineMs ? createDeferred() : undefined;
    const releaseWaiters = () => {
      if (entry.pendingWrite === pendingWrite) entry.pendingWrite = undefined;
      pendingWrite?.resolve();
    };
    entry.pendingWrite ??= pendingWrite;
    const timer = pendingWrite && setTimeout(releaseWaiters, maxWaitMs);
    return ({ status }) => {
      if (status === "answered") entry.usedAtMs = getMonotonicMs();
      clearTimeout(timer);
      releaseWaiters();
    };
  }
}

export class SharedPrefixFinder {
  #recentItems: ItemText[] = [];
  /** Ordered from least to most recently used. */
  #knownPrefixes: SharedPrefix[] = [];

  /** Returns undefined for an item that is too short to cache, or whose options the run will reject. */
  registerItem({ tools, system = "", prompt }: AnyRunOptions): ItemText | undefined {
    if (typeof system !== "string" || typeof prompt !== "string" || !Array.isArray(tools)) return undefined;
    const item = { tools: JSON.stringify(tools.map((tool) => tool && toToolSchema(tool))), system, prompt };
    if (item.tools.length + system.length + prompt.length < MIN_CACHEABLE_LENGTH) return undefined;
    this.#recentItems = [...this.#recentItems.slice(-MAX_RECENT_ITEMS), item];
    return item;
  }

  /** Until a second item has been registered, the system prompt is assumed to be shared. */
  findPrefix(item: ItemText): SharedPrefix {
    const otherItems = this.#recentItems.filter((otherEntry) => otherEntry !== item);
    const commonLengths = otherItems.map((otherEntry) => getCommonLength(item, otherEntry));
    const maxLength = otherItems.length > 0 ? Math.max(...commonLengths) : item.system.length;
    const isCacheable = (length: number) => length > maxLength - MIN_GAIN_LENGTH && (length > 0 || maxLength === 0);

    const knownPrefix = this.#knownPrefixes
      .filter((prefix) => isCacheable(prefix.length) && startsWithPrefix(item, prefix.text))
      .sort((a, b) => b.length - a.length)[0];
    // Two items often share a few more lines than all do, so the shortest of the similar lengths is taken.
    const prefix = knownPrefix ?? new SharedPrefix(item, Math.min(maxLength, ...commonLengths.filter(isCacheable)));
    this.#knownPrefixes = [...this.#knownPrefixes.filter((otherEntry) => otherEntry !== prefix), prefix].slice(
      -MAX_KNOWN_PREFIXES,
    );
    return prefix;
  }
}

function startsWithPrefix({ tools, system, prompt }: ItemText, prefix: ItemText): boolean {
  if (tools !== prefix.tools) return false;
  return prefix.prompt
    ? system === prefix.system && prompt.startsWith(prefix.prompt)
    : system.startsWith(prefix.system);
}

function getCommonLength(item: ItemText, otherEntry: ItemText): number {
  if (item.tools !== otherEntry.tools) return 0;
  if (item.system !== otherEntry.system) return getCommonTextLength(item.system, otherEntry.system);
  const promptLength = getCommonTextLength(item.prompt, otherEntry.prompt);
  return item.system.length + (promptLength >= MIN_CACHEABLE_LENGTH ? promptLength : 0);
}

/** The prefix becomes a content block, so it ends after a line or else a word, and leaves some text for the next block. */
function getCommonTextLength(text: string, otherText: string): number {
  const maxLength = text.trimEnd().length - 1;
  let length = 0;
  while (length < maxLength && text.charCodeAt(length) === otherText.charCodeAt(length)) length++;
  if (length === 0) return 0;
  const lineEnd = text.lastIndexOf("\n", length - 1) + 1;
  return length - lineEnd < MIN_CACHEABLE_LENGTH ? lineEnd : Math.max(lineEnd, text.lastIndexOf(" ", length - 1) + 1);
}
