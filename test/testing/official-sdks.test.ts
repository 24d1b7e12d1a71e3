import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { startTestServer } from "./serve.ts";

const schema = { type: "object" as const, properties: { city: { type: "string" } } };
const weatherTool = { name: "weather", description: "The weather." };
const usage = { promptTokens: 100, cachedTokens: 30, cacheWriteTokens: 10, completionTokens: 20, reasoningTokens: 5 };
const toolCallReply = {
  thinking: "Two cities.",
  text: "Looking 🌍 now.",
  toolCalls: [
    { name: "weather", arguments: { city: "Oslo" } },
    { name: "weather", arguments: { city: "Lima" } },
  ],
  usage,
};
const cities = [{ city: "Oslo" }, { city: "Lima" }];

/** Asserts that the normalized second request is the same for every protocol. */
function expectRoundTrip(server) {
  const { messages, tools } = server.requests[1];
  expect(tools).toEqual([{ ...weatherTool, inputSchema: schema }]);
  const [firstCall, secondCall] = messages[2].toolCalls;
  expect(messages).toMatchObject([
    { role: "system", content: "Be brief." },
    { role: "user", content: "Weather?" },
    { role: "assistant", toolCalls: toolCallReply.toolCalls },
    { role: "tool", content: "mild", name: "weather", callId: firstCall.id },
    { role: "tool", content: "mild", name: "weather", callId: secondCall.id },
  ]);
}

const createOpenAIClient = (server) => new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "any", maxRetries: 0 });
const createAnthropicClient = (server) => new Anthropic({ baseURL: server.url, apiKey: "any", maxRetries: 0 });
const createGoogleClient = (server) => new GoogleGenAI({ apiKey: "any", httpOptions: { baseUrl: server.url } });

describe.each([false, true])("a tool round trip, stream: %s", (stream) => {
  test("openai, Chat Completions", async () => {
    const server = await startTestServer([toolCallReply, "Mild."]);
    const { completions } = createOpenAIClient(server).chat;
    const messages = [
      { role: "system", content: "Be brief." },
      { role: "user", content: "Weather?" },
    ];
    const body = {
      model: "m",
      messages,
      tools: [{ type: "function", function: { ...weatherTool, parameters: schema } }],
    };
    const sendRequest = () =>
      stream
        ? completions.stream({ ...body, stream_options: { include_usage: true } }).finalChatCompletion()
        : completions.create(body);
    const reply = await sendRequest();
    const [{ message, finish_reason }] = reply.choices;
    expect([message.content, finish_reason]).toEqual([toolCallReply.text, "tool_calls"]);
    expect(message.tool_calls.map((call) => JSON.parse(call.function.arguments))).toEqual(cities);
    expect(reply.usage).toMatchObject({ prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 });
    messages.push(
      message,
      ...message.tool_calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "mild" })),
    );
    expect((await sendRequest()).choices[0]).toMatchObject({ message: { content: "Mild." }, finish_reason: "stop" });
    expectRoundTrip(server);
  });

  test.each([false, true])("openai, Responses, chained: %s", async (store) => {
    const server = await startTestServer([toolCallReply, "Mild."]);
    const { responses } = createOpenAIClient(server);
    const tools = [{ type: "function", ...weatherTool, parameters: schema, strict: false }];
    const sendRequest = (fields) => {
      const body = { model: "m", instructions: "Be brief.", tools, store, ...fields };
      return stream ? responses.stream(body).finalResponse() : responses.create(body);
    };
    const reply = await sendRequest({ input: "Weather?" });
    const calls = reply.output.filter((item) => item.type === "function_call");
    expect(reply.output_text).toBe(toolCallReply.text);
    expect(reply.output[0].summary[0].text).toBe(toolCallReply.thinking);
    expect(calls.map((call) => JSON.parse(call.arguments))).toEqual(cities);
    expect(reply.usage).toMatchObject({ input_tokens: 100, input_tokens_details: { cached_tokens: 30 } });
    const results = calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "mild" }));
    const nextFields = store
      ? { previous_response_id: reply.id, input: results }
      : { input: [{ role: "user", content: "Weather?" }, ...reply.output, ...results] };
    expect((await sendRequest(nextFields)).output_text).toBe("Mild.");
    expectRoundTrip(server);
  });

  test("@anthropic-ai/sdk", async () => {
    const server = await startTestServer([toolCallReply, "Mild."]);
    const client = createAnthropicClient(server);
    const messages = [{ role: "user", content: "Weather?" }];
    const tools = [{ ...weatherTool, input_schema: schema }];
    const body = { model: "claude-sonnet-5-6", max_tokens: 99, system: "Be brief.", messages, tools };
    const sendRequest = () => (stream ? client.messages.stream(body).finalMessage() : client.messages.create(body));
    const { content, stop_reason, usage } = await sendRequest();
    expect(stop_reason).toBe("tool_use");
    expect(content).toMatchObject([
      { thinking: toolCallReply.thinking },
      { text: toolCallReply.text },
      ...cities.map((input) => ({ input })),
    ]);
    expect(usage).toMatchObject({ input_tokens: 60, cache_read_input_tokens: 30, output_tokens: 20 });
    const results = content.slice(2).map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "mild" }));
    messages.push({ role: "assistant", content }, { role: "user", content: results });
    expect(await sendRequest()).toMatchObject({ content: [{ text: "Mild." }], stop_reason: "end_turn" });
    expectRoundTrip(server);
  });

  test.each(["gemini-3.8-flash", "gemini-2.5-flash"])("@google/genai, %s", async (model) => {
    const server = await startTestServer([toolCallReply, "Mild."]);
    const tools = [{ functionDeclarations: [{ ...weatherTool, parametersJsonSchema: schema }] }];
    const chatSession = createGoogleClient(server).chats.create({
      model,
      config: { systemInstruction: "Be brief.", tools },
    });
    const sendRequest = async (message) => {
      if (!stream) return [await chatSession.sendMessage({ message })];
      const chunks = [];
      for await (const chunk of await chatSession.sendMessageStream({ message })) chunks.push(chunk);
      return chunks;
    };
    const getParts = (chunks) => chunks.flatMap((chunk) => chunk.candidates[0].content.parts);
    const extractText = (chunks) =>
      getParts(chunks).reduce((text, part) => text + (part.thought ? "" : (part.text ?? "")), "");
    const reply = await sendRequest("Weather?");
    const calls = reply.flatMap((chunk) => chunk.functionCalls ?? []);
    expect(extractText(reply)).toBe(toolCallReply.text);
    expect(calls.map((call) => call.args)).toEqual(cities);
    expect(reply.at(-1).usageMetadata).toMatchObject({ candidatesTokenCount: 15, thoughtsTokenCount: 5 });
    const results = calls.map(({ id, name }) => ({ functionResponse: { id, name, response: { output: "mild" } } }));
    expect(extractText(await sendRequest(results))).toBe("Mild.");
    expectRoundTrip(server);
    expect(server.requests[1].messages[2].content).toEqual([
      { type: "thinking", text: toolCallReply.thinking },
      { type: "text", text: toolCallReply.text },
    ]);
  });
});

