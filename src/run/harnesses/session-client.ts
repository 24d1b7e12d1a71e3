import { createMessageBuilder, type MessageBuilder } from "../../agent/context.ts";
import type { Host } from "../../agent/host.ts";
import type { CompletionResponse, Delta } from "../../core/completion.ts";
import { ModelClient } from "../../providers/client.ts";
import type { ModelSettings, Wire } from "../../providers/wires/wire.ts";
import type { AdapterOptions } from "./harness.ts";

/** Settings and headers that a runtime sets on the session's requests. */
export type RequestOverrides = { settings?: Partial<ModelSettings>; headers?: Record<string, string> };

/**
 * Sends the requests of an SDK harness's session. Each request is the run's transcript and not the runtime's history,
 * which holds no other vendor's reasoning state and rewords errors. So a transcript continues exactly on any harness.
 */
export class SessionClient {
  readonly #options: AdapterOptions;
  readonly #host: Host;
  readonly #modelClient: ModelClient;
  readonly #buildMessages: MessageBuilder;

  constructor(options: AdapterOptions, host: Host, wire: Wire, { settings, headers }: RequestOverrides = {}) {
    const { model, env, system, tools, context, requestTimeoutMs, idleTimeoutMs } = options;
    const { reasoningEffort, maxOutputTokens, temperature } = options;
    this.#options = options;
    this.#host = host;
    this.#buildMessages = createMessageBuilder(system, tools, context);
    this.#modelClient = new ModelClient(
      model,
      wire,
      {
        vendor: model.vendor,
        model: model.id,
        reasoningEffort,
        maxOutputTokens,
        temperature,
        tier: options.tier,
        ...settings,
      },
      // The host retries requests.
      { env, headers, timeoutMs: requestTimeoutMs, idleTimeoutMs, maxRetries: 0 },
    );
  }

  /** Requests the reply of the turn that has begun. Resolves to it as recorded, or to undefined if the session ended. */
  requestReply(): Promise<CompletionResponse | undefined> {
    return this.#host.requestReply((onDelta) => this.sendRequest(onDelta));
  }

  close(): void {
    this.#modelClient.close();
  }

  protected sendRequest(onDelta: (delta: Delta) => void): Promise<CompletionResponse> {
    const { tools, signal } = this.#options;
    const messages = this.#buildMessages(this.#host.state.conversation.messages);
    const cache = { ...this.#host.getCacheHint(), immutableScope: this };
    return this.#modelClient.send(messages, { tools, signal, onDelta, cache });
  }
}
