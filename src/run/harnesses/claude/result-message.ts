// Reads Claude Code's `result` message.
import type { SDKResultMessage } from "@anthropic-ai/claude-agent-sdk/core";
import { asObject, asString } from "../../../core/coerce-json.ts";
import type { CompletionResponse } from "../../../core/completion.ts";
import { type ErrorKind, ProviderError } from "../../../core/errors.ts";
import { redactSecrets } from "../../../core/redact.ts";
import { classifyError } from "../../../providers/classify-error.ts";

/** Claude Code's `api_error` codes for failures that have no HTTP status. */
const ERROR_KINDS_BY_CODE = new Map<string, ErrorKind>([
  ["prompt_too_long", "context_length"],
  ["request_too_large", "context_length"],
  ["no_credential", "auth"],
  ["connection_failed", "connection"],
  ["request_timeout", "timeout"],
]);

type ErrorContext = { vendor: string; secrets: string[] };

export function toProviderError(result: SDKResultMessage, { vendor, secrets }: ErrorContext): ProviderError {
  const resultText = result.subtype === "success" ? result.result : result.errors.join(" ");
  const status = (result.subtype === "success" && result.api_error_status) || undefined;
  const errorText = redactSecrets(resultText, secrets) || "Claude Code received no complete reply.";
  const { message, kind } = classifyError({ status, body: { error: { message: errorText } } });
  const reportedKind = ERROR_KINDS_BY_CODE.get(asString(asObject(result).api_error));
  return new ProviderError(message, { kind: reportedKind ?? (status ? kind : "protocol"), vendor, status });
}

/** Returns the cost if Claude Code had a list price for all of `billedTokenCount`. For an unknown model it only estimates. */
export function getReportedCost(result: SDKResultMessage | undefined, billedTokenCount: number): number | undefined {
  let pricedTokenCount = 0;
  for (const usage of Object.values(result?.modelUsage ?? {})) {
    if (usage.costBasis === "unknown") return undefined;
    pricedTokenCount += usage.inputTokens + usage.cacheReadInputTokens + usage.cacheCreationInputTokens;
    pricedTokenCount += usage.outputTokens;
  }
  return pricedTokenCount === billedTokenCount ? result?.total_cost_usd : undefined;
}

/** Returns the billed tokens of a request, or NaN if they are unknown, which makes `getReportedCost` undefined. */
export function getBilledTokenCount(outcome: CompletionResponse | ProviderError): number {
  const wasRejected = outcome instanceof ProviderError && !outcome.outputBegan;
  return outcome.usage?.totalTokens ?? (wasRejected ? 0 : Number.NaN);
}
