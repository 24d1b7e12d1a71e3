import { expect, test } from "vitest";
import { collectItems } from "../support/async.ts";
import { collectStreamEvents, GREETING, sendJson, sendSse, startHttpServer } from "./server.ts";

const createSegment = (parts, finishReason, continuationToken) => ({
  candidates: [{ content: { parts }, finishReason, continuationToken }],
  usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 5 },
});

test("Gemini's CONTINUATION is resumed with its token, and a failed segment is retried alone", async () => {
  const segments = {
    first: createSegment([{ text: "One " }, { functionCall: { name: "f" } }], "CONTINUATION", "second"),
    second: createSegment([{ text: "two " }], "CONTINUATION", "third"),
    third: createSegment([{ text: "three." }], "STOP"),
  };
  const { llm, requests } = await startHttpServer((serverResponse, { body }, requestIndex) => {
    if (requestIndex === 1) sendJson(serverResponse, {}, 503, { "retry-after-ms": "1" });
    else sendSse(serverResponse, [segments[body.continuationToken ?? "first"]]).end();
  });
  const events = await collectItems(llm("gemini", { maxRetries: 1 }).streamEvents(GREETING));
  const { response } = events.pop();
  expect(response).not.toHaveProperty("failedRequests");
  expect(response).toMatchObject({
    content: "One two three.",
    finishReason: "tool_calls",
    toolCalls: [{ name: "f" }],
    usage: { promptTokens: 30, completionTokens: 15 },
  });
  expect(events.map(({ text }) => text)).toEqual(["One ", "two ", "three."]);
  expect(requests.map(({ body }) => body)).toEqual(
    [undefined, "second", "second", "third"].map((continuationToken) => ({ ...requests[0].body, continuationToken })),
  );
});

test("an error in a later segment reports the usage of the earlier ones", async () => {
  const { llm } = await startHttpServer((serverResponse, _, requestIndex) =>
    requestIndex === 0
      ? sendJson(serverResponse, createSegment([], "CONTINUATION", "next"))
      : sendJson(serverResponse, {}, 500),
  );
  await expect(llm("gemini").generate(GREETING)).rejects.toMatchObject({ kind: "server", usage: { totalTokens: 15 } });
});

test.each([
  ["repeats its token", () => "same", 2],
  ["never finishes", (requestIndex) => `token${requestIndex}`, 33],
])("a response that %s ends with the finish reason length", async (_, createToken, expectedRequestCount) => {
  const { llm, requests } = await startHttpServer((serverResponse, _request, requestIndex) =>
    sendJson(serverResponse, createSegment([{ text: "a" }], "CONTINUATION", createToken(requestIndex))),
  );
  expect((await llm("gemini").generate(GREETING)).finishReason).toBe("length");
  expect(requests).toHaveLength(expectedRequestCount);
});

test("Anthropic's pause_turn sends all content back, including streamed server tool blocks", async () => {
  const serverCall = { type: "server_tool_use", id: "srv_1", name: "web_search", input: { query: "tides" } };
  const serverResult = { type: "web_search_tool_result", tool_use_id: "srv_1", content: [] };
  const citation = { type: "web_search_result_location", cited_text: "noon" };
  const startBlock = (index, content_block) => ({ type: "content_block_start", index, content_block });
  const createDelta = (index, delta) => ({ type: "content_block_delta", index, delta });
  const segments = [
    [
      startBlock(0, { type: "thinking", thinking: "Hm." }),
      createDelta(0, { type: "signature_delta", signature: "SIG" }),
      startBlock(1, { ...serverCall, input: {} }),
      createDelta(1, { type: "input_json_delta", partial_json: JSON.stringify(serverCall.input) }),
    ],
    [
      startBlock(0, serverResult),
      startBlock(1, { type: "text", text: "" }),
      createDelta(1, { type: "citations_delta", citation }),
      createDelta(1, { type: "text_delta", text: "At noon" }),
    ],
    [startBlock(0, { type: "text", text: "." })],
  ];
  const { llm, requests } = await startHttpServer((serverResponse, _, requestIndex) => {
    const delta = { stop_reason: requestIndex < 2 ? "pause_turn" : "end_turn" };
    const endEvents = [{ type: "message_delta", delta, usage: { output_tokens: 4 } }, { type: "message_stop" }];
    sendSse(serverResponse, [...segments[requestIndex], ...endEvents]).end();
  });
  expect(await collectStreamEvents(llm("anthropic"))).toMatchObject({
    thinking: "Hm.",
    content: "At noon.",
    finishReason: "stop",
    toolCalls: [],
    usage: { completionTokens: 12 },
  });
  const content = [
    { type: "thinking", thinking: "Hm.", signature: "SIG" },
    serverCall,
    serverResult,
    { type: "text", text: "At noon", citations: [citation] },
  ];
  expect(requests[2].body.messages).toEqual([...GREETING, { role: "assistant", content }]);
});
