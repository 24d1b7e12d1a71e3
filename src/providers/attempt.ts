import type { CompletionResponse } from "../core/completion.ts";
import { ConfigurationError, ProviderError, type ProviderErrorDetails } from "../core/errors.ts";
import { isRecord, parseJson } from "../core/json.ts";
import { redactSecrets } from "../core/redact.ts";
import { Exchange, type ResponseHandler, type Timeouts } from "../http/exchange.ts";
import type { HttpFailure } from "../http/failure.ts";
import { ResponseFramer } from "../http/framing.ts";
import type { Destination, Headers, HttpRequest } from "../http/send.ts";
import { classifyError, getRequestId, truncateAtWord } from "./classify-error.ts";
import {
  countJsonValues,
  formatMib,
  MAX_ERROR_BODY_BYTES,
  MAX_JSON_VALUE_COUNT,
  MAX_RESPONSE_BYTES,
  MAX_STREAM_BYTES,
} from "./limits.ts";
import { parseRateLimitHeaders } from "./rate-limit-headers.ts";
import type { Vendor } from "./vendors.ts";
import type { Decoder } from "./wires/decoder.ts";

export type AttemptOptions = {
  destination: Destination;
  request: HttpRequest;
  timeouts: Timeouts;
  decoder: Decoder;
  vendor: Vendor;
  /** Returns the credentials in the request. Called only after a failure. */
  getSecrets(): string[];
};

/** The time that a stream has to close after its last event, which lets its connection be reused. */
const DRAIN_TIMEOUT_MS = 250;

/** One HTTP request to a model. Feeds the response to a `Decoder`, and turns every failure into a `ProviderError`. */
export class Attempt implements ResponseHandler {
  readonly exchange: Exchange;
  /** The response body, if the status was an error. */
  errorBody: string | undefined;
  readonly #options: AttemptOptions;
  readonly #decoder: Decoder;
  readonly #framer = new ResponseFramer(({ event, data }) => this.#readEvent(event, data));
  #resolve!: (response: CompletionResponse) => void;
  #reject!: (reason: unknown) => void;
  #status: number | undefined;
  #headers: Headers = {};
  #byteCount = 0;
  #byteCountAtLastEvent = 0;
  #hasReceivedEvent = false;
  #isFlushing = false;
  #isDraining = false;

  constructor(options: AttemptOptions) {
    this.#options = options;
    this.#decoder = options.decoder;
    this.exchange = new Exchange(options.destination, options.request, options.timeouts, this);
  }

