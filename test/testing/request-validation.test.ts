import { describe, expect, test } from "vitest";
import { postJson, startTestServer } from "./serve.ts";

const toolCallReply = { thinking: "Let me look.", toolCalls: [{ name: "look" }, { name: "look" }] };
const userMessage = { role: "user", content: "Hi" };
const IMAGE_URL = "data:image/png;base64,AAAA";

/** For each protocol: its path, an initial request body, and a function that appends valid tool results. */
const wires = {
  chat: {
    getPath: () => "chat/completions",
    createBody: (model) => ({ model, messages: [userMessage] }),
    appendResults(body, { choices: [{ message }] }) {
      const results = message.tool_calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "seen" }));
      body.messages.push(message, ...results);
    },
  },
  responses: {
    getPath: () => "responses",
    createBody: (model) => ({ model, store: false, input: [userMessage] }),
    appendResults(body, { output }) {
      const results = output.slice(1).map(({ call_id }) => ({ type: "function_call_output", call_id, output: "seen" }));
      body.input.push(...output, ...results);
    },
  },
  anthropic: {
    getPath: () => "messages",
    createBody: (model) => ({ model, max_tokens: 9, system: "Be brief.", messages: [userMessage] }),
    appendResults(body, { content }) {
      const results = content.slice(1).map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "seen" }));
      body.messages.push({ role: "assistant", content }, { role: "user", content: results });
    },
  },
  gemini: {
    getPath: (model) => `models/${model}:generateContent`,
    createBody: () => ({ contents: [{ role: "user", parts: [{ text: "Hi" }] }] }),
    appendResults(body, { candidates: [{ content }] }) {
      const parts = content.parts.slice(1).map(({ functionCall: { id, name } }) => ({
        functionResponse: { id, name, response: { output: "seen" } },
      }));
      body.contents.push(content, { role: "user", parts });
    },
  },
};

/**
 * Gets a reply from one server, and sends a valid follow-up request to another: first unchanged, which must pass,
 * then after `mutateBody`. An `expectedError` of 200 means that the mutated request is valid too.
 */
function describeValidation(
  wire: keyof typeof wires,
  vendor: string,
  model: string,
  cases: [string, (body) => unknown, RegExp | 200, number?][],
) {
  describe(`${wire} at ${vendor}, ${model}`, () => {
    test.each(cases)("%s", async (_, mutateBody, expectedError, status = 400) => {
      const { getPath, createBody, appendResults } = wires[wire];
      const postBody = (server, body) => postJson(`${server.url}/${vendor}/v1/${getPath(model)}`, body);
      const body = structuredClone(createBody(model));
      appendResults(body, (await postBody(await startTestServer([toolCallReply]), body)).body);
      const restartedServer = await startTestServer(() => "Done.");
      expect(await postBody(restartedServer, body)).toMatchObject({ status: 200 });
      mutateBody(body);
      const reply = await postBody(restartedServer, body);
      expect(reply.status).toBe(expectedError === 200 ? 200 : status);
      expect(restartedServer.errors.map(String)).toEqual(
        expectedError === 200 ? [] : [expect.stringMatching(expectedError)],
      );
      expect(restartedServer.requests).toHaveLength(expectedError === 200 ? 2 : 1);
    });
  });
}

const setFields = (target, fields) => Object.assign(target, fields);
const deleteField = (target, name) => Reflect.deleteProperty(target, name);
const replaceId = (body, oldId, newId) => setFields(body, JSON.parse(JSON.stringify(body).replaceAll(oldId, newId)));
const getChatCallId = (body, index = 0) => body.messages[1].tool_calls[index].id;

describeValidation("chat", "openai", "m", [
  ["an unanswered call", (body) => body.messages.pop(), /No tool result/],
  ["a user message between results", (body) => body.messages.splice(3, 0, userMessage), /No tool result/],
  ["a result with no call", (body) => body.messages.splice(1, 1), /answers no call/],
  ["a second result for one call", (body) => body.messages.push(body.messages[2]), /answers no call/],
  ["an id of 41 characters", (body) => replaceId(body, getChatCallId(body), "x".repeat(41)), /more than 40/],
  ["an empty id", (body) => replaceId(body, getChatCallId(body), ""), /empty id/],
  ["a duplicate id", (body) => replaceId(body, getChatCallId(body), getChatCallId(body, 1)), /Duplicate/],
  [
    "an image in a result",
    (body) => setFields(body.messages[2], { content: [{ type: "image_url", image_url: { url: IMAGE_URL } }] }),
    /not allowed/,
  ],
  [
    "arguments as an object",
    (body) => setFields(body.messages[1].tool_calls[0].function, { arguments: {} }),
    /must be a string/,
  ],
  [
    "an assistant message without content or calls",
    (body) => body.messages.push({ role: "assistant", content: null }),
    /needs content/,
  ],
  [
    "OpenRouter's reasoning",
    (body) => setFields(body.messages[1], { reasoning_details: [{ text: "x" }] }),
    /elsewhere/,
  ],
  [
    "Mistral's reasoning",
    (body) => setFields(body.messages[1], { content: [{ type: "thinking", thinking: [] }] }),
    /not allowed/,
  ],
  ["no reasoning is valid", (body) => deleteField(body.messages[1], "reasoning_content"), 200],
]);

