import type { ClientRequest } from "node:http";
import type { Readable } from "node:stream";
import type { Env } from "../core/options.ts";
import { destroyIdleSockets, KEEP_ALIVE_MS, type Route, resolveRoute, retainRoute } from "./route.ts";

/** Names are in lower case. */
export type Headers = Record<string, string | string[] | undefined>;

export type HttpRequest = {
  /** Default: POST. */
  method?: "GET";
  /** One or more chunks, or none for a GET. */
  body: readonly Buffer[];
  headers: Record<string, string>;
  /** Never sent across a redirect to another origin. */
  privateHeaders: Record<string, string>;
  /** Never sent a second time, even after a stale keep-alive connection. */
  forbidsResend?: boolean;
  convertBody?: BodyConverter;
};

/** Converts a decompressed response body in a binary format to UTF-8 text. */
export type BodyConverter = (body: Readable, headers: Headers) => Readable;

type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export type Target = { url: URL; env: Env; fetch?: Fetch };

export interface ResponseListener {
  /** `encoding` is the compression that still applies to `body`. */
  onResponse(status: number, headers: Headers, body: Readable, encoding?: string): void;
  onError(error: unknown): void;
}

/** A connection that the server closed while it was idle fails within one round trip. A later failure is real. */
const STALE_CONNECTION_WINDOW_MS = 5000;
/** A server that rejects a larger request may reset the connection during the upload, which loses its response. */
const LARGE_BODY_BYTES = 512 * 1024;
/** A server that ignores `Expect` waits for the body. */
const CONTINUE_TIMEOUT_MS = 1000;
/** Matches a host as `URL` normalizes it. */
const IP_ADDRESS = /^[\d.]+$|:/;

/** A URL that receives many requests, and its connection pool. */
export class Destination {
  readonly target: Target;
  readonly #address: { host: string; port: string; path: string; servername: string };
  #route: Route | undefined;
  #releaseRoute: (() => void) | undefined;
  /** Set after a connection reset during a large upload: the next large request sends `Expect: 100-continue`. */
  #needsContinue = false;

  constructor(target: Target) {
    const { hostname, port, pathname, search } = target.url;
    this.target = target;
    const host = hostname.replace(/^\[|\]$/g, "");
    this.#address = { host, port, path: pathname + search, servername: IP_ADDRESS.test(host) ? "" : host };
  }

  /** Sends `request` once, and returns the function that aborts it. `listener` is always called asynchronously. */
  send(request: HttpRequest, listener: ResponseListener): () => void {
    const { url, fetch } = this.target;
    return fetch ? sendWithFetch(fetch, url, request, listener) : this.#sendWithNode(request, listener);
  }

  /** Closes the connections, unless another destination shares them. */
  close(): void {
    this.#releaseRoute?.();
    this.#releaseRoute = undefined;
  }

  #sendWithNode(httpRequest: HttpRequest, listener: ResponseListener): () => void {
    const { method = "POST", body, headers: publicHeaders, privateHeaders, forbidsResend } = httpRequest;
    const headers = { "accept-encoding": "gzip, br", ...publicHeaders, ...privateHeaders };
    const { host, port, path } = this.#address;
    // Node would parse it from the host header for each request.
    const servername = "host" in headers ? undefined : this.#address.servername;
    let isAborted = false;
    let activeRequest: ClientRequest | undefined;

    const sendRequest = (route: Route, canResend = !forbidsResend): void => {
      if (isAborted) return;
      if (!this.#route) {
        this.#route = route;
        this.#releaseRoute = retainRoute(route);
      }
      const startMs = Date.now();
      const expectsContinue = this.#needsContinue && getByteLength(body) > LARGE_BODY_BYTES;
      const request = route.request({ method, host, port, path, servername, headers, agent: route.agent });
      activeRequest = request;
      // Node leaves keep-alive off on a new TLS socket, and routers drop a connection that is idle during reasoning.
      if (!request.reusedSocket) request.setSocketKeepAlive(true, KEEP_ALIVE_MS);
      request.on("response", (response) => {
        canResend = false;
        this.#needsContinue = false;
        if (expectsContinue && response.statusCode === 417) {
          request.removeAllListeners("error");
          request.on("error", () => {}).destroy();
          return sendRequest(route, false);
        }
        // A server that responds before the upload ends may never read the rest.
        if (!request.writableFinished) response.on("end", () => request.writableFinished || request.destroy());
        listener.onResponse(response.statusCode ?? 0, response.headers, response, response.headers["content-encoding"]);
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        if (isAborted) return;
        const isReset = error.code === "ECONNRESET" || error.code === "EPIPE";
        this.#needsContinue ||= isReset && getByteLength(body) > LARGE_BODY_BYTES;
        const isStale = isReset && request.reusedSocket && Date.now() - startMs <= STALE_CONNECTION_WINDOW_MS;
        if (!canResend || !isStale) return listener.onError(error);
        destroyIdleSockets(route);
        sendRequest(route, false);
      });
      if (expectsContinue) writeBodyAfterContinue(request, body);
      else writeBody(request, body);
    };

    const route = this.#route ?? resolveRoute(this.target.url, this.target.env);
    if (route instanceof Promise) route.then(sendRequest).catch((error) => listener.onError(error));
    else sendRequest(route);

    return () => {
      isAborted = true;
      // `TunnelAgent` listens for this event while its tunnel is opening.
      activeRequest?.destroy().emit("abandoned");
    };
  }
}

export function getByteLength(body: HttpRequest["body"]): number {
  return body.reduce((sum, chunk) => sum + chunk.length, 0);
}

function writeBody(request: ClientRequest, body: HttpRequest["body"]): void {
  if (body.length > 1 && !request.headersSent) request.setHeader("content-length", getByteLength(body));
  for (const chunk of body.slice(0, -1)) request.write(chunk);
  request.end(body.at(-1));
}

function writeBodyAfterContinue(request: ClientRequest, body: HttpRequest["body"]): void {
  const clearTimer = () => clearTimeout(timer);
  const startUpload = () => {
    clearTimer();
    if (!request.writableEnded) writeBody(request, body);
  };
  const timer = setTimeout(startUpload, CONTINUE_TIMEOUT_MS);
  request.on("continue", startUpload).on("response", clearTimer).on("close", clearTimer);
  request.setHeader("content-length", getByteLength(body)).setHeader("expect", "100-continue").flushHeaders();
}

function sendWithFetch(fetch: Fetch, url: URL, request: HttpRequest, listener: ResponseListener): () => void {
  const { Readable } = process.getBuiltinModule("node:stream");
  const abortController = new AbortController();
  const { signal } = abortController;
  const headers = { ...request.headers, ...request.privateHeaders };
  Promise.resolve()
    .then(() => {
      signal.throwIfAborted();
      const { method = "POST" } = request;
      const body = method === "GET" ? undefined : request.body.join("");
      return fetch(url.href, { method, headers, body, redirect: "manual", signal });
    })
    .then((response) => {
      // Packages such as node-fetch return a Node stream.
      const source = response.body ?? [];
      const stream = "getReader" in source ? Readable.fromWeb(source) : Readable.from(source, { objectMode: false });
      listener.onResponse(response.status, Object.fromEntries(response.headers), stream);
    })
    .catch((error) => listener.onError(error));
  return () => abortController.abort();
}
