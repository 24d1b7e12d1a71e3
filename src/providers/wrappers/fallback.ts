import { getMonotonicMs, raceWithAbort } from "../../core/async.ts";
import type { CompletionResponse, StreamEvent } from "../../core/completion.ts";
import { getErrorPolicy } from "../../core/error-policy.ts";
import { ConfigurationError, getErrorMessage, ProviderError } from "../../core/errors.ts";
import type { Message } from "../../core/messages.ts";
import { checkFunction, checkKeys, checkNumber } from "../../core/options.ts";
import { formatModel, listModels } from "../describe-model.ts";
import { prependFailedRequest } from "../failed-requests.ts";
import type { CallOptions, LLM } from "../llm.ts";
import { LeadingWhitespaceBuffer } from "./whitespace-buffer.ts";
import { addKnownUsage, checkLLM, Wrapper } from "./wrapper.ts";

export type FallbackOptions = {
  /** Whether to try the next model after `error`. Default: true for any `ProviderError`. An abort never falls back. */
  on?: (error: unknown) => boolean | Promise<boolean>;
  /** How long a model is tried last after a failure of its vendor or account. Default 0. */
  cooldownMs?: number;
  /** Called, and awaited, before each fallback. */
  onFallback?: (event: { error: unknown; from: LLM; to: LLM }) => unknown;
};

type FailedAttempt = { llm: LLM; error: unknown };

const isProviderError = (error: unknown) => error instanceof ProviderError;

/** Tries models in order until one responds. `inner` is the first model. */
export class Fallback extends Wrapper<LLM> {
  readonly #llms: readonly LLM[];
  readonly #options: Required<FallbackOptions>;
  readonly #cooldownEndsMs = new Map<LLM, number>();

  constructor(llms: readonly LLM[], options: FallbackOptions = {}) {
    if (!Array.isArray(llms) || llms.length === 0) {
      const receivedType = Array.isArray(llms) ? "an empty array" : typeof llms;
      throw new ConfigurationError(`Fallback's llms must be a non-empty array of LLMs, received ${receivedType}`);
    }
    super("Fallback", llms[0]);
    for (const llm of llms) checkLLM("Fallback", llm);
    checkKeys("Fallback", options, ["on", "cooldownMs", "onFallback"]);
    const { on = isProviderError, cooldownMs = 0, onFallback = () => {} } = options;
    checkNumber("cooldownMs", cooldownMs);
    checkFunction(`Fallback's "on"`, on);
    checkFunction(`Fallback's "onFallback"`, onFallback);
    this.#llms = [...llms];
    this.#options = { on, cooldownMs, onFallback };
  }

  /** @internal The models in their configured order, among which cost looks up the vendor that served a reply. */
  get llms(): readonly LLM[] {
    return this.#llms;
  }

  async generate(messages: readonly Message[], options?: CallOptions): Promise<CompletionResponse> {
    const failures: FailedAttempt[] = [];
    for (const llm of this.#getAttemptOrder()) {
      if (failures.length > 0) await this.#notifyFallback(failures, llm, options?.signal);
      this.throwIfCancelled(options?.signal);
      try {
        return addFailedRequests(await llm.generate(messages, options), failures);
      } catch (error) {
        await this.#recordFailure({ llm, error }, failures, options?.signal);
      }
    }
    throw combineFailures(failures);
  }

  override async *streamEvents(messages: readonly Message[], options?: CallOptions): AsyncIterable<StreamEvent> {
    const failures: FailedAttempt[] = [];
    for (const llm of this.#getAttemptOrder()) {
      if (failures.length > 0) await this.#notifyFallback(failures, llm, options?.signal);
      this.throwIfCancelled(options?.signal);
      const buffer = new LeadingWhitespaceBuffer();
      try {
        for await (const event of llm.streamEvents(messages, options)) {
          const reportedEvent =
            event.type === "completed" ? { ...event, response: addFailedRequests(event.response, failures) } : event;
          for (const releasedEvent of buffer.push(reportedEvent)) yield releasedEvent;
        }
        return;
      } catch (error) {
        await this.#recordFailure({ llm, error }, failures, options?.signal);
        if (buffer.hasEmittedText) throw error;
      }
    }
    throw combineFailures(failures);
  }

