import { inspect } from "node:util";
import { Anthropic, Caching, createLLM, Fallback, OpenAI, RateLimited, Retrying } from "anyharness";
import { describe, expect, test } from "vitest";
import { getRejection } from "../support/async.ts";
import {
  collectStreamEvents,
  createRecordingFetch,
  GREETING,
  KEY,
  sendJson,
  sendOkReply,
  sendSse,
  startHttpServer,
  WIRES,
} from "./server.ts";

/** Returns the inspected, JSON and string forms of `value`. */
const formatAllForms = (value) =>
  [inspect(value, { depth: null, showHidden: true, getters: true }), JSON.stringify(value), String(value)].join("\n");

const wrapProvider = (llm) => new Caching(new RateLimited(new Retrying(new Fallback([llm, llm])), { rps: 1000 }));

test.each(WIRES)("inspecting a %s provider, its streams or its wrappers reveals no key", async (wire) => {
  const { llm } = await startHttpServer(sendOkReply);
  const env = { OTHER_KEY: KEY };
  const provider = llm(wire, { env, headers: { "x-token": KEY }, extraBody: { key: KEY }, maxConcurrency: 1 });
  const objects = [provider, wrapProvider(provider), provider.stream(GREETING), provider.streamEvents(GREETING)];
  const pendingCalls = [objects[1].generate(GREETING), objects[2].next(), objects[3].next()];
  expect(formatAllForms(objects)).not.toContain("dummy");
  expect(formatAllForms([objects, await Promise.all(pendingCalls)])).not.toContain("dummy");
  expect(formatAllForms(provider)).toContain('"model":"m"');
});

describe.each(WIRES)("a key echoed by a %s vendor is redacted", (wire) => {
  test.each([
    [
      "its message",
      (serverResponse) => sendJson(serverResponse, { error: { message: `Incorrect API key provided: ${KEY}.` } }, 401),
    ],
    ["a page", (serverResponse) => sendJson(serverResponse, `<p>Bearer ${KEY}</p>`, 502)],
    ["a page with HTTP 200", (serverResponse) => sendJson(serverResponse, `<p>${KEY}</p>`)],
    [
      "a structured message",
      (serverResponse) => sendJson(serverResponse, { detail: [{ input: { authorization: KEY } }] }, 422),
    ],
    ["an event", (serverResponse) => sendSse(serverResponse, [{ error: { message: `bad ${KEY}` } }]).end()],
    ["a corrupt event", (serverResponse) => sendSse(serverResponse, [`{"key": "${KEY}`, "{}"]).end()],
    ["its code", (serverResponse) => sendJson(serverResponse, { error: { code: KEY } }, 400)],
    ["its request id", (serverResponse) => sendJson(serverResponse, {}, 500, { "x-request-id": KEY })],
    ["a redirect", (serverResponse) => sendJson(serverResponse, {}, 302, { location: `/login/${KEY}` })],
  ])("in %s", async (_, handleRequest) => {
    const { llm } = await startHttpServer(handleRequest);
    for (const call of [llm(wire).generate(GREETING), collectStreamEvents(wrapProvider(llm(wire)))].map(getRejection)) {
      expect(formatAllForms(await call)).toContain("[redacted]");
      expect(formatAllForms(await call)).not.toContain("dummy");
    }
  });
});

test.each([
  ["escaped for a URL", encodeURIComponent],
  ["only partly escaped for a URL", (key) => key.replace("+", "%2B")],
  ["escaped for JSON", (key) => JSON.stringify(key).replaceAll("/", "\\/")],
  ["in another letter case", (key) => key.toLowerCase()],
  ...[5, 12, 20].map((retainedLength) => [
    `cut after ${retainedLength} characters`,
    (key) => `${"word ".repeat(400).slice(retainedLength)}${key}`,
  ]),
])("redacts a key that is %s", async (_, transformKey) => {
  const apiKey = "Alpha:Beta/Gamma+Delta~Omega";
  const { llm } = await startHttpServer((serverResponse) =>
    sendJson(serverResponse, { error: { message: transformKey(apiKey) } }, 400),
  );
  expect(formatAllForms(await getRejection(llm("chat", { apiKey }).generate(GREETING)))).not.toMatch(
    /alpha|beta|gamma|delta|omega/i,
  );
});

