// When a request is refused and the previous one was accepted, the tool results added in between are the probable cause.
import { type Block, normalizeContent, Text, toBlocks } from "../core/blocks.ts";
import { getErrorPolicy } from "../core/error-policy.ts";
import { ConfigurationError, ProviderError } from "../core/errors.ts";
import type { Message, ToolMessage } from "../core/messages.ts";
import { truncateText } from "../core/text.ts";
import type { JournalEventByType } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";

/** Results below this total size are never shortened. */
const MIN_TRUNCATABLE_CHARS = 4_000;
/** Results above this total size that are also most of the transcript count as oversized. */
const MIN_OVERSIZED_CHARS = 32_000;
/** The total length that the truncated results of one reply retain, and the minimum for each result. */
const RETAINED_CHARS = 2_000;
const MIN_RETAINED_CHARS = 100;
/** Omits the vendor's message, which may quote the refused text. */
const REMOVED_RESULT_NOTE =
  "[This call was made, but its result cannot be shown to you: the request that held it was refused.]";

type Replacements = JournalEventByType<"results_replaced">["results"];

/** True if the content of the request caused `error`, so that a request with less content may succeed. */
export function isContentRefusal(error: unknown): error is ProviderError {
  if (!(error instanceof ProviderError)) return false;
  return getErrorPolicy(error).action === "shrink" || (error.kind === "server" && error.shouldRetry === false);
}

/**
 * Returns notes for the results that probably caused `error`, or none. Media are replaced first. Text is truncated if it is oversized, and
 * otherwise only if `isLastResort`, since a fresh session loses less than that. Text that is refused for its content is removed last.
 */
export function findReplacements(
  { conversation, requestStatus }: RunState,
  error: unknown,
  isFinalAttempt: boolean,
): Replacements {
  const isUnencodable = error instanceof ConfigurationError && requestStatus === "in_flight";
  if (!isUnencodable && !isContentRefusal(error)) return [];
  const { messages } = conversation;
  const results = messages.slice(conversation.findFirstUnansweredIndex()).filter((message) => message.role === "tool");
  const reason = truncateText(error.message, 200);
  const resultChars = countChars(results);
  const isOversized = resultChars > MIN_OVERSIZED_CHARS && resultChars > countChars(messages) / 2;
  const shouldTruncate = isOversized || (isFinalAttempt && resultChars > MIN_TRUNCATABLE_CHARS);
  const isOverflow = error instanceof ProviderError && error.kind === "context_length";

  const mediaResults = results.filter(({ content }) => toBlocks(content).some(isMedia));
  if (mediaResults.length > 0 && (!isOverflow || isOversized || isFinalAttempt))
    return mediaResults.map((result) => removeMedia(result, reason));
  if (isUnencodable) return [];
  const maxChars = Math.max(Math.floor(RETAINED_CHARS / results.length), MIN_RETAINED_CHARS);
  const truncatedResults = shouldTruncate ? results.flatMap((result) => truncateResult(result, maxChars)) : [];
  if (truncatedResults.length > 0 || isOverflow || !isFinalAttempt) return truncatedResults;
  return results
    .filter(({ content }) => content !== REMOVED_RESULT_NOTE)
    .map(({ callId }) => ({ callId, content: REMOVED_RESULT_NOTE }));
}

const isMedia = (block: Block) => block.type === "image" || block.type === "document";

function countChars(messages: readonly Message[]): number {
  const blocks = messages.flatMap(({ content }) => toBlocks(content));
  return blocks.reduce((sum, block) => sum + ("text" in block ? block.text.length : (block.data?.length ?? 0)), 0);
}

function removeMedia({ callId, content }: ToolMessage, reason: string): Replacements[number] {
  const blocks = toBlocks(content).map((block) =>
    isMedia(block)
      ? Text(`[This ${block.type} cannot be shown to you: the request that held it was refused (${reason})]`)
      : block,
  );
  return { callId, content: normalizeContent(blocks) };
}

/** Returns nothing for a result that the note would not make shorter, which also ends repeated replacement. */
function truncateResult({ callId, content }: ToolMessage, maxChars: number): Replacements {
  const text = normalizeContent(content);
  if (typeof text !== "string") return [];
  const note = `[The rest of this result was removed: the results of your last reply were too large and did not fit the context. Request less at a time.]`;
  const truncatedText = `${truncateText(text, maxChars)}\n${note}`;
  return truncatedText.length < text.length ? [{ callId, content: truncatedText }] : [];
}
