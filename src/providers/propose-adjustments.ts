// Derives adjustments from a vendor's rejection. Loaded at the first rejection.
import { isDeepStrictEqual } from "node:util";
import type { ToolSchema } from "../core/completion.ts";
import type { ProviderError } from "../core/errors.ts";
import { type Adjustments, SCHEMA_ERROR_PATTERN } from "./adjustments.ts";
import { getErrorParameter } from "./classify-error.ts";
import { lowerSchema, type SchemaTarget } from "./schema/lower.ts";
import type { ModelSettings, Wire } from "./wires/wire.ts";

type Rejection = {
  error: ProviderError;
  errorBody: string | undefined;
  wire: Wire;
  /** The caller's settings, without defaults. */
  settings: ModelSettings;
  tools: readonly ToolSchema[];
  wereToolsAccepted: boolean;
};

const MIN_MODEL_OUTPUT_LIMIT = 2048;
/** Any other number below `MIN_MODEL_OUTPUT_LIMIT` is more likely a status or an error code. */
const SMALL_OUTPUT_LIMITS = new Set([512, 1024, 2000]);
/** With fewer tokens left for output, the request counts as a context overflow. */
const MIN_REMAINING_CONTEXT_TOKENS = 8192;
const OUTPUT_LIMIT_PARAMETER =
  /max_?(output_?|completion_?|new_?)?tokens|(output|completion|generation) (tokens|length|limit)/i;
/** Errors which state that the prompt plus the output limit exceeds the context window. */
const COMBINED_OVERFLOW_PATTERNS = [
  /(?<prompt>\d+) \+ \d+ > (?<window>\d+)/,
  /context length is (?<window>\d+) tokens.{0,80}?(?<prompt>\d+) (in the messages|input tokens|of text input)/,
];

/** Returns the adjustments that may make the vendor accept the request, most specific first. */
export function proposeAdjustments(currentAdjustments: Adjustments, rejection: Rejection): Adjustments[] {
  const { error, errorBody, wire, settings, tools, wereToolsAccepted } = rejection;
  const { kind, message } = error;
  const errorText = `${message} ${getErrorParameter(errorBody)}`;
  const proposals: Adjustments[] = [];

  const defaultLimit = settings.maxOutputTokens === undefined ? settings.vendor.defaultOutputTokens : undefined;
  if (defaultLimit && kind !== "server") {
    const outputLimit =
      currentAdjustments.remainingContextTokens ?? currentAdjustments.modelOutputLimit ?? defaultLimit;
    const limitAdjustment = lowerOutputLimit(outputLimit, errorText, kind === "context_length");
    if (limitAdjustment) proposals.push({ ...currentAdjustments, ...limitAdjustment });
  }
  if (kind === "context_length") return proposals;

  for (const parameter of kind === "invalid_request" ? wire.optionalParameters : []) {
    if (currentAdjustments.omittedParameters.includes(parameter) || !parameter.pattern.test(errorText)) continue;
    proposals.push({ ...currentAdjustments, omittedParameters: [...currentAdjustments.omittedParameters, parameter] });
  }

  const { vendor, model } = settings;
  const target = {
    wire: wire.name,
    vendor: vendor.name,
    model,
    isConservative: currentAdjustments.usesConservativeSchemas,
  };
  if (isSchemaRejection(error, { tools, target, wereToolsAccepted })) {
    proposals.push({ ...currentAdjustments, usesConservativeSchemas: true });
  }
  return proposals;
}

/** Uses the limit that `errorText` states, or half of `outputLimit` if it names only the parameter or the value that was sent. */
function lowerOutputLimit(
  outputLimit: number,
  errorText: string,
  isOverflow: boolean,
): Partial<Adjustments> | undefined {
  const text = errorText.replace(/(?<=\d),(?=\d{3}\b)/g, "");
  const overflow = COMBINED_OVERFLOW_PATTERNS.map((pattern) => pattern.exec(text)?.groups).find(Boolean);
  if (overflow) {
    const remainingContextTokens = Number(overflow.window) - Number(overflow.prompt);
    const isUsable = remainingContextTokens >= MIN_REMAINING_CONTEXT_TOKENS && remainingContextTokens < outputLimit;
    return isUsable ? { remainingContextTokens } : undefined;
  }
  const numbers = (text.match(/(?<![\w-])\d+(?![\w-])/g) ?? []).map(Number);
  if (isOverflow || !(OUTPUT_LIMIT_PARAMETER.test(text) || numbers.includes(outputLimit))) return undefined;

  const isUsableLimit = (value: number) =>
    value < outputLimit && (value >= MIN_MODEL_OUTPUT_LIMIT || SMALL_OUTPUT_LIMITS.has(value));
  const statedLimits = numbers.filter(isUsableLimit);
  if (statedLimits.length > 0)
    return { modelOutputLimit: Math.max(...statedLimits), remainingContextTokens: undefined };
  const modelOutputLimit = Math.floor(outputLimit / 2);
  return modelOutputLimit >= MIN_MODEL_OUTPUT_LIMIT
    ? { modelOutputLimit, remainingContextTokens: undefined }
    : undefined;
}

/**
 * True if a failed request should be sent once more with `isConservative: true`. Some vendors name no cause, so any 400
 * or 422 counts until the vendor has accepted a request with these tools. Local servers report a schema with a 500.
 */
export function isSchemaRejection(
  { status, message }: { status?: number; message: string },
  request: { tools: readonly ToolSchema[]; target: SchemaTarget; wereToolsAccepted: boolean },
): boolean {
  const { tools, target, wereToolsAccepted } = request;
  const isClientError = status === 400 || status === 422;
  const mentionsSchema = SCHEMA_ERROR_PATTERN.test(message);
  const isPossibleCause = mentionsSchema ? isClientError || status === 500 : isClientError && !wereToolsAccepted;
  if (!isPossibleCause || target.isConservative) return false;
  return tools.some(
    ({ inputSchema }) =>
      !isDeepStrictEqual(
        lowerSchema(inputSchema, target),
        lowerSchema(inputSchema, { ...target, isConservative: true }),
      ),
  );
}