test("redacts a query parameter key that contains a plus sign", async () => {
  const { llm, url } = await startHttpServer((serverResponse, request) => sendJson(serverResponse, request.url, 404));
  const error = await getRejection(llm("chat", { baseUrl: `${url}?api_key=in+the/query==` }).generate(GREETING));
  expect(error.message).toContain("?api_key=[redacted] (POST");
});

test("redacts secrets in custom headers and in the base URL query", async () => {
  const { llm, url } = await startHttpServer((serverResponse, { url, headers }) =>
    sendJson(serverResponse, `${url} ${headers["x-gateway-auth"]}`, 404),
  );
  const options = {
    baseUrl: `${url}?api-version=7&api_key=in-the-query`,
    headers: { "X-Gateway-Auth": "Bearer in-a-header" },
  };
  const error = await getRejection(llm("chat", options).generate(GREETING));
  expect(error.message).toContain("/chat/completions?api-version=7&api_key=[redacted] Bearer [redacted]");
  expect(formatAllForms(error)).not.toMatch(/in-the-query|in-a-header/);
});

test("redacts a key in an error from a custom fetch", async () => {
  const { llm } = await startHttpServer(sendOkReply);
  const fetch = (_, init) => Promise.reject(Object.assign(new Error(JSON.stringify(init.headers)), { init }));
  expect(formatAllForms(await getRejection(llm("chat", { fetch }).generate(GREETING)))).not.toContain("dummy");
});

test.each([
  { apiKey: `${KEY}\nsecond line` },
  { apiKey: KEY, baseUrl: KEY },
  { apiKey: KEY, baseUrl: `https://me:${KEY}@example.test` },
  { apiKey: KEY, headers: { authorization: `${KEY}\r\nx: y` } },
  { env: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: KEY } },
])("omits the key from the error for invalid options %#", async (options) => {
  const error = await getRejection((async () => new OpenAI("m", options))());
  expect(error.name).toBe("ConfigurationError");
  expect(formatAllForms(error)).not.toContain("dummy");
});

describe("a key from the environment", () => {
  test.each(["openai", "anthropic", "gemini", "ollama"])(
    "for %s is not sent to a third-party baseUrl",
    async (vendor) => {
      const { url, requests } = await startHttpServer((serverResponse) =>
        sendJson(serverResponse, { error: "Who are you?" }, 401),
      );
      const env = { [`${vendor.toUpperCase()}_API_KEY`]: KEY };
      const error = await getRejection(createLLM(`${vendor}/m`, { baseUrl: url, env }).generate(GREETING));
      expect(error).toMatchObject({ kind: "auth", message: expect.stringContaining("pass apiKey") });
      expect(JSON.stringify(requests)).not.toContain("dummy");
    },
  );

  test("is sent to any path of the origin in the base URL variable", async () => {
    const { url, requests } = await startHttpServer(sendOkReply);
    const env = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: url };
    for (const baseUrl of [undefined, `${url}/other`]) await new OpenAI("m", { baseUrl, env }).generate(GREETING);
    expect(requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${KEY}`, `Bearer ${KEY}`]);
  });

  test.each([
    ["https://api.anthropic.com/beta", `Bearer ${KEY}`],
    ["http://api.anthropic.com", undefined],
    ["https://api.anthropic.com:8443", undefined],
    ["https://api.anthropic.com.example.test", undefined],
  ])("is sent to %s only if that is the vendor origin", async (baseUrl, authorization) => {
    const { fetch, requests } = createRecordingFetch();
    await new Anthropic("m", { baseUrl, fetch, env: { ANTHROPIC_API_KEY: KEY } }).generate(GREETING);
    expect(requests[0].headers.authorization).toBe(authorization);
  });
});

test("header variables are not sent to another vendor, or to a baseUrl with another origin", async () => {
  const env = { OPENAI_ORG_ID: "private", OPENAI_CUSTOM_HEADERS: "x-token: private" };
  const { fetch, requests } = createRecordingFetch();
  await createLLM("groq/m", { env, fetch, apiKey: KEY }).generate(GREETING);
  await createLLM("openai/m", { env, fetch, apiKey: KEY, baseUrl: "https://gateway.test/v1" }).generate(GREETING);
  await createLLM("openai/m", { env, fetch, apiKey: KEY }).generate(GREETING);
  expect(requests.map(({ headers }) => JSON.stringify(headers).includes("private"))).toEqual([false, false, true]);
});
