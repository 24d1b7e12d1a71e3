import { checkFunction, checkKeys, checkValue } from "../core/options.ts";
import { createEndEvent, type EndEvent, toClientEvent } from "./client-event.ts";
import type { AgentStreamEvent } from "./event-feed.ts";

export type EventStreamOptions = {
  /** Returns the JSON data that the client gets for an event, or undefined for none. Default: `toClientEvent`. */
  view?: (event: AgentStreamEvent) => unknown;
  /** Gets the error of which the client sees only a code. Default: `console.error`. */
  onError?: (error: unknown) => void;
  headers?: Record<string, string>;
};

/** Proxies commonly close a connection that has been idle for 30 or 60 seconds. */
const KEEP_ALIVE_INTERVAL_MS = 15_000;
const KEEP_ALIVE_COMMENT = ":\n\n";

const DEFAULT_HEADERS = {
  "content-type": "text/event-stream; charset=utf-8",
  "cache-control": "no-store, no-transform",
  "x-accel-buffering": "no",
};

/** Sends `events` as server-sent events, as fast as the client reads them. Cancelling the body does not stop the run. */
export function toEventStreamResponse(
  events: AsyncIterable<AgentStreamEvent>,
  options: EventStreamOptions = {},
): Response {
  checkValue("events", events, "the result of streamAgent()", typeof events?.[Symbol.asyncIterator] === "function");
  checkKeys("toEventStreamResponse()", options, ["view", "onError", "headers"]);
  const { view = toClientEvent, onError = console.error } = options;
  checkFunction("view", view);
  checkFunction("onError", onError);
  const headers = new Headers(DEFAULT_HEADERS);
  for (const [name, value] of Object.entries(options.headers ?? {})) headers.set(name, value);

  const iterator = events[Symbol.asyncIterator]();
  const encoder = new TextEncoder();
  let isCancelled = false;
  const reportError = async (error: unknown) => onError(error);

  async function readMessage(): Promise<{ text: string; isLast: boolean }> {
    let endEvent: EndEvent = { type: "end", status: "finished" };
    try {
      for (let iteratorResult = await iterator.next(); !iteratorResult.done; iteratorResult = await iterator.next()) {
        const data = await view(iteratorResult.value);
        if (data !== undefined) return { text: formatMessage(data, iteratorResult.value.id), isLast: false };
      }
    } catch (error) {
      endEvent = createEndEvent(error);
      if (endEvent.status === "error" && endEvent.code === "failed") void reportError(error).catch(() => {});
      await iterator.return?.();
    }
    return { text: formatMessage(endEvent), isLast: true };
  }

  const body = new ReadableStream<Uint8Array>({
    // Some servers send the headers only with the first chunk.
    start: (controller) => controller.enqueue(encoder.encode(KEEP_ALIVE_COMMENT)),
    async pull(controller) {
      const timer = setInterval(() => {
        if (!isCancelled && Number(controller.desiredSize) > 0) controller.enqueue(encoder.encode(KEEP_ALIVE_COMMENT));
      }, KEEP_ALIVE_INTERVAL_MS);
      const { text, isLast } = await readMessage().finally(() => clearInterval(timer));
      if (isCancelled) return;
      controller.enqueue(encoder.encode(text));
      if (isLast) controller.close();
    },
    async cancel() {
      isCancelled = true;
      await iterator.return?.();
    },
  });
  return new Response(body, { headers });
}

/** JSON text has no line breaks, so no data can start a field or an event of its own. */
function formatMessage(data: unknown, id?: number): string {
  return `${id === undefined ? "" : `id: ${id}\n`}data: ${JSON.stringify(data)}\n\n`;
}
