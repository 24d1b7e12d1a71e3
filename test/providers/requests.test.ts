import { Message, Text } from "anyharness";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { PNG } from "../support/files.ts";
import { captureRequest, collectStreamEvents, GREETING, sendOkReply, startHttpServer, WIRES } from "./server.ts";

const captureBody = async (...args) => (await captureRequest(...args)).body;
const lookTool = { name: "look", description: "Looks.", inputSchema: { type: "object", properties: {} } };
const createCallMessage = (...ids) => ({
  role: "assistant",
  content: "",
  toolCalls: ids.map((id, callIndex) => ({ id, name: "look", arguments: { n: callIndex } })),
});
const createResult = (callId, content = `for ${callId}`, isError = false) =>
  Message.tool(content, { callId, name: "look", isError });

describe("options", () => {
  const user = { role: "user", content: "Hi" };

  test.each([
    ["chat", { model: "m", messages: [user] }],
    ["responses", { model: "m", input: [user], store: false }],
    ["anthropic", { model: "m", messages: [user], max_tokens: 64_000, stream: true }],
    ["gemini", { contents: [{ role: "user", parts: [{ text: "Hi" }] }] }],
    ["ark/m", { model: "m", messages: [user], max_completion_tokens: 32_768 }],
  ])("the %s body has only the required defaults", async (spec, body) => {
    expect(await captureBody(spec, GREETING, { tools: [], toolChoice: "auto" })).toEqual(body);
  });

  test.each(WIRES)("%s is sent a temperature of 0", async (wire) => {
    const body = await captureBody(wire, GREETING, { temperature: 0 });
    expect(body.generationConfig ?? body).toMatchObject({ temperature: 0 });
  });

  test("Responses raises max_output_tokens to its minimum", async () => {
    expect(await captureBody("responses", GREETING, { maxOutputTokens: 1 })).toMatchObject({ max_output_tokens: 16 });
  });

  const createAdaptiveFields = (effort) => ({
    thinking: { type: "adaptive", display: "summarized" },
    output_config: { effort },
  });
  const createBudgetFields = (budget_tokens) => ({ thinking: { type: "enabled", budget_tokens } });
  const createGeminiFields = (thinkingFields) => ({
    generationConfig: { thinkingConfig: { includeThoughts: true, ...thinkingFields } },
  });

  test.each([
    ["chat", "xhigh", { reasoning_effort: "xhigh" }],
    ["responses", "low", { reasoning: { effort: "low", summary: "auto" }, include: ["reasoning.encrypted_content"] }],
    ["responses", "none", { reasoning: { effort: "none" } }],
    ["anthropic/claude-sonnet-4-6", "low", createAdaptiveFields("low")],
    ["anthropic/claude-opus-4-7", "xhigh", createAdaptiveFields("xhigh")],
    ["anthropic/claude-not-yet-made-9", "max", createAdaptiveFields("max")],
    ["anthropic/claude-haiku-4-5-20251001", "medium", createBudgetFields(8192)],
    ["anthropic/claude-opus-4-5", "high", createBudgetFields(16_384)],
    ["anthropic/claude-sonnet-4-20250514", "low", createBudgetFields(2048)],
    ["anthropic/claude-haiku-5-5", "none", { thinking: { type: "disabled" } }],
    ["gemini/gemini-3.8-flash", "medium", createGeminiFields({ thinkingLevel: "MEDIUM" })],
    ["gemini/gemini-flash-latest", "low", createGeminiFields({ thinkingLevel: "LOW" })],
    ["gemini/gemini-2.5-flash", "high", createGeminiFields({ thinkingBudget: 24_576 })],
    ["gemini/gemini-2.5-flash", "none", createGeminiFields({ thinkingBudget: 0, includeThoughts: false })],
    ["deepseek/m", "high", { thinking: { type: "enabled" }, reasoning_effort: "high" }],
    ["deepseek/m", "none", { thinking: { type: "disabled" } }],
    ["ark/m", "minimal", { thinking: { type: "disabled" } }],
    ["openrouter/m", "low", { reasoning: { effort: "low" } }],
    ["together/m", "low", { reasoning: { enabled: true } }],
    ["together/openai/gpt-oss-20b", "low", { reasoning: { enabled: true }, reasoning_effort: "low" }],
    ["groq/m", "low", { reasoning_effort: "low" }],
    ["ollama/m", "none", { reasoning_effort: "none" }],
    ["vllm/m", "none", { chat_template_kwargs: { enable_thinking: false } }],
    ["llamacpp/m", "low", { chat_template_kwargs: { enable_thinking: true }, reasoning_effort: "low" }],
  ])("on %s the reasoningEffort %s adds %j", async (spec, reasoningEffort, addedFields) => {
    expect(await captureBody(spec, GREETING, { reasoningEffort })).toEqual({
      ...(await captureBody(spec)),
      ...addedFields,
    });
  });

  test("the thinking budget is at most half of maxOutputTokens", async () => {
    const options = { reasoningEffort: "high", maxOutputTokens: 4000 };
    expect(await captureBody("anthropic/claude-haiku-4-5", GREETING, options)).toMatchObject(createBudgetFields(2000));
  });

  test("cachePrompt adds breakpoints to the system prompt, the last tool and the request, for Claude only", async () => {
    const messages = [Message.system("Be brief."), ...GREETING];
    const options = { cachePrompt: true, tools: [lookTool, { ...lookTool, name: "last" }] };
    const { raw, body } = await captureRequest("anthropic", messages, options);
    const breakpointFields = { cache_control: { type: "ephemeral" } };
    expect(body).toMatchObject({
      ...breakpointFields,
      system: [{ text: "Be brief.", ...breakpointFields }],
      tools: [{}, breakpointFields],
    });
    expect(raw.match(/cache_control/g)).toHaveLength(3);
    expect((await captureRequest("anthropic", messages, { ...options, cachePrompt: false })).raw).not.toContain(
      "cache",
    );
    expect((await captureRequest("chat", messages, options)).raw).not.toContain("cache");
  });

  test("cachePrompt adds cache breakpoints for Claude behind a Chat Completions gateway", async () => {
    const messages = [Message.system("Be brief."), ...GREETING];
    const breakpointFields = { cache_control: { type: "ephemeral" } };
    expect(await captureBody("openrouter/anthropic/claude-sonnet-5.6", messages, { cachePrompt: true })).toMatchObject({
      ...breakpointFields,
      messages: [{ content: [{ text: "Be brief.", ...breakpointFields }] }, user],
    });
  });

  test("extraBody merges at every depth, adds to the tools, and removes with undefined", async () => {
    const extraBody = { generationConfig: { topK: 3, temperature: undefined }, tools: [{ own: {} }], at: new Date(0) };
    const body = await captureBody("gemini", GREETING, {
      extraBody,
      temperature: 1,
      maxOutputTokens: 9,
      tools: [lookTool],
    });
    expect(body.generationConfig).toEqual({ topK: 3, maxOutputTokens: 9 });
    expect(body).toMatchObject({ tools: [{ functionDeclarations: [{}] }, { own: {} }], at: new Date(0).toJSON() });
  });

  test("a stream requests usage except on Mistral, and requests SSE on Gemini", async () => {
    const { llm, requests } = await startHttpServer(sendOkReply);
    for (const spec of ["groq/m", "mistral/m", "gemini"]) await collectStreamEvents(llm(spec));
    expect(requests.map(({ body }) => body.stream_options)).toEqual([{ include_usage: true }, undefined, undefined]);
    expect(requests[2].url).toBe("/v1beta/models/m:streamGenerateContent?alt=sse");
  });
});

