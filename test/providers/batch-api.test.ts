import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { createBatchApi } from "../../src/providers/batch-api/index.ts";
import { vendors } from "../../src/providers/vendors.ts";

const API_KEY = "dummy-key-0123456789";
const REQUEST_PATHS = {
  openai: "/v1/responses",
  anthropic: "/v1/messages",
  gemini: "/v1beta/models/m:generateContent",
};

/** `handleCall(request, response)` returns the body to send, or undefined if it has responded itself. */
async function startVendorServer(name, handleCall) {
  const server = createServer((request, response) => {
    const body = handleCall(request, response);
    if (body !== undefined) response.end(typeof body === "string" ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}${REQUEST_PATHS[name]}`;
  const target = { vendor: vendors[name], url, headers: { authorization: `Bearer ${API_KEY}` }, env: {} };
  return createBatchApi(target, new AbortController().signal);
}

async function pollJobOnce(batchApi) {
  const results = {};
  const state = await batchApi.pollJob("j", "token", (id, result) => (results[id] = result));
  return { ...state, results };
}

test("does not resend a create call after a reset of a reused connection", async () => {
  const createCalls = [];
  const usedSockets = new Set();
  const batchApi = await startVendorServer("anthropic", ({ method, url, socket }) => {
    // An open call keeps the connection pool alive.
    if (url.endsWith("/j")) return undefined;
    if (method === "GET") return usedSockets.add(socket) && { data: [] };
    createCalls.push({ isReused: usedSockets.has(socket) });
    socket.destroy();
  });
  pollJobOnce(batchApi).catch(() => {});
  const { createJob } = await batchApi.prepareJob("token", [Buffer.from("{}")]);
  await expect(createJob()).rejects.toMatchObject({ kind: "connection" });
  expect(createCalls).toEqual([{ isReused: true }]);
});

test("searches every page of jobs that are newer than the preceding one", async () => {
  const createJob = (id, createdAt, token) => ({ id, created_at: createdAt, metadata: { anyharness_job: token } });
  const batchApi = await startVendorServer("openai", ({ url }) =>
    url.includes("after=c")
      ? { data: [createJob("b", 20, "second"), createJob("a", 10, "first")], has_more: false }
      : { data: [createJob("c", 30, "third")], has_more: true },
  );
  const findJob = (token) =>
    batchApi.findJob({ token, requestCount: 1, precedingJob: { id: "deleted", createdAtMs: 20_000 } }, new Set());
  expect([await findJob("second"), await findJob("first")]).toEqual([
    { status: "found", id: "b" },
    { status: "absent" },
  ]);
});

test("does not read an unknown response as an empty list, and redacts the key in errors", async () => {
  const intent = { token: "token", requestCount: 1 };
  const batchApi = await startVendorServer("openai", () => ({ ok: true }));
  await expect(batchApi.findJob(intent, new Set())).rejects.toMatchObject({ kind: "protocol" });
  const rejectingApi = await startVendorServer(
    "openai",
    (_request, response) => void response.writeHead(401).end(`Bad key ${API_KEY}`),
  );
  await expect(rejectingApi.findJob(intent, new Set())).rejects.toMatchObject({
    kind: "auth",
    message: expect.not.stringContaining(API_KEY),
  });
});

test("attributes a validation error of OpenAI to the request on its line", async () => {
  const error = { code: "invalid_value", message: "Invalid.", line: 2 };
  const batchApi = await startVendorServer("openai", () => ({ status: "failed", errors: { data: [error] } }));
  expect(await pollJobOnce(batchApi)).toEqual({
    status: "ended",
    results: { "token-1": { status: 400, body: { error } } },
  });
});

test("follows a redirected download, keeps long integers, and reports a truncated line as transient", async () => {
  const line =
    '{"custom_id":"token-0","result":{"type":"succeeded","message":{"input":{"id":12345678901234567891}}}}\r\n';
  const files = [line, line.slice(0, 30)];
  const batchApi = await startVendorServer("anthropic", ({ url }, response) => {
    if (url.endsWith("/results")) return void response.writeHead(302, { location: "/file" }).end();
    return url === "/file" ? files.shift() : { processing_status: "ended" };
  });
  expect((await pollJobOnce(batchApi)).results["token-0"].body).toEqual({ input: { id: "12345678901234567891" } });
  await expect(pollJobOnce(batchApi)).rejects.toMatchObject({ kind: "connection" });
});

test("does not read a succeeded Gemini job without results as expired", async () => {
  const batchApi = await startVendorServer("gemini", () => ({
    done: true,
    metadata: { state: "BATCH_STATE_SUCCEEDED" },
  }));
  await expect(pollJobOnce(batchApi)).rejects.toMatchObject({ kind: "protocol" });
});

test("classifies Gemini's full queue as a rate limit", async () => {
  const error = {
    code: 429,
    status: "RESOURCE_EXHAUSTED",
    message: "You exceeded your current quota, please check your plan and billing details.",
  };
  const batchApi = await startVendorServer(
    "gemini",
    (_request, response) => void response.writeHead(429).end(JSON.stringify({ error })),
  );
  const { createJob } = await batchApi.prepareJob("token", [Buffer.from("{}")]);
  await expect(createJob()).rejects.toMatchObject({ kind: "rate_limit" });
});
