import { addAbortListener, raceWithAbort } from "../core/async.ts";
import type { CompletionResponse, Delta, ToolSchema } from "../core/completion.ts";
import { ProviderError } from "../core/errors.ts";
import type { Message } from "../core/messages.ts";
import type { ModelClient } from "../providers/client.ts";
import type { CallOptions, LLM } from "../providers/llm.ts";
import { Provider } from "../providers/provider.ts";
import { type ContextPolicy, createMessageBuilder, type MessageBuilder } from "./context.ts";
import type { Host, RuntimeSession } from "./host.ts";

export type LoopOptions = {
  llm: LLM;
  system: string | undefined;
  tools: readonly ToolSchema[];
  context: ContextPolicy | undefined;
  signal: AbortSignal | undefined;
  isStreamed: boolean;
  /** Returns a promise while the reader of the events is behind. Awaiting it applies backpressure to the model's stream. */
  waitForReader?: () => Promise<void> | undefined;
};

/** The think-and-act loop of `Agent` and the native harness. It keeps no history: each request is the run's transcript. */
export class Loop implements RuntimeSession {
  readonly #host: Host;
  readonly #options: LoopOptions;
  readonly #buildMessages: MessageBuilder;
  /** Present for a built-in provider, which is called without its public wrapper. */
  readonly #client: ModelClient | undefined;

  constructor(host: Host, options: LoopOptions) {
    const { system, tools, context } = options;
    this.#host = host;
    this.#options = options;
    this.#client = Provider.findClient(options.llm);
    this.#buildMessages = createMessageBuilder(system, tools, context);
  }

  /** The host has already added any message to the transcript. */
  async send(): Promise<void> {
    const host = this.#host;
    // Every request and tool call listens too. While this listener exists, none of them has to register with the signal.
    const removeListener = addAbortListener(this.#options.signal, () => {});
    try {
      while (await host.beginTurn()) {
        const reply = await host.requestReply(this.#sendRequest);
        if (!reply?.toolCalls.length) return;
        await host.settle();
        const backpressure = this.#options.waitForReader?.();
        if (backpressure) await backpressure;
      }
    } finally {
      removeListener();
    }
  }

  readonly #sendRequest = (onDelta: (delta: Delta) => void): Promise<CompletionResponse> => {
    const { llm, tools, signal, isStreamed, waitForReader } = this.#options;
    const messages = this.#buildMessages(this.#host.state.conversation.messages);
    const cache = this.#host.getCacheHint();
    if (this.#client) cache.immutableScope = this;
    // Backpressure needs the provider's event queue.
    if (this.#client && !waitForReader)
      return this.#client.send(messages, { tools, signal, cache, onDelta: isStreamed ? onDelta : undefined });

    const options = { tools, signal, cache };
    const response = isStreamed ? this.#streamResponse(messages, options, onDelta) : llm.generate(messages, options);
    // A custom provider may ignore the signal.
    return raceWithAbort(response, signal);
  };

  async #streamResponse(
    messages: Message[],
    options: CallOptions,
    onDelta: (delta: Delta) => void,
  ): Promise<CompletionResponse> {
    const { llm, waitForReader } = this.#options;
    let response: CompletionResponse | undefined;
    for await (const event of llm.streamEvents(messages, options)) {
      if (event.type === "completed") response = event.response;
      else onDelta(event);
      const backpressure = waitForReader?.();
      if (backpressure) await backpressure;
    }
    if (response) return response;
    throw new ProviderError("The stream ended before its reply was complete", { kind: "connection" });
  }
}
