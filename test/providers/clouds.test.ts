// Compares the requests to each cloud with those of its official SDK, and covers Bedrock's stream and the error bodies.
import { AnthropicFoundry } from "@anthropic-ai/foundry-sdk";
import { AnthropicVertex } from "@anthropic-ai/vertex-sdk";
import { GoogleGenAI } from "@google/genai";
import { createLLM } from "anyharness";
import fc from "fast-check";
import OpenAI, { AzureOpenAI } from "openai";
import { bedrock } from "openai/providers/bedrock";
import { describe, expect, test } from "vitest";
import { findListPrice } from "../../src/agent/cost/list-prices.ts";
import { EVENT_STREAM_HEADERS, encodeChunkFrame, encodeFrame, isolateCredentialChains } from "./clouds-fixture.ts";
import { collectStreamEvents, GREETING, KEY, sendJson, startHttpServer } from "./server.ts";

isolateCredentialChains();

const getToken = async () => "dummy-token";
const MESSAGES = [{ role: "user", content: "Hi" }];
const CLAUDE_REQUEST = { model: "claude-sonnet-5", max_tokens: 100, messages: MESSAGES };
const COMPARED_HEADERS = ["authorization", "api-key", "x-api-key", "x-goog-api-key", "anthropic-version"];
const googleAuthClient = { getRequestHeaders: async () => new Headers({ authorization: "Bearer dummy-token" }) };

/** Returns the request that `spec` sends, without a socket. */
async function captureUrl(spec, env, options = {}) {
  let request;
  const fetch = async (url, { headers, body }) => {
    request = { url, headers, body: JSON.parse(body) };
    return new Response("{}", { status: 401 });
  };
  await expect(
    createLLM(spec, { env, fetch, maxOutputTokens: 100, ...options }).generate(GREETING),
  ).rejects.toMatchObject({
    status: 401,
  });
  return request;
}

