// The least that a job can cost, from its token counts and the prices alone. It uses neither a client nor the server.
import { countTokens, PRICES } from "./prompt-cache.mjs";
import { formatCall, formatTool } from "./requests.mjs";
import { FETCH_TOOL, REPLY_TEXT } from "./workload.mjs";

/** The price of a token that `requestCount` requests contain: never cached, or written once and then read. */
const getTokenPrice = (requestCount) => Math.min(requestCount, PRICES.write + PRICES.read * (requestCount - 1));

/**
 * With `keepsHistory`, a turn is dropped only when the next request would exceed the job's window, and then all turns but
 * the latest are. Otherwise each request of such a job has only the latest turn, which is all that the model needs.
 */
export function computeMinimum(job, keepsHistory = false) {
  const { itemCount, turnCount, itemTokens, windowTokens, rateLimitedTurn } = job;
  const { name, description, schema } = FETCH_TOOL;
  const sharedTokens = job.instructionTokens + (turnCount > 1 ? countTokens(formatTool(name, description, schema)) : 0);
  const callTokens = countTokens(formatCall(name, { page: 1 }));
  const turnTokens = countTokens(REPLY_TEXT) + callTokens + job.pageTokens;

  const fittingTurnCount = Math.floor(
    ((job.maxContextTokens ?? windowTokens) - sharedTokens - itemTokens) / turnTokens,
  );
  const maxRetainedTurns = windowTokens ? (keepsHistory ? fittingTurnCount : 1) : Infinity;
  let itemCost = itemTokens * getTokenPrice(turnCount);
  for (let turnIndex = 0; turnIndex < turnCount - 1; turnIndex++) {
    const requestCount = Math.min(turnCount - 1 - turnIndex, maxRetainedTurns - (turnIndex % maxRetainedTurns));
    itemCost += turnTokens * getTokenPrice(requestCount);
  }
  itemCost += (turnCount * countTokens(REPLY_TEXT) + (turnCount - 1) * callTokens) * PRICES.output;
  // One read keeps the last request before the rate limit in the cache.
  if (rateLimitedTurn) itemCost += (sharedTokens + itemTokens + (rateLimitedTurn - 2) * turnTokens) * PRICES.read;
  return sharedTokens * getTokenPrice(itemCount * turnCount) + itemCount * itemCost;
}
