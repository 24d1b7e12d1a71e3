import { StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { raceWithAbort } from "../../core/async.ts";
import type { HttpServer } from "./connect-mcp.ts";
import { HttpFetcher } from "./http-fetch.ts";
import { createErrorResponse } from "./message-lines.ts";

const TERMINATE_TIMEOUT_MS = 2000;
const STREAM_ENDED_MESSAGE = "the stream ended before the response. The call may still have taken effect.";

export class HttpTransport extends StreamableHTTPClientTransport {
  readonly #fetcher: HttpFetcher;
  #closePromise: Promise<void> | undefined;

  constructor({ url, headers }: HttpServer) {
    const fetcher = new HttpFetcher();
    super(new URL(url), { requestInit: { headers }, fetch: (input, init) => fetcher.fetch(input, init) });
    this.#fetcher = fetcher;
  }

  /** Fails a request once its stream has ended and cannot be resumed. The client would wait for the timeout. */
  override send(...[message, options]: Parameters<Transport["send"]>): Promise<void> {
    if (!("method" in message && "id" in message)) return super.send(message, options);
    // The client ignores this error response if the real one has arrived.
    const onRequestStreamEnd = () => this.onmessage?.(createErrorResponse(message.id, STREAM_ENDED_MESSAGE));
    return super.send(message, { ...options, onRequestStreamEnd });
  }

  override close(): Promise<void> {
    this.#closePromise ??= this.#closeSession();
    return this.#closePromise;
  }

  async #closeSession(): Promise<void> {
    // A server that does not respond expires the session by itself.
    await raceWithAbort(this.terminateSession(), AbortSignal.timeout(TERMINATE_TIMEOUT_MS)).catch(() => {});
    await super.close();
    this.#fetcher.close();
  }
}
