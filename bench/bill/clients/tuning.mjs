// Shared by the peers' clients: a worker pool, and the hand-written parts of their tuned settings.
import { countTokens } from "../prompt-cache.mjs";
import { createInstructions, createItemText, REPLY_TEXT } from "../workload.mjs";

/** Enough exponential backoff to outlast the rate limit. */
export const TUNED_MAX_RETRIES = 10;

export async function runItems({ itemCount, concurrency = 1 }, runItem) {
  const answers = [];
  const itemIndexes = Array.from({ length: itemCount }).keys();
  async function runWorker() {
    for (const itemIndex of itemIndexes) answers[itemIndex] = await runItem(itemIndex);
  }
  await Promise.all(Array.from({ length: concurrency }, runWorker));
  return answers;
}

/** The shared text and the item's own text as separate parts, so that the first can carry a cache breakpoint. */
export function splitPrompts(job, itemIndex, addBreakpoint) {
  const instructions = { type: "text", text: createInstructions(job) };
  const sharedPart = job.itemCount > 1 || job.turnCount > 1 ? addBreakpoint(instructions) : instructions;
  const itemPart = { type: "text", text: createItemText(job, itemIndex) };
  return job.hasInstructionsInPrompt
    ? { userParts: [sharedPart, itemPart] }
    : { systemPart: sharedPart, userParts: [itemPart] };
}

/**
 * Returns a function that trims a conversation of one prompt and two messages for each turn. When the next request
 * would not fit, it drops every turn but the latest, which is the cheapest way to keep history for as long as it fits.
 */
export function createTrimmer(job) {
  const maxTokens = job.maxContextTokens ?? job.windowTokens ?? Infinity;
  // The margins cover the tool's definition and its calls.
  const turnTokens = job.pageTokens + countTokens(REPLY_TEXT) + 10;
  const maxTurnCount = Math.floor((maxTokens - job.instructionTokens - job.itemTokens - 100) / turnTokens);
  return ([prompt, ...turnMessages]) => {
    const turnCount = turnMessages.length / 2;
    return turnCount <= maxTurnCount
      ? [prompt, ...turnMessages]
      : [prompt, ...turnMessages.slice(-2 * (((turnCount - 1) % maxTurnCount) + 1))];
  };
}
