import { createServer, request } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from "node:zlib";
import { ConfigurationError, OpenAI } from "anyharness";
import { describe, expect, test } from "vitest";
import { getRejection, waitUntil } from "../support/async.ts";
import { runInChildProcess } from "./child.ts";
import {
  CERTIFICATE,
  collectStreamEvents,
  createChatChunk,
  createChatCompletion,
  formatSseFrames,
  GREETING,
  KEY,
  listenOnLoopback,
  sendJson,
  sendOkReply,
  sendSse,
  skipRetryDelays,
  startHttpServer,
} from "./server.ts";

const TRUST_ENV = { NODE_EXTRA_CA_CERTS: CERTIFICATE };
const GENERATE_CODE = "printJson(await getOutcome(llm().generate(HI)));";

describe.each([
  ["node:http", undefined],
  ["the caller's fetch", fetch],
])("over %s", (_, fetch) => {
  const reply = JSON.stringify(createChatCompletion({ content: "héllo 🌍" }));

  test.each([
    ["gzip", gzipSync],
    ["br", brotliCompressSync],
    ["deflate", deflateSync],
  ])("a response or an error with content-encoding %s is decompressed", async (encoding, compress) => {
    const { llm, requests } = await startHttpServer((serverResponse, _, index) =>
      serverResponse
        .writeHead(index ? 400 : 200, { "content-encoding": encoding })
        .end(compress(index ? '{"error":"No."}' : reply)),
    );
    expect((await llm("chat", { fetch }).generate(GREETING)).content).toBe("héllo 🌍");
    await expect(llm("chat", { fetch }).generate(GREETING)).rejects.toMatchObject({ message: "No." });
    expect(requests[0].headers["accept-encoding"]).toContain("gzip");
  });

  test("a compressed stream arrives as it is written, and break closes it", async () => {
    let isOpen = true;
    const { llm } = await startHttpServer((serverResponse) => {
      const gzip = createGzip();
      gzip.pipe(serverResponse.writeHead(200, { "content-encoding": "gzip" })).on("close", () => (isOpen = false));
      gzip.write(formatSseFrames([createChatChunk({ content: "early" })]));
      gzip.flush();
    });
    for await (const text of llm("chat", { fetch }).stream(GREETING)) {
      expect([text, isOpen]).toEqual(["early", true]);
      break;
    }
    await waitUntil(() => expect(isOpen).toBe(false));
  });

  test("a redirect within the origin keeps the body and the key", async () => {
    const { llm, requests } = await startHttpServer((serverResponse, request, index) =>
      index < 2
        ? sendJson(serverResponse, {}, 307 + index, { location: `/moved/${index}` })
        : sendOkReply(serverResponse, request),
    );
    await llm("chat", { fetch }).generate(GREETING);
    expect(requests[2]).toMatchObject({
      url: "/moved/1",
      raw: requests[0].raw,
      headers: { authorization: `Bearer ${KEY}` },
    });
  });

  test.each(["chat", "anthropic", "gemini"])(
    "on %s, keys and custom headers are dropped after a cross-origin redirect",
    async (wire) => {
      const otherServer = await startHttpServer((serverResponse) =>
        sendJson(serverResponse, {}, 307, { location: originServer.url }),
      );
      const originServer = await startHttpServer((serverResponse, _, index) =>
        sendJson(serverResponse, {}, index ? 401 : 307, { location: otherServer.url }),
      );
      const error = await getRejection(
        originServer.llm(wire, { fetch, headers: { "x-tenant": "private" } }).generate(GREETING),
      );
      expect(error).toMatchObject({ kind: "auth", message: expect.stringContaining("keys do not follow redirects") });
      expect(JSON.stringify(originServer.requests[0].headers)).toContain(KEY);
      expect(JSON.stringify([otherServer.requests[0].headers, originServer.requests[1].headers])).not.toMatch(
        /dummy|private/,
      );
    },
  );

  test.each([
    [301, "/elsewhere", "Check the base URL"],
    [307, "/again", "more than 5 times"],
    [307, "data:,", "invalid URL, or from HTTPS to HTTP"],
  ])("HTTP %i to %s is a protocol error", async (status, location, expectedMessage) => {
    const { llm } = await startHttpServer((serverResponse) => sendJson(serverResponse, {}, status, { location }));
    const error = await getRejection(llm("chat", { fetch }).generate(GREETING));
    expect(error).toMatchObject({ kind: "protocol", message: expect.stringContaining(expectedMessage) });
  });

  test("a refused connection is unreachable, and the error includes the address", async () => {
    const { llm, server, url } = await startHttpServer(sendOkReply);
    await new Promise((resolve) => server.close(resolve));
    const error = await getRejection(llm("chat", { fetch }).generate(GREETING));
    expect(error).toMatchObject({ kind: "connection", unreachable: true, cause: { code: "ECONNREFUSED" } });
    expect(error.message).toContain(`${url}/chat/completions`);
  });

  test("a truncated response is a connection error", async () => {
    const { llm } = await startHttpServer((serverResponse) =>
      sendSse(serverResponse, []).write(formatSseFrames([createChatChunk({ content: "Ha" })]), () =>
        serverResponse.destroy(),
      ),
    );
    const error = await getRejection(collectStreamEvents(llm("chat", { fetch })));
    expect([error.kind, error.unreachable]).toEqual(["connection", undefined]);
  });
});

