import { startModelServer } from "anyharness/testing";
import { expect, test } from "vitest";
import { waitUntil } from "../support/async.ts";
import { postJson, startTestServer } from "./serve.ts";

const helloBody = { model: "m", messages: [{ role: "user", content: "Hi" }] };

test("records each request with its protocol, vendor, headers and body", async () => {
  const server = await startTestServer((request) => request.messages.pop().content);
  const body = { ...helloBody, tool_choice: "required" };
  await postJson(`${server.env.GROQ_BASE_URL}/chat/completions`, body, { "x-mine": "1" });
  expect(server.requests).toEqual([
    {
      ...helloBody,
      tools: [],
      toolChoice: "required",
      wire: "chat",
      vendor: "groq",
      stream: false,
      headers: expect.objectContaining({ "x-mine": "1" }),
      body,
    },
  ]);
});

test("records no requests or errors with record: false", async () => {
  const server = await startTestServer(["Hello."], { record: false });
  expect((await postJson(`${server.url}/chat/completions`, helloBody)).status).toBe(200);
  expect((await postJson(`${server.url}/chat/completions`, helloBody)).status).toBe(400);
  expect([server.requests, server.errors]).toEqual([[], []]);
});

test("each vendor has a distinct key, which other vendors reject with 401", async () => {
  const { env } = await startTestServer(() => "Hello.");
  const keys = Object.entries(env).flatMap(([name, value]) => (name.endsWith("_KEY") ? value : []));
  expect(new Set(keys).size).toBe(keys.length);
  expect(Math.min(...keys.map((key) => key.length))).toBeGreaterThanOrEqual(20);
  const postWithKey = (key) =>
    postJson(`${env.GROQ_BASE_URL}/chat/completions`, helloBody, { authorization: `Bearer ${key}` });
  expect((await postWithKey(env.GROQ_API_KEY)).status).toBe(200);
  expect((await postWithKey(env.OPENAI_API_KEY)).status).toBe(401);
});

test.each([
  ["runs out", [], /script ran out/],
  ["throws", () => Promise.reject(new Error("Oops")), /script failed: Oops/],
  ["returns nothing", () => undefined, /string or an object/],
])("a script that %s results in a 400 with the cause", async (_, script, message) => {
  const server = await startTestServer(script);
  const { status, body } = await postJson(`${server.url}/chat/completions`, helloBody);
  expect([status, body.error.message]).toEqual([400, expect.stringMatching(message)]);
  expect(String(server.errors)).toMatch(message);
});

test("probes, token counts and bad requests consume no reply", async () => {
  const { url, requests } = await startTestServer(["Hello."]);
  expect((await fetch(url, { method: "HEAD" })).status).toBe(200);
  expect((await fetch(`${url}/v1/models`)).status).toBe(404);
  expect((await postJson(`${url}/v1/messages/count_tokens?beta=true`, helloBody)).body.input_tokens).toBeGreaterThan(0);
  expect((await fetch(`${url}/v1/messages`, { method: "POST", body: "{" })).status).toBe(400);
  expect(requests).toEqual([]);
  expect((await postJson(`${url}/v1/messages?beta=true`, { ...helloBody, max_tokens: 9 })).body.content[0].text).toBe(
    "Hello.",
  );
});

test("a chained response has the full history until forgetResponses()", async () => {
  const server = await startTestServer((request) => `${request.messages.length}`);
  const postResponse = (fields) => postJson(`${server.url}/v1/responses`, { model: "m", input: "More", ...fields });
  const firstResponse = await postResponse({ instructions: "Not inherited." });
  const secondResponse = await postResponse({ previous_response_id: firstResponse.body.id });
  const unstoredResponse = await postResponse({ previous_response_id: secondResponse.body.id, store: false });
  expect(server.requests[2].messages.map((message) => message.content)).toEqual(["More", "2", "More", "3", "More"]);
  const notFoundError = { status: 400, body: { error: { code: "previous_response_not_found" } } };
  expect(await postResponse({ previous_response_id: unstoredResponse.body.id })).toMatchObject(notFoundError);
  server.forgetResponses();
  expect(await postResponse({ previous_response_id: secondResponse.body.id })).toMatchObject(notFoundError);
});

test("MCP tool prefixes are removed unless the names would collide", async () => {
  const server = await startTestServer([{ toolCalls: [{ name: "look" }, { name: "Read" }] }]);
  const tools = ["mcp__app__look", "Read", "mcp__app__Read"].map((name) => ({ type: "function", function: { name } }));
  const { body } = await postJson(`${server.url}/chat/completions`, { ...helloBody, tools });
  expect(server.requests[0].tools.map((tool) => tool.name)).toEqual(["look", "Read", "mcp__app__Read"]);
  expect(body.choices[0].message.tool_calls.map((call) => call.function.name)).toEqual(["mcp__app__look", "Read"]);
});

test("counts open requests, and close() ends stalled requests", async () => {
  const server = await startModelServer(() => ({ fault: "stall" }));
  const controller = new AbortController();
  const sendStalledRequest = (signal?) =>
    fetch(`${server.url}/chat/completions`, { method: "POST", body: JSON.stringify(helloBody), signal }).catch(
      () => "ended",
    );
  const stalledRequests = [sendStalledRequest(controller.signal), sendStalledRequest()];
  await waitUntil(() => expect(server.requests.length).toBe(2));
  expect(server.connections()).toBe(2);
  controller.abort();
  await waitUntil(() => expect(server.connections()).toBe(1));
  await server[Symbol.asyncDispose]();
  expect(await Promise.all(stalledRequests)).toEqual(["ended", "ended"]);
  await waitUntil(() => expect(server.connections()).toBe(0));
});