describe("tools", () => {
  const { name, description, inputSchema } = lookTool;
  const captureSchema = async (wire, inputSchema) => {
    const [tool] = (await captureBody(wire, GREETING, { tools: [{ ...lookTool, inputSchema }] })).tools;
    return (tool.function ?? tool).parameters ?? tool.input_schema ?? tool.functionDeclarations[0].parametersJsonSchema;
  };

  test.each([
    [
      "chat",
      { type: "function", function: { name, description, parameters: inputSchema } },
      ["auto", "none", "required"],
    ],
    [
      "responses",
      { type: "function", name, description, parameters: inputSchema, strict: false },
      ["auto", "none", "required"],
    ],
    ["anthropic", { name, description, input_schema: inputSchema }, ["auto", "none", "any"]],
    [
      "gemini",
      { functionDeclarations: [{ name, description, parametersJsonSchema: inputSchema }] },
      ["AUTO", "NONE", "ANY"],
    ],
  ])("on %s", async (wire, tool, choices) => {
    for (const [index, toolChoice] of ["auto", "none", "required"].entries()) {
      const { tools, tool_choice, toolConfig } = await captureBody(wire, GREETING, { tools: [lookTool], toolChoice });
      expect(tools).toEqual([tool]);
      expect(tool_choice?.type ?? tool_choice ?? toolConfig.functionCallingConfig.mode).toBe(choices[index]);
    }
  });

  test.each(WIRES)("on %s, a root union is merged into one object", async (wire) => {
    const [text, number] = [{ type: "string" }, { type: "number" }];
    const $defs = { b: { properties: { id: number, b: text }, required: ["id", "b"] } };
    const union = {
      $defs,
      oneOf: [{ properties: { id: text, a: text }, required: ["id", "a"] }, { $ref: "#/$defs/b" }],
    };
    const properties = { id: { anyOf: [text, number] }, a: text, b: text };
    expect(await captureSchema(wire, union)).toEqual({ type: "object", properties, required: ["id"], $defs });
    expect(await captureSchema(wire, {})).toEqual({ type: "object", properties: {} });
  });

  test("a root $ref is resolved with its escapes", async () => {
    const properties = { id: { type: "string" } };
    const schema = { $defs: { "Page<a/b>": { properties } }, $ref: "#/$defs/Page%3Ca~1b%3E" };
    expect((await captureSchema("chat", schema)).properties).toEqual(properties);
  });

  test("on Gemini, const becomes enum and $schema is removed, except as property names", async () => {
    const schema = {
      $schema: "x",
      type: "object",
      properties: { const: { const: 1, default: { const: 2 } }, $schema: {} },
    };
    expect(await captureSchema("gemini", schema)).toEqual({
      type: "object",
      properties: { const: { enum: [1], default: { const: 2 } }, $schema: {} },
    });
  });
});

