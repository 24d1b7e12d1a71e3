import * as lib from "anyharness";
import { BaseLLM, ConfigurationError, createLLM, Message, OpenAI } from "anyharness";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { collectItems, getRejection } from "../support/async.ts";
import { captureRequest, createRecordingFetch, GREETING, KEY, sendOkReply, startHttpServer } from "./server.ts";

async function recordRequest(createProvider) {
  const { fetch, requests } = createRecordingFetch();
  await createProvider(fetch).generate(GREETING);
  return requests[0];
}

const CHAT = "/chat/completions";

describe.each([
  ["OpenAI", "https://api.openai.com/v1/responses", "max_output_tokens"],
  ["Anthropic", "https://api.anthropic.com/v1/messages", "max_tokens"],
  [
    "Gemini",
    "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent",
    "generationConfig.maxOutputTokens",
  ],
  ["Groq", `https://api.groq.com/openai/v1${CHAT}`, "max_completion_tokens"],
  ["Together", `https://api.together.ai/v1${CHAT}`, "max_tokens"],
  ["DeepSeek", `https://api.deepseek.com${CHAT}`, "max_tokens"],
  ["Mistral", `https://api.mistral.ai/v1${CHAT}`, "max_tokens"],
  ["XAI", `https://api.x.ai/v1${CHAT}`, "max_completion_tokens"],
  ["OpenRouter", `https://openrouter.ai/api/v1${CHAT}`, "max_completion_tokens"],
  ["Fireworks", `https://api.fireworks.ai/inference/v1${CHAT}`, "max_completion_tokens"],
  ["Cerebras", `https://api.cerebras.ai/v1${CHAT}`, "max_completion_tokens"],
  ["Ark", `https://ark.cn-beijing.volces.com/api/v3${CHAT}`, "max_completion_tokens"],
  ["Ollama", `http://localhost:11434/v1${CHAT}`, "max_tokens"],
  ["VLLM", `http://localhost:8000/v1${CHAT}`, "max_tokens"],
  ["LMStudio", `http://localhost:1234/v1${CHAT}`, "max_tokens"],
  ["LlamaCpp", `http://localhost:8080/v1${CHAT}`, "max_tokens"],
])("%s", (name, url, outputLimitField) => {
  const Vendor = Reflect.get(lib, name);
  const keyVariable = `${name.toUpperCase()}_API_KEY`;

  test("uses its public URL, its key variable and one output limit field", async () => {
    const env = { [keyVariable]: `${KEY}\n` };
    const request = await recordRequest((fetch) => new Vendor("m", { fetch, env, maxOutputTokens: 777 }));
    const authHeaders = name === "Gemini" ? { "x-goog-api-key": KEY } : { authorization: `Bearer ${KEY}` };
    expect(request).toMatchObject({ url, headers: authHeaders });
    expect(request.body).toHaveProperty(outputLimitField, 777);
    expect(JSON.stringify(request.body).match(/777/g)).toHaveLength(1);
  });

  test("is created by createLLM, and reads its URL from process.env", async () => {
    const server = await startHttpServer(sendOkReply);
    vi.stubEnv(keyVariable, KEY).stubEnv(`${name.toUpperCase()}_BASE_URL`, `${server.url}/`);
    onTestFinished(() => vi.unstubAllEnvs());
    const llm = createLLM(`${name.toLowerCase()}/maker/model:7b`);
    expect(llm).toBeInstanceOf(Vendor);
    expect(await llm.generate(GREETING)).toMatchObject({ content: "ok", model: "maker/model:7b" });
    expect(server.requests[0].url).not.toContain("//");
  });

  test("needs a key unless it is local", async () => {
    const createProvider = (fetch) => new Vendor("m", { fetch });
    if (url.startsWith("https:")) expect(createProvider).toThrow(keyVariable);
    else expect((await recordRequest(createProvider)).headers).not.toHaveProperty("authorization");
  });
});

test.each([
  ["claude-sonnet-5-6", "anthropic"],
  ["gpt-6-luna", "openai"],
  ["gemini-3.8-flash", "gemini"],
  ["deepseek-flash", "deepseek"],
  ["doubao-seed-2", "ark"],
])("the model id %s resolves to %s", (model, vendor) => {
  expect(createLLM(model, { apiKey: KEY })).toMatchObject({ vendor, model });
});

test.each(["llama3", "deepseek-ai/DeepSeek-V3", "Groq/m", "groq/", "constructor/m", "", undefined])(
  "%j is an error that shows the vendor/model form",
  (spec) => expect(() => createLLM(spec, { apiKey: KEY })).toThrow(/vendor\/model.*groq/),
);