describeValidation("chat", "mistral", "m", [
  ["an id that is not nine alphanumerics", (body) => replaceId(body, getChatCallId(body), "call_1234"), /length of 9/],
  ["reasoning_content", (body) => setFields(body.messages[1], { reasoning_content: "" }), /Extra inputs/, 422],
  ["store", (body) => setFields(body, { store: false }), /Extra inputs/, 422],
]);

describeValidation("chat", "deepseek", "m", [
  ["missing reasoning_content", (body) => deleteField(body.messages[1], "reasoning_content"), /passed back/],
  ["altered reasoning_content", (body) => setFields(body.messages[1], { reasoning_content: "" }), /passed back/],
  [
    "another model needs none",
    (body) => deleteField(setFields(body, { model: "other" }).messages[1], "reasoning_content"),
    200,
  ],
  [
    "disabled thinking needs no reasoning_content",
    (body) => deleteField(setFields(body, { thinking: { type: "disabled" } }).messages[1], "reasoning_content"),
    200,
  ],
]);

describeValidation("chat", "openrouter", "m", [
  ["missing reasoning_details", (body) => deleteField(body.messages[1], "reasoning_details"), /missing/],
  ["incomplete reasoning_details", (body) => body.messages[1].reasoning_details.pop(), /altered/],
  ["reordered reasoning_details", (body) => body.messages[1].reasoning_details.reverse(), /altered/],
  [
    "altered reasoning_details",
    (body) => setFields(body.messages[1].reasoning_details[0], { text: "Let me" }),
    /altered/,
  ],
]);

describeValidation("responses", "openai", "m", [
  ["an unanswered call", (body) => body.input.pop(), /No tool result/],
  ["a result with no call", (body) => body.input.splice(3, 1), /answers no call/],
  ["a call_id of 65 characters", (body) => replaceId(body, body.input[2].call_id, "x".repeat(65)), /more than 64/],
  ["a duplicate call_id", (body) => replaceId(body, body.input[2].call_id, body.input[3].call_id), /Duplicate/],
  ["an item id without fc", (body) => setFields(body.input[2], { id: "call_1" }), /begins with 'fc'/],
  ["reasoning without its content", (body) => deleteField(body.input[1], "encrypted_content"), /not persisted/, 404],
  ["altered reasoning", (body) => setFields(body.input[1], { encrypted_content: "AAAA" }), /could not be verified/],
  ["reasoning without what followed", (body) => body.input.splice(2), /following item/],
  ["an item id without its reasoning", (body) => body.input.splice(1, 1), /required 'reasoning'/],
  [
    "dropping reasoning and item ids is valid",
    (body) => body.input.splice(1, 1) && body.input.map((item) => deleteField(item, "id")),
    200,
  ],
  [
    "an image in a result is valid",
    (body) => setFields(body.input[4], { output: [{ type: "input_image", image_url: IMAGE_URL }] }),
    200,
  ],
  [
    "an image from the assistant",
    (body) => body.input.push({ role: "assistant", content: [{ type: "input_image", image_url: IMAGE_URL }] }),
    /not allowed/,
  ],
]);

const getAssistantBlocks = (body) => body.messages[1].content;
const getResultBlocks = (body) => body.messages[2].content;
const createImageBlock = (type) => ({ type: "image", source: { type: "base64", media_type: type, data: "AAAA" } });

describeValidation("anthropic", "anthropic", "claude-sonnet-5", [
  ["an unanswered call", (body) => getResultBlocks(body).pop(), /No tool result/],
  [
    "results in two messages",
    (body) => body.messages.push({ role: "user", content: [getResultBlocks(body).pop()] }),
    /No tool result/,
  ],
  [
    "text before the results",
    (body) => getResultBlocks(body).unshift({ type: "text", text: "Here" }),
    /No tool result/,
  ],
  ["a result with no call", (body) => getAssistantBlocks(body).pop(), /answers no call/],
  ["Kimi's id", (body) => replaceId(body, getAssistantBlocks(body)[1].id, "functions.look:0"), /should match/],
  ["an id of an earlier turn", (body) => body.messages.push(...body.messages.slice(1)), /must be unique/],
  ["altered thinking", (body) => setFields(getAssistantBlocks(body)[0], { thinking: "Let me" }), /Invalid `signature`/],
  ["unsigned thinking", (body) => deleteField(getAssistantBlocks(body)[0], "signature"), /signature/],
  [
    "foreign redacted thinking",
    (body) => getAssistantBlocks(body).unshift({ type: "redacted_thinking", data: "AAAA" }),
    /Invalid `data`/,
  ],
  ["missing thinking", (body) => getAssistantBlocks(body).shift(), /must start with/],
  ["another model needs none", (body) => getAssistantBlocks(setFields(body, { model: "other" })).shift(), 200],
  ["an empty text block", (body) => getResultBlocks(body).push({ type: "text", text: "" }), /non-whitespace/],
  ["an empty message", (body) => body.messages.push({ role: "assistant", content: [] }, userMessage), /non-empty/],
  ["broken arguments", (body) => setFields(getAssistantBlocks(body)[1], { input: '{"a":' }), /must be an object/],
  [
    "an image in a result is valid",
    (body) => setFields(getResultBlocks(body)[0], { content: [createImageBlock("image/png")] }),
    200,
  ],
  [
    "an image in a failed result",
    (body) => setFields(getResultBlocks(body)[0], { is_error: true, content: [createImageBlock("image/png")] }),
    /not allowed/,
  ],
  ["a BMP", (body) => getResultBlocks(body).push(createImageBlock("image/bmp")), /not allowed/],
  ["no max_tokens", (body) => deleteField(body, "max_tokens"), /max_tokens/],
  ["a changed system prompt is valid", (body) => setFields(body, { system: "Be long." }), 200],
]);

