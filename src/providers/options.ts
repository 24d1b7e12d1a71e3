import { ConfigurationError } from "../core/errors.ts";
import { isRecord } from "../core/json.ts";
import { checkChoice, checkKeys, checkNumber, type Env } from "../core/options.ts";
import type { RequestTier } from "./flex.ts";
import type { CallOptions } from "./llm.ts";

export type ProviderOptions = {
  /** Default: the vendor's usual variable, such as `OPENAI_API_KEY`. A function is called for each attempt. */
  apiKey?: string | (() => string | Promise<string>);
  /** The base URL in the form that the vendor's SDK takes. Default: `<VENDOR>_BASE_URL`, else the vendor's public URL. */
  baseUrl?: string;
  /** Default: Responses on OpenAI's own host, Chat Completions elsewhere. */
  api?: "responses" | "chat";
  temperature?: number;
  maxOutputTokens?: number;
  /** Any other level is sent to the vendor unchanged. */
  reasoningEffort?: "low" | "medium" | "high" | (string & {});
  /** Whether requests are written to the vendor's prompt cache. Default: the parts that are expected to be read again. */
  cachePrompt?: boolean;
  /** @internal For the Batch API, whose rounds are further apart than the 5 minutes of Anthropic's default. */
  cacheTtl?: "1h";
  /** `flex` costs half on OpenAI and Gemini, and is slower. Default: `standard`. */
  tier?: RequestTier;
  /** The maximum number of concurrent requests. Default: no limit. */
  maxConcurrency?: number;
  /** The maximum number of attempts after the first. Default: 2. */
  maxRetries?: number;
  /** The time limit of each attempt. In a stream, new output restarts it. Default: 15 minutes. */
  timeoutMs?: number;
  /** The maximum time between two chunks of a stream. Default: 5 minutes. */
  idleTimeoutMs?: number;
  headers?: Record<string, string>;
  /** Merged into each request body. */
  extraBody?: Record<string, unknown>;
  /** Replaces `node:http` for all requests. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** The environment variables for keys, base URLs and proxies. Default: `process.env`. */
  env?: Env;
};

const CALL_OPTION_NAMES = ["tools", "toolChoice", "signal", "cache"];
const OPTION_NAMES = [
  "apiKey",
  "baseUrl",
  "api",
  "temperature",
  "maxOutputTokens",
  "reasoningEffort",
  "cachePrompt",
  "cacheTtl",
  "tier",
  "maxConcurrency",
  "maxRetries",
  "timeoutMs",
  "idleTimeoutMs",
  "headers",
  "extraBody",
  "fetch",
  "env",
];

export function checkOptions(model: unknown, options: ProviderOptions): void {
  const checkOption = (name: keyof ProviderOptions, expected: string, isValid: (value: unknown) => boolean) => {
    if (options[name] !== undefined && !isValid(options[name]))
      throw new ConfigurationError(`${name} must be ${expected}, received ${describeValue(options[name])}`);
  };
  if (typeof model !== "string" || !model.trim()) {
    throw new ConfigurationError(
      `A provider needs a model id first, as in new OpenAI("gpt-6-luna", options), received ${describeValue(model)}`,
    );
  }
  if (!isRecord(options))
    throw new ConfigurationError(`A provider's options must be an object, received ${describeValue(options)}`);
  checkKeys("A provider", options, OPTION_NAMES);
  checkChoice("api", options.api, ["responses", "chat"]);
  checkNumber("temperature", options.temperature);
  checkNumber("maxRetries", options.maxRetries, { integer: true });
  for (const name of ["maxOutputTokens", "maxConcurrency"] as const) {
    checkNumber(name, options[name], { min: 1, integer: true });
  }
  for (const name of ["timeoutMs", "idleTimeoutMs"] as const) checkNumber(name, options[name], { min: 1 });
  for (const name of ["temperature", "maxOutputTokens"] as const) checkOption(name, "finite", Number.isFinite);
  for (const name of ["headers", "extraBody", "env"] as const) checkOption(name, "an object", isRecord);
  checkOption("headers", "a plain object", (value) => !(Symbol.iterator in (value as object)));
  const isEffortLevel = (value: unknown) => typeof value === "string" && /^[a-z_-]+$/.test(value);
  checkOption("reasoningEffort", 'a level such as "low", "medium" or "high"', isEffortLevel);
  checkOption("cachePrompt", "true or false", (value) => typeof value === "boolean");
  checkOption("fetch", "a function", (value) => typeof value === "function");
}

export function checkCallOptions(options: CallOptions): void {
  if (!isRecord(options as unknown))
    throw new ConfigurationError(`A model call's options must be an object, received ${describeValue(options)}`);
  checkKeys("A model call", options, CALL_OPTION_NAMES);
  if (options.signal && typeof options.signal.addEventListener !== "function") {
    throw new ConfigurationError(`signal must be an AbortSignal, received ${describeValue(options.signal)}`);
  }
}

/** Validates `headers` and lower-cases their names. Errors omit the value, which may be a key. */
export function normalizeHeaders(headers: Record<string, string> = {}): Record<string, string> {
  const entries = Object.entries(headers).map(([name, value]) => {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) {
      throw new ConfigurationError(
        "headers must have names that are HTTP tokens, received a name with another character",
      );
    }
    if (typeof value !== "string" || /[^\t -~\xa0-\xff]/.test(value)) {
      throw new ConfigurationError(
        `The header ${name} must be a string of Latin-1 characters on one line, received ${describeValue(value)}`,
      );
    }
    return [name.toLowerCase(), value];
  });
  return Object.fromEntries(entries);
}

/** Strings and objects are described by their type only, because a misplaced option may contain a key. */
export function describeValue(value: unknown): string {
  if (typeof value === "string") return `a string of length ${value.length}`;
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value ? `an instance of ${value.constructor?.name ?? "Object"}` : String(value);
}
