// The error codes and wordings that vendors are known to use. Only `classifyError` reads them.
import type { ErrorKind } from "../core/errors.ts";

/** Codes that take precedence over the HTTP status. Each pattern matches a whole code in lower case. */
export const KINDS_BY_CODE: readonly [ErrorKind, RegExp][] = [
  ["quota", /^(insufficient_(\w+_)?(quota|balance|credits?|funds)|credit_balance_exhausted|arrearage)$/],
  ["quota", /^(billing_(error|hard_limit_reached|not_active)|exceeded_current_quota_error|budget_exceeded)$/],
  ["quota", /^(\w+_(spend|usage)_limit_(exceeded|reached)|usage_limit_reached|accountoverdueerror)$/],
  ["quota", /^linked_organization_billing_unavailable$/],
  // Anthropic documents these two as transient.
  ["server", /^cmek_(context_unavailable|key_unreachable)$/],
  ["permission", /^(organization_(on_hold|restricted)|(account|organization)_(deactivated|suspended)|cmek_\w+)$/],
  ["permission", /^(claude_code_\w+|inference_geo_required|unsupported_country_region_territory)$/],
  ["permission", /^failed_precondition$/],
  ["auth", /^(api_key_invalid|api_key_expired|invalid_api_key|authentication_error|unauthenticated)$/],
  ["context_length", /^(context_length_exceeded|exceed_context_size_error|outofcontexterror|request_too_large)$/],
  ["context_length", /^(request_body_too_large_after_decoding|request_json_values_limit_exceeded)$/],
  ["unknown_model", /^(model_not_found|model_decommissioned|invalid_model)$/],
  ["overloaded", /^(overloaded_error|server_is_overloaded|serveroverloaded|unavailable)$/],
  ["malformed", /^(tool_use_failed|output_parse_failed)$/],
  // Bedrock reports these with a 403, a 424, a 429 and a 400.
  ["auth", /^(unrecognizedclient|expiredtoken|invalidsignature|incompletesignature)exception$/],
  ["server", /^modelstreamerrorexception$/],
  ["overloaded", /^modelnotreadyexception$/],
  ["rate_limit", /^servicequotaexceededexception$/],
];

/** The HTTP status that a code implies, for an error that has none. */
export const STATUSES_BY_CODE: readonly [number, RegExp][] = [
  [429, /^(rate_limit_(exceeded|error)|slow_down|resource_exhausted|too_many_requests)$/],
  [403, /^permission_(error|denied)$/],
  [404, /^not_found(_error)?$/],
  [500, /^(api_error|server_error|timeout_error|internal)$/],
  [400, /^(invalid_\w+|\w+_policy(_violation)?|(\w+_)?image(_\w+)?|unsupported_\w+)$/],
  [400, /^(data_residency_mismatch|content_filter|out_of_range)$/],
  [408, /^deadline_exceeded$/],
  // The exceptions inside a Bedrock stream.
  [429, /^throttlingexception$/],
  [400, /^validationexception$/],
  [408, /^modeltimeoutexception$/],
  [503, /^serviceunavailableexception$/],
];

/** For errors without a distinctive code. */
export const MESSAGE_PATTERNS = {
  exhaustedAccount: [
    /reached your specified|balance is (too low|insufficient|exhausted|not enough)|余额不足|欠费/i,
    /insufficient (account )?(balance|credits?|funds)|(out of|no remaining|used all available) credits/i,
    /(reached|exceeded) (its|your|the) (monthly )?(spend(ing)?|credit) (limit|cap)|budget has been exceeded/i,
  ],
  /** In a 429. A daily limit that states a delay is a rolling window, and counts as a rate limit. */
  exhaustedAllowance: [
    /^(?!.*(try again|retry) (in|after) \d).*(per[- ](day|week|month)|\b(daily|weekly|monthly)\b.{0,30}(limit|quota|allowance))/is,
    /free (allocated|tier) quota (exceeded|exhausted)/i,
  ],
  shortTermLimit: [/#(token|rate)-limit\b|per[- ](second|min(ute)?)\b|\b[RT]P[MS]\b|^allocated quota exceeded/i],
  requestAboveRateLimit: [/^request too large/i],
  blockedAccount: [
    /(account|organization|workspace) (has been|is|was) (disabled|deactivated|suspended|restricted)/i,
    /(location|region|country|territory) (is )?not supported/i,
  ],
  invalidKey: [/incorrect api key|api key not valid|invalid api key/i],
  unknownModel: [
    /\bmodel not (found|exist)|not a valid model|\bmodel \S+ (does not exist|not found)/i,
    /model identifier is invalid|with on-demand throughput isn.t supported/i,
  ],
  missingResource: [/\b(item|file|response) with id/i],
  // llama.cpp reports these two with a 500, which would count as an outage.
  unparsedOutput: [/^failed to parse input at pos/i],
  unsupportedInput: [/^\w+ input is not supported/i],
  unknownPath: [
    /^(404:? )?(page |resource |file )?not found\.?$|(invalid|unknown|unrecognized)( request)? (url|path)/i,
    /unexpected endpoint|cannot post|no route|route \S+ not found/i,
  ],
  contextOverflow: [
    /exceeds? the (context window|available context size)|exceed context limit|maximum (context|prompt) length/i,
    /prompt (is )?too long|input is too long|input token count.{0,80}exceeds the maximum|exceeded model token limit/i,
    /reduce the length of the messages|(longer|greater) than the (model's )?context length|exceed max message tokens/i,
    /\bcontext_length_exceeded\b|context (window|length|size) (is |has been )?exceeded|context window exceeds limit/i,
    /range of input length|maximum (allowed )?input (length|tokens)|prompt exceeds max(imum)? length/i,
    /(input|prompt) (length|tokens?)\b.{0,40}\bexceed|too many (input|prompt) tokens/i,
    /too (many|much) (images|media|messages)|maximum of \d+ (images|pdf pages)|payload size exceeds/i,
    /'(messages|input)': array too long|\.(content|output|text)': string too long/i,
    // Ollama drops the oldest messages to fit its window. The chat template then fails with a 500.
    /no user query found in messages/i,
  ],
} satisfies Record<string, RegExp[]>;
