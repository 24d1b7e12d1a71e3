import type { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { getMonotonicMs, MAX_TIMER_MS } from "../core/async.ts";
import { ConfigurationError } from "../core/errors.ts";
import { classifyConnectionError, type HttpFailure } from "./failure.ts";
import { Destination, type Headers, type HttpRequest, type ResponseListener } from "./send.ts";

const { StringDecoder } = process.getBuiltinModule("node:string_decoder");

const MAX_REDIRECT_COUNT = 5;

/**
 * Receives `onHeaders`, any number of `onText`, then either `onEnd` or `onFailure`. No method is called after
 * `Exchange.cancel()`, and none may throw.
 */
export interface ResponseHandler {
  onHeaders(status: number, headers: Headers): void;
  onText(chunk: string, byteCount: number): void;
  onEnd(): void;
  onFailure(failure: HttpFailure | ConfigurationError): void;
}

export type Timeouts = {
  /** Measured from `start()`, or from the last `restartTimeout()`. */
  timeoutMs: number;
  /** Measured from the last byte received. */
  idleTimeoutMs: number;
};

/** One request, from the first byte sent to the last byte read: redirects, decompression and timeouts. */
export class Exchange implements ResponseListener {
  /** The origin of a cross-origin redirect, which did not receive the private headers. */
  redirectOrigin: string | undefined;
  readonly #timeouts: Timeouts;
  readonly #handler: ResponseHandler;
  #destination: Destination;
  #request: HttpRequest;
  #abortRequest: (() => void) | undefined;
  #responseBody: Readable | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #deadlineMs = 0;
  #lastActivityMs = 0;
  #redirectCount = 0;
  #isPaused = false;
  #isFinished = false;

  constructor(destination: Destination, request: HttpRequest, timeouts: Timeouts, handler: ResponseHandler) {
    this.#destination = destination;
    this.#request = request;
    this.#timeouts = timeouts;
    this.#handler = handler;
  }

  /** The URL without its query, which may contain a secret. */
  get address(): string {
    const { origin, pathname } = this.#destination.target.url;
    return origin + pathname;
  }

  start(): void {
    this.#lastActivityMs = getMonotonicMs();
    this.restartTimeout();
    this.#abortRequest = this.#destination.send(this.#request, this);
    this.#scheduleTimeoutCheck(Math.min(this.#timeouts.timeoutMs, this.#timeouts.idleTimeoutMs));
  }

  pause(): void {
    this.#isPaused = true;
    this.#responseBody?.pause();
  }

  resume(): void {
    if (!this.#isPaused) return;
    this.#isPaused = false;
    this.#lastActivityMs = getMonotonicMs();
    this.#responseBody?.resume();
  }

  /** Measures `timeoutMs` from the last byte received. */
  restartTimeout(): void {
    this.#deadlineMs = this.#lastActivityMs + this.#timeouts.timeoutMs;
  }

  /** Moves the deadline to at most `delayMs` from now. */
  shortenTimeout(delayMs: number): void {
    // Most responses have been received in full by now, and need no timer.
    if (this.#isFinished || (this.#responseBody as IncomingMessage | undefined)?.complete) return;
    this.#deadlineMs = Math.min(this.#deadlineMs, getMonotonicMs() + delayMs);
    this.#scheduleTimeoutCheck(delayMs);
  }

  cancel(): void {
    if (this.#isFinished) return;
    this.#finish();
    this.#abortRequest?.();
    this.#responseBody?.destroy();
  }

  onResponse(status: number, headers: Headers, body: Readable, encoding?: string): void {
    const isRedirect = status >= 300 && status < 400 && typeof headers.location === "string";
    if (this.#isFinished || isRedirect) {
      body.on("error", () => {}).destroy();
      if (!this.#isFinished) this.#followRedirect(status, String(headers.location));
      return;
    }
    body.on("error", (error) => this.onError(error));
    this.#lastActivityMs = getMonotonicMs();
    this.#handler.onHeaders(status, headers);
    const decompressedBody = encoding ? this.#decompressBody(body, encoding.toLowerCase()) : body;
    const convertedBody = this.#request.convertBody?.(decompressedBody, headers);
    convertedBody?.on("error", (error) => this.onError(error));
    this.#readBody(convertedBody ?? decompressedBody);
  }

  onError(error: unknown): void {
    if (error instanceof ConfigurationError) this.#fail(error);
    else this.#fail(classifyConnectionError(error, this.address, this.#responseBody !== undefined));
  }

  #followRedirect(status: number, location: string): void {
    const { target } = this.#destination;
    const url = URL.canParse(location, target.url.href) ? new URL(location, target.url) : undefined;
    const rejectRedirect = (detail: string) =>
      this.#fail({ kind: "protocol", message: `${this.address} redirects ${detail}` });
    if (!url || (url.protocol !== "https:" && url.protocol !== target.url.protocol)) {
      rejectRedirect("to an invalid URL, or from HTTPS to HTTP.");
    } else if (status !== 307 && status !== 308 && this.#request.method !== "GET") {
      // The other redirect statuses turn a POST into a GET.
      rejectRedirect(`to ${url.origin}${url.pathname} with HTTP ${status}. Check the base URL.`);
    } else if (this.#redirectCount === MAX_REDIRECT_COUNT) {
      rejectRedirect(`more than ${MAX_REDIRECT_COUNT} times.`);
    } else {
      if (url.origin !== target.url.origin) {
        this.redirectOrigin = url.origin;
        this.#request = { ...this.#request, privateHeaders: {} };
      }
      this.#abortRequest?.();
      this.#closeRedirectDestination();
      this.#redirectCount++;
      this.#destination = new Destination({ ...target, url });
      this.#abortRequest = this.#destination.send(this.#request, this);
    }
  }

  #decompressBody(body: Readable, encoding: string): Readable {
    if (!/^(br|gzip|x-gzip|deflate)$/.test(encoding)) return body;
    const zlib = process.getBuiltinModule("node:zlib");
    const decompressor = encoding === "br" ? zlib.createBrotliDecompress() : zlib.createUnzip();
    decompressor.on("error", (error: NodeJS.ErrnoException) => {
      const kind = error.code === "Z_BUF_ERROR" ? "connection" : "protocol";
      this.#fail({ kind, message: `The response from ${this.address} could not be decompressed: ${error.message}` });
    });
    return body.pipe(decompressor);
  }

  #readBody(body: Readable): void {
    const decoder = new StringDecoder();
    this.#responseBody = body;
    body.on("data", (chunk: Buffer) => {
      if (this.#isFinished) return;
      this.#lastActivityMs = getMonotonicMs();
      this.#handler.onText(decoder.write(chunk), chunk.length);
    });
    body.on("end", () => {
      if (this.#isFinished) return;
      this.#finish();
      this.#handler.onEnd();
    });
  }

  /** One timer serves both timeouts. It reads the clock when it fires, so incoming data never has to reschedule it. */
  #checkTimeouts(): void {
    if (this.#isFinished) return;
    const { timeoutMs, idleTimeoutMs } = this.#timeouts;
    const nowMs = getMonotonicMs();
    const remainingMs = this.#deadlineMs - nowMs;
    // While the consumer has paused the response, the server is not idle.
    const remainingIdleMs = this.#isPaused ? idleTimeoutMs : this.#lastActivityMs + idleTimeoutMs - nowMs;
    if (remainingMs <= 0) {
      this.#fail({ kind: "timeout", message: `${this.address} did not finish within ${timeoutMs} ms (timeoutMs).` });
    } else if (remainingIdleMs <= 0) {
      this.#fail({ kind: "timeout", message: `${this.address} sent no data for ${idleTimeoutMs} ms (idleTimeoutMs).` });
    } else {
      this.#scheduleTimeoutCheck(Math.ceil(Math.min(remainingMs, remainingIdleMs)));
    }
  }

  #scheduleTimeoutCheck(delayMs: number): void {
    clearTimeout(this.#timer);
    // If the event loop was blocked, data may be pending: setImmediate lets it be read first.
    this.#timer = setTimeout(() => setImmediate(() => this.#checkTimeouts()), Math.min(delayMs, MAX_TIMER_MS));
    // The socket keeps the process alive. Node rebuilds a timer list for each request if its only timer is referenced.
    if (!this.#destination.target.fetch) this.#timer.unref();
  }

  #fail(failure: HttpFailure | ConfigurationError): void {
    if (this.#isFinished) return;
    this.cancel();
    this.#handler.onFailure(failure);
  }

  #finish(): void {
    this.#isFinished = true;
    clearTimeout(this.#timer);
    this.#closeRedirectDestination();
  }

  /** The first destination belongs to the caller. */
  #closeRedirectDestination(): void {
    if (this.#redirectCount > 0) this.#destination.close();
  }
}
