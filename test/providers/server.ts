import { createPrivateKey } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { fileURLToPath } from "node:url";
import { createLLM, Message } from "anyharness";
import { onTestFinished, vi } from "vitest";
import { collectItems } from "../support/async.ts";

export const KEY = "sk-dummy-0123456789abcdef";
export const GREETING = [Message.human("Hi")];
export const WIRES = ["chat", "responses", "anthropic", "gemini"];

const SPECS = { chat: "openai/m", responses: "openai/m", anthropic: "anthropic/m", gemini: "gemini/m" };

/** Self-signed for 127.0.0.1, with the Ed25519 key that is all zeros. */
export const CERTIFICATE = fileURLToPath(new URL("../fixtures/loopback.crt", import.meta.url));

function createTlsCredentials() {
  const der = Buffer.from(`302e020100300506032b657004220420${"00".repeat(32)}`, "hex");
  const key = createPrivateKey({ key: der, format: "der", type: "pkcs8" }).export({ format: "pem", type: "pkcs8" });
  return { key, cert: readFileSync(CERTIFICATE) };
}

/** Runs any server on loopback until the test finishes. */
export async function listenOnLoopback(server, scheme = "http") {
  const sockets = new Set();
  let connections = 0;
  server.on("connection", (socket) => {
    connections++;
    sockets.add(socket.on("close", () => sockets.delete(socket)).on("error", () => {}));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { url: `${scheme}://127.0.0.1:${server.address().port}`, server, sockets, connections: () => connections };
}

/** `handle` receives the response, the parsed request and the request index. `tls` is true, or the options of a TLS server. */
export async function startHttpServer(handleRequest, { tls = false } = {}) {
  const requests = [];
  const server = (tls ? createTlsServer({ ...createTlsCredentials(), ...tls }) : createServer()).on(
    "request",
    async (serverRequest, serverResponse) => {
      const chunks = await serverRequest.toArray().catch(() => undefined);
      if (!chunks) return;
      const raw = Buffer.concat(chunks).toString();
      const request = { url: serverRequest.url, headers: serverRequest.headers, raw, body: JSON.parse(raw) };
      await handleRequest(serverResponse, request, requests.push(request) - 1);
    },
  );
  server.keepAliveTimeout = 0;
  const listener = await listenOnLoopback(server, tls ? "https" : "http");
  return {
    ...listener,
    requests,
    /** A provider for this server, given a wire's name or a `vendor/model`. */
    llm: (spec = "chat", options = {}) =>
      createLLM(SPECS[spec] ?? spec, {
        baseUrl: listener.url,
        apiKey: KEY,
        maxRetries: 0,
        ...(spec === "responses" && { api: "responses" }),
        ...options,
      }),
  };
}

export function sendJson(serverResponse, body, status = 200, headers = {}) {
  serverResponse.writeHead(status, { "content-type": "application/json", ...headers });
  serverResponse.end(typeof body === "string" ? body : JSON.stringify(body));
}

export const formatSseFrames = (events) =>
  events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");

/** Starts a stream and leaves it open. */
export function sendSse(serverResponse, events) {
  serverResponse.writeHead(200, { "content-type": "text/event-stream" });
  serverResponse.write(typeof events === "string" ? events : formatSseFrames(events));
  return serverResponse;
}

export const createChatChunk = (delta, finish_reason = null, otherFields = {}) => ({
  choices: [{ index: 0, delta, finish_reason }],
  ...otherFields,
});

export const createChatCompletion = (message, finish_reason = "stop", otherFields = {}) => ({
  choices: [{ index: 0, message, finish_reason }],
  ...otherFields,
});

/** Responds with "ok" in the format of the requested wire. */
export function sendOkReply(serverResponse, { url }) {
  if (url.includes("/responses")) {
    sendJson(serverResponse, {
      status: "completed",
      output: [{ type: "message", content: [{ type: "output_text", text: "ok" }] }],
    });
  } else if (url.includes("/messages"))
    sendJson(serverResponse, { content: [{ type: "text", text: "ok" }], stop_reason: "end_turn" });
  else if (url.includes("/models/")) {
    sendJson(serverResponse, { candidates: [{ content: { parts: [{ text: "ok" }] }, finishReason: "STOP" }] });
  } else sendJson(serverResponse, createChatCompletion({ content: "ok" }));
}

export const collectStreamEvents = async (llm, messages = GREETING, options = {}) =>
  (await collectItems(llm.streamEvents(messages, options))).at(-1).response;

/** Returns the decoded response for a list of events (or stream text), or to a whole body. */
export async function decodeReply(spec, reply, messages = GREETING) {
  const isStream = Array.isArray(reply) || typeof reply === "string";
  const { llm } = await startHttpServer((serverResponse) =>
    isStream ? sendSse(serverResponse, reply).end() : sendJson(serverResponse, reply),
  );
  return isStream ? collectStreamEvents(llm(spec), messages) : llm(spec).generate(messages);
}

/** Returns the request that a provider sends. */
export async function captureRequest(spec, messages = GREETING, { tools, toolChoice, ...options } = {}) {
  const { llm, requests } = await startHttpServer(sendOkReply);
  await llm(spec, options).generate(messages, { tools, toolChoice });
  return requests[0];
}

/** Creates a `fetch` that records its requests and responds with "ok" in memory. */
export function createRecordingFetch() {
  const requests = [];
  async function fetch(url, { headers, body }) {
    requests.push({ url, headers, body: JSON.parse(body) });
    return new Promise((resolve) =>
      sendOkReply({ writeHead() {}, end: (text) => resolve(new Response(text)) }, { url }),
    );
  }
  return { fetch, requests };
}

/** Skips the delays between attempts, and returns the array that records them. */
export function skipRetryDelays() {
  const delaysMs = [];
  const setRealTimeout = setTimeout;
  const spy = vi.spyOn(globalThis, "setTimeout").mockImplementation((callback, delayMs) => {
    const isRetryDelay = delayMs >= 300 && delayMs <= 60_000 && new Error().stack.includes("CallController.sleep");
    if (isRetryDelay) delaysMs.push(delayMs);
    return setRealTimeout(callback, isRetryDelay ? 0 : delayMs);
  });
  onTestFinished(() => spy.mockRestore());
  return delaysMs;
}