test("the fetch option sends every request", async () => {
  const { llm, connections } = await startHttpServer(sendOkReply);
  const fetch = async () => new Response(formatSseFrames([createChatChunk({ content: "mine" }, "stop")]));
  expect((await collectStreamEvents(llm("chat", { fetch }))).content).toBe("mine");
  expect(connections()).toBe(0);
});

test.each([
  ["corrupt", Buffer.from("not gzip at all"), "protocol"],
  ["truncated", gzipSync(JSON.stringify(createChatCompletion({ content: "Hello" }))).subarray(0, 30), "connection"],
])("compressed data that is %s is an error", async (_, body, kind) => {
  const { llm } = await startHttpServer((serverResponse) =>
    serverResponse.writeHead(200, { "content-encoding": "gzip" }).end(body),
  );
  await expect(llm().generate(GREETING)).rejects.toMatchObject({ kind });
});

test("a non-HTTP server is a protocol error", async () => {
  const { url } = await listenOnLoopback(createTcpServer((socket) => socket.resume().write("SSH-2.0-Something\r\n")));
  await expect(new OpenAI("m", { baseUrl: url }).generate(GREETING)).rejects.toMatchObject({ kind: "protocol" });
});

test("providers share connections, after a stream too", async () => {
  const { llm, connections } = await startHttpServer((serverResponse) =>
    sendSse(serverResponse, []).end(formatSseFrames([createChatChunk({ content: "ok" }, "stop"), "[DONE]"])),
  );
  for (let index = 0; index < 5; index++) await collectStreamEvents(llm());
  expect(connections()).toBe(1);
});

test("connections close with the last provider that uses them, after a redirect too", async () => {
  const { llm, sockets, connections } = await startHttpServer((serverResponse, request, index) =>
    index === 0 ? sendJson(serverResponse, {}, 307, { location: "/moved" }) : sendOkReply(serverResponse, request),
  );
  const [firstProvider, secondProvider] = [llm(), llm()];
  for (const provider of [firstProvider, secondProvider]) await provider.generate(GREETING);
  const connectionCount = connections();
  await firstProvider.close();
  await secondProvider.generate(GREETING);
  expect(connections()).toBe(connectionCount);
  await secondProvider.close();
  await waitUntil(() => expect(sockets.size).toBe(0));
  expect((await llm().generate(GREETING)).content).toBe("ok");
});

