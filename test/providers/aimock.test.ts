// An independent mock server parses our requests, and our decoders parse its streams.
import { LLMock } from "@copilotkit/aimock";
import { createLLM, Message } from "anyharness";
import { expect, onTestFinished, test } from "vitest";
import { collectItems } from "../support/async.ts";
import { KEY } from "./server.ts";

const inputSchema = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const tools = [{ name: "weather", description: "Gives a city's weather.", inputSchema }];
const calls = ["Zürich", "Oslo"].map((city) => ({ name: "weather", arguments: { city } }));
const ANSWER = "Rain in Zürich, and snow in Oslo.";

test.each([
  ["openai/gpt-6-luna", "/v1", "chat"],
  ["openai/gpt-6-luna", "/v1", "responses"],
  ["anthropic/claude-sonnet-5-6", "", undefined],
  ["gemini/gemini-3.8-flash", "", undefined],
])("a streamed round trip with two calls on %s%s %s", async (spec, path, api) => {
  const mock = new LLMock({ host: "127.0.0.1", port: 0, chunkSize: 4 });
  mock.on({ toolResultContains: "snow" }, { content: ANSWER });
  mock.on({ userMessage: "weather", systemMessage: "brief", toolName: "weather" }, { toolCalls: calls });
  await mock.start();
  onTestFinished(() => mock.stop());
  const llm = createLLM(spec, { baseUrl: mock.url + path, apiKey: KEY, api, maxRetries: 0 });
  onTestFinished(() => llm.close());

  const messages = [Message.system("Be brief."), Message.human("What is the weather?")];
  const { response } = (await collectItems(llm.streamEvents(messages, { tools }))).at(-1);
  expect(response).toMatchObject({ finishReason: "tool_calls", toolCalls: calls });

  const results = response.toolCalls.map(({ id, name }, index) =>
    Message.tool(["rain", "snow"][index], { callId: id, name }),
  );
  const chunks = await collectItems(llm.stream([...messages, Message.ai(response), ...results], { tools }));
  expect(chunks.join("")).toBe(ANSWER);
  expect(chunks.length).toBeGreaterThan(1);

  const [, , assistantMessage, ...laterMessages] = mock.getLastRequest().body.messages;
  const parsedCalls = [assistantMessage, ...laterMessages].flatMap((message) => message.tool_calls ?? []);
  expect(parsedCalls.map((call) => JSON.parse(call.function.arguments))).toEqual(calls.map((call) => call.arguments));
  expect(laterMessages.flatMap((message) => message.tool_call_id ?? [])).toEqual(parsedCalls.map((call) => call.id));
});
