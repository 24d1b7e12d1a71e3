import { asArray, asObject, asString, type JsonObject } from "../core/coerce-json.ts";
import type { ErrorKind } from "../core/errors.ts";
import { isRecord, parseJson } from "../core/json.ts";
import type { Headers } from "../http/send.ts";
import { KINDS_BY_CODE, MESSAGE_PATTERNS, STATUSES_BY_CODE } from "./error-patterns.ts";
import { isTooDeep } from "./limits.ts";
import { parseRetryHeaders, parseRetryInfo, parseSpendLimitReset } from "./retry-delay.ts";
import type { Vendor } from "./vendors.ts";

type ErrorResponse = {
  /** 200 or undefined for an error inside a successful response. */
  status?: number;
  /** Names are in lower case. */
  headers?: Readonly<Headers>;
  /** Text or parsed JSON. */
  body?: unknown;
  vendor?: Vendor;
};

type ErrorClassification = { kind: ErrorKind; message: string; retryAfterMs?: number; requestId?: string };

const MAX_MESSAGE_LENGTH = 2000;
/** A longer string is not an error code, and could be slow to match. */
const MAX_CODE_LENGTH = 200;

/** Determines the kind of a vendor's error. This happens once: all later code switches on the kind. */
export function classifyError({ status = 200, headers = {}, body, vendor }: ErrorResponse): ErrorClassification {
  const parsedBody = typeof body === "string" ? parseJson(body) : body;
  const { envelope, error } = unwrapError(parsedBody);
  const vendorMessage = truncateAtWord(extractMessage(error) || (isRecord(parsedBody) ? "" : asString(body).trim()));
  const details = asArray(error.details).map(asObject);
  // AWS names the error in a header, as in "ThrottlingException:http://internal.amazon.com/".
  const [awsErrorType] = asString(headers["x-amzn-errortype"]).split(":");
  const codes = [error.code, error.type, error.status, asObject(error.details).error_code, awsErrorType]
    .concat(details.map((detail) => detail.reason))
    .map((code) => asString(code).toLowerCase())
    .filter((code) => code.length <= MAX_CODE_LENGTH);
  const effectiveStatus = status >= 300 ? status : (getErrorStatus(error) ?? findByCode(STATUSES_BY_CODE, codes));

  const isDailyQuota = details.some(hasDailyViolation);
  const kindFromCode = isDailyQuota ? "quota" : findByCode(KINDS_BY_CODE, codes);
  const isJson = isRecord(parsedBody) || Array.isArray(parsedBody);
  const isInvalidUrl = !kindFromCode && indicatesInvalidUrl(effectiveStatus, vendorMessage, isJson);
  let kind = kindFromCode ?? inferKind(effectiveStatus, codes, vendorMessage);
  if (isInvalidUrl) kind = "protocol";
  else if (kind === "quota" && !isDailyQuota && effectiveStatus === 429 && isThrottle(vendorMessage))
    kind = "rate_limit";
  else if (!kindFromCode && vendor?.reportsOverflowAsEmpty400 && status === 400 && !vendorMessage)
    kind = "context_length";

  const subject = status >= 300 ? `HTTP ${status}` : "An error";
  const message = vendorMessage || `${subject} with no message (${codes.find(Boolean) ?? kind})`;
  const result: ErrorClassification = {
    kind,
    message: isInvalidUrl ? `No API endpoint exists at this URL; check the base URL. ${message}` : message,
  };
  const bodyDelayMs = kind === "quota" ? parseSpendLimitReset(vendorMessage) : parseRetryInfo(details);
  // Google sends a delay of seconds with a daily quota, which is not its reset time.
  const retryAfterMs = isDailyQuota ? undefined : (parseRetryHeaders(headers) ?? bodyDelayMs);
  if (retryAfterMs !== undefined) result.retryAfterMs = retryAfterMs;
  const requestId = getRequestId(headers) ?? asString(envelope.request_id);
  if (requestId) result.requestId = requestId;
  return result;
}

export function getRequestId(headers: Readonly<Headers>): string | undefined {
  const cloudRequestId = headers["x-amzn-requestid"] ?? headers["apim-request-id"];
  return asString(headers["x-request-id"] ?? headers["request-id"] ?? cloudRequestId) || undefined;
}