describe("TLS", () => {
  test("a trusted server is used over one connection", async () => {
    const { url, connections } = await startHttpServer(sendOkReply, { tls: true });
    expect(await runInChildProcess(url, GENERATE_CODE + GENERATE_CODE, { env: TRUST_ENV })).toEqual(["ok", "ok"]);
    expect(connections()).toBe(1);
  });

  test.each([
    ["127.0.0.1", {}, false],
    ["localhost", {}, "localhost"],
    ["127.0.0.1", { host: "gateway.test" }, "gateway.test"],
  ])("for the host %s with headers %j, the TLS server name is %s", async (hostname, headers, expectedName) => {
    const serverNames = [];
    const SNICallback = (name, callback) => callback(null, void serverNames.push(name));
    const { url } = await startHttpServer(sendOkReply, { tls: { SNICallback } });
    const llm = new OpenAI("m", { baseUrl: url.replace("127.0.0.1", hostname), headers, maxRetries: 0 });
    await expect(llm.generate(GREETING)).rejects.toMatchObject({ unreachable: true });
    expect(serverNames).toEqual(expectedName ? [expectedName] : []);
  });

  test("an untrusted server gets no request", async () => {
    const { llm, requests } = await startHttpServer(sendOkReply, { tls: true });
    const error = await getRejection(llm().generate(GREETING));
    expect(error).toMatchObject({ unreachable: true, message: expect.stringContaining("NODE_EXTRA_CA_CERTS") });
    expect(requests).toEqual([]);
  });

  test("HTTPS to an HTTP port is unreachable", async () => {
    const { llm, url } = await startHttpServer(sendOkReply);
    const provider = llm("chat", { baseUrl: url.replace("http", "https") });
    await expect(provider.generate(GREETING)).rejects.toMatchObject({ kind: "connection", unreachable: true });
  });

  test("rejects a redirect from HTTPS to HTTP", async () => {
    const httpServer = await startHttpServer(sendOkReply);
    const { url } = await startHttpServer(
      (serverResponse) => sendJson(serverResponse, {}, 307, { location: httpServer.url }),
      { tls: true },
    );
    expect(await runInChildProcess(url, GENERATE_CODE, { env: TRUST_ENV })).toMatchObject([{ kind: "protocol" }]);
    expect(httpServer.connections()).toBe(0);
  });
});