test.each([
  ["gemini/m", { GEMINI_API_KEY: "a", GOOGLE_API_KEY: "b" }, { headers: { "x-goog-api-key": "b" } }],
  ["gemini/m", { GEMINI_API_KEY: "a", GOOGLE_API_KEY: " " }, { headers: { "x-goog-api-key": "a" } }],
  [
    "openai/m",
    { OPENAI_API_KEY: "k", OPENAI_ORG_ID: "org", OPENAI_PROJECT_ID: "project", OPENAI_CUSTOM_HEADERS: "X-Team: a" },
    { headers: { "openai-organization": "org", "openai-project": "project", "x-team": "a" } },
  ],
  [
    "anthropic/m",
    { ANTHROPIC_API_KEY: "k", ANTHROPIC_CUSTOM_HEADERS: "X-A: b:c\r\nX-D: e\n" },
    { headers: { "x-a": "b:c", "x-d": "e" } },
  ],
  [
    "gemini/m",
    { GEMINI_API_KEY: "k", GOOGLE_GEMINI_BASE_URL: "https://gateway.test" },
    { url: "https://gateway.test/v1beta/models/m:generateContent" },
  ],
  [
    "groq/m",
    { GROQ_API_KEY: "k", GROQ_BASE_URL: "https://api.groq.com" },
    { url: `https://api.groq.com/openai/v1${CHAT}` },
  ],
  ["anthropic/m", { ANTHROPIC_AUTH_TOKEN: "t" }, { headers: { authorization: "Bearer t" } }],
  ["ark/m", { ARK_API_KEY: "k", DOUBAO_BASE_URL: "https://ark.test/v3" }, { url: `https://ark.test/v3${CHAT}` }],
])("%s reads %j", async (spec, env, expected) => {
  expect(await recordRequest((fetch) => createLLM(spec, { fetch, env }))).toMatchObject(expected);
});

test.each([
  ["openai/m", "https://api.openai.com/v1/", undefined, "/v1/responses"],
  ["openai/m", "https://eu.api.openai.com/v1", undefined, "/v1/responses"],
  ["openai/m", "https://api.openai.com/v1", "chat", `/v1${CHAT}`],
  ["openai/m", "https://gateway.test/v1", undefined, `/v1${CHAT}`],
  ["openai/m", "https://gateway.test/v1?api-version=7", "responses", "/v1/responses?api-version=7"],
  ["xai/m", "https://api.x.ai/v1", "responses", "/v1/responses"],
  ["anthropic/m", "https://gateway.test/anthropic/", undefined, "/anthropic/v1/messages"],
  ["anthropic/m", "https://gateway.test/v1", undefined, "/v1/messages"],
  ["gemini/m", "https://gateway.test", undefined, "/v1beta/models/m:generateContent"],
  ["gemini/models/m", "https://gateway.test/v1/", undefined, "/v1/models/m:generateContent"],
  ["gemini/../m?x", "https://gateway.test", undefined, "/v1beta/models/..%2Fm%3Fx:generateContent"],
])("%s at %s with api %s posts to %s", async (spec, baseUrl, api, path) => {
  const { url } = await recordRequest((fetch) => createLLM(spec, { fetch, baseUrl, api, apiKey: KEY }));
  expect(url).toBe(new URL(baseUrl).origin + path);
});

test("Anthropic uses the current API version with Bearer, or with temperature the legacy one with x-api-key", async () => {
  const getAuthHeaders = ({ headers }) => [headers["anthropic-version"], headers.authorization, headers["x-api-key"]];
  const legacyHeaders = ["2023-06-01", undefined, KEY];
  expect(getAuthHeaders(await captureRequest("anthropic"))).toEqual(["2026-10-21", `Bearer ${KEY}`, undefined]);
  expect(getAuthHeaders(await captureRequest("anthropic", GREETING, { temperature: 0 }))).toEqual(legacyHeaders);
  expect(
    getAuthHeaders(await captureRequest("anthropic", GREETING, { headers: { "Anthropic-Version": "2023-06-01" } })),
  ).toEqual(legacyHeaders);
});

test("custom headers are sent, and can replace apiKey", async () => {
  const headers = { Authorization: "Basic abc", "X-Team": "blue" };
  const request = await recordRequest((fetch) => new OpenAI("m", { fetch, headers }));
  expect(request.headers).toMatchObject({ authorization: "Basic abc", "x-team": "blue" });
});

