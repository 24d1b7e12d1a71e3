// Decides which parts of a request are written to the vendor's prompt cache. A write costs 1.25 times the input price
// and a read 0.1 times, so a part is written only if something is expected to read it.
import { type TextBlock, toBlocks } from "../../core/blocks.ts";
import type { Message } from "../../core/messages.ts";
import type { CacheHint } from "./hint.ts";
import { MIN_CACHEABLE_LENGTH } from "./rules.ts";

export type CacheBreakpoints = {
  tools: boolean;
  /** The number of characters before the breakpoint in the system prompt. 0 is no breakpoint, and Infinity is the end. */
  systemLength: number;
  /** The offset of the breakpoint in the first message. */
  promptLength: number;
  /** Whether the whole request is written. Undefined leaves that to the vendor's default. */
  conversation: boolean | undefined;
};

export const NO_BREAKPOINTS: CacheBreakpoints = {
  tools: false,
  systemLength: 0,
  promptLength: 0,
  conversation: undefined,
};
const ALL_BREAKPOINTS: CacheBreakpoints = { tools: true, systemLength: Infinity, promptLength: 0, conversation: true };
const NO_WRITES: CacheBreakpoints = { ...NO_BREAKPOINTS, conversation: false };

type BreakpointCriteria = {
  cachePrompt: boolean | undefined;
  hint: CacheHint | undefined;
  /** The vendor writes every request unless it is told not to, as OpenAI does. */
  writesByDefault: boolean;
  messages: readonly Message[];
  systemText: string;
  toolsLength: number;
  /** The previous request had the same tools and system prompt. */
  isPrefixRepeated: boolean;
};

export function chooseBreakpoints(inputs: BreakpointCriteria): CacheBreakpoints {
  const { cachePrompt, hint, writesByDefault, messages, systemText, toolsLength, isPrefixRepeated } = inputs;
  const isCacheable = () => hasMinLength(messages, MIN_CACHEABLE_LENGTH - toolsLength);
  if (writesByDefault && !isCacheable()) return NO_BREAKPOINTS;
  if (cachePrompt === false) return NO_WRITES;

  // Without a hint, a tool result shows a loop. An assistant message alone may be an example in a single call.
  const loopRole = writesByDefault ? "assistant" : "tool";
  const isContinued =
    cachePrompt ?? hint?.isContinued ?? (messages.some(({ role }) => role === loopRole) && isCacheable());
  const sharedLength = hint?.sharedPrefixLength;
  if (sharedLength === undefined) {
    if (isContinued) return ALL_BREAKPOINTS;
    const isShared = isPrefixRepeated && toolsLength + systemText.length >= MIN_CACHEABLE_LENGTH;
    return isShared ? { ...ALL_BREAKPOINTS, conversation: false } : NO_WRITES;
  }
  return {
    tools: true,
    systemLength: sharedLength >= systemText.length || (sharedLength === 0 && isContinued) ? Infinity : sharedLength,
    promptLength: Math.max(0, sharedLength - systemText.length),
    conversation: isContinued,
  };
}

/** Media are not measured: any image or document counts as long enough. */
function hasMinLength(messages: readonly Message[], minLength: number): boolean {
  let length = 0;
  for (const { content } of messages) {
    for (const block of toBlocks(content ?? "")) length += (block as TextBlock | undefined)?.text?.length ?? Infinity;
    if (length >= minLength) return true;
  }
  return false;
}