describe("errors", () => {
  const messages = [{ role: "user", content: "Hi" }];
  const faults = [
    { fault: "rate_limit", retryAfterMs: 1500 },
    { fault: "overloaded", text: "Half a" },
    { fault: "connection", text: "Half a" },
  ] as const;

  test.each(["chat", "responses"])("openai, %s", async (api) => {
    const client = createOpenAIClient(await startTestServer(faults));
    const sendRequest = () =>
      api === "chat"
        ? client.chat.completions.stream({ model: "m", messages }).finalChatCompletion()
        : client.responses.stream({ model: "m", input: messages }).finalResponse();
    const rateLimitError = await sendRequest().catch((error) => error);
    expect(rateLimitError).toBeInstanceOf(OpenAI.RateLimitError);
    expect([rateLimitError.headers.get("retry-after"), rateLimitError.headers.get("retry-after-ms")]).toEqual([
      "2",
      "1500",
    ]);
    expect(rateLimitError.requestID).toMatch(/^req_/);
    await expect(sendRequest()).rejects.toMatchObject({ code: "server_is_overloaded" });
    await expect(sendRequest()).rejects.toThrow(/terminated/);
  });

  test("@anthropic-ai/sdk", async () => {
    const client = createAnthropicClient(await startTestServer([...faults, { text: "Free.", usage: null }]));
    const sendRequest = () => client.messages.stream({ model: "m", max_tokens: 9, messages }).finalMessage();
    await expect(sendRequest()).rejects.toBeInstanceOf(Anthropic.RateLimitError);
    await expect(sendRequest()).rejects.toMatchObject({ error: { error: { type: "overloaded_error" } } });
    await expect(sendRequest()).rejects.toBeInstanceOf(Anthropic.APIConnectionError);
    expect((await sendRequest()).usage.input_tokens).toBeUndefined();
  });

  test("@google/genai", async () => {
    const { models } = createGoogleClient(await startTestServer([faults[0], { fault: "auth" }]));
    const sendRequest = () => models.generateContent({ model: "m", contents: "Hi" });
    await expect(sendRequest()).rejects.toMatchObject({
      status: 429,
      message: expect.stringContaining('"retryDelay":"1.5s"'),
    });
    await expect(sendRequest()).rejects.toMatchObject({
      status: 400,
      message: expect.stringContaining("API_KEY_INVALID"),
    });
  });
});

test("a reply truncated by length includes its tool calls", async () => {
  const server = await startTestServer(() => ({ toolCalls: [{ name: "weather" }], finishReason: "length" }));
  const messages = [{ role: "user", content: "Hi" }];
  expect((await createOpenAIClient(server).chat.completions.create({ model: "m", messages })).choices).toMatchObject([
    { finish_reason: "length", message: { tool_calls: [{ function: { name: "weather" } }] } },
  ]);
  expect(await createOpenAIClient(server).responses.create({ model: "m", input: "Hi" })).toMatchObject({
    incomplete_details: { reason: "max_output_tokens" },
    output: [{ name: "weather" }],
  });
  expect(await createAnthropicClient(server).messages.create({ model: "m", max_tokens: 9, messages })).toMatchObject({
    stop_reason: "max_tokens",
    content: [{ name: "weather" }],
  });
  expect(
    (await createGoogleClient(server).models.generateContent({ model: "m", contents: "Hi" })).candidates,
  ).toMatchObject([{ finishReason: "MAX_TOKENS", content: { parts: [{ functionCall: { name: "weather" } }] } }]);
});

test("Anthropic's max_tokens: 0 reports usage, and takes no reply from the script", async () => {
  const server = await startTestServer([]);
  const request = { model: "m", max_tokens: 0, messages: [{ role: "user", content: "Warm the cache." }] };
  expect(await createAnthropicClient(server).messages.create(request)).toMatchObject({
    content: [],
    stop_reason: "max_tokens",
    usage: { input_tokens: 8, output_tokens: 0 },
  });
});
