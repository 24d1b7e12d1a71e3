import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { inspect } from "node:util";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { connectMcp } from "anyharness";
import { callTool } from "anyharness/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { listenOnLoopback } from "../providers/server.ts";
import { getRejection, waitUntil } from "../support/async.ts";
import { createModernServer } from "./modern-server.mjs";

const JSON_HEADERS = { "content-type": "application/json" };
const SSE_HEADERS = { "content-type": "text/event-stream" };
const TOOLS = [
  { name: "run", inputSchema: { type: "object" } },
  { name: "task", inputSchema: { type: "object" }, execution: { taskSupport: "required" } },
];

const formatMessage = (message) => JSON.stringify({ jsonrpc: "2.0", ...message });
const formatEvent = (message) => `data: ${formatMessage(message)}\n\n`;
const createTextResult = (text) => ({ content: [{ type: "text", text }] });
const sendResult = (response, id, result) => response.writeHead(200, JSON_HEADERS).end(formatMessage({ id, result }));
const sendOk = ({ id }, response) => sendResult(response, id, createTextResult("ok"));

async function connectTools(options) {
  const connection = await connectMcp(options);
  onTestFinished(connection.close);
  return connection.tools;
}

/** A server with sessions. `handleRequest` receives every request but `initialize`, `ping` and `tools/list`. */
async function startServer(handleRequest = sendOk, unknownSessionStatus = 404) {
  const state = { sessionCount: 0, sessionIds: new Set(), requestUrls: [] };
  const server = createServer(async (request, response) => {
    state.requestUrls.push(request.url);
    if (request.method !== "POST") return response.writeHead(405).end();
    const message = JSON.parse(await readText(request));
    const { id, method, params } = message;
    if (method === "initialize") {
      const sessionId = String(++state.sessionCount);
      state.sessionIds.add(sessionId);
      response.setHeader("mcp-session-id", sessionId);
      const serverInfo = { name: "test", version: "1" };
      return sendResult(response, id, {
        protocolVersion: params.protocolVersion,
        capabilities: { tools: {} },
        serverInfo,
      });
    }
    if (!state.sessionIds.has(request.headers["mcp-session-id"])) return response.writeHead(unknownSessionStatus).end();
    if (id === undefined) return response.writeHead(202).end();
    if (method === "ping" || method === "tools/list") return sendResult(response, id, { tools: TOOLS });
    handleRequest(message, response);
  });
  return { url: (await listenOnLoopback(server)).url, state };
}

describe("protocol revision 2026-07-28", () => {
  test("over HTTP, with an argument that is copied to a header", async () => {
    const handler = createMcpHandler(createModernServer, { legacy: "reject" });
    const server = createServer(async (request, response) => {
      const { method, headers } = request;
      const body = (await readText(request)) || undefined;
      const reply = await handler.fetch(new Request(`http://${headers.host}/`, { method, headers, body }));
      response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text());
    });
    const [tool] = await connectTools({ url: (await listenOnLoopback(server)).url });
    expect((await callTool(tool, { region: "eu" })).content).toBe("in eu");
  });

  test("over stdio", async () => {
    const [tool] = await connectTools({
      command: process.execPath,
      args: [`${import.meta.dirname}/modern-server.mjs`],
    });
    expect((await callTool(tool, { region: "eu" })).content).toBe("in eu");
  });
});

describe("sessions", () => {
  test.each([404, 400])(
    "after HTTP %i for a lost session, concurrent calls run once on one new session",
    async (status) => {
      const handleRequest = vi.fn(sendOk);
      const { url, state } = await startServer(handleRequest, status);
      const [tool] = await connectTools({ url });
      state.sessionIds.clear();
      const results = await Promise.all(Array.from({ length: 5 }, () => callTool(tool, {})));
      expect(results.map(({ content }) => content)).toEqual(Array(5).fill("ok"));
      expect(handleRequest).toHaveBeenCalledTimes(5);
      expect(state.sessionCount).toBe(2);
    },
  );

  test("a call in flight on the replaced session still receives its result", async () => {
    let finishSlowCall = null;
    const { url, state } = await startServer((message, response) => {
      if (message.params.arguments.isSlow) finishSlowCall = () => sendOk(message, response);
      else sendOk(message, response);
    });
    const [tool] = await connectTools({ url });
    const slowCall = callTool(tool, { isSlow: true });
    await waitUntil(() => expect(finishSlowCall).not.toBeNull());
    state.sessionIds.clear();
    expect((await callTool(tool, {})).content).toBe("ok");
    finishSlowCall();
    expect((await slowCall).content).toBe("ok");
  });

  test.each([400, 500])("HTTP %i for one call keeps the session, and the call is not repeated", async (status) => {
    const handleRequest = vi.fn((_message, response) => response.writeHead(status).end("bad row"));
    const { url, state } = await startServer(handleRequest);
    const [tool] = await connectTools({ url });
    expect((await callTool(tool, {})).content).toMatch(new RegExp(`HTTP ${status}.*bad row`));
    expect([handleRequest.mock.calls.length, state.sessionCount]).toEqual([1, 1]);
  });
});