describe("transcripts", () => {
  const getRoles = (body) => (body.messages ?? body.contents).map((message) => message.role).join(" ");

  test("text-only content is sent as a string", async () => {
    const content = ["One", Text("Two")];
    expect(Message.human(content)).toEqual({ role: "user", content: "One\nTwo" });
    for (const wire of ["chat", "responses", "anthropic"]) {
      const body = await captureBody(wire, [{ role: "user", content }]);
      expect(body.messages ?? body.input).toEqual([{ role: "user", content: "One\nTwo" }]);
    }
  });

  test("a later system message stays inline if supported, and is otherwise joined to the first", async () => {
    const messages = [Message.system("A"), ...GREETING, Message.system("B"), ...GREETING];
    expect(getRoles(await captureBody("groq/m", messages))).toBe("system user system user");
    expect((await captureBody("vllm/m", messages)).messages).toEqual([
      Message.system("A\n\nB"),
      ...GREETING,
      ...GREETING,
    ]);
    expect((await captureBody("anthropic", messages)).system).toBe("A\n\nB");
    expect((await captureBody("gemini", messages)).systemInstruction).toEqual({ parts: [{ text: "A\n\nB" }] });
  });

  test("results are ordered by call, a missing result is an error, and an orphaned one is text", async () => {
    const messages = [
      ...GREETING,
      createCallMessage("a", "b", "c"),
      createResult("c"),
      Message.human("Wait."),
      createResult("a"),
      createResult("z"),
    ];
    expect((await captureBody("anthropic", messages)).messages.slice(2)).toEqual([
      {
        role: "user",
        content: [
          { type: "tool_result", tool_use_id: "a", content: "for a" },
          { type: "tool_result", tool_use_id: "b", content: expect.stringContaining("interrupted"), is_error: true },
          { type: "tool_result", tool_use_id: "c", content: "for c" },
        ],
      },
      { role: "user", content: "Wait." },
      { role: "user", content: "Result from the tool look:\nfor z" },
    ]);
  });

  test("Gemini receives one content for all results, one placeholder signature, and ids from version 3", async () => {
    const messages = [...GREETING, createCallMessage("a", "b"), createResult("a"), createResult("b", "Broken.", true)];
    const [, model, results] = (await captureBody("gemini/gemini-3.8-flash", messages)).contents;
    expect(model.parts.map((part) => part.thoughtSignature)).toEqual(["skip_thought_signature_validator", undefined]);
    expect(results.parts.map((part) => part.functionResponse)).toEqual([
      { id: "a", name: "look", response: { output: "for a" } },
      { id: "b", name: "look", response: { error: "Broken." } },
    ]);
    expect((await captureRequest("gemini/gemini-2.5-flash", messages)).raw).not.toMatch(/"id"|thoughtSignature/);
  });

  test.each([
    ["chat", /^.{1,40}$/],
    ["mistral/m", /^[a-zA-Z0-9]{9}$/],
    ["responses", /^[\w-]{1,64}$/],
    ["anthropic", /^[\w-]{1,64}$/],
  ])("%s receives unique ids that match %s, and are stable as the transcript grows", async (spec, idPattern) => {
    const ids = ["functions.look:0", "x".repeat(70), "same", "same", "", "abcDEF123"];
    const createToolRound = () => [createCallMessage(...ids), ...ids.map((id) => createResult(id))];
    const extractIds = ({ raw }) => [...raw.matchAll(/"(?:\w+_)?id":"(.*?)"/g)].map((match) => match[1]);
    const firstIds = extractIds(await captureRequest(spec, [...GREETING, ...createToolRound()]));
    const allIds = extractIds(await captureRequest(spec, [...GREETING, ...createToolRound(), ...createToolRound()]));
    expect(firstIds.slice(0, 6)).toEqual(firstIds.slice(6));
    expect(allIds.slice(0, 12)).toEqual(firstIds);
    expect(new Set(allIds.filter((id) => idPattern.test(id))).size).toBe(12);
    expect(firstIds).toContain("abcDEF123");
  });

  test("a tool call with invalid arguments or an invalid name is sanitized", async () => {
    const call = { id: "a", name: "multi tool.use", arguments: {}, invalidArguments: '{"cut' };
    const { messages } = await captureBody("chat", [
      ...GREETING,
      { role: "assistant", content: "", toolCalls: [call] },
      createResult("a"),
    ]);
    expect(messages[1].tool_calls[0].function).toEqual({ name: "multi_tool_use", arguments: "{}" });
  });

  test.each(WIRES)("%s receives no empty turn and no lone surrogate", async (wire) => {
    const thinkingMessage = { role: "assistant", content: [{ type: "thinking", text: "Hm." }] };
    const { raw } = await captureRequest(wire, [
      Message.system(" "),
      Message.human("🌍 \ud83c \\ud83c"),
      Message.ai(" \n"),
      thinkingMessage,
      ...GREETING,
    ]);
    expect(raw).toContain("🌍 \ufffd \\\\ud83c");
    expect(raw).not.toMatch(/assistant|"role":"model"|system|Hm/);
  });

  test.each([
    ["chat", "assistant user assistant"],
    ["mistral/m", "assistant user assistant user"],
    ["anthropic/claude-haiku-4-5", "user assistant user assistant"],
    ["anthropic/claude-sonnet-5-6", "user assistant user assistant user"],
    ["gemini/gemini-3.8-flash", "user model user model user"],
  ])("a transcript with first and last assistant turns is sent to %s as: %s", async (spec, expected) => {
    expect(getRoles(await captureBody(spec, [Message.ai("Hello."), ...GREETING, Message.ai("Well,")]))).toBe(expected);
  });

  test("Mistral receives an assistant turn between a tool result and a user message", async () => {
    const body = await captureBody("mistral/m", [...GREETING, createCallMessage("a"), createResult("a"), ...GREETING]);
    expect(getRoles(body)).toBe("user assistant tool assistant user");
  });

  test("after any in-place edit, the request equals that of a deep copy, and the input is not mutated", async () => {
    const { llm, requests } = await startHttpServer(sendOkReply);
    const llms = [...WIRES.map((wire) => llm(wire)), llm("mistral/m"), llm("anthropic", { cachePrompt: true })];
    const edits = [
      ({ system }, text) => (system.content = text),
      ({ user }, text) => (user.content[0].text = text),
      ({ user }, text) => user.content.push(text),
      ({ user }) => (user.content[1].data = btoa(user.content[1].data)),
      ({ step }, text) => (step.content = text),
      ({ step }, text) => (step.toolCalls[0].arguments[text] = [text]),
      ({ step }) => delete step.toolCalls[0].arguments.n,
      ({ step }) => step.toolCalls.reverse(),
      ({ step }, text) => (step.toolCalls[0].id = text),
      ({ answer }, text) => (answer.content = text),
      ({ answer }) => (answer.isError = !answer.isError),
      ({ messages }) => messages.push(messages.shift()),
      ({ messages, step }) => messages.push(step),
      ({ tools }, text) => (tools[0].inputSchema.properties[text] = {}),
      ({ tools }, text) => (tools[0].description = text),
      ({ tools }) => tools.reverse(),
    ];
    const round = fc.tuple(
      fc.constantFrom(...edits),
      fc.constantFrom("a", "b", "", "c d", "lång 🙂".repeat(3000)),
      fc.option(fc.nat(5), { freq: 2 }),
    );
    const property = fc.asyncProperty(fc.array(round, { minLength: 8, maxLength: 12 }), async (rounds) => {
      const user = { role: "user", content: [Text("Look."), { type: "image", mediaType: "image/png", data: PNG }] };
      const parts = { system: Message.system("S"), user, step: createCallMessage("a", "b"), answer: createResult("a") };
      const input = {
        messages: Object.values(parts),
        tools: [structuredClone(lookTool), { ...structuredClone(lookTool), name: "b" }],
      };
      let provider = llms[0];
      for (const [edit, text, providerIndex] of rounds) {
        edit({ ...parts, ...input }, text);
        provider = llms[providerIndex] ?? provider;
        const inputCopy = JSON.parse(JSON.stringify(input));
        for (const { messages, tools } of [input, inputCopy]) await provider.generate(messages, { tools });
        expect(requests.at(-2).raw).toBe(requests.at(-1).raw);
        expect(JSON.stringify(input)).toBe(JSON.stringify(inputCopy));
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test("an immutable scope gives the same requests while messages are added, replaced and removed", async () => {
    const { llm, requests } = await startHttpServer(sendOkReply);
    const messagePool = [
      ...GREETING,
      Message.system("S"),
      Message.ai("A"),
      createCallMessage("a", "b"),
      createCallMessage("a"),
    ];
    const message = fc.constantFrom(...messagePool, createResult("a"), createResult("a", "other"), createResult("b"));
    const step = fc.record({
      retainedCount: fc.integer({ min: 1, max: 12 }),
      addedMessages: fc.array(message, { maxLength: 3 }),
      tools: fc.constantFrom(undefined, [lookTool], [{ ...lookTool, name: "b" }]),
      provider: fc.constantFrom(llm("chat"), llm("chat"), llm("anthropic")),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 6, maxLength: 8 }), async (steps) => {
      const immutableScope = {};
      let messages = GREETING;
      for (const { retainedCount, addedMessages, tools, provider } of steps) {
        messages = [...messages.slice(0, retainedCount), ...addedMessages];
        await provider.generate(messages, { tools, cache: { isContinued: true, immutableScope } });
        await provider.generate(messages, { tools, cache: { isContinued: true } });
        expect(requests.at(-2).raw).toBe(requests.at(-1).raw);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 15 });
  });

  test.each([
    ["a socket", {}],
    ["fetch", { fetch }],
  ])(
    "queued conversations that share a history buffer are each sent intact over %s",
    async (_transportName, options) => {
      const { llm, requests } = await startHttpServer(sendOkReply);
      const provider = llm("chat", { maxConcurrency: 1, ...options });
      const [a, b, c, d] = [..."aå字🙂"].map((letter) => Message.human(letter.repeat(20_000)));
      const shortMessage = Message.human("And?");
      const conversations = [
        [a, b],
        [a, b, shortMessage],
        [a, b, c],
        [a, b],
        [a, b, d],
        [a, shortMessage, d],
        [a],
        [a, b, c, d],
      ];
      await Promise.all(conversations.map((messages) => provider.generate(messages)));
      expect(requests.map(({ body }) => body.messages)).toEqual(conversations);
      for (const { headers, raw } of requests) expect(headers["content-length"]).toBe(String(Buffer.byteLength(raw)));
    },
  );
});
