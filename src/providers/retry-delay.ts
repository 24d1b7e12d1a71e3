import { computeBackoffMs } from "../core/async.ts";
import { asString, type JsonObject } from "../core/coerce-json.ts";
import { isRetryable } from "../core/error-policy.ts";
import type { ProviderError } from "../core/errors.ts";
import type { Headers } from "../http/send.ts";

const INITIAL_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 8000;
/** A longer delay is thrown to the caller, who can wait or use another model. */
const MAX_VENDOR_DELAY_MS = 60_000;
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Returns the delay before the next attempt, or undefined if `error` must not be retried. */
export function getRetryDelayMs(error: ProviderError, failureCount: number): number | undefined {
  if (!(error.shouldRetry ?? isRetryable(error.kind))) return undefined;
  const delayMs = error.retryAfterMs ?? computeBackoffMs(failureCount, INITIAL_BACKOFF_MS, MAX_BACKOFF_MS);
  return delayMs <= MAX_VENDOR_DELAY_MS ? delayMs : undefined;
}

// The three parsers below return undefined for a delay of zero or a time in the past, so that the caller backs off.

export function parseRetryHeaders(headers: Readonly<Headers>): number | undefined {
  const delayMs = parseDecimal(asString(headers["retry-after-ms"]));
  return Math.round(delayMs ?? 0) || parseDelayMs(asString(headers["retry-after"])) || undefined;
}

/** Reads the `RetryInfo` entry in the `details` of a Google error. */
export function parseRetryInfo(details: JsonObject[]): number | undefined {
  return parseDelayMs(asString(details.find((detail) => detail.retryDelay)?.retryDelay)) || undefined;
}

/** Reads the reset time in Anthropic's spend limit message. */
export function parseSpendLimitReset(message: string): number | undefined {
  const [, date, time] = /regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC/.exec(message) ?? [];
  return (date && parseDelayMs(`${date}T${time}Z`)) || undefined;
}

/** Accepts a number of seconds, a duration such as `6m0.5s`, or a date. A date in the past gives 0. */
export function parseDelayMs(text: string): number | undefined {
  const seconds = parseDecimal(text);
  if (seconds !== undefined) return Math.round(seconds * 1000);
  if (/^(\d{1,15}(\.\d+)?(ms|[smhd]))+$/.test(text)) {
    let delayMs = 0;
    for (const [, amount, unit = ""] of text.matchAll(/([\d.]+)([a-z]+)/g))
      delayMs += Number(amount) * (UNIT_MS[unit] ?? 0);
    return Math.round(delayMs);
  }
  // Date.parse also accepts text such as "-1".
  const timeMs = /[a-z]/i.test(text) ? Date.parse(text) : Number.NaN;
  return Number.isNaN(timeMs) ? undefined : Math.max(0, timeMs - Date.now());
}

export function parseDecimal(text: string): number | undefined {
  return /^\d{1,15}(\.\d+)?$/.test(text) ? Number(text) : undefined;
}