describeValidation("anthropic", "anthropic", "claude-sonnet-5-6", [
  ["a changed system prompt", (body) => setFields(body, { system: "Be long." }), /different conversation/],
  [
    "a changed tool list",
    (body) => setFields(body, { tools: [{ name: "new", input_schema: {} }] }),
    /different conversation/,
  ],
  ["a changed message", (body) => setFields(body.messages[0], { content: "Ho" }), /different conversation/],
]);

const getSignedPart = (body) => body.contents[1].parts[1];
const addResultMedia = (body) =>
  setFields(body.contents[2].parts[0].functionResponse, {
    parts: [{ inlineData: { mimeType: "image/png", data: "AAAA" } }],
  });

describeValidation("gemini", "gemini", "gemini-3.8-flash", [
  ["an unanswered call", (body) => body.contents[2].parts.pop(), /No tool result/],
  [
    "results in two contents",
    (body) => body.contents.push({ role: "user", parts: [body.contents[2].parts.pop()] }),
    /No tool result/,
  ],
  ["a result with no call", (body) => body.contents[1].parts.pop(), /answers no call/],
  [
    "a missing signature",
    (body) => deleteField(getSignedPart(body), "thoughtSignature"),
    /missing a thought_signature/,
  ],
  ["an altered signature", (body) => setFields(getSignedPart(body), { thoughtSignature: "AAAA" }), /Corrupted/],
  [
    "the placeholder is valid",
    (body) => setFields(getSignedPart(body), { thoughtSignature: "skip_thought_signature_validator" }),
    200,
  ],
  [
    "an earlier turn needs no signature",
    (body) => deleteField(getSignedPart(body), "thoughtSignature") && body.contents.push(body.contents[0]),
    200,
  ],
  ["an empty text part", (body) => body.contents[1].parts.push({ text: "" }), /must not be empty/],
  ["no parts", (body) => body.contents.push({ role: "user", parts: [] }), /must not be empty/],
  [
    "a result that is not an object",
    (body) => setFields(body.contents[2].parts[0].functionResponse, { response: "x" }),
    /an object/,
  ],
  ["an image in a result is valid", addResultMedia, 200],
]);

describeValidation("gemini", "gemini", "gemini-2.5-flash", [
  ["a missing signature is valid", (body) => deleteField(getSignedPart(body), "thoughtSignature"), 200],
  ["an image in a result", addResultMedia, /no media/],
]);

test("Anthropic's newer API version rejects temperature, and the older one accepts it", async () => {
  const server = await startTestServer(["Hello."]);
  const body = { ...wires.anthropic.createBody("m"), temperature: 1 };
  expect((await postJson(`${server.url}/v1/messages`, body, { "anthropic-version": "2026-10-21" })).status).toBe(400);
  expect((await postJson(`${server.url}/v1/messages`, body, { "anthropic-version": "2023-06-01" })).status).toBe(200);
});

test("thinking from a changed conversation is accepted with drop_block", async () => {
  const { url } = await startTestServer([toolCallReply, "Done."]);
  const body = wires.anthropic.createBody("claude-opus-5-6");
  wires.anthropic.appendResults(body, (await postJson(`${url}/v1/messages`, body)).body);
  setFields(body, {
    system: "New.",
    thinking: { type: "adaptive", block_binding: { prefix_mismatch_behavior: "drop_block" } },
  });
  expect((await postJson(`${url}/v1/messages`, body)).status).toBe(400);
  const beta = { "anthropic-beta": "thinking-binding-controls-2026-08-01" };
  expect((await postJson(`${url}/v1/messages`, body, beta)).status).toBe(200);
});

test("one vendor's encrypted reasoning is rejected by another", async () => {
  const { url } = await startTestServer([toolCallReply]);
  const body = wires.responses.createBody("m");
  wires.responses.appendResults(body, (await postJson(`${url}/openai/v1/responses`, body)).body);
  expect((await postJson(`${url}/ark/api/v3/responses`, body)).body.error.code).toBe("invalid_encrypted_content");
});
