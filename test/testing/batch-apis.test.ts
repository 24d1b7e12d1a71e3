import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI, { toFile } from "openai";
import { describe, expect, test } from "vitest";
import { startTestServer } from "./serve.ts";

const createOpenAIClient = (server) => new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "any", maxRetries: 0 });
const createAnthropicClient = (server) => new Anthropic({ baseURL: server.url, apiKey: "any", maxRetries: 0 });
const createGoogleClient = (server) => new GoogleGenAI({ apiKey: "any", httpOptions: { baseUrl: server.url } });

const echoPrompt = ({ messages }) =>
  messages[0].content === "bad" ? { fault: "server" } : `re: ${messages[0].content}`;
const holdJob = () => ({ hold: true });

async function collectItems(iterable) {
  const items = [];
  for await (const item of await iterable) items.push(item);
  return items;
}

/** Each vendor's SDK behind one interface. A result is the reply's text, or the vendor's name for the failure. */
const SDKS = {
  openai(server) {
    const client = createOpenAIClient(server);
    return {
      async createJob(prompts) {
        const lines = prompts.map((input) =>
          JSON.stringify({ custom_id: input, method: "POST", url: "/v1/responses", body: { model: "m", input } }),
        );
        const file = await client.files.create({
          file: await toFile(Buffer.from(lines.join("\n")), "in.jsonl"),
          purpose: "batch",
        });
        return (
          await client.batches.create({ input_file_id: file.id, endpoint: "/v1/responses", completion_window: "24h" })
        ).id;
      },
      getStatus: async (id) => (await client.batches.retrieve(id)).status,
      listIds: async () => (await collectItems(client.batches.list({ limit: 2 }))).map(({ id }) => id),
      cancelJob: (id) => client.batches.cancel(id),
      async readResults(id) {
        const job = await client.batches.retrieve(id);
        const results = {};
        for (const fileId of [job.output_file_id, job.error_file_id].filter(Boolean)) {
          for (const line of (await (await client.files.content(fileId)).text()).trim().split("\n")) {
            const { custom_id, response, error } = JSON.parse(line);
            results[custom_id] = error?.code ?? response.body.error?.code ?? response.body.output[0].content[0].text;
          }
        }
        return results;
      },
    };
  },
  anthropic(server) {
    const { batches } = createAnthropicClient(server).messages;
    const createRequest = (content) => ({
      custom_id: content,
      params: { model: "m", max_tokens: 9, messages: [{ role: "user", content }] },
    });
    return {
      createJob: async (prompts) => (await batches.create({ requests: prompts.map(createRequest) })).id,
      getStatus: async (id) => (await batches.retrieve(id)).processing_status,
      listIds: async () => (await collectItems(batches.list({ limit: 2 }))).map(({ id }) => id),
      cancelJob: (id) => batches.cancel(id),
      readResults: async (id) =>
        Object.fromEntries(
          (await collectItems(batches.results(id))).map(({ custom_id, result }) => [
            custom_id,
            result.message?.content[0].text ?? result.error?.error.type ?? result.type,
          ]),
        ),
    };
  },
  gemini(server) {
    const { batches } = createGoogleClient(server);
    const createRequest = (key) => ({ contents: key, metadata: { key } });
    return {
      createJob: async (prompts) => (await batches.create({ model: "m", src: prompts.map(createRequest) })).name,
      getStatus: async (name) => (await batches.get({ name })).state,
      listIds: async () => (await collectItems(batches.list({ config: { pageSize: 2 } }))).map(({ name }) => name),
      cancelJob: (name) => batches.cancel({ name }),
      readResults: async (name) =>
        Object.fromEntries(
          ((await batches.get({ name })).dest?.inlinedResponses ?? []).map(({ metadata, response, error }) => [
            metadata.key,
            error?.code ?? response.candidates[0].content.parts[0].text,
          ]),
        ),
    };
  },
};

