/// <reference lib="esnext.disposable" preserve="true" />
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { getErrorMessage } from "../core/errors.ts";
import { cloneJson, parseJson } from "../core/json.ts";
import { checkKeys } from "../core/options.ts";
import type { BatchRequest, ServerBatch } from "./batch-api/job.ts";
import { type BatchHook, BatchService } from "./batch-api/service.ts";
import { normalizeClaudeCodeRequest, normalizeToolNames } from "./normalize-request.ts";
import { type ApiRoute, checkKeyVendor, createServerEnvironment, parseRoute } from "./routes.ts";
import { createScriptRunner, estimateTokens, resolveAnswer, type Script, type ScriptRequest } from "./script.ts";
import { buildBatchResponse, sendAnswer, sendError, sendFault, sendJson } from "./send.ts";
import { anthropicProtocol } from "./wires/anthropic.ts";
import { chatProtocol } from "./wires/chat.ts";
import { requireObject, requireString } from "./wires/fields.ts";
import { geminiProtocol } from "./wires/gemini.ts";
import { createResponsesProtocol } from "./wires/responses.ts";
import { type ApiErrorSpec, MockApiError, type ParsedRequest } from "./wires/wire.ts";

export type ServerRequest = ScriptRequest & ParsedRequest;

export interface ModelServer extends AsyncDisposable {
  readonly url: string;
  /** A base URL and a dummy key for every vendor. */
  readonly env: Record<string, string>;
  /** The requests that reached the script. */
  readonly requests: ServerRequest[];
  /** Validation errors and script exceptions. A client's retries may hide these. */
  readonly errors: unknown[];
  /** The jobs of the Batch APIs, in the order of creation. */
  readonly batches: readonly ServerBatch[];
  /** The number of open requests. */
  connections(): number;
  /** Drops the stored responses, so that every `previous_response_id` so far is unknown. */
  forgetResponses(): void;
  close(): Promise<void>;
}

/** Serves `script` on loopback over all four protocols, and applies the vendors' request validation. */
export async function startModelServer(
  script: Script<ServerRequest>,
  options: { record?: boolean; onBatch?: BatchHook } = {},
): Promise<ModelServer> {
  checkKeys("startModelServer", options, ["record", "onBatch"]);
  const { record = true, onBatch } = options;
  const runScript = createScriptRunner(script);
  const wires = {
    chat: chatProtocol,
    responses: createResponsesProtocol(),
    anthropic: anthropicProtocol,
    gemini: geminiProtocol,
  };
  const requests: ServerRequest[] = [];
  const errors: unknown[] = [];
  let openRequestCount = 0;
  const batchService = new BatchService(runBatchRequest, onBatch);

  /** Validates the request, and gets its reply from the script, unless it only warms the prompt cache. */
  async function evaluateRequest(parsedRequest: ParsedRequest) {
    const wire = wires[parsedRequest.wire];
    const acceptedRequest = wire.acceptRequest(parsedRequest);
    const isClaudeCode = "x-claude-code-session-id" in parsedRequest.headers;
    const normalization = normalizeToolNames(
      isClaudeCode ? normalizeClaudeCodeRequest(acceptedRequest.request) : acceptedRequest.request,
    );
    const context = { wire, parsedRequest, acceptedRequest };
    const request = { ...normalization.request, ...parsedRequest };
    if (record) requests.push(cloneJson(request));
    if (parsedRequest.wire === "anthropic" && parsedRequest.body.max_tokens === 0) {
      return { context, reply: resolveAnswer({ finishReason: "length" }, request) };
    }
    const reply = await runScript(request).catch((cause) => {
      throw new Error(`The model server's script failed: ${getErrorMessage(cause)}`, { cause });
    });
    if (!("fault" in reply)) for (const call of reply.calls) call.name = normalization.getOriginalName(call.name);
    return { context, reply };
  }

  /** Returns the error to respond with. It is always a 4xx, since a run would retry a 500 as an outage. */
  function recordError(error: unknown): ApiErrorSpec {
    if (record) errors.push(error);
    return (error instanceof MockApiError ? error : new MockApiError(getErrorMessage(error))).spec;
  }

  async function runBatchRequest({ id: _id, metadata: _metadata, ...request }: BatchRequest) {
    try {
      if (request.stream) throw new MockApiError("stream is not supported in a batch");
      const { context, reply } = await evaluateRequest({ ...request, tier: "batch" });
      return buildBatchResponse(context, reply);
    } catch (error) {
      return wires[request.wire].buildError(recordError(error), request.vendor);
    }
  }

  async function handleRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await text(request);
    const [path = ""] = (request.url ?? "").split("?");
    const route = (request.method === "POST" && parseRoute(path)) || batchService.matchRoute(request, body);
    if (!route) {
      const message = `The model server has no route for ${request.method} ${path}`;
      return sendJson(response, request.method === "HEAD" ? 200 : 404, { error: { message } });
    }
    try {
      if ("respond" in route) return await route.respond(response);
      if (route.isTokenCount) return sendJson(response, 200, { input_tokens: estimateTokens(body) });
      const { context, reply } = await evaluateRequest(parseRequest(route, request, body));
      if ("fault" in reply) await sendFault({ ...context, response }, reply);
      else sendAnswer({ ...context, response }, reply);
    } catch (error) {
      sendError(response, wires[route.wire], route, recordError(error));
    }
  }

  // Without a keep-alive timeout, a request cannot race with the closing of its socket.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    openRequestCount++;
    response.once("close", () => openRequestCount--);
    handleRequest(request, response).catch(() => response.destroy());
  });
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  function close(): Promise<void> {
    return new Promise((resolve) => server.close(() => resolve()).closeAllConnections());
  }

  return {
    url,
    env: createServerEnvironment(url),
    requests,
    errors,
    batches: batchService.jobs,
    connections: () => openRequestCount,
    forgetResponses: wires.responses.clearStore,
    close,
    [Symbol.asyncDispose]: close,
  };
}

function parseRequest(route: ApiRoute, { headers }: IncomingMessage, json: string): ParsedRequest {
  const { wire, vendor } = route;
  checkKeyVendor(vendor, headers);
  const body = requireObject(parseJson(json), "The request's JSON body");
  const { model = requireString(body.model, "model"), stream = body.stream === true } = route;
  const isFlex = body[wire === "gemini" ? "serviceTier" : "service_tier"] === "flex";
  return { wire, vendor, model, stream, ...(isFlex && { tier: "flex" }), headers, body };
}
