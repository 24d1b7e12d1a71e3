import { addAbortListener } from "../../core/async.ts";
import type { JsonObject } from "../../core/coerce-json.ts";
import { ConfigurationError, ProviderError, type ProviderErrorDetails } from "../../core/errors.ts";
import { isRecord, parseJson } from "../../core/json.ts";
import type { Env } from "../../core/options.ts";
import { redactSecrets } from "../../core/redact.ts";
import { quoteUnsafeIntegers } from "../../core/tool-arguments.ts";
import { Exchange } from "../../http/exchange.ts";
import { Destination, type Headers, type HttpRequest } from "../../http/send.ts";
import { classifyError } from "../classify-error.ts";
import { findSecretValues } from "../endpoint.ts";
import { formatMib, MAX_ERROR_BODY_BYTES, MAX_STREAM_BYTES } from "../limits.ts";
import type { Vendor } from "../vendors.ts";

/** The URL and headers that a request would have outside a batch. */
export type BatchTarget = { vendor: Vendor; url: string; headers: Record<string, string>; env: Env };

type Call = Pick<HttpRequest, "method" | "body" | "forbidsResend"> & { contentType?: string };

/** The time limit of an upload with its response, and between two chunks of a download. */
export const CALL_TIMEOUT_MS = 15 * 60_000;

/** The HTTP calls of a Batch API. It never retries. */
export class BatchTransport {
  /** The path of the target's URL. */
  readonly requestPath: string;
  readonly #target: BatchTarget;
  readonly #signal: AbortSignal;

  constructor(target: BatchTarget, signal: AbortSignal) {
    this.requestPath = new URL(target.url).pathname;
    this.#target = target;
    this.#signal = signal;
  }

  getJson(path: string, query: Record<string, string | undefined> = {}): Promise<JsonObject> {
    return this.#requestJson(this.#buildUrl(path, query), { method: "GET", body: [] });
  }

  /** Sends `body` at most once. */
  postBody(path: string, body: readonly Buffer[], contentType = "application/json"): Promise<JsonObject> {
    return this.#requestJson(this.#buildUrl(path), { body, contentType, forbidsResend: true });
  }

  /** Holds one line in memory at a time. */
  async readJsonLines(path: string, onLine: (line: JsonObject) => void): Promise<void> {
    const url = this.#buildUrl(path);
    const parseLine = (line: string) => line.trim() && onLine(this.#parseObject(line, url));
    let partialLine = "";
    await this.#sendCall(url, { method: "GET", body: [] }, (chunk) => {
      const lines = chunk.split("\n");
      lines[0] = this.#appendText(partialLine, lines[0] ?? "");
      partialLine = lines.pop() ?? "";
      lines.forEach(parseLine);
    });
    parseLine(partialLine);
  }

  /** Returns `value`, which a valid response has as a non-empty string. */
  requireString(value: unknown, name: string): string {
    if (typeof value === "string" && value !== "") return value;
    throw this.createError(`The response of the Batch API has no ${name}. Check the base URL.`, { kind: "protocol" });
  }

  classifyError(status: number, body: unknown, headers?: Headers): ProviderError {
    const { message, ...details } = classifyError({ status, headers, body, vendor: this.#target.vendor });
    return this.createError(message, { ...details, status });
  }

  createError(message: string, details: ProviderErrorDetails): ProviderError {
    const { vendor, headers, url } = this.#target;
    const secrets = findSecretValues([...Object.entries(headers), ...new URL(url).searchParams]);
    return new ProviderError(redactSecrets(message, secrets), { ...details, vendor: vendor.name });
  }

  #buildUrl(path: string, query: Record<string, string | undefined> = {}): URL {
    const url = new URL(this.#target.url);
    url.pathname = path;
    for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
    return url;
  }

  async #requestJson(url: URL, call: Call): Promise<JsonObject> {
    let text = "";
    await this.#sendCall(url, call, (chunk) => {
      text = this.#appendText(text, chunk);
    });
    return this.#parseObject(text, url);
  }

  #appendText(text: string, chunk: string): string {
    if (text.length + chunk.length <= MAX_STREAM_BYTES) return text + chunk;
    const message = `A JSON value of the Batch API exceeds the limit of ${formatMib(MAX_STREAM_BYTES)}.`;
    throw this.createError(message, { kind: "protocol" });
  }

  #parseObject(json: string, { origin, pathname }: URL): JsonObject {
    const value = parseJson(quoteUnsafeIntegers(json));
    if (isRecord(value)) return value;
    // Invalid text that starts like JSON is a truncated download.
    const kind = json.trimStart().startsWith("{") ? "connection" : "protocol";
    throw this.createError(`${origin}${pathname} did not respond with a JSON object.`, { kind });
  }

  /** Calls `onText` with each chunk of a successful response. */
  #sendCall(url: URL, { contentType, ...call }: Call, onText: (chunk: string) => void): Promise<void> {
    const signal = this.#signal;
    signal.throwIfAborted();
    const { "content-type": _jsonType, ...privateHeaders } = this.#target.headers;
    const headers: HttpRequest["headers"] = contentType ? { "content-type": contentType } : {};
    const destination = new Destination({ url, env: this.#target.env });
    let removeAbortListener = () => {};

    return new Promise<void>((resolve, reject) => {
      let errorResponse: { status: number; headers: Headers; body: string } | undefined;
      const cancelCall = (reason: unknown) => {
        exchange.cancel();
        reject(reason);
      };
      const finishCall = () => {
        if (errorResponse)
          cancelCall(this.classifyError(errorResponse.status, errorResponse.body, errorResponse.headers));
        else resolve();
      };
      const timeouts = { timeoutMs: CALL_TIMEOUT_MS, idleTimeoutMs: Infinity };
      const exchange = new Exchange(destination, { ...call, headers, privateHeaders }, timeouts, {
        onHeaders(status, responseHeaders) {
          if (status >= 300) errorResponse = { status, headers: responseHeaders, body: "" };
        },
        onText(chunk) {
          exchange.restartTimeout();
          try {
            if (!errorResponse) return onText(chunk);
            errorResponse.body += chunk;
            if (errorResponse.body.length > MAX_ERROR_BODY_BYTES) finishCall();
          } catch (error) {
            cancelCall(error);
          }
        },
        onEnd: finishCall,
        onFailure: (failure) => {
          if (failure instanceof ConfigurationError) reject(failure);
          else if (errorResponse) finishCall();
          else reject(this.createError(failure.message, failure));
        },
      });
      removeAbortListener = addAbortListener(signal, () => cancelCall(signal.reason));
      exchange.start();
    }).finally(() => {
      removeAbortListener();
      destination.close();
    });
  }
}
