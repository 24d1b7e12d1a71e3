import type { RateLimitStatus } from "./completion.ts";
import { brandErrorClass } from "./error-brand.ts";
import type { Message } from "./messages.ts";
import type { TokenUsage } from "./usage.ts";

/** Invalid options, input or environment. */
export class ConfigurationError extends Error {
  override name = "ConfigurationError";
  /** The name of the invalid option, from which the command line derives its flag. */
  declare readonly option?: string;

  constructor(message?: string, { option, ...errorOptions }: { cause?: unknown; option?: string } = {}) {
    super(message, errorOptions);
    if (option) Object.assign(this, { option });
  }
}
brandErrorClass(ConfigurationError, "ConfigurationError");

/** An invalid value of one option. The message is the option's name and `problem`; the command names a flag instead. */
export class OptionError extends ConfigurationError {
  declare readonly option: string;
  readonly problem: string;

  constructor(option: string, problem: string, errorOptions: { cause?: unknown } = {}) {
    super(`${option} ${problem}`, { ...errorOptions, option });
    this.problem = problem;
  }
}

export const ERROR_KINDS = [
  "rate_limit",
  "overloaded",
  "server",
  "connection",
  "timeout",
  "auth",
  "permission",
  "unknown_model",
  "quota",
  "context_length",
  "invalid_request",
  "protocol",
  "malformed",
] as const;

export type ErrorKind = (typeof ERROR_KINDS)[number];

/** The progress of a run at its failure. */
export type Progress = {
  turns: number;
  usage: TokenUsage;
  state: Record<string, unknown>;
  /** The transcript, when the failure came from an `Agent`. */
  messages?: Message[];
};

export type ProviderErrorDetails = {
  kind: ErrorKind;
  vendor?: string;
  status?: number;
  retryAfterMs?: number;
  requestId?: string;
  /** The endpoint refused the connection or has no address, so nothing was sent. */
  unreachable?: boolean;
  /** The reply had started before the failure. */
  outputBegan?: boolean;
  /** The billed usage of the failed request, if the vendor reported it. */
  usage?: TokenUsage;
  /** The vendor's `x-should-retry` header. It overrides the policy of `kind`. */
  shouldRetry?: boolean;
  /** The vendor's rate-limit headers, when the response had any. */
  rateLimit?: RateLimitStatus;
  cause?: unknown;
};

/** A failed model call. Switch on `kind`; the message is the vendor's own. */
export class ProviderError extends Error implements ProviderErrorDetails {
  override name = "ProviderError";
  declare readonly kind: ErrorKind;
  declare readonly vendor?: string;
  declare readonly status?: number;
  declare readonly retryAfterMs?: number;
  declare readonly requestId?: string;
  declare readonly unreachable?: boolean;
  declare readonly outputBegan?: boolean;
  declare readonly usage?: TokenUsage;
  declare readonly shouldRetry?: boolean;
  declare readonly rateLimit?: RateLimitStatus;
  /** Set when the failure ended an agent's run. */
  declare progress?: Progress;

  constructor(message: string, details: ProviderErrorDetails) {
    const { kind, vendor, status, retryAfterMs, requestId, unreachable, outputBegan, usage, cause } = details;
    const { shouldRetry, rateLimit } = details;
    super(message, cause === undefined ? undefined : { cause });
    const fields = {
      kind,
      vendor,
      status,
      retryAfterMs,
      requestId,
      unreachable,
      outputBegan,
      usage,
      shouldRetry,
      rateLimit,
    };
    Object.assign(this, Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)));
  }
}
brandErrorClass(ProviderError, "ProviderError");

/** Returns the message of any thrown value. */
export function getErrorMessage(error: unknown): string {
  if (typeof error !== "object" || error === null) return String(error);
  if ("message" in error && typeof error.message === "string") return error.message;
  try {
    return JSON.stringify(error);
  } catch {
    return Object.prototype.toString.call(error);
  }
}

/** An error as plain data. */
export type ErrorRecord = { name: string; message: string; kind?: ErrorKind; status?: number; reason?: string };

/** Returns the result of `operation`, or undefined if it throws. */
export function tryOrUndefined<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch {
    return undefined;
  }
}
