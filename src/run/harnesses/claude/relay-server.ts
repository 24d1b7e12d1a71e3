import { randomUUID } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const MESSAGES_PATH = "/v1/messages";
/** Claude Code repeats a request after a 400 or a 404, but not after a 403. */
const REFUSAL_STATUS = 403;

export type RelayedRequest = { headers: IncomingHttpHeaders; query: string | undefined; body: Buffer };

/** Resolves to the response's server-sent events, or to undefined to refuse the request. Never rejects. */
type RequestHandler = (request: RelayedRequest) => Promise<string | undefined>;

/** The loopback server that Claude Code uses as its Messages API. */
export class RelayServer {
  /** Other local processes can reach the port, but do not know this prefix. */
  readonly #pathPrefix = `/${randomUUID()}`;
  // An ESM import of node:http would also load undici.
  readonly #server = createServer({ keepAliveTimeout: 0 });

  /** Resolves to the base URL. */
  async listen(handleRequest: RequestHandler): Promise<string> {
    this.#server.on("request", (request, response) => {
      this.#serveRequest(request, response, handleRequest).catch(() => response.destroy());
    });
    await new Promise<void>((resolve, reject) => this.#server.on("error", reject).listen(0, "127.0.0.1", resolve));
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}${this.#pathPrefix}`;
  }

  close(): Promise<void> {
    return new Promise((resolve) => this.#server.close(() => resolve()).closeAllConnections());
  }

  async #serveRequest(request: IncomingMessage, response: ServerResponse, handleRequest: RequestHandler) {
    const [path, query] = (request.url ?? "").split("?");
    // Claude Code also requests token counts, and estimates them after a 404.
    if (path !== this.#pathPrefix + MESSAGES_PATH) return void response.writeHead(404).end();
    const body = Buffer.concat(await request.toArray());
    const events = await handleRequest({ headers: request.headers, query, body });
    if (events) response.writeHead(200, { "content-type": "text/event-stream" }).end(events);
    else response.writeHead(REFUSAL_STATUS).end();
  }
}