  protected override async closeInner(): Promise<void> {
    const closePromises = [...new Set(this.#llms)].map(async (llm) => llm.close());
    await Promise.allSettled(closePromises);
    await Promise.all(closePromises);
  }

  /** Returns the models in their configured order, with those on cooldown last. */
  #getAttemptOrder(): readonly LLM[] {
    if (this.#cooldownEndsMs.size === 0) return this.#llms;
    const nowMs = getMonotonicMs();
    const getReadyTimeMs = (llm: LLM) => Math.max(this.#cooldownEndsMs.get(llm) ?? nowMs, nowMs);
    return this.#llms.toSorted((left, right) => getReadyTimeMs(left) - getReadyTimeMs(right));
  }

  async #notifyFallback(failures: FailedAttempt[], nextLLM: LLM, signal: AbortSignal | undefined): Promise<void> {
    const { llm, error } = failures.at(-1) as FailedAttempt;
    await this.#awaitCallback(this.#options.onFallback({ error, from: llm, to: nextLLM }), signal);
  }

  /** Appends `failure` to `failures` and starts the model's cooldown. Throws if the error does not allow a fallback. */
  async #recordFailure(failure: FailedAttempt, failures: FailedAttempt[], signal?: AbortSignal): Promise<void> {
    this.throwIfCancelled(signal);
    const { llm, error } = failure;
    const { on, cooldownMs } = this.#options;
    const hasRetryableFailure = failures.some(
      (priorFailure) => isProviderError(priorFailure.error) && isTransient(priorFailure.error),
    );
    failures.push(failure);
    // A backup that does not support the request, such as its media type, is skipped.
    if (error instanceof ConfigurationError && llm !== this.inner) return;
    if (!(await this.#awaitCallback(on(error), signal))) throw hasRetryableFailure ? combineFailures(failures) : error;
    if (cooldownMs > 0 && affectsOtherRequests(error)) this.#cooldownEndsMs.set(llm, getMonotonicMs() + cooldownMs);
  }

  #awaitCallback<Result>(result: Result | Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
    return raceWithAbort(raceWithAbort(Promise.resolve(result), signal), this.closeSignal);
  }
}

function addFailedRequests(response: CompletionResponse, failures: readonly FailedAttempt[]): CompletionResponse {
  return failures.reduceRight(
    (result, { llm, error }) =>
      isProviderError(error) ? prependFailedRequest(result, formatModel(listModels(llm)[0]), error) : result,
    response,
  );
}

function affectsOtherRequests(error: unknown): boolean {
  if (!isProviderError(error)) return !(error instanceof ConfigurationError);
  const { scope } = getErrorPolicy(error);
  return scope === "vendor" || scope === "account";
}

/** True if the same request may succeed later. */
function isTransient(error: ProviderError): boolean {
  const { action } = getErrorPolicy(error);
  return error.shouldRetry ?? (action === "wait" || action === "backoff");
}

/** The combined error has the details of the most recoverable failure, since one working model is sufficient. */
function combineFailures(failures: readonly FailedAttempt[]): ProviderError {
  const errors = failures.map(({ error }) => error);
  const providerErrors = errors.filter(isProviderError);
  const [mostRecoverableError] = providerErrors.toReversed().sort(compareRecoverability);
  const messages = errors.map((error, index) => `(${index + 1}) ${getErrorMessage(error)}`).join(" ");
  return new ProviderError(`All models failed (${errors.length} tried): ${messages}`, {
    ...mostRecoverableError,
    kind: mostRecoverableError?.kind ?? "protocol",
    unreachable: errors.every((error) => isProviderError(error) && error.unreachable) || undefined,
    outputBegan: providerErrors.some((error) => error.outputBegan) || undefined,
    usage: providerErrors.map((error) => error.usage).reduce(addKnownUsage, undefined),
    cause: errors.at(-1),
  });
}

function compareRecoverability(left: ProviderError, right: ProviderError): number {
  return getRetryPriority(right) - getRetryPriority(left) || (left.retryAfterMs ?? 0) - (right.retryAfterMs ?? 0);
}

function getRetryPriority(error: ProviderError): number {
  if (isTransient(error)) return error.unreachable ? 3 : 4;
  if (getErrorPolicy(error).scope !== "request") return 0;
  // A different request may succeed. `invalid_request` is the only such kind that does not identify the cause.
  return error.kind === "invalid_request" ? 1 : 2;
}