/** Returns the request parameter that an error body names, or an empty string. */
export function getErrorParameter(body = ""): string {
  return asString(unwrapError(parseJson(body)).error.param).slice(0, MAX_CODE_LENGTH);
}

/** Returns the HTTP status in an error object's `code` or `status`. */
export function getErrorStatus({ code, status }: JsonObject): number | undefined {
  const match = [code, status].find((value) => typeof value !== "object" && /^[45]\d\d$/.test(String(value)));
  return match === undefined ? undefined : Number(match);
}

/** Truncates between words, so that no partial key remains for `redact` to miss. */
export function truncateAtWord(text: string, maxLength = MAX_MESSAGE_LENGTH): string {
  if (text.length <= maxLength) return text;
  let endIndex = maxLength;
  while (endIndex > 0 && /[!#-~]/.test(text.charAt(endIndex))) endIndex--;
  return `${text.slice(0, endIndex)}…`;
}

function unwrapError(body: unknown): { envelope: JsonObject; error: JsonObject } {
  const envelope = asObject(Array.isArray(body) ? body[0] : body);
  return { envelope, error: isRecord(envelope.error) ? envelope.error : envelope };
}

function inferKind(status: number | undefined, codes: string[], message: string): ErrorKind {
  const matchesPatterns = (name: keyof typeof MESSAGE_PATTERNS) => matchesMessage(name, message);
  // A request above the per-minute token limit fits the context window, but no delay makes it succeed.
  if (status === 413 && codes.includes("rate_limit_exceeded")) return "invalid_request";
  if (status === 402 || matchesPatterns("exhaustedAccount")) return "quota";
  if (status === 429) {
    if (matchesPatterns("requestAboveRateLimit")) return "invalid_request";
    return matchesPatterns("exhaustedAllowance") ? "quota" : "rate_limit";
  }
  if (status === 401) return "auth";
  if (status === 403 || status === 407) return "permission";
  if (status === 413 || matchesPatterns("contextOverflow")) return "context_length";
  if (status === 404) return matchesPatterns("missingResource") ? "invalid_request" : "unknown_model";
  if (matchesPatterns("unparsedOutput")) return "malformed";
  if (matchesPatterns("unsupportedInput")) return "invalid_request";
  if (status === 408) return "timeout";
  if (status === 498 || status === 503 || status === 529) return "overloaded";
  if (status === undefined || status === 409 || status >= 500) return "server";
  if (matchesPatterns("invalidKey")) return "auth";
  if (matchesPatterns("blockedAccount")) return "permission";
  if (matchesPatterns("unknownModel")) return "unknown_model";
  return status >= 400 ? "invalid_request" : "protocol";
}

function matchesMessage(name: keyof typeof MESSAGE_PATTERNS, message: string): boolean {
  return MESSAGE_PATTERNS[name].some((pattern) => pattern.test(message));
}

/** Some vendors use a quota code or wording for a limit that resets within a minute. */
function isThrottle(message: string): boolean {
  return matchesMessage("shortTermLimit", message) && !matchesMessage("exhaustedAccount", message);
}

function hasDailyViolation({ violations }: JsonObject): boolean {
  return asArray(violations).some((violation) => asString(asObject(violation).quotaId).includes("PerDay"));
}

function indicatesInvalidUrl(status: number | undefined, message: string, isJson: boolean): boolean {
  if (status === 405) return true;
  if (status === 404 && !isJson) return !matchesMessage("unknownModel", message);
  return (status === 404 || status === undefined) && matchesMessage("unknownPath", message);
}

function findByCode<T>(table: readonly [T, RegExp][], codes: string[]): T | undefined {
  return table.find(([, pattern]) => codes.some((code) => pattern.test(code)))?.[0];
}

/** Returns the error's message, followed by the upstream message that a gateway puts in `metadata.raw`. */
function extractMessage(error: JsonObject): string {
  const formatValue = (value: unknown) =>
    typeof value === "object" && value !== null && !isTooDeep(value) ? JSON.stringify(value) : asString(value);
  const message = formatValue(error.message ?? error.Message ?? error.detail ?? error.error);
  const upstreamMessage = formatValue(asObject(error.metadata).raw);
  return message && upstreamMessage ? `${message}: ${upstreamMessage}` : message || upstreamMessage;
}
