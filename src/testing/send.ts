import type { ServerResponse } from "node:http";
import { setImmediate, setTimeout } from "node:timers/promises";
import type { BatchResponse } from "./batch-api/job.ts";
import type { FaultReply } from "./script.ts";
import { createPrefixedId } from "./tool-calls.ts";
import type { AcceptedRequest, ApiErrorSpec, MockProtocol, MockResponse, ParsedRequest } from "./wires/wire.ts";

const EVENT_STREAM_HEADERS = { "content-type": "text/event-stream", "cache-control": "no-cache" };
const CAPTIVE_PORTAL_HTML = "<!doctype html><h1>Sign in to this network</h1>";

/** An accepted request and its HTTP response. */
export type RequestContext = {
  response: ServerResponse;
  wire: MockProtocol;
  parsedRequest: ParsedRequest;
  acceptedRequest: AcceptedRequest;
};

export function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.statusCode = status;
  response.setHeader("content-type", "application/json").end(JSON.stringify(body));
}

export function sendAnswer({ response, parsedRequest, acceptedRequest }: RequestContext, answer: MockResponse): void {
  if (!parsedRequest.stream) sendJson(response, 200, acceptedRequest.buildBody(answer));
  else {
    const events = [...acceptedRequest.buildEvents(answer)].join("");
    response.writeHead(200, EVENT_STREAM_HEADERS).end(events);
  }
}

/** The result of a request in a batch job, where a stalled request expires and no connection can fail. */
export function buildBatchResponse(
  { wire, parsedRequest, acceptedRequest }: Omit<RequestContext, "response">,
  reply: MockResponse | FaultReply,
): BatchResponse | undefined {
  if (!("fault" in reply)) return { status: 200, body: acceptedRequest.buildBody(reply) };
  const { fault } = reply;
  if (fault === "stall") return undefined;
  if (fault === "malformed" && wire.hasMalformedFinishReason) {
    return { status: 200, body: acceptedRequest.buildBody({ text: "", thinking: "", calls: [], finishReason: fault }) };
  }
  return wire.buildError(
    { kind: fault === "connection" || fault === "protocol" ? "server" : fault },
    parsedRequest.vendor,
  );
}

export function sendError(
  response: ServerResponse,
  wire: MockProtocol,
  { wire: name, vendor }: Pick<ParsedRequest, "wire" | "vendor">,
  apiError: ApiErrorSpec,
): void {
  const { status, body } = wire.buildError(apiError, vendor);
  // Gemini gives the delay in the body, and no request id.
  if (name !== "gemini") {
    response.setHeader(
      name === "anthropic" ? "request-id" : "x-request-id",
      `${body.request_id ?? createPrefixedId("req_")}`,
    );
    if (apiError.retryAfterMs !== undefined) {
      response.setHeader("retry-after", Math.ceil(apiError.retryAfterMs / 1000));
      response.setHeader("retry-after-ms", apiError.retryAfterMs);
    }
  }
  sendJson(response, status, body);
}

export async function sendFault(
  context: RequestContext,
  { fault, retryAfterMs, text = "" }: FaultReply,
): Promise<void> {
  const { response, wire, parsedRequest, acceptedRequest } = context;
  const partialAnswer = { text, thinking: "", calls: [] };
  if (fault === "malformed" && wire.hasMalformedFinishReason)
    return sendAnswer(context, { ...partialAnswer, finishReason: fault });

  // A socket that closes before any header looks like a stale keep-alive, and clients resend the request.
  const hasOutputStarted = fault === "connection" || (parsedRequest.stream && (text !== "" || fault === "stall"));
  if (hasOutputStarted) {
    response.writeHead(200, parsedRequest.stream ? EVENT_STREAM_HEADERS : { "content-type": "application/json" });
    response.write(
      parsedRequest.stream
        ? [...acceptedRequest.buildEvents({ ...partialAnswer, finishReason: "interrupted" })].join("")
        : "{",
    );
  }
  if (fault === "stall") return;
  // A client that receives the text and the fault in one read may discard the text.
  if (hasOutputStarted) await setTimeout(20).then(setImmediate);

  if (fault === "connection") response.destroy();
  else if (fault === "protocol" && hasOutputStarted)
    response.end(`event: message_delta\ndata: {"delta":${CAPTIVE_PORTAL_HTML}\n\n`);
  else if (fault === "protocol") response.setHeader("content-type", "text/html").end(CAPTIVE_PORTAL_HTML);
  else if (hasOutputStarted) response.end(wire.buildErrorEvent({ kind: fault, retryAfterMs }));
  else sendError(response, wire, parsedRequest, { kind: fault, retryAfterMs });
}
