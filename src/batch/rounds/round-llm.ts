import { RunSuspension } from "../../agent/errors.ts";
import { createLinkedController } from "../../core/async.ts";
import { type CompletionResponse, toToolSchema } from "../../core/completion.ts";
import { getErrorPolicy, isRetryable } from "../../core/error-policy.ts";
import { ProviderError } from "../../core/errors.ts";
import type { Message } from "../../core/messages.ts";
import type { TokenUsage } from "../../core/usage.ts";
import { computeJsonDigest } from "../../journal/fingerprint.ts";
import { REQUEST_OVERHEAD_BYTES } from "../../providers/batch-api/batch-api.ts";
import type { BatchTarget } from "../../providers/batch-api/transport.ts";
import { BaseLLM, type CallOptions } from "../../providers/llm.ts";
import type { AdapterOptions } from "../../run/harnesses/harness.ts";
import { createSessionProvider } from "../../run/harnesses/provider.ts";
import type { JobQueue } from "./job-queue.ts";
import type { SubmittedRequest } from "./job-registry.ts";

/** How often a request that expires, or fails with a transient error, is submitted. */
const MAX_ATTEMPTS = 4;

/** One HTTP request of a model call. */
export type CallStep = { key: string; queue: JobQueue; body: string; submission: SubmittedRequest | undefined };

/** A call that has no result yet. `attempt` is undefined if its step is in a job that is still running. */
export type PendingRequest = CallStep & {
  attempt?: number;
  model: string;
  messages: readonly Message[];
  options: CallOptions;
};

/** The state of one item in the current round. */
export type RoundContext = {
  getQueue(model: string, target: BatchTarget): JobQueue;
  findRequest(key: string): SubmittedRequest | undefined;
  /** May throw an error that ends the run instead. */
  onPending(call: PendingRequest): void;
  /** The run has received the outcome of the requests with `keys`. */
  onDelivered(keys: string[], model: string, usage?: TokenUsage): void;
};

/**
 * An ordinary provider whose `fetch` responds with collected results, so that encoding, decoding, classification,
 * adjustments and continuations are those of any other call. A request without a result suspends the run. Each call
 * has a new provider, so that it takes the same steps every time it is replayed.
 */
export class RoundLLM extends BaseLLM {
  readonly vendor: string;
  readonly model: string;
  readonly #adapterOptions: AdapterOptions;
  readonly #context: RoundContext;

  constructor(adapterOptions: AdapterOptions, context: RoundContext) {
    super();
    this.vendor = adapterOptions.model.vendor.name;
    this.model = adapterOptions.model.id;
    this.#adapterOptions = adapterOptions;
    this.#context = context;
  }

  async generate(messages: readonly Message[], options: CallOptions = {}): Promise<CompletionResponse> {
    const model = `${this.vendor}/${this.model}`;
    const { reasoningEffort, maxOutputTokens, temperature } = this.#adapterOptions;
    const settings = { model, reasoningEffort, maxOutputTokens, temperature };
    const tools = options.tools?.map(toToolSchema);
    // Not a digest of the body, whose cache marks may differ between passes.
    const digest = computeJsonDigest([settings, messages, tools, options.toolChoice]);
    const steps: CallStep[] = [];
    try {
      const response = await this.#replaySteps(digest, steps, messages, options);
      this.#context.onDelivered(
        steps.map(({ key }) => key),
        model,
        response.usage,
      );
      return { ...response, tier: "batch" };
    } catch (error) {
      const step = steps.at(-1);
      if (!step || !(error instanceof RunSuspension || error instanceof ProviderError)) throw error;
      const { submission } = step;
      const isTransient = error instanceof ProviderError && isTransientFailure(error, step);
      if (error instanceof RunSuspension || (isTransient && submission && submission.attempt < MAX_ATTEMPTS)) {
        const attempt = submission?.job.hasEnded === false ? undefined : (submission?.attempt ?? 0) + 1;
        this.#context.onPending({ ...step, attempt, model, messages, options });
        throw new RunSuspension("The request is waiting for a batch job");
      }
      this.#context.onDelivered(
        steps.map(({ key }) => key),
        model,
      );
      if (!isRetryable(error.kind) && !isTransient) throw error;
      const prefix = submission ? `The request failed in ${submission.attempt} batch jobs. The last failure: ` : "";
      throw new ProviderError(prefix + error.message, { ...error, shouldRetry: false, cause: error });
    }
  }

  /** Appends each HTTP request of the call to `steps`. Rejects with `RunSuspension` at the first without a result. */
  async #replaySteps(
    digest: string,
    steps: CallStep[],
    messages: readonly Message[],
    options: CallOptions,
  ): Promise<CompletionResponse> {
    const { model, env } = this.#adapterOptions;
    const controller = createLinkedController(options.signal);
    const fetch = async (url: string, init: RequestInit) => {
      try {
        const target = { vendor: model.vendor, url, headers: init.headers as Record<string, string>, env };
        const queue = this.#context.getQueue(`${this.vendor}/${this.model}`, target);
        const key = `${digest}-${steps.length}`;
        const step = { key, queue, body: String(init.body), submission: this.#context.findRequest(key) };
        steps.push(step);
        return readResponse(step);
      } catch (error) {
        // The provider would report a rejection of `fetch` as a connection error.
        controller.abort(error);
        throw error;
      }
    };
    await using llm = createSessionProvider(this.#adapterOptions, {
      fetch,
      tier: "standard",
      cacheTtl: "1h",
      extraBody: { stream: undefined },
    });
    // A cache renewal would be a request outside the batch.
    const cache = options.cache && { ...options.cache, onCached: undefined };
    return await llm.generate(messages, { ...options, cache, signal: controller.signal }).finally(controller.unlink);
  }
}

function readResponse({ queue, body, submission }: CallStep): Response {
  if (submission?.job.hasEnded) {
    const result = submission.job.readResult(submission.index);
    if (result) return new Response(JSON.stringify(result.body), { status: result.status });
    // Status 408 marks the request as unbilled.
    throw new ProviderError("The job ended without running the request.", { kind: "timeout", status: 408 });
  }
  if (!submission && queue.permanentError) {
    throw new ProviderError(queue.permanentError.message, { ...queue.permanentError });
  }
  const maxBytes = queue.api.maxJobBytes - REQUEST_OVERHEAD_BYTES;
  const byteCount = Buffer.byteLength(body);
  if (!submission && byteCount > maxBytes) {
    const message = `The request has ${byteCount} bytes, which exceeds the Batch API's maximum of ${maxBytes}.`;
    throw new ProviderError(message, { kind: "context_length", status: 413 });
  }
  throw new RunSuspension();
}

/** An account error of an earlier pass is transient, since the key or the balance may have been fixed since. */
function isTransientFailure(error: ProviderError, { submission }: CallStep): boolean {
  const { action } = getErrorPolicy(error);
  return action === "wait" || action === "backoff" || (action === "switch" && submission?.job.isFromThisPass === false);
}