describe.each([false, true])("with stream %s, the request equals the official SDK's", (stream) => {
  const streamField = stream ? { stream } : {};
  const callGemini = (options) => {
    const { models } = new GoogleGenAI({ vertexai: true, ...options });
    const request = { model: "gemini-3-pro", contents: "Hi", config: { maxOutputTokens: 100 } };
    return stream ? models.generateContentStream(request) : models.generateContent(request);
  };
  const callResponses = (client, model) =>
    client.responses.create({ model, input: MESSAGES, max_output_tokens: 100, store: false, ...streamField });

  test.each([
    {
      spec: "azure/prod",
      credential: "a key",
      getOptions: (url) => ({ env: { AZURE_OPENAI_ENDPOINT: `${url}/`, AZURE_OPENAI_API_KEY: KEY } }),
      callSdk: (url) =>
        callResponses(new AzureOpenAI({ baseURL: `${url}/openai/v1`, apiKey: KEY, apiVersion: "v1" }), "prod"),
    },
    {
      spec: "azure/prod",
      credential: "a token function",
      getOptions: (url) => ({ env: { AZURE_OPENAI_ENDPOINT: url }, apiKey: getToken }),
      callSdk: (url) => callResponses(new OpenAI({ baseURL: `${url}/openai/v1`, apiKey: getToken }), "prod"),
    },
    {
      spec: "azure/claude-sonnet-5",
      credential: "a key",
      getOptions: (url) => ({
        env: { ANTHROPIC_FOUNDRY_BASE_URL: `${url}/anthropic/`, ANTHROPIC_FOUNDRY_API_KEY: KEY },
      }),
      callSdk: (url) =>
        new AnthropicFoundry({ baseURL: `${url}/anthropic/`, apiKey: KEY }).messages.create({
          ...CLAUDE_REQUEST,
          ...streamField,
        }),
    },
    {
      spec: "azure/anthropic/prod",
      credential: "a token function",
      getOptions: (url) => ({ env: {}, baseUrl: url, apiKey: getToken }),
      callSdk: (url) =>
        new AnthropicFoundry({ baseURL: `${url}/anthropic/`, azureADTokenProvider: getToken }).messages.create({
          ...CLAUDE_REQUEST,
          ...streamField,
          model: "prod",
        }),
    },
    {
      spec: "bedrock/openai.gpt-6-luna",
      credential: "a key",
      getOptions: (url) => ({ env: { AWS_BEDROCK_BASE_URL: `${url}/openai/v1`, AWS_BEARER_TOKEN_BEDROCK: KEY } }),
      callSdk: (url) =>
        callResponses(
          new OpenAI({ provider: bedrock({ baseURL: `${url}/openai/v1`, apiKey: KEY }) }),
          "openai.gpt-6-luna",
        ),
    },
    {
      spec: "vertex/claude-sonnet-5",
      credential: "a token function",
      getOptions: (url) => ({
        env: { ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`, ANTHROPIC_VERTEX_PROJECT_ID: "p", CLOUD_ML_REGION: "us-east5" },
        apiKey: getToken,
      }),
      callSdk: (url) =>
        new AnthropicVertex({
          baseURL: `${url}/v1`,
          projectId: "p",
          region: "us-east5",
          authClient: googleAuthClient,
        }).messages.create({ ...CLAUDE_REQUEST, ...streamField }),
    },
    {
      spec: "vertex/gemini-3-pro",
      credential: "an express key",
      getOptions: (url) => ({ env: { GOOGLE_VERTEX_BASE_URL: url, GOOGLE_API_KEY: KEY } }),
      callSdk: (url) => callGemini({ apiKey: KEY, httpOptions: { baseUrl: url } }),
    },
    {
      spec: "vertex/gemini-3-pro",
      credential: "a token function",
      getOptions: (url) => ({
        env: { GOOGLE_VERTEX_BASE_URL: url, GOOGLE_CLOUD_PROJECT: "p", GOOGLE_CLOUD_LOCATION: "europe-west4" },
        apiKey: getToken,
      }),
      callSdk: (url) =>
        callGemini({
          project: "p",
          location: "europe-west4",
          googleAuthOptions: { authClient: googleAuthClient },
          httpOptions: { baseUrl: url },
        }),
    },
  ])("$spec with $credential", async ({ spec, getOptions, callSdk }) => {
    const { url, requests } = await startHttpServer((serverResponse) =>
      sendJson(serverResponse, { error: { message: "No." } }, 401),
    );
    const llm = createLLM(spec, { maxOutputTokens: 100, ...getOptions(url) });
    await expect(stream ? collectStreamEvents(llm) : llm.generate(GREETING)).rejects.toMatchObject({ kind: "auth" });
    await expect(callSdk(url)).rejects.toMatchObject({ status: 401 });
    const [actual, expected] = requests.map((request) => ({
      // The v1 API needs no version, but `AzureOpenAI` requires one.
      url: request.url.replace("?api-version=v1", ""),
      headers: COMPARED_HEADERS.map((name) => [name, request.headers[name]]),
      body: { ...request.body, include: undefined },
    }));
    expect(actual).toEqual(expected);
  });
});

const BEDROCK_ENV = { AWS_REGION: "eu-west-1", AWS_BEARER_TOKEN_BEDROCK: KEY };
const BEDROCK_URL = "https://bedrock-runtime.eu-west-1.amazonaws.com";
const VERTEX_ENV = { GOOGLE_CLOUD_PROJECT: "p", VERTEX_API_KEY: "ya29.dummy" };
const PORTAL_URL = "https://r.openai.azure.com/openai/deployments/prod/chat/completions?api-version=2025-01-01-preview";

test.each([
  [
    "azure/prod",
    { AZURE_OPENAI_ENDPOINT: PORTAL_URL, AZURE_OPENAI_API_KEY: KEY },
    "https://r.openai.azure.com/openai/v1/responses",
  ],
  [
    "azure/claude-opus-5",
    { ANTHROPIC_FOUNDRY_RESOURCE: "r", ANTHROPIC_FOUNDRY_API_KEY: KEY },
    "https://r.services.ai.azure.com/anthropic/v1/messages",
  ],
  [
    "bedrock/global.anthropic.claude-sonnet-5",
    BEDROCK_ENV,
    `${BEDROCK_URL}/model/global.anthropic.claude-sonnet-5/invoke`,
  ],
  [
    "bedrock/claude-sonnet-4-5-20250929",
    BEDROCK_ENV,
    `${BEDROCK_URL}/model/eu.anthropic.claude-sonnet-4-5-20250929-v1:0/invoke`,
  ],
  [
    "bedrock/anthropic/arn:aws:bedrock:eu-west-1:1:profile/a",
    BEDROCK_ENV,
    `${BEDROCK_URL}/model/arn:aws:bedrock:eu-west-1:1:profile%2Fa/invoke`,
  ],
  ["bedrock/qwen.qwen3-32b-v1:0", BEDROCK_ENV, `${BEDROCK_URL}/openai/v1/chat/completions`],
  [
    "bedrock/anthropic.claude-sonnet-5",
    { ...BEDROCK_ENV, BEDROCK_BASE_URL: "https://bedrock-mantle.eu-west-1.api.aws/anthropic" },
    "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages",
  ],
  [
    "vertex/gemini-3-pro",
    VERTEX_ENV,
    "https://aiplatform.googleapis.com/v1beta1/projects/p/locations/global/publishers/google/models/gemini-3-pro:generateContent",
  ],
  [
    "vertex/meta/llama-4",
    { ...VERTEX_ENV, GOOGLE_CLOUD_LOCATION: "eu" },
    "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu/endpoints/openapi/chat/completions",
  ],
  [
    "vertex/claude-sonnet-4-5-20250929",
    {
      ...VERTEX_ENV,
      CLOUD_ML_REGION: "us",
      VERTEX_REGION_CLAUDE_4_0_SONNET: "us",
      VERTEX_REGION_CLAUDE_4_5_SONNET: "europe-west1",
    },
    "https://europe-west1-aiplatform.googleapis.com/v1/projects/p/locations/europe-west1/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict",
  ],
])("%s is sent to its public URL (%#)", async (spec, env, expectedUrl) => {
  expect((await captureUrl(spec, env)).url).toBe(expectedUrl);
});

test("InvokeModel has the version and the betas in the body, and neither model nor stream", async () => {
  const { body, headers } = await captureUrl("bedrock/claude-sonnet-5", BEDROCK_ENV, {
    headers: { "anthropic-beta": "a, b" },
  });
  expect(body).toEqual({
    max_tokens: 100,
    messages: MESSAGES,
    anthropic_version: "2026-10-21",
    anthropic_beta: ["a", "b"],
  });
  expect(headers.authorization).toBe(`Bearer ${KEY}`);
  expect(headers).not.toHaveProperty("anthropic-version");
});

test.each([
  ["bedrock", BEDROCK_ENV, "bedrock-2023-05-31"],
  ["vertex", VERTEX_ENV, "vertex-2023-10-16"],
])("a temperature selects the legacy API version of %s, with a bearer token", async (cloud, env, version) => {
  const { body, headers } = await captureUrl(`${cloud}/claude-sonnet-5`, env, { temperature: 0 });
  expect(body).toMatchObject({ temperature: 0, anthropic_version: version });
  expect(headers.authorization).toMatch(/^Bearer /);
});

test.each([
  ["azure/prod", { AZURE_OPENAI_API_KEY: KEY }, "Set AZURE_OPENAI_ENDPOINT."],
  ["azure/claude-opus-5", {}, "Set ANTHROPIC_FOUNDRY_RESOURCE or"],
  ["bedrock/claude-opus-5", { AWS_BEARER_TOKEN_BEDROCK: KEY }, "Set AWS_REGION"],
  ["bedrock/claude-opus-5", { AWS_REGION: "example.com/" }, "AWS_REGION must contain only letters"],
  ["vertex/gemini-3-pro", {}, "Set GOOGLE_CLOUD_PROJECT."],
  ["vertex/claude-opus-5", { GOOGLE_API_KEY: KEY }, "Set ANTHROPIC_VERTEX_PROJECT_ID."],
])("%s with %j throws a ConfigurationError that names the variable", (spec, env, message) => {
  expect(() => createLLM(spec, { env })).toThrow(
    expect.objectContaining({ name: "ConfigurationError", message: expect.stringContaining(message) }),
  );
});

describe("Bedrock's event stream", () => {
  const SPEC = "bedrock/claude-sonnet-5";
  const encodeReply = (texts) =>
    [
      { type: "message_start", message: { usage: { input_tokens: 3, output_tokens: 1 } } },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
      ...texts.map((text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } })),
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 2 } },
      { type: "message_stop" },
    ].map((event) => encodeChunkFrame(JSON.stringify(event, null, 1)));

  async function decodeFrames(frames) {
    const { llm } = await startHttpServer((serverResponse) =>
      serverResponse.writeHead(200, EVENT_STREAM_HEADERS).end(Buffer.concat(frames)),
    );
    return collectStreamEvents(llm(SPEC));
  }

  test("gives the same response wherever the bytes are split", async () => {
    const texts = fc.array(fc.string({ unit: "grapheme", minLength: 1 }), { minLength: 1 });
    const property = fc.asyncProperty(texts, fc.integer({ min: 1, max: 400 }), async (deltas, chunkSize) => {
      const bytes = Buffer.concat(encodeReply(deltas));
      const chunks = Array.from({ length: Math.ceil(bytes.length / chunkSize) }, (_, index) =>
        bytes.subarray(index * chunkSize, (index + 1) * chunkSize),
      );
      const fetch = async () => new Response(ReadableStream.from(chunks), { headers: EVENT_STREAM_HEADERS });
      const response = await collectStreamEvents(createLLM(SPEC, { env: BEDROCK_ENV, fetch }));
      expect(response).toMatchObject({ content: deltas.join(""), usage: { totalTokens: 5 } });
    });
    await fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test.each([
    ["a wrong checksum", (frame) => Buffer.concat([frame.subarray(0, -6), Buffer.from("x"), frame.subarray(-5)])],
    ["a length of zero", () => Buffer.alloc(16)],
    ["a length of 4 GiB", () => Buffer.alloc(16, 0xff)],
  ])("a frame with %s fails the request, and is not skipped", async (_name, corruptFrame) => {
    const frames = encodeReply(["a", "b"]);
    await expect(decodeFrames(frames.with(2, corruptFrame(frames[2])))).rejects.toMatchObject({ kind: "connection" });
  });

  test("a stream that ends inside a frame is not a short answer", async () => {
    const frames = encodeReply(["a", "b"]);
    await expect(decodeFrames([...frames.slice(0, 3), frames[3].subarray(0, 20)])).rejects.toMatchObject({
      kind: "connection",
    });
  });

  test.each([
    ["throttlingException", "rate_limit"],
    ["validationException", "invalid_request"],
    ["modelTimeoutException", "timeout"],
    ["modelStreamErrorException", "server"],
    ["internalServerException", "server"],
    ["serviceUnavailableException", "overloaded"],
  ])("%s is thrown as %s", async (type, kind) => {
    const exception = encodeFrame({ ":message-type": "exception", ":exception-type": type }, { message: "No." });
    await expect(decodeFrames([...encodeReply(["a"]).slice(0, 3), exception])).rejects.toMatchObject({
      kind,
      message: "No.",
      outputBegan: true,
    });
  });
});

test.each([
  [429, "ThrottlingException", "Too many requests, please wait before trying again.", "rate_limit"],
  [429, "ThrottlingException", "Too many tokens per day, please wait before trying again.", "quota"],
  [429, "ModelNotReadyException", "Not ready.", "overloaded"],
  [400, "ServiceQuotaExceededException", "Exceeded.", "rate_limit"],
  [400, "ValidationException", "Input is too long for requested model.", "context_length"],
  [400, "ValidationException", "The provided model identifier is invalid.", "unknown_model"],
  [400, "ValidationException", "Malformed input request.", "invalid_request"],
  [403, "ExpiredTokenException", "The security token included in the request is expired", "auth"],
  [403, "AccessDeniedException", "Not authorized to perform bedrock:InvokeModel", "permission"],
  [424, "ModelStreamErrorException", "Retry.", "server"],
])("Bedrock's %i %s %j is %s", async (status, type, message, kind) => {
  const headers = { "x-amzn-errortype": `${type}:http://internal.example/`, "x-amzn-requestid": "id-1" };
  const { llm } = await startHttpServer((serverResponse) =>
    sendJson(serverResponse, { Message: message }, status, headers),
  );
  await expect(llm("bedrock/claude-sonnet-5").generate(GREETING)).rejects.toMatchObject({
    kind,
    message,
    status,
    vendor: "bedrock",
    requestId: "id-1",
  });
});

test.each([
  [
    "azure/prod",
    404,
    { error: { code: "DeploymentNotFound", message: "The API deployment does not exist." } },
    "unknown_model",
  ],
  ["azure/prod", 404, { error: { code: "404", message: "Resource not found" } }, "protocol"],
  ["azure/prod", 400, { error: { code: "content_filter", message: "The prompt was filtered." } }, "invalid_request"],
  ["azure/prod", 429, { error: { code: "429", message: "Requests have exceeded token rate limit." } }, "rate_limit"],
  [
    "vertex/gemini-3-pro",
    429,
    [{ error: { code: 429, status: "RESOURCE_EXHAUSTED", message: "Quota exceeded for requests_per_minute." } }],
    "rate_limit",
  ],
  ["vertex/gemini-3-pro", 403, { error: { code: 403, status: "PERMISSION_DENIED", message: "Denied." } }, "permission"],
])("%s classifies a %i with %j", async (spec, status, body, kind) => {
  const { llm } = await startHttpServer((serverResponse) => sendJson(serverResponse, body, status));
  await expect(llm(spec).generate(GREETING)).rejects.toMatchObject({ kind });
});

test.each([
  ["azure/prod", "gpt-5", 1.25],
  ["azure/claude-sonnet-5", "claude-sonnet-5", 2],
  ["bedrock/global.anthropic.claude-sonnet-5", "claude-sonnet-5", 2],
  ["bedrock/eu.anthropic.claude-sonnet-5", "claude-sonnet-5", 2.2],
  ["vertex/gemini-2.5-pro", "gemini-2.5-pro", 1.25],
  ["vertex/claude-sonnet-4-5@20250929", "claude-sonnet-4-5-20250929", 3],
])("%s, which reports %s, has a list price of %d for input", (configuredModel, model, inputPrice) => {
  const request = { configuredModel, model, usage: { promptTokens: 10 }, atMs: Date.UTC(2027, 0, 1) };
  expect(findListPrice(request).input).toBe(inputPrice);
});
