import { computeBackoffMs, createLinkedController, sleep } from "../../core/async.ts";
import { type CompletionResponse, isCompleteResponse, type StreamEvent } from "../../core/completion.ts";
import { ProviderError } from "../../core/errors.ts";
import type { Message } from "../../core/messages.ts";
import { checkKeys, checkNumber } from "../../core/options.ts";
import type { TokenUsage } from "../../core/usage.ts";
import type { CallOptions, LLM } from "../llm.ts";
import { LeadingWhitespaceBuffer } from "./whitespace-buffer.ts";
import { addKnownUsage, isEmptyResponse, Wrapper } from "./wrapper.ts";

export type RetryingOptions = {
  /** Maximum number of attempts, including the first. Default 2. */
  attempts?: number;
  /** Initial backoff, doubled after each empty response. Default 500. */
  backoffMs?: number;
};

const MAX_BACKOFF_MS = 60_000;

/** Retries a response that ended normally with no text and no tool call. The provider retries transport failures. */
export class Retrying<Inner extends LLM = LLM> extends Wrapper<Inner> {
  readonly #maxAttempts: number;
  readonly #backoffMs: number;

  constructor(llm: Inner, options: RetryingOptions = {}) {
    super("Retrying", llm);
    checkKeys("Retrying", options, ["attempts", "backoffMs"]);
    checkNumber("attempts", options.attempts, { min: 1, integer: true });
    checkNumber("backoffMs", options.backoffMs);
    this.#maxAttempts = options.attempts ?? 2;
    this.#backoffMs = options.backoffMs ?? 500;
  }

  async generate(messages: readonly Message[], options?: CallOptions): Promise<CompletionResponse> {
    let priorUsage: TokenUsage | undefined;
    try {
      for (let attempt = 1; ; attempt++) {
        this.throwIfCancelled(options?.signal);
        const response = addUsageToResponse(await this.inner.generate(messages, options), priorUsage);
        if (!this.#shouldRetry(response, attempt)) return response;
        priorUsage = response.usage;
        await this.#waitForBackoff(attempt, options?.signal);
      }
    } catch (error) {
      throw addUsageToError(error, priorUsage);
    }
  }

  override async *streamEvents(messages: readonly Message[], options?: CallOptions): AsyncIterable<StreamEvent> {
    let priorUsage: TokenUsage | undefined;
    try {
      for (let attempt = 1; ; attempt++) {
        this.throwIfCancelled(options?.signal);
        const buffer = new LeadingWhitespaceBuffer();
        let response: CompletionResponse | undefined;
        for await (const event of this.inner.streamEvents(messages, options)) {
          if (event.type === "completed") response = addUsageToResponse(event.response, priorUsage);
          else for (const delta of buffer.push(event)) yield delta;
        }
        if (!response) return;
        if (!this.#shouldRetry(response, attempt)) return yield* buffer.push({ type: "completed", response });
        priorUsage = response.usage;
        await this.#waitForBackoff(attempt, options?.signal);
      }
    } catch (error) {
      throw addUsageToError(error, priorUsage);
    }
  }

  #shouldRetry(response: CompletionResponse, attempt: number): boolean {
    return attempt < this.#maxAttempts && isCompleteResponse(response) && isEmptyResponse(response);
  }

  async #waitForBackoff(attempt: number, signal: AbortSignal | undefined): Promise<void> {
    this.throwIfCancelled(signal);
    const delayMs = computeBackoffMs(attempt, this.#backoffMs, Math.max(this.#backoffMs, MAX_BACKOFF_MS));
    // On Node 20, AbortSignal.any() leaks an entry in the long-lived closeSignal for each call.
    const linkedController = createLinkedController(signal, this.closeSignal);
    await sleep(delayMs, linkedController.signal).finally(linkedController.unlink);
  }
}

function addUsageToResponse(response: CompletionResponse, priorUsage: TokenUsage | undefined): CompletionResponse {
  return priorUsage ? { ...response, usage: addKnownUsage(priorUsage, response.usage) } : response;
}

/** Empty responses are billed even if a later attempt fails. */
function addUsageToError(error: unknown, priorUsage: TokenUsage | undefined): unknown {
  if (priorUsage && error instanceof ProviderError) {
    Object.assign(error, { usage: addKnownUsage(priorUsage, error.usage) });
  }
  return error;
}
