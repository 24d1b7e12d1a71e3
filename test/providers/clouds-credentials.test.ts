import { createHash, createHmac } from "node:crypto";
import { chmodSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { inspect } from "node:util";
import { createLLM } from "anyharness";
import { describe, expect, test, vi } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { AWS_KEYS, isolateCredentialChains, stubProcessEnv } from "./clouds-fixture.ts";
import { GREETING, listenOnLoopback, sendJson, sendOkReply, startHttpServer, WIRES } from "./server.ts";

isolateCredentialChains();

const sendClaudeReply = (serverResponse) => sendOkReply(serverResponse, { url: "/messages" });

describe("an apiKey function", () => {
  test.each(WIRES)("is called for each attempt on the %s wire", async (wire) => {
    const { llm, requests } = await startHttpServer((serverResponse, request, index) =>
      index === 0 ? sendJson(serverResponse, {}, 500, { "retry-after-ms": "1" }) : sendOkReply(serverResponse, request),
    );
    let callCount = 0;
    await llm(wire, { apiKey: async () => `key-${++callCount}\n`, maxRetries: 1 }).generate(GREETING);
    const keys = requests.map(
      ({ headers }) => headers["x-goog-api-key"] ?? headers.authorization.slice("Bearer ".length),
    );
    expect(keys).toEqual(["key-1", "key-2"]);
  });

  test("has its result redacted from an error", async () => {
    const { llm } = await startHttpServer((serverResponse) =>
      sendJson(serverResponse, { error: { message: "Bad: opaque-value" } }, 401),
    );
    await expect(llm("chat", { apiKey: () => "opaque-value" }).generate(GREETING)).rejects.toThrow("Bad: [redacted]");
  });

  test.each([
    [
      "an error",
      () => Promise.reject(new Error("denied: client_secret=abc123")),
      { kind: "auth", message: expect.stringMatching(/denied: client_secret=\[redacted\]$/) },
    ],
    [
      "a network error",
      () => Promise.reject(new Error("fetch failed", { cause: { code: "ECONNRESET" } })),
      { kind: "connection" },
    ],
    ["an HTTP 503", () => Promise.reject(Object.assign(new Error("busy"), { status: 503 })), { kind: "server" }],
    ["no result", () => new Promise(() => {}), { kind: "timeout" }],
    ["an empty string", () => "", { name: "ConfigurationError" }],
    ["an object", () => ({ token: "a" }), { name: "ConfigurationError" }],
  ])("that gives %s fails the call before any request", async (_name, apiKey, expectedError) => {
    const { llm, requests } = await startHttpServer(sendOkReply);
    await expect(llm("chat", { apiKey, timeoutMs: 50 }).generate(GREETING)).rejects.toMatchObject(expectedError);
    expect(requests).toEqual([]);
  });

  test("does not delay an abort", async () => {
    const { llm } = await startHttpServer(sendOkReply);
    const abortController = new AbortController();
    const response = llm("chat", { apiKey: () => new Promise(() => {}) }).generate(GREETING, {
      signal: abortController.signal,
    });
    abortController.abort(new Error("stop"));
    await expect(response).rejects.toThrow("stop");
  });
});

describe("Bedrock", () => {
  const SPEC = "bedrock/anthropic/arn:aws:bedrock:eu-west-1:1:profile/a";
  const createEnv = (url, variables) => ({ BEDROCK_BASE_URL: url, AWS_REGION: "eu-west-1", ...variables });
  const formatProfile = (name, keyId) => `[${name}]\naws_access_key_id = ${keyId}\naws_secret_access_key = secret\n`;
  const getKeyId = ({ headers }) => /Credential=(\w+)/.exec(headers.authorization)[1];

  /** Computes the signature of the received request, as a server would. */
  function computeSignature({ url, headers, raw }, secretKey) {
    const [, scope, signedHeaders] = /Credential=\w+\/(\S+), SignedHeaders=(\S+),/.exec(headers.authorization);
    const computeSha256 = (text) => createHash("sha256").update(text).digest("hex");
    const computeHmac = (key, text) => createHmac("sha256", key).update(text).digest();
    const headerLines = signedHeaders.split(";").map((name) => `${name}:${headers[name]}\n`);
    const path = url.split("/").map(encodeURIComponent).join("/");
    const canonicalRequest = ["POST", path, "", headerLines.join(""), signedHeaders, computeSha256(raw)].join("\n");
    const stringToSign = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, computeSha256(canonicalRequest)].join("\n");
    return computeHmac(scope.split("/").reduce(computeHmac, `AWS4${secretKey}`), stringToSign).toString("hex");
  }

  test("signs the path, host, session token and body that the server receives", async () => {
    const { url, requests } = await startHttpServer(sendClaudeReply);
    const env = createEnv(url, { ...AWS_KEYS, AWS_SESSION_TOKEN: "session" });
    await createLLM(SPEC, { env }).generate([{ role: "user", content: "Grüße" }]);
    const signature = computeSignature(requests[0], AWS_KEYS.AWS_SECRET_ACCESS_KEY);
    expect(requests[0].headers.authorization).toMatch(
      new RegExp(`/eu-west-1/bedrock/aws4_request, SignedHeaders=host;.*x-amz-security-token, Signature=${signature}$`),
    );
  });

  test("the default chain reads the profile of the process", async () => {
    const { url, requests } = await startHttpServer(sendClaudeReply);
    const HOME = createTempDirectory({ ".aws/credentials": formatProfile("work", "AKIAWORK") });
    stubProcessEnv(createEnv(url, { HOME, AWS_PROFILE: "work" }));
    await createLLM(SPEC).generate(GREETING);
    expect(requests.map(getKeyId)).toEqual(["AKIAWORK"]);
  });

  test("the env option excludes the keys of the process", async () => {
    const { url, requests } = await startHttpServer(sendClaudeReply);
    stubProcessEnv(AWS_KEYS);
    const HOME = createTempDirectory({ ".aws/credentials": formatProfile("default", "AKIADEFAULT") });
    await createLLM(SPEC, { env: createEnv(url, { HOME }) }).generate(GREETING);
    await expect(createLLM(SPEC, { env: createEnv(url, {}) }).generate(GREETING)).rejects.toMatchObject({
      kind: "auth",
    });
    expect(requests.map(getKeyId)).toEqual(["AKIADEFAULT"]);
  });

  test.each([
    ["once while they are valid", 3_600_000, 1],
    ["again when they are about to expire", 60_000, 2],
  ])("providers obtain temporary credentials %s", async (_name, lifetimeMs, expectedCount) => {
    const { url } = await startHttpServer(sendClaudeReply);
    const Expiration = new Date(Date.now() + lifetimeMs).toISOString();
    const directory = createTempDirectory({
      "result.json": JSON.stringify({ Version: 1, AccessKeyId: "A", SecretAccessKey: "s", Expiration }),
    });
    const config = `[default]\ncredential_process = cd ${directory} && echo >> calls && cat result.json\n`;
    const env = createEnv(url, { HOME: createTempDirectory({ ".aws/config": config }) });
    const callConcurrently = () => Promise.all([1, 2, 3].map(() => createLLM(SPEC, { env }).generate(GREETING)));
    await callConcurrently();
    await createLLM(SPEC, { env }).generate(GREETING);
    const callCount = readFileSync(join(directory, "calls"), "utf8").length;
    expect(Math.min(callCount, 2)).toBe(expectedCount);
  });

  test("credentials from the environment are not used for a baseUrl of another origin", async () => {
    const { url, requests } = await startHttpServer(sendClaudeReply);
    for (const credentials of [AWS_KEYS, { AWS_BEARER_TOKEN_BEDROCK: "token" }]) {
      await createLLM(SPEC, { env: { AWS_REGION: "eu-west-1", ...credentials }, baseUrl: url }).generate(GREETING);
    }
    expect(requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
  });

  test("no secret is in the printed provider, or in an error that echoes the request", async () => {
    const { url } = await startHttpServer((serverResponse, { headers }) =>
      sendJson(serverResponse, { message: Object.values(headers).join(" ") }, 403),
    );
    const llm = createLLM(SPEC, { env: createEnv(url, { ...AWS_KEYS, AWS_SESSION_TOKEN: "dummy-session" }) });
    const error = await llm.generate(GREETING).catch((reason) => reason);
    expect(error.status).toBe(403);
    expect(inspect([llm, error], { depth: 10 })).not.toMatch(/dummy|Signature=\w/i);
  });
});

describe("Vertex", () => {
  /** Returns the variables for workload identity federation, with a loopback token service. */
  async function setUpFederation(handleTokenRequest) {
    const tokenServer = await listenOnLoopback(
      createServer((_request, serverResponse) => handleTokenRequest(serverResponse)),
    );
    const credentials = {
      type: "external_account",
      audience: "audience",
      subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
      token_url: tokenServer.url,
      quota_project_id: "billing",
      credential_source: { file: join(createTempDirectory({ token: "dummy-subject" }), "token") },
    };
    const HOME = createTempDirectory({
      ".config/gcloud/application_default_credentials.json": JSON.stringify(credentials),
    });
    const { url, requests } = await startHttpServer(sendOkReply);
    return {
      requests,
      env: { HOME, VERTEX_BASE_URL: url, GOOGLE_CLOUD_PROJECT: "p", GOOGLE_API_KEY: "key-for-gemini" },
    };
  }

  test("providers share the token of the default credentials, and send their quota project", async () => {
    const issueToken = vi.fn((serverResponse) =>
      sendJson(serverResponse, { access_token: "dummy-token", expires_in: 3600 }),
    );
    const { env, requests } = await setUpFederation(issueToken);
    await createLLM("vertex/gemini-3-pro", { env }).generate(GREETING);
    await createLLM("vertex/gemini-3-flash", { env }).generate(GREETING);
    expect(issueToken).toHaveBeenCalledTimes(1);
    expect(requests[1].headers).toMatchObject({
      authorization: "Bearer dummy-token",
      "x-goog-user-project": "billing",
    });
    expect(requests[1].headers).not.toHaveProperty("x-goog-api-key");
  });

  test("a rejected token request is an auth error without the subject token", async () => {
    const { env, requests } = await setUpFederation((serverResponse) =>
      sendJson(serverResponse, { error: "invalid_grant" }, 400),
    );
    const error = await createLLM("vertex/gemini-3-pro", { env })
      .generate(GREETING)
      .catch((reason) => reason);
    expect(error).toMatchObject({ kind: "auth", message: expect.stringContaining("invalid_grant") });
    expect(inspect(error, { depth: 10 })).not.toContain("dummy-subject");
    expect(requests).toEqual([]);
  });
});

describe("Azure", () => {
  test("without a key, the default chain's token for the Foundry scope is sent as a bearer token", async () => {
    const { url, requests } = await startHttpServer(sendOkReply);
    const token = JSON.stringify({ accessToken: "dummy-token", expires_on: Math.floor(Date.now() / 1000) + 3600 });
    const directory = createTempDirectory({
      az: `#!/bin/sh\ncase "$*" in *https://ai.azure.com*) echo '${token}';; esac\n`,
    });
    chmodSync(join(directory, "az"), 0o755);
    stubProcessEnv({ PATH: directory, AZURE_TOKEN_CREDENTIALS: "AzureCliCredential", AZURE_OPENAI_ENDPOINT: url });
    await createLLM("azure/prod").generate(GREETING);
    expect(requests[0].headers.authorization).toBe("Bearer dummy-token");
  });
});

test.each([
  ["azure/prod", "AZURE_TOKEN_CREDENTIALS"],
  ["vertex/gemini-3-pro", "METADATA_SERVER_DETECTION"],
])("%s does not use the chain of the process when the env option has another %s", async (spec, variable) => {
  const { url } = await startHttpServer(sendOkReply);
  const env = { AZURE_BASE_URL: url, VERTEX_BASE_URL: url, GOOGLE_CLOUD_PROJECT: "p" };
  await expect(createLLM(spec, { env }).generate(GREETING)).rejects.toThrow(`reads ${variable} from process.env`);
});

test("a lowered output limit is shared by providers with the same endpoint, key, model and settings", async () => {
  const { llm, requests } = await startHttpServer((serverResponse, request) =>
    request.body.max_tokens > 8192
      ? sendJson(serverResponse, { error: { message: "max_tokens must be at most 8192" } }, 400)
      : sendOkReply(serverResponse, request),
  );
  const getSentLimits = async (spec, options) => {
    await llm(spec, options).generate(GREETING);
    return requests.splice(0).map(({ body }) => body.max_tokens);
  };
  expect(await getSentLimits("anthropic/a")).toEqual([64_000, 8192]);
  expect(await getSentLimits("anthropic/a")).toEqual([8192]);
  expect(await getSentLimits("anthropic/a", { maxOutputTokens: 100 })).toEqual([100]);
  expect(await getSentLimits("anthropic/a", { apiKey: "other" })).toEqual([64_000, 8192]);
  expect(await getSentLimits("anthropic/b")).toEqual([64_000, 8192]);
});
