import type { CompletionResponse } from "../core/completion.ts";
import type { ProviderError } from "../core/errors.ts";
import { createTokenUsage, type TokenUsage } from "../core/usage.ts";

/** The fields of an error that tell whether its request was billed. */
export type RequestFailure = Pick<ProviderError, "usage" | "unreachable" | "outputBegan" | "kind" | "status">;

/** A rejected request costs nothing. The usage of an interrupted one is unknown. */
export function getBilledUsage({
  usage,
  unreachable,
  outputBegan,
  kind,
  status = 0,
}: RequestFailure): TokenUsage | undefined {
  const wasInterrupted =
    outputBegan || kind === "malformed" || ((kind === "connection" || kind === "timeout") && status < 400);
  return usage ?? (wasInterrupted && !unreachable ? undefined : createTokenUsage());
}

/** Returns `response` with the failed request to `model` first in its `failedRequests`, unless that cost nothing. */
export function prependFailedRequest(
  response: CompletionResponse,
  model: string,
  error: RequestFailure,
): CompletionResponse {
  const usage = getBilledUsage(error);
  if (usage?.totalTokens === 0) return response;
  return { ...response, failedRequests: [{ model, ...(usage && { usage }) }, ...(response.failedRequests ?? [])] };
}