describe("proxies", () => {
  const PROXY_LOOPBACK = { NO_PROXY: "<-loopback>" };

  /** Starts a proxy that forwards to `target`, unless `onConnect` handles the socket. */
  async function startProxy(target, onConnect = undefined) {
    const { port } = new URL(target.url);
    const proxyRequests = [];
    const server = createServer((serverRequest, serverResponse) => {
      proxyRequests.push({ url: serverRequest.url });
      const options = {
        host: "127.0.0.1",
        port,
        method: "POST",
        path: new URL(serverRequest.url).pathname,
        headers: serverRequest.headers,
      };
      serverRequest.pipe(
        request(options, (reply) => reply.pipe(serverResponse.writeHead(reply.statusCode, reply.headers))),
      );
    });
    server.on("connect", (serverRequest, socket) => {
      proxyRequests.push({ url: serverRequest.url, headers: serverRequest.headers });
      if (onConnect) return onConnect(socket);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      socket.pipe(connect(port, "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    return { ...(await listenOnLoopback(server)), proxyRequests };
  }

  test("HTTPS_PROXY receives its credentials but no API key, reuses one tunnel, and lets the process exit", async () => {
    const target = await startHttpServer(sendOkReply, { tls: true });
    const { url, proxyRequests } = await startProxy(target);
    const env = { ...TRUST_ENV, ...PROXY_LOOPBACK, HTTPS_PROXY: url.replace("//", "//me:p%40ss@") };
    expect(await runInChildProcess(target.url, GENERATE_CODE + GENERATE_CODE, { env })).toEqual(["ok", "ok"]);
    const headers = { "proxy-authorization": `Basic ${btoa("me:p@ss")}` };
    expect(proxyRequests).toMatchObject([{ url: new URL(target.url).host, headers }]);
    expect(JSON.stringify(proxyRequests)).not.toContain("dummy");
    expect(target.requests[0].headers).not.toHaveProperty("proxy-authorization");
  });

  test.each([
    [(url) => ({ ...PROXY_LOOPBACK, HTTP_PROXY: url }), 2],
    [(url) => ({ HTTP_PROXY: url, ALL_PROXY: url }), 0],
    [(url) => ({ ...PROXY_LOOPBACK, all_proxy: url }), 2],
    [(url) => ({ ...PROXY_LOOPBACK, HTTPS_PROXY: url }), 0],
    [(url) => ({ HTTP_PROXY: url, NO_PROXY: "<-loopback>, example.test, 127.0.0.1" }), 0],
    [(url) => ({ http_proxy: url, no_proxy: "<-loopback>,*" }), 0],
  ])("%s sends %i of two HTTP requests through the proxy", async (createEnv, count) => {
    const target = await startHttpServer(sendOkReply);
    const { url, proxyRequests } = await startProxy(target);
    const llm = target.llm("chat", { env: createEnv(url) });
    const longMessages = [{ role: "user", content: "long ".repeat(9000) }];
    for (const messages of [longMessages, GREETING]) expect((await llm.generate(messages)).content).toBe("ok");
    expect(proxyRequests.map((serverRequest) => serverRequest.url)).toEqual(
      Array(count).fill(`${target.url}/chat/completions`),
    );
  });

  test("a proxy rejection is a connection error, not a vendor error", async () => {
    const target = await startHttpServer(sendOkReply, { tls: true });
    const { url, sockets } = await startProxy(target, (socket) =>
      socket.resume().end("HTTP/1.1 403 Forbidden\r\n\r\n"),
    );
    const error = await getRejection(
      target.llm("chat", { env: { ...PROXY_LOOPBACK, HTTPS_PROXY: url } }).generate(GREETING),
    );
    expect(error).toMatchObject({ kind: "connection", unreachable: true });
    expect(error.message).toContain("the proxy rejected the CONNECT request with HTTP 403");
    await waitUntil(() => expect(sockets.size).toBe(0));
  });

  test("an abort closes a tunnel that the proxy never opens", async () => {
    const target = await startHttpServer(sendOkReply, { tls: true });
    const controller = new AbortController();
    const { url, sockets } = await startProxy(target, (socket) => {
      socket.resume().on("end", () => socket.end());
      controller.abort("enough");
    });
    const llm = target.llm("chat", { env: { ...PROXY_LOOPBACK, HTTPS_PROXY: url } });
    expect(await getRejection(llm.generate(GREETING, { signal: controller.signal }))).toBe("enough");
    await waitUntil(() => expect(sockets.size).toBe(0));
  });

  test("throws ConfigurationError for an unsupported proxy protocol", async () => {
    const { llm, url, connections } = await startHttpServer(sendOkReply);
    const env = { ...PROXY_LOOPBACK, ALL_PROXY: url.replace("http://", "socks5://me:hunter2@") };
    const error = await getRejection(llm("chat", { env }).generate(GREETING));
    expect(error).toBeInstanceOf(ConfigurationError);
    expect(error.stack).not.toContain("hunter2");
    expect(connections()).toBe(0);
  });
});

describe("after a disconnect during a large upload, the next attempt sends Expect: 100-continue", () => {
  const LARGE_MESSAGES = [{ role: "user", content: "x".repeat(4e6) }];

  async function uploadAfterDisconnect(onCheckContinue) {
    const { llm, server, requests } = await startHttpServer(sendOkReply);
    skipRetryDelays();
    server.once("connection", (socket) => socket.resetAndDestroy());
    server.on("checkContinue", (serverRequest, serverResponse) =>
      onCheckContinue(serverResponse, () => server.emit("request", serverRequest, serverResponse)),
    );
    return { reply: llm("chat", { maxRetries: 1 }).generate(LARGE_MESSAGES), requests };
  }

  test("a 413 response is a context_length error", async () => {
    const { reply } = await uploadAfterDisconnect((serverResponse) => serverResponse.writeHead(413).end());
    await expect(reply).rejects.toMatchObject({ kind: "context_length", status: 413 });
  });

  test.each([
    [
      "responds with 100",
      (serverResponse, readRequest) => [serverResponse.writeContinue(), readRequest()],
      "100-continue",
    ],
    ["ignores Expect", (_res, readRequest) => readRequest(), "100-continue"],
    ["responds with 417", (serverResponse) => serverResponse.writeHead(417).end(), undefined],
  ])("the body is uploaded when the server %s", async (_name, onCheckContinue, expectedHeader) => {
    const { reply, requests } = await uploadAfterDisconnect(onCheckContinue);
    expect((await reply).finishReason).toBe("stop");
    expect(requests).toMatchObject([{ body: { messages: LARGE_MESSAGES } }]);
    expect(requests[0].headers.expect).toBe(expectedHeader);
  });
});