describe("invalid arguments throw before any request", () => {
  test.each([
    ["chat", { maxTokens: 5 }, /no option "maxTokens".*maxOutputTokens/],
    ["chat", { api: "completions" }, /api must be one of responses, chat/],
    ["anthropic", { api: "chat" }, /api option is not supported/],
    ["chat", { temperature: "0.2" }, /temperature must be a number/],
    ["chat", { temperature: Number.NaN }, /temperature/],
    ["chat", { maxOutputTokens: 0 }, /maxOutputTokens/],
    ["chat", { maxOutputTokens: Infinity }, /maxOutputTokens must be finite/],
    ["chat", { maxConcurrency: 1.5 }, /maxConcurrency must be a whole number/],
    ["chat", { maxRetries: -1 }, /maxRetries/],
    ["chat", { timeoutMs: 0 }, /timeoutMs/],
    ["chat", { reasoningEffort: 3 }, /reasoningEffort/],
    ["chat", { cachePrompt: "yes" }, /cachePrompt/],
    ["chat", { baseUrl: "api.openai.com/v1" }, /baseUrl must be an http/],
    ["chat", { headers: new Headers() }, /headers must be a plain object/],
    ["chat", { headers: { "a b": "c" } }, /headers must have names/],
    ["chat", { extraBody: { seed: 1n } }, /cannot be serialized as JSON/],
    ["chat", { fetch: "fetch" }, /fetch must be a function/],
    ["gemini/gemini-3.8-flash", { reasoningEffort: "none" }, /does not support the reasoningEffort "none"/],
    ["gemini/gemini-2.5-pro", { reasoningEffort: "extreme" }, /does not support the reasoningEffort/],
    ["anthropic/claude-haiku-4-5", { reasoningEffort: "low", maxOutputTokens: 1024 }, /above 1024/],
  ])("%s with %o", async (spec, options, message) => {
    const { llm } = await startHttpServer(sendOkReply);
    expect(() => llm(spec, options)).toThrow(ConfigurationError);
    expect(() => llm(spec, options)).toThrow(message);
  });

  const tool = { name: "look", description: "", inputSchema: {} };
  const circularObject = { role: "user", content: [] };
  circularObject.content.push(circularObject);

  test.each([
    ["Hi", {}, /messages must be an array/],
    [[], {}, /at least one user message/],
    [[Message.system("Only this.")], {}, /at least one user message/],
    [[...GREETING, { role: "developer", content: "" }], {}, /messages\[1\]\.role must be/],
    [[null], {}, /messages\[0\]\.role must be/],
    [[{ role: "user" }], {}, /must be a string, a block or an array/],
    [[{ role: "system" }, ...GREETING], {}, /must be a string, a block or an array/],
    [[{ role: "user", content: [Promise.resolve()] }], {}, /await Image.fromPath/],
    [[{ role: "user", content: { type: "image_url", image_url: {} } }], {}, /Image.fromUrl/],
    [[...GREETING, circularObject], {}, /circular reference/],
    [
      [...GREETING, { role: "assistant", content: "", toolCalls: [{ name: "f", arguments: "{}" }] }],
      {},
      /toolCalls must be/,
    ],
    [GREETING, { temperature: 0 }, /no option "temperature"/],
    [GREETING, { toolChoice: "look", tools: [tool] }, /toolChoice must be one of/],
    [GREETING, { toolChoice: "required" }, /needs tools/],
    [GREETING, { tools: tool }, /tools must be an array/],
    [GREETING, { tools: [{ name: "look" }] }, /tools\[0\] must have/],
    [GREETING, { tools: [tool, tool] }, /Two tools are named "look"/],
    [GREETING, { tools: [{ ...tool, name: "look up" }] }, /needs tool names that match/],
    [GREETING, { signal: new AbortController() }, /must be an AbortSignal/],
    [GREETING, null, /options must be an object/],
  ])("call %#", async (messages, options, message) => {
    const { llm, connections } = await startHttpServer(sendOkReply);
    for (const call of [llm().generate(messages, options), collectItems(llm().stream(messages, options))].map(
      getRejection,
    )) {
      expect(await call).toBeInstanceOf(ConfigurationError);
      expect((await call).message).toMatch(message);
    }
    expect(connections()).toBe(0);
  });

  test("rejects a missing model and an empty key", () => {
    expect(() => new OpenAI({ model: "m" })).toThrow("needs a model id first");
    expect(() => new OpenAI("m", { apiKey: "", env: { OPENAI_API_KEY: KEY } })).toThrow("The apiKey option is empty");
  });
});

test("a custom provider only implements generate", async () => {
  const blocks = [{ type: "thinking", text: "Hm." }, lib.Text("Yes.")];
  const response = { content: "Yes.", thinking: "Hm.", blocks, toolCalls: [], finishReason: "stop", model: "mine" };
  class CustomProvider extends BaseLLM {
    generate = async () => response;
  }
  const llm = new CustomProvider();
  expect(await collectItems(llm.stream(GREETING))).toEqual(["Yes."]);
  expect(await collectItems(llm.streamEvents(GREETING))).toEqual([
    { type: "thinking_delta", text: "Hm." },
    { type: "text_delta", text: "Yes." },
    { type: "completed", response },
  ]);
  await expect(llm[Symbol.asyncDispose]()).resolves.toBeUndefined();
});
