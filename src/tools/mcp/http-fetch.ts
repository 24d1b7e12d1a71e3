import type { IncomingMessage } from "node:http";
import { ReadableStream } from "node:stream/web";
import { addAbortListener, getMonotonicMs } from "../../core/async.ts";
import { quoteUnsafeIntegers } from "../../core/tool-arguments.ts";
import { destroyIdleSockets, KEEP_ALIVE_MS, type Route, resolveRoute, retainRoute } from "../../http/route.ts";
import { MAX_MESSAGE_BYTES, OVERSIZED_MESSAGE, readMessageLines } from "./message-lines.ts";

/** Servers close an idle connection after about 5 s. A call that gets that reset cannot be resent safely. */
const MAX_IDLE_MS = 2000;
const NULL_BODY_STATUSES = new Set([204, 205, 304]);

/**
 * `fetch` for the MCP client, over the connection pools and proxy settings of model requests. Unlike the global
 * `fetch` it has no 300 s timeout, limits the size of a message, and never follows a redirect itself.
 */
export class HttpFetcher {
  readonly #releaseByRoute = new Map<Route, () => void>();
  #lastRequestMs = getMonotonicMs();

  async fetch(input: string | URL, init: RequestInit = {}): Promise<Response> {
    const url = new URL(input);
    const route = await resolveRoute(url, process.env);
    init.signal?.throwIfAborted();
    if (!this.#releaseByRoute.has(route)) this.#releaseByRoute.set(route, retainRoute(route));
    if (getMonotonicMs() - this.#lastRequestMs > MAX_IDLE_MS) destroyIdleSockets(route);
    this.#lastRequestMs = getMonotonicMs();

    const response = await sendRequest(route, url, init);
    const status = response.statusCode ?? 0;
    const headers = Object.entries(response.headers).map(([name, value]): [string, string] => [name, String(value)]);
    const isEventStream = /^text\/event-stream/i.test(response.headers["content-type"] ?? "");
    const body = isEventStream ? toEventStream(response) : await readBody(response);
    return new Response(NULL_BODY_STATUSES.has(status) ? null : body, { status, headers });
  }

  close(): void {
    for (const releaseRoute of this.#releaseByRoute.values()) releaseRoute();
    this.#releaseByRoute.clear();
  }
}

function sendRequest(route: Route, url: URL, { method, headers, body, signal }: RequestInit): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const allHeaders = { "user-agent": "anyharness", ...Object.fromEntries(new Headers(headers)) };
    const request = route.request(url, { method, headers: allHeaders, agent: route.agent }, resolve);
    // "abandoned" also stops a proxy tunnel that is still opening.
    const removeListener = addAbortListener(signal ?? undefined, () => request.destroy().emit("abandoned"));
    request.on("error", reject).on("close", removeListener).setSocketKeepAlive(true, KEEP_ALIVE_MS);
    request.end(body as string | undefined);
  });
}

async function readBody(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  for await (const chunk of response) {
    byteCount += chunk.length;
    if (byteCount > MAX_MESSAGE_BYTES) throw new Error(OVERSIZED_MESSAGE);
    chunks.push(chunk);
  }
  return quoteUnsafeIntegers(Buffer.concat(chunks).toString());
}

function toEventStream(response: IncomingMessage): ReadableStream<Uint8Array> {
  async function* encodeLines() {
    for await (const line of readMessageLines(response)) yield Buffer.from(`${line}\n`);
  }
  return ReadableStream.from(encodeLines());
}
