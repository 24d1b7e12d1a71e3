import type { Host } from "../../../agent/host.ts";
import { asArray, asObject, asString, type JsonObject } from "../../../core/coerce-json.ts";
import type { CompletionResponse, Delta } from "../../../core/completion.ts";
import { type ErrorKind, ProviderError } from "../../../core/errors.ts";
import { responsesWire } from "../../../providers/wires/responses.ts";
import { ResponsesDecoder } from "../../../providers/wires/responses-decoder.ts";
import type { Wire } from "../../../providers/wires/wire.ts";
import type { AdapterOptions } from "../harness.ts";
import { SessionClient } from "../session-client.ts";

/** After this many consecutive lost responses, chaining stops: some gateways store no response. */
const MAX_MISSING_RESPONSES = 3;
const MISSING_RESPONSE_KINDS: readonly ErrorKind[] = ["invalid_request", "unknown_model", "protocol"];
/** The second alternative is the error of a gateway that has ignored `previous_response_id`. */
const MISSING_RESPONSE_PATTERN = /previous.?response|no (tool|function) call found/i;

/** A client for Responses that has the vendor store the conversation, and sends only the items that it lacks. */
export class ChainingClient extends SessionClient {
  readonly #chain: ResponseChain;

  constructor(options: AdapterOptions, host: Host) {
    const chain = new ResponseChain();
    super(options, host, chain.wire);
    this.#chain = chain;
  }

  override async requestReply(): Promise<CompletionResponse | undefined> {
    const reply = await super.requestReply();
    if (reply) this.#chain.appendReply(reply);
    return reply;
  }

  protected override async sendRequest(onDelta: (delta: Delta) => void): Promise<CompletionResponse> {
    try {
      return await super.sendRequest(onDelta);
    } catch (error) {
      if (error instanceof ProviderError && this.#chain.resetIfLost(error)) return super.sendRequest(onDelta);
      throw error;
    }
  }
}

class ResponseChain {
  /** The stored response to continue, and the number of input items before it. Undefined to send the whole history. */
  #previousResponse: { responseId: string; itemCount: number } | undefined;
  #missingResponseCount = 0;
  /** The item count and the decoder of the last request. */
  #itemCount = 0;
  #decoder: StoredResponseDecoder | undefined;

  readonly wire: Wire = {
    ...responsesWire,
    // `instructions` cannot carry a cache mark, and a request body depends on the state of the chain.
    getCacheStyle: undefined,
    // The system prompt goes in `instructions`, which a vendor does not carry over from the previous response.
    encodeSystem: (text) => text,
    buildBody: (parts, settings) => {
      const items: JsonObject[] = JSON.parse(`[${parts.turns.map(({ json }) => json).join(",")}]`);
      this.#itemCount = items.length;
      return {
        ...responsesWire.buildBody(parts, settings),
        instructions: parts.system,
        input: this.#previousResponse ? items.slice(this.#previousResponse.itemCount).filter(isInputItem) : items,
        previous_response_id: this.#previousResponse?.responseId,
        store: this.#isEnabled,
      };
    },
    createDecoder: (context) => {
      this.#decoder = new StoredResponseDecoder(context);
      return this.#decoder;
    },
  };

  get #isEnabled(): boolean {
    return this.#missingResponseCount < MAX_MISSING_RESPONSES;
  }

  appendReply(recordedReply: CompletionResponse): void {
    if (this.#previousResponse) this.#missingResponseCount = 0;
    const responseId = this.#isEnabled ? this.#decoder?.getChainableId(recordedReply) : undefined;
    this.#previousResponse = responseId ? { responseId, itemCount: this.#itemCount } : undefined;
  }

  /** Resets the chain and returns true if `error` reports that the previous response is not stored. */
  resetIfLost({ kind, message }: ProviderError): boolean {
    if (!this.#previousResponse || !MISSING_RESPONSE_KINDS.includes(kind)) return false;
    if (!MISSING_RESPONSE_PATTERN.test(message) && !message.includes(this.#previousResponse.responseId)) return false;
    this.#previousResponse = undefined;
    this.#missingResponseCount++;
    return true;
  }
}

const isInputItem = ({ type, role }: JsonObject) => type === "function_call_output" || role === "user";

class StoredResponseDecoder extends ResponsesDecoder {
  #response: JsonObject = {};

  /** Undefined if the response was not stored, or if the next request's call ids would differ from the stored ones. */
  getChainableId({ toolCalls }: CompletionResponse): string | undefined {
    const { id: responseId, store, output } = this.#response;
    const storedCalls = asArray(output)
      .map(asObject)
      .filter(({ type }) => type === "function_call");
    const hasSameCallIds =
      storedCalls.length === toolCalls.length &&
      toolCalls.every(({ id }, index) => id === storedCalls[index]?.call_id && responsesWire.callIdPattern.test(id));
    // An organisation with zero data retention receives `store: false`, whatever it requested.
    return hasSameCallIds && store !== false ? asString(responseId) : undefined;
  }

  protected override readBody(response: JsonObject): boolean {
    this.#response = response;
    return super.readBody(response);
  }
}