describe("responses", () => {
  test.each(["destroy", "end"])("a stream that stops by %s() fails the call before its timeout", async (method) => {
    const { url } = await startServer((_message, response) => {
      response.writeHead(200, SSE_HEADERS).write(": open\n\n", () => response[method]());
    });
    const [tool] = await connectTools({ url, timeoutMs: Infinity });
    expect((await callTool(tool, {})).content).toMatch(/stream ended before the response/);
  });

  test.each([
    ["JSON", JSON_HEADERS, formatMessage],
    ["an event", SSE_HEADERS, formatEvent],
  ])("a result over 32 MiB as %s fails only its own call", async (_, headers, formatBody) => {
    const { url } = await startServer(({ id, params }, response) => {
      const result = createTextResult("x".repeat(params.arguments.length));
      response.writeHead(200, headers).end(formatBody({ result, id }));
    });
    const [tool] = await connectTools({ url });
    expect((await callTool(tool, { length: 33 * 2 ** 20 })).content).toMatch(/maximum of 32 MiB/);
    expect((await callTool(tool, { length: 2 })).content).toBe("xx");
  });

  test.each(["run", "task"])("progress extends timeoutMs for the tool %s", async (toolName) => {
    let progressToken = null;
    const { url } = await startServer(({ id, params }, response) => {
      progressToken ??= params._meta.progressToken;
      if (params.task) return sendResult(response, id, { task: { taskId: "1" } });
      response.writeHead(200, SSE_HEADERS);
      let progress = 0;
      const timer = setInterval(() => {
        response.write(formatEvent({ method: "notifications/progress", params: { progressToken, progress } }));
        if (++progress < 35) return;
        clearInterval(timer);
        response.end(formatEvent({ id, result: createTextResult("ok") }));
      }, 20);
    });
    const tool = (await connectTools({ url, timeoutMs: 500 })).find(({ name }) => name === toolName);
    expect((await callTool(tool, {})).content).toBe("ok");
  });
});

describe("routing", () => {
  test("requests go through HTTP_PROXY", async () => {
    const proxyServer = await startServer();
    onTestFinished(() => vi.unstubAllEnvs());
    for (const name of ["HTTP_PROXY", "http_proxy"]) vi.stubEnv(name, proxyServer.url);
    const [tool] = await connectTools({ url: "http://tools.invalid/mcp" });
    expect((await callTool(tool, {})).content).toBe("ok");
    expect(proxyServer.state.requestUrls[0]).toBe("http://tools.invalid/mcp");
  });

  test("a redirect to another origin is not followed", async () => {
    const targetServer = await startServer();
    const server = createServer((_request, response) => response.writeHead(307, { location: targetServer.url }).end());
    const { url } = await listenOnLoopback(server);
    await expect(connectMcp({ url, headers: { "x-api-key": "dummy-12345678" } })).rejects.toThrow(/not followed/);
    expect(targetServer.state.requestUrls).toEqual([]);
  });
});

describe("redaction", () => {
  test("an error has the HTTP status, but neither the headers nor the path", async () => {
    const server = createServer((request, response) => {
      response.writeHead(401).end(`${request.headers.authorization} at ${request.url}`);
    });
    const url = `${(await listenOnLoopback(server)).url}/dummy-in-path/mcp`;
    const error = await getRejection(connectMcp({ url, headers: { authorization: "Bearer dummy-12345678" } }));
    expect(error.message).toMatch(/401.*Bearer \[redacted\]/);
    expect(inspect(error)).not.toContain("dummy-");
  });

  test.each(["dummy%2F1234%3D", "dummy+1234/5%3d"])("an echoed query value %s is redacted", async (key) => {
    const { url } = await listenOnLoopback(
      createServer((request, response) => response.writeHead(404).end(request.url)),
    );
    const error = await getRejection(connectMcp({ url: `${url}/mcp?key=${key}` }));
    expect(error.message).toMatch(/\?key=\[redacted\]$/);
  });
});
