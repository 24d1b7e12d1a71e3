import type { ApiErrorKind, ApiErrorSpec, MutableJsonObject } from "./wire.ts";

const ERRORS: Record<ApiErrorKind, [status: number, type: string, code: string | null, message: string]> = {
  rate_limit: [429, "requests", "rate_limit_exceeded", "Rate limit reached for requests per minute."],
  no_capacity: [429, "resource_unavailable", "resource_unavailable", "Resource Unavailable"],
  overloaded: [503, "service_unavailable_error", "server_is_overloaded", "Our servers are currently overloaded."],
  server: [500, "server_error", "server_error", "The server had an error while processing your request."],
  timeout: [408, "timeout", "request_timeout", "Request timed out."],
  auth: [401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."],
  permission: [403, "request_forbidden", "unsupported_country_region_territory", "Your region is not supported."],
  unknown_model: [404, "invalid_request_error", "model_not_found", "The model does not exist."],
  quota: [429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."],
  context_length: [
    400,
    "invalid_request_error",
    "context_length_exceeded",
    "This model's maximum context length is 128000 tokens. However, your messages resulted in 131072 tokens.",
  ],
  invalid_request: [400, "invalid_request_error", null, "The request has an invalid value."],
  // OpenAI has no such error. This is Groq's.
  malformed: [400, "invalid_request_error", "tool_use_failed", "Failed to call a function."],
};

/** Builds an error in the format of Chat Completions and Responses. */
export function buildOpenAIError(spec: ApiErrorSpec): { status: number; error: MutableJsonObject } {
  const [status, type, code, message] = ERRORS[spec.kind];
  return {
    status: spec.status ?? status,
    error: { message: spec.message ?? message, type, param: spec.param ?? null, code: spec.code ?? code },
  };
}

/** Adds `status`, as gateways do, because mid-stream some error codes do not identify the kind. */
export function buildInBandError(spec: ApiErrorSpec): MutableJsonObject {
  const { status, error } = buildOpenAIError(spec);
  return { ...error, status };
}