describe.each([
  {
    api: "openai",
    statuses: { running: "in_progress", completed: "completed", expired: "expired", cancelled: "cancelled" },
    serverError: "server_error",
    expiredResults: { a: "re: a", b: "batch_expired" },
  },
  {
    api: "anthropic",
    statuses: { running: "in_progress", completed: "ended", expired: "ended", cancelled: "ended" },
    serverError: "api_error",
    expiredResults: { a: "re: a", b: "expired" },
  },
  {
    api: "gemini",
    statuses: {
      running: "JOB_STATE_RUNNING",
      completed: "JOB_STATE_SUCCEEDED",
      expired: "JOB_STATE_EXPIRED",
      cancelled: "JOB_STATE_CANCELLED",
    },
    serverError: 13,
    expiredResults: {},
  },
])("the Batch API of $api, through its SDK", ({ api, statuses, serverError, expiredResults }) => {
  test("a held job runs until complete(), and reports each request's result", async () => {
    const server = await startTestServer(echoPrompt, { onBatch: holdJob });
    const sdk = SDKS[api](server);
    const id = await sdk.createJob(["a", "bad", "b"]);
    expect([await sdk.getStatus(id), server.requests]).toEqual([statuses.running, []]);

    await server.batches[0].complete();
    expect(await sdk.getStatus(id)).toBe(statuses.completed);
    expect(await sdk.readResults(id)).toEqual({ a: "re: a", bad: serverError, b: "re: b" });
    expect(server.requests.map(({ tier }) => tier)).toEqual(["batch", "batch", "batch"]);
  });

  test("expire() ends a job with unfinished requests", async () => {
    const server = await startTestServer(echoPrompt, { onBatch: (batch) => batch.expire(1) });
    const sdk = SDKS[api](server);
    const id = await sdk.createJob(["a", "b"]);
    expect([await sdk.getStatus(id), await sdk.readResults(id)]).toEqual([statuses.expired, expiredResults]);
  });

  test("lists jobs in pages, newest first, and cancels one", async () => {
    const server = await startTestServer(echoPrompt, { onBatch: holdJob });
    const sdk = SDKS[api](server);
    const ids = [await sdk.createJob(["a"]), await sdk.createJob(["b"]), await sdk.createJob(["c"])];
    expect(await sdk.listIds()).toEqual(ids.toReversed());
    await sdk.cancelJob(ids[1]);
    expect(await sdk.getStatus(ids[1])).toBe(statuses.cancelled);
    expect(server.batches.map(({ status }) => status)).toEqual(["running", "cancelled", "running"]);
  });

  test("a fault creates no job, and a lost response creates one", async () => {
    const actions = [{ fault: "rate_limit" }, { loseResponse: true }];
    const server = await startTestServer(echoPrompt, { onBatch: () => actions.shift() });
    const sdk = SDKS[api](server);
    await expect(sdk.createJob(["a"])).rejects.toMatchObject({ status: 429 });
    await expect(sdk.createJob(["b"])).rejects.toThrow(/^Connection|fetch failed/);
    const ids = await sdk.listIds();
    expect([ids.length, await sdk.readResults(ids[0])]).toEqual([1, { b: "re: b" }]);
  });
});

test.each(["openai", "anthropic"])("%s rejects a duplicate custom_id", async (api) => {
  const server = await startTestServer(echoPrompt);
  await expect(SDKS[api](server).createJob(["a", "a"])).rejects.toThrow(/must be unique/);
});

describe("the flex tier", () => {
  const messages = [{ role: "user", content: "a" }];

  test("replies name the tier", async () => {
    const server = await startTestServer(echoPrompt);
    const openai = createOpenAIClient(server);
    const options = { model: "m", service_tier: "flex" };
    const geminiRequest = { model: "m", contents: "a", config: { serviceTier: "flex" } };
    expect([
      (await openai.responses.create({ ...options, input: "a" })).service_tier,
      (await openai.responses.stream({ ...options, input: "a" }).finalResponse()).service_tier,
      (await openai.chat.completions.stream({ ...options, messages }).finalChatCompletion()).service_tier,
      (await createGoogleClient(server).models.generateContent(geminiRequest)).usageMetadata.serviceTier,
      (await openai.chat.completions.create({ model: "m", messages })).service_tier,
    ]).toEqual(["flex", "flex", "flex", "flex", undefined]);
    expect(server.requests.map(({ tier }) => tier)).toEqual(["flex", "flex", "flex", "flex", undefined]);
  });

  test("no_capacity is a 429 on OpenAI and a 503 on Gemini, and Anthropic has no such tier", async () => {
    const server = await startTestServer(() => ({ fault: "no_capacity" }));
    await expect(createOpenAIClient(server).responses.create({ model: "m", input: "a" })).rejects.toMatchObject({
      status: 429,
      code: "resource_unavailable",
    });
    const geminiResponse = createGoogleClient(server).models.generateContent({ model: "m", contents: "a" });
    await expect(geminiResponse).rejects.toMatchObject({ status: 503 });
    const request = { model: "m", max_tokens: 9, messages, service_tier: "flex" };
    await expect(createAnthropicClient(server).messages.create(request)).rejects.toThrow(/service_tier/);
  });
});
