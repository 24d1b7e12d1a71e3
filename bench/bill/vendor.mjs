// Answers and charges the requests of one job.
import { countTokens, MAX_BREAKPOINT_COUNT, PRICES, PromptCache } from "./prompt-cache.mjs";
import { formatCall, readRequest } from "./requests.mjs";
import { formatReply } from "./responses.mjs";
import { chooseReply } from "./workload.mjs";

const RATE_LIMIT_MS = 6 * 60_000;

const createError = (status, type, message, headers) => ({
  status,
  headers,
  body: { type: "error", error: { type, message } },
});

export class Vendor {
  bill = 0;
  replyCount = 0;
  /** The end of the job's rate limit, once it has begun. */
  limitedUntilMs;
  #job;
  #cache = new PromptCache();

  constructor(job) {
    this.#job = job;
  }

  /** Returns `{ status, headers, body }`. A success also has `events`, `isColdWrite` and `publishEntries`. */
  answerRequest(wire, body, nowMs, tier = body.service_tier) {
    const request = readRequest(wire, body);
    const error = this.#findError(request, nowMs);
    if (error) return error;

    const charge = this.#cache.chargeRequest(body.model, request.blocks, nowMs);
    const { text = "", call } = request.isRenewal ? {} : chooseReply(this.#job, request);
    const outputTokens = countTokens(text) + (call ? countTokens(formatCall(call.name, call.input)) : 0);
    const tierFactor = tier === "flex" || tier === "batch" ? PRICES.discountedTier : 1;
    this.bill += (charge.inputCost + outputTokens * PRICES.output) * tierFactor;
    const id = request.isRenewal ? 0 : ++this.replyCount;
    return {
      status: 200,
      ...formatReply(wire, { id, model: body.model, tier, text, call, usage: { ...charge, outputTokens } }),
      isColdWrite: charge.readTokens === 0 && charge.writeTokens > 0,
      publishEntries: charge.publishEntries,
    };
  }

  #findError({ blocks, isRenewal }, nowMs) {
    const { windowTokens = Infinity, rateLimitedTurn, limitsRenewals } = this.#job;
    if (blocks.filter(({ ttl }) => ttl).length > MAX_BREAKPOINT_COUNT) {
      return createError(400, "invalid_request_error", "A maximum of 4 blocks with cache_control may be provided.");
    }
    const tokenCount = blocks.reduce((sum, { text }) => sum + countTokens(text), 0);
    if (tokenCount > windowTokens) {
      const message = `prompt is too long: ${tokenCount} tokens > ${windowTokens} maximum`;
      return createError(400, "invalid_request_error", message);
    }
    if (this.replyCount + 1 === rateLimitedTurn) this.limitedUntilMs ??= nowMs + RATE_LIMIT_MS;
    if (!(nowMs < this.limitedUntilMs) || (isRenewal && !limitsRenewals)) return undefined;
    const headers = { "retry-after": String(Math.ceil((this.limitedUntilMs - nowMs) / 1000)) };
    return createError(429, "rate_limit_error", "This request would exceed your rate limit.", headers);
  }
}