  send(): Promise<CompletionResponse> {
    return new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
      this.exchange.start();
    });
  }

  /** Closes the request, and rejects `send()` with `reason`. */
  cancel(reason: unknown): void {
    this.exchange.cancel();
    this.#reject(reason);
  }

  onHeaders(status: number, headers: Headers): void {
    this.#status = status;
    this.#headers = headers;
    if (status >= 300) this.errorBody = "";
  }

  onText(chunk: string, byteCount: number): void {
    this.#byteCount += byteCount;
    if (this.errorBody !== undefined) {
      this.errorBody += chunk;
      if (this.#byteCount > MAX_ERROR_BODY_BYTES) this.onEnd();
      return;
    }
    const decoder = this.#decoder;
    const previousOutputSize = decoder.outputSize;
    try {
      if (this.#byteCount - this.#byteCountAtLastEvent > MAX_RESPONSE_BYTES) {
        throw decoder.createLimitError(formatMib(MAX_RESPONSE_BYTES));
      }
      if (this.#byteCount > MAX_STREAM_BYTES) {
        throw decoder.createLimitError(`${formatMib(MAX_STREAM_BYTES)} for a stream with its framing`);
      }
      this.#framer.feed(chunk);
      if (this.#framer.isMalformed) throw this.#createNotJsonError(this.#framer.unframedText + chunk);
    } catch (error) {
      this.#fail(error);
    }
    // Only model output counts as progress: keep-alive events alone must not hold a request open.
    if (decoder.outputSize > previousOutputSize) this.exchange.restartTimeout();
    if (decoder.hasEnded && !this.#isDraining) {
      this.#isDraining = true;
      this.exchange.shortenTimeout(DRAIN_TIMEOUT_MS);
    }
  }

  onEnd(): void {
    try {
      const response = this.#finishResponse();
      const rateLimit = parseRateLimitHeaders(this.#headers);
      if (rateLimit) response.rateLimit = rateLimit;
      this.#resolve(response);
    } catch (error) {
      this.#fail(error);
    }
  }

  onFailure(failure: HttpFailure | ConfigurationError): void {
    if (failure instanceof ConfigurationError) this.#fail(failure);
    // A complete response has been billed, and an error status is valid, however the connection ends.
    else if (this.#decoder.isComplete || this.errorBody !== undefined) this.onEnd();
    else {
      const { kind, message, code, unreachable } = failure;
      // The original error is not the cause, because it may reference the request and its key.
      const cause = code && Object.assign(new Error(code), { code });
      this.#fail(this.#decoder.createError(message, { kind, unreachable, cause }));
    }
  }

  #readEvent(name: string | undefined, data: string): void {
    const decoder = this.#decoder;
    if (decoder.hasEnded) return;
    this.#hasReceivedEvent = true;
    this.#byteCountAtLastEvent = this.#byteCount;
    if (data === "[DONE]") {
      decoder.hasEnded = true;
      return;
    }
    const event = this.#parseJson(data);
    if (name === "error") {
      decoder.throwIfError(event);
      decoder.throwIfError({ error: event ?? data, type: name });
    } else if (event !== undefined) decoder.decodeEvent(event, data);
    else if (data.trim() === "[DONE]") decoder.hasEnded = true;
    else {
      // Skipping a corrupt event would lose output. Keep-alives are not JSON, and a truncated event is reported later.
      const isCorrupt = !this.#isFlushing && data.trim() && (!name || data.startsWith("{"));
      if (isCorrupt) throw this.#createNotJsonError(data);
    }
  }

  #finishResponse(): CompletionResponse {
    if (this.errorBody !== undefined) throw this.#createStatusError(this.errorBody);
    const decoder = this.#decoder;
    this.#isFlushing = true;
    this.#framer.flush();
    const { unframedText, isStream } = this.#framer;
    const document = unframedText ? this.#parseJson(unframedText) : undefined;
    // Without any event, the body is a document after keep-alive comments, plain text, or a truncated first line.
    if (isStream && (this.#hasReceivedEvent || !(isRecord(document) || unframedText.includes(" ")))) {
      decoder.throwIfError(document);
      return decoder.finishStream();
    }
    if (document !== undefined) return decoder.decodeBody(document, unframedText);
    // Vendors send whitespace while a request is queued, and end the body there when they drop the request.
    // If only the connection's end delimits the body, invalid JSON is the only sign of truncation.
    const isDelimited = this.#headers["content-length"] ?? this.#headers["transfer-encoding"];
    if (unframedText && (isDelimited || !unframedText.startsWith("{"))) throw this.#createNotJsonError(unframedText);
    throw decoder.createError("The connection closed before the response was complete.", { kind: "connection" });
  }

  #parseJson(json: string): unknown {
    if (json.length > MAX_JSON_VALUE_COUNT && countJsonValues(json) > MAX_JSON_VALUE_COUNT) {
      throw this.#decoder.createLimitError(`${MAX_JSON_VALUE_COUNT} JSON values`);
    }
    return parseJson(json);
  }

  #createStatusError(body: string): ProviderError {
    const { vendor } = this.#options;
    const { message, ...details } = classifyError({ status: this.#status, headers: this.#headers, body, vendor });
    return this.#decoder.createError(message + this.#formatHint(details), details);
  }

  #formatHint({ kind }: ProviderErrorDetails): string {
    const { address, redirectOrigin } = this.exchange;
    if (kind === "protocol") return ` (POST ${address})`;
    if (kind !== "auth" && kind !== "permission") return "";
    if (redirectOrigin) {
      return ` (The request was redirected to ${redirectOrigin}, and keys do not follow redirects. Use that as baseUrl.)`;
    }
    if (this.#options.getSecrets().length > 0) return "";
    return " (No key was sent: pass apiKey. A key from the environment goes only to the vendor's own URL.)";
  }

  #createNotJsonError(text: string): ProviderError {
    const excerpt = truncateAtWord(text, 200);
    const message = `${this.exchange.address} did not respond with JSON. Check the base URL. Received: ${excerpt}`;
    return this.#decoder.createError(message, { kind: "protocol" });
  }

  /** Every failure passes through here, which adds the details from the response headers and redacts secrets. */
  #fail(error: unknown): void {
    if (!(error instanceof ProviderError)) {
      this.cancel(error);
      return;
    }
    const secrets = this.#options.getSecrets();
    const isErrorStatus = this.errorBody !== undefined;
    const requestId = error.requestId ?? getRequestId(this.#headers);
    const retryHeader = this.#headers["x-should-retry"];
    const details = {
      ...error,
      status: error.status ?? (isErrorStatus ? this.#status : undefined),
      requestId: requestId && redactSecrets(requestId, secrets),
      // Beside a success status, the header says nothing about a later failure of the stream.
      shouldRetry:
        isErrorStatus && (retryHeader === "true" || retryHeader === "false") ? retryHeader === "true" : undefined,
      rateLimit: parseRateLimitHeaders(this.#headers),
      cause: error.cause,
    };
    this.cancel(new ProviderError(redactSecrets(error.message, secrets), details));
  }
}
