import { asString } from "../core/coerce-json.ts";
import type { RateLimitBucket, RateLimitStatus } from "../core/completion.ts";
import type { Headers } from "../http/send.ts";
import { parseDecimal, parseDelayMs } from "./retry-delay.ts";

const BUCKET_HEADERS = [
  defineBucket("requests", "x-ratelimit-*-requests"),
  defineBucket("tokens", "x-ratelimit-*-tokens"),
  defineBucket("requests", "anthropic-ratelimit-requests-*"),
  defineBucket("tokens", "anthropic-ratelimit-tokens-*"),
  defineBucket("inputTokens", "anthropic-ratelimit-input-tokens-*"),
  defineBucket("outputTokens", "anthropic-ratelimit-output-tokens-*"),
];

function defineBucket(name: keyof RateLimitStatus, template: string) {
  const formatHeader = (field: string) => template.replace("*", field);
  return { name, limit: formatHeader("limit"), remaining: formatHeader("remaining"), reset: formatHeader("reset") };
}

/** Returns undefined if `headers` report no rate limit. Invalid values, such as Azure's -1, are ignored. */
export function parseRateLimitHeaders(headers: Readonly<Headers>): RateLimitStatus | undefined {
  let status: RateLimitStatus | undefined;
  for (const headerNames of BUCKET_HEADERS) {
    const remainingText = headers[headerNames.remaining];
    const remaining = typeof remainingText === "string" ? parseDecimal(remainingText) : undefined;
    if (remaining === undefined) continue;
    const bucket: RateLimitBucket = { remaining };
    const limit = parseDecimal(asString(headers[headerNames.limit]));
    const resetMs = parseDelayMs(asString(headers[headerNames.reset]));
    if (limit) bucket.limit = limit;
    if (resetMs !== undefined) bucket.resetMs = resetMs;
    status ??= {};
    status[headerNames.name] = bucket;
  }
  return status;
}
