import { Message } from "anyharness";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { collectItems } from "../support/async.ts";
import {
  collectStreamEvents,
  createChatChunk,
  createChatCompletion,
  decodeReply,
  formatSseFrames,
  GREETING,
  sendJson,
  sendSse,
  startHttpServer,
} from "./server.ts";

const DONE = createChatChunk({}, "stop");
const createGeminiResponse = (parts, finishReason, otherFields) => ({
  candidates: [{ content: { parts }, finishReason }],
  ...otherFields,
});

/** A reply with text and a call that ends for `reason`. */
const RESPONSE_FACTORIES = {
  chat: (reason) =>
    createChatCompletion({ content: "Hi", tool_calls: [{ function: { name: "f", arguments: "{}" } }] }, reason),
  responses: (reason) => ({
    ...(/^(completed|failed)$/.test(reason)
      ? { status: reason }
      : { status: "incomplete", incomplete_details: { reason } }),
    output: [
      { type: "message", content: [{ text: "Hi" }] },
      { type: "function_call", name: "f", arguments: "{}" },
    ],
  }),
  anthropic: (stop_reason) => ({
    content: [
      { type: "text", text: "Hi" },
      { type: "tool_use", name: "f", input: {} },
    ],
    stop_reason,
  }),
  gemini: (reason) => createGeminiResponse([{ text: "Hi" }, { functionCall: { name: "f" } }], reason),
};

describe("finish reasons", () => {
  test.each([
    ["chat", "tool_calls", "stop end end_turn eos tool_calls function_call"],
    ["chat", "length", "length model_length never_heard_of"],
    ["chat", "content_filter", "content_filter"],
    ["responses", "tool_calls", "completed"],
    ["responses", "length", "max_output_tokens max_messages steered reasoning_deadline_exceeded"],
    ["responses", "content_filter", "content_filter"],
    ["anthropic", "tool_calls", "tool_use end_turn stop_sequence"],
    ["anthropic", "length", "max_tokens model_context_window_exceeded"],
    ["anthropic", "content_filter", "refusal"],
    ["gemini", "tool_calls", "STOP"],
    ["gemini", "length", "MAX_TOKENS CONTINUATION OTHER"],
    ["gemini", "content_filter", "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY MODEL_ARMOR"],
  ])("on %s, %s is: %s", async (wire, finishReason, reasons) => {
    for (const rawFinishReason of reasons.split(" ")) {
      const toolCalls = finishReason === "tool_calls" ? [{ name: "f", arguments: {} }] : [];
      expect(await decodeReply(wire, RESPONSE_FACTORIES[wire](rawFinishReason))).toMatchObject({
        content: "Hi",
        finishReason,
        rawFinishReason,
        toolCalls,
      });
    }
  });

  test.each([
    ["chat", "server", "error network_error abort"],
    ["chat", "overloaded", "insufficient_system_resource"],
    ["responses", "server", "failed"],
    ["anthropic", "malformed", "schema_enforcement_failed"],
    ["gemini", "malformed", "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL"],
    ["gemini", "invalid_request", "MISSING_THOUGHT_SIGNATURE"],
    ["gemini", "permission", "PUP_LIMITED_DISABLED"],
  ])("on %s, a failure of kind %s is: %s", async (wire, kind, reasons) => {
    for (const reason of reasons.split(" ")) {
      await expect(decodeReply(wire, RESPONSE_FACTORIES[wire](reason))).rejects.toMatchObject({
        kind,
        message: expect.stringContaining(reason),
      });
    }
  });

  test("a failed response keeps the vendor's explanation and the usage", async () => {
    const candidates = [{ finishReason: "MALFORMED_FUNCTION_CALL", finishMessage: "print(f(" }];
    await expect(decodeReply("gemini", { candidates, usageMetadata: { promptTokenCount: 7 } })).rejects.toMatchObject({
      message: expect.stringContaining("print(f("),
      usage: { promptTokens: 7 },
    });
  });

  test.each([
    ["chat", [createChatChunk({ refusal: "No." }), DONE]],
    [
      "responses",
      { status: "completed", output: [{ type: "message", content: [{ type: "refusal", refusal: "No." }] }] },
    ],
    ["responses", [{ type: "response.refusal.delta", delta: "No." }, { type: "response.completed" }]],
  ])("a refusal on %s has the finish reason content_filter, and keeps its text", async (wire, reply) => {
    expect(await decodeReply(wire, reply)).toMatchObject({ finishReason: "content_filter", content: "No." });
  });

  test("a second finish reason does not replace length, and a quoted null is ignored", async () => {
    expect((await decodeReply("chat", [createChatChunk({}, "length"), DONE])).finishReason).toBe("length");
    expect((await decodeReply("chat", [createChatChunk({ content: "Hi" }, "null"), DONE])).finishReason).toBe("stop");
  });

  test.each([
    ["chat", [createChatChunk({ content: "Ha" }), "[DONE]"]],
    ["chat", []],
    ["chat", `${formatSseFrames([createChatChunk({ content: "Ha" })])}data: {"choices":[{"del`],
    ["responses", [{ type: "response.output_item.done", item: { type: "message", content: [{ text: "Ha" }] } }]],
    ["anthropic", [{ type: "message_delta", delta: { stop_reason: "end_turn" } }]],
    ["gemini", [createGeminiResponse([{ text: "Ha" }])]],
  ])("a %s stream that ends cleanly but early (%#) is a connection error", async (wire, events) => {
    await expect(decodeReply(wire, events)).rejects.toMatchObject({ kind: "connection" });
  });
});

describe("usage", () => {
  const createChatUsageResponse = (extraFields) =>
    createChatCompletion({}, "stop", { usage: { prompt_tokens: 100, completion_tokens: 20, ...extraFields } });
  const counts = { prompt_tokens: 100, completion_tokens: 20 };
  const createAnthropicUsageEvents = (start, ...deltas) => [
    { type: "message_start", message: { usage: start } },
    ...deltas.map((usage) => ({ type: "message_delta", delta: { stop_reason: "end_turn" }, usage })),
    { type: "message_stop" },
  ];
  const cachedUsage = { cachedTokens: 30 };

  test.each([
    [
      "chat",
      createChatUsageResponse({ prompt_tokens_details: { cached_tokens: 30, cache_write_tokens: 5 } }),
      { ...cachedUsage, cacheWriteTokens: 5 },
    ],
    ["chat", createChatUsageResponse({ prompt_cache_hit_tokens: 30 }), cachedUsage],
    ["chat", createChatUsageResponse({ cached_tokens: 30 }), cachedUsage],
    ["chat", createChatUsageResponse({ num_cached_tokens: 30 }), cachedUsage],
    [
      "chat",
      createChatUsageResponse({ total_tokens: 120, completion_tokens_details: { reasoning_tokens: 8 } }),
      { reasoningTokens: 8 },
    ],
    [
      "chat",
      createChatUsageResponse({
        total_tokens: 120,
        completion_tokens: 12,
        completion_tokens_details: { reasoning_tokens: 8 },
      }),
      { reasoningTokens: 8 },
    ],
    ["chat", [DONE, { choices: [], usage: counts }, { choices: [], usage: null }], {}],
    ["chat", [{ choices: [{ finish_reason: "stop", usage: counts }] }], {}],
    ["chat", [{ ...DONE, x_groq: { usage: counts } }], {}],
    [
      "anthropic",
      createAnthropicUsageEvents(
        { input_tokens: 70, cache_read_input_tokens: 30, output_tokens: 1 },
        { output_tokens: 9 },
        { input_tokens: null, output_tokens: 20 },
      ),
      cachedUsage,
    ],
    [
      "anthropic",
      createAnthropicUsageEvents(
        { input_tokens: 0 },
        { input_tokens: 95, cache_creation_input_tokens: 5, output_tokens: 20 },
      ),
      { cacheWriteTokens: 5 },
    ],
    [
      "gemini",
      [
        createGeminiResponse([], undefined, { usageMetadata: { promptTokenCount: 90 } }),
        createGeminiResponse([], "STOP", {
          usageMetadata: { promptTokenCount: 90, toolUsePromptTokenCount: 10, thoughtsTokenCount: 20 },
        }),
      ],
      { reasoningTokens: 20 },
    ],
  ])("%s usage format %# is parsed", async (wire, reply, otherFields) => {
    const baseUsage = {
      promptTokens: 100,
      completionTokens: 20,
      totalTokens: 120,
      cachedTokens: 0,
      cacheWriteTokens: 0,
      reasoningTokens: 0,
    };
    expect((await decodeReply(wire, reply)).usage).toEqual({ ...baseUsage, ...otherFields });
  });
});

test.each([
  ["chat", createChatCompletion({}, "stop", { model: "m-2" })],
  ["responses", { status: "completed", output: [], model: "m-2" }],
  ["anthropic", { content: [], stop_reason: "end_turn", model: "m-2" }],
  ["gemini", createGeminiResponse([], "STOP", { modelVersion: "m-2" })],
])("an empty %s response is valid, reports its model, and has no usage", async (wire, reply) => {
  const { rawFinishReason: _, ...response } = await decodeReply(wire, reply);
  expect(response).toStrictEqual({
    content: "",
    thinking: "",
    blocks: [],
    toolCalls: [],
    finishReason: "stop",
    model: "m-2",
  });
});

describe("Chat Completions tool call fragments", () => {
  const readCalls = async (fragments, messages = GREETING) =>
    (await decodeReply("chat", [...fragments.map((entry) => createChatChunk({ tool_calls: [entry] })), DONE], messages))
      .toolCalls;
  const createFragment = (name, input, otherFields) => ({ function: { name, arguments: input }, ...otherFields });

  test("are joined for any combination of index, id and name conventions", async () => {
    const style = fc.record({
      index: fc.constantFrom(
        (callIndex) => callIndex,
        (callIndex) => callIndex + 1,
        () => 0,
        () => undefined,
      ),
      id: fc.constantFrom(
        (callIndex) => `id${callIndex}`,
        () => "shared",
        () => undefined,
        () => "",
        () => "null",
      ),
      repeatsId: fc.boolean(),
      name: fc.constantFrom("first", "always"),
      size: fc.integer({ min: 1, max: 30 }),
    });
    const input = fc.record(
      { q: fc.string({ unit: fc.constantFrom('"', "\\", "{", "}", "é") }), deep: fc.constant({}) },
      { requiredKeys: [], noNullPrototype: true },
    );
    const calls = fc.array(fc.record({ name: fc.constantFrom("f", "g"), arguments: input }), {
      minLength: 1,
      maxLength: 3,
    });
    // Two calls with one id, one index, one name and the same arguments are indistinguishable from a duplicate.
    const distinctCalls = calls.filter(
      (callList) => new Set(callList.map((call) => JSON.stringify(call))).size === callList.length,
    );
    const property = fc.asyncProperty(style, distinctCalls, async ({ index, id, repeatsId, name, size }, expected) => {
      const fragments = expected.flatMap((call, callIndex) =>
        ["", ...JSON.stringify(call.arguments).match(new RegExp(`.{1,${size}}`, "g"))].map((fragmentText, chunkIndex) =>
          createFragment(chunkIndex === 0 || name === "always" ? call.name : undefined, fragmentText, {
            index: index(callIndex),
            id: chunkIndex === 0 || repeatsId ? id(callIndex) : undefined,
          }),
        ),
      );
      const decodedCalls = await readCalls(fragments);
      expect(decodedCalls.map(({ id: _, ...call }) => call)).toEqual(expected);
      expect(new Set(decodedCalls.map((call) => call.id).filter((entry) => entry && entry !== "null")).size).toBe(
        expected.length,
      );
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });

  test.each([
    [
      "interleaved",
      [
        createFragment("f", '{"n"', { index: 0 }),
        createFragment("g", "{", { index: 1 }),
        createFragment("", ":1}", { index: 0 }),
        createFragment("", "}", { index: 1 }),
      ],
      2,
    ],
    [
      "with a late name",
      [createFragment(undefined, '{"n"', { index: 0, id: "a" }), createFragment("f", ":1}", { index: 0 })],
      1,
    ],
    ["with arguments as an object", [createFragment("f", { n: 1 }), createFragment("g", {})], 2],
    ["with a fresh id on each", [createFragment("f", '{"n"', { id: "a" }), createFragment("", ":1}", { id: "b" })], 1],
    [
      "with a closing repeat",
      [
        createFragment("f", '{"n":1}', { id: "a" }),
        createFragment("f", '{"n":1}', { id: "a" }),
        createFragment("f", ""),
      ],
      1,
    ],
    [
      "with an index only after the first",
      [createFragment("f", '{"n"', { id: "a" }), createFragment("", ":1}", { index: 0 })],
      1,
    ],
  ])("%s", async (_, fragments, count) => {
    const expected = [
      { name: "f", arguments: { n: 1 } },
      { name: "g", arguments: {} },
    ];
    expect((await readCalls(fragments)).map(({ id: _, ...call }) => call)).toEqual(expected.slice(0, count));
  });

  test("the legacy function_call field is a tool call", async () => {
    const { toolCalls } = await decodeReply(
      "chat",
      createChatCompletion({ function_call: { name: "f", arguments: '{"n":1}' } }, "function_call"),
    );
    expect(toolCalls).toMatchObject([{ name: "f", arguments: { n: 1 } }]);
  });

  test("an id that the conversation has used is replaced, and another is kept", async () => {
    const previousMessage = { role: "assistant", content: "", toolCalls: [{ id: "call_0", name: "f", arguments: {} }] };
    const fragments = [0, 1].map((index) => createFragment("f", "{}", { index, id: `call_${index}` }));
    const calls = await readCalls(fragments, [
      ...GREETING,
      previousMessage,
      Message.tool("", { callId: "call_0", name: "f" }),
    ]);
    expect(calls.map(({ id }) => id)).toEqual([expect.stringMatching(/^[a-zA-Z0-9]{9}$/), "call_1"]);
  });

  test.each(['{"n": 1', "{'n': 1}", '{"n":1}{"n":2}', "[1]", '"{}"', "null"])(
    "the arguments %s are kept, not repaired",
    async (raw) => {
      expect(await readCalls([createFragment("f", raw, { id: "a" })])).toEqual([
        { id: "a", name: "f", arguments: {}, invalidArguments: raw },
      ]);
    },
  );

  test("a tool call without a name is kept, so that the model receives an error", async () => {
    expect(await readCalls([createFragment("", "{}", { id: "a" })])).toEqual([{ id: "a", name: "", arguments: {} }]);
  });
});

describe("thinking", () => {
  const startChunkServer = (deltas) =>
    startHttpServer((serverResponse) =>
      sendSse(serverResponse, [...deltas.map((delta) => createChatChunk(delta)), DONE]).end(),
    );

  test("stream() omits unopened reasoning for a known model, and for one that another provider has called", async () => {
    const { llm } = await startChunkServer([{ content: "Hm." }, { content: "</think>" }, { content: "A" }]);
    expect(await collectItems(llm("vllm/Qwen/QwQ-32B").stream(GREETING))).toEqual(["A"]);
    await collectItems(llm("vllm/other").stream(GREETING));
    expect(await collectItems(llm("vllm/other").stream(GREETING))).toEqual(["A"]);
  });

  const VLLM_FIRST_CHUNK = createChatChunk({ role: "assistant" }, null, { prompt_token_ids: null });
  const SGLANG_FIRST_CHUNK = { choices: [{ index: 0, delta: { role: "assistant" }, matched_stop: null }] };

  test.each([
    ["the vendor vllm", "vllm/house-model", createChatChunk({})],
    ["vLLM behind the vendor openai", "openai/house-model", VLLM_FIRST_CHUNK],
    ["SGLang behind the vendor openai", "openai/house-model", SGLANG_FIRST_CHUNK],
    ["a name that shows reasoning", "together/house-32b-think", createChatChunk({})],
  ])("the first stream() of an unlisted model omits unopened reasoning, given %s", async (_, spec, firstChunk) => {
    const chunks = ["Hm.", "</th", "ink>", "A"].map((content) => createChatChunk({ content }));
    const { llm } = await startHttpServer((serverResponse) =>
      sendSse(serverResponse, [firstChunk, ...chunks, DONE]).end(),
    );
    expect(await collectItems(llm(spec).stream(GREETING))).toEqual(["A"]);
  });

  test("a complete response without reasoning ends the buffering, for the same reasoningEffort", async () => {
    const { llm } = await startChunkServer([{ content: "A" }, { content: "B" }]);
    const collectDeltas = async (spec, options = {}) =>
      (await collectItems(llm(spec, options).streamEvents(GREETING))).flatMap(({ text }) => text ?? []);
    expect(await collectDeltas("vllm/house-model")).toEqual(["AB"]);
    expect(await collectDeltas("vllm/house-model")).toEqual(["A", "B"]);
    expect(await collectDeltas("vllm/house-model", { reasoningEffort: "high" })).toEqual(["AB"]);
    expect(await collectDeltas("vllm/meta-llama/Llama-3.3-70B-Instruct")).toEqual(["A", "B"]);
  });

  test("unopened reasoning that reaches the output limit is not content", async () => {
    const replies = [
      createChatChunk({ content: "Hm.</think>A" }, "stop"),
      createChatChunk({ content: "Hm" }, "length"),
    ];
    const { llm } = await startHttpServer((serverResponse, _, requestIndex) =>
      sendSse(serverResponse, [replies[requestIndex]]).end(),
    );
    await collectStreamEvents(llm());
    expect(await collectStreamEvents(llm())).toMatchObject({ thinking: "Hm", content: "", finishReason: "length" });
  });

  test.each([{ reasoning_content: "Hm." }, { content: "<think>Hm.</think>" }])(
    "the answer of a known model is not buffered after %j",
    async (delta) => {
      const { llm } = await startChunkServer([delta, { content: "A" }, { content: "B" }]);
      expect(await collectItems(llm("vllm/Qwen/QwQ-32B").stream(GREETING))).toEqual(["A", "B"]);
    },
  );

  test("after one response without an opening tag, stream() yields only the answer", async () => {
    const texts = ["Hm.</think>A", "Hm.\n</think>\nB", "No reasoning."];
    const { llm } = await startHttpServer((serverResponse, _, requestIndex) =>
      sendSse(serverResponse, [...[...texts[requestIndex]].map((content) => createChatChunk({ content })), DONE]).end(),
    );
    const provider = llm();
    expect((await collectStreamEvents(provider)).content).toBe("A");
    for (const expected of ["B", "No reasoning."])
      expect((await collectItems(provider.stream(GREETING))).join("")).toBe(expected);
  });

  test.each([
    { reasoning_content: "Hm." },
    { reasoning: "Hm." },
    { reasoning: "Hm.", reasoning_content: "Hm." },
    { reasoning_details: [{ type: "reasoning.summary", summary: "Hm." }] },
    { content: [{ type: "thinking", thinking: [{ type: "text", text: "Hm." }] }] },
    { content: "<think>Hm.</think>" },
  ])("is emitted once for %j, and never by stream()", async (delta) => {
    const { llm } = await startHttpServer((serverResponse) =>
      sendSse(serverResponse, [createChatChunk(delta), createChatChunk({ content: "Yes." }), DONE]).end(),
    );
    const blocks = [
      { type: "thinking", text: "Hm." },
      { type: "text", text: "Yes." },
    ];
    expect(await collectItems(llm().streamEvents(GREETING))).toMatchObject([
      { type: "thinking_delta", text: "Hm." },
      { type: "text_delta", text: "Yes." },
      { type: "completed", response: { thinking: "Hm.", content: "Yes.", blocks } },
    ]);
    expect(await collectItems(llm().stream(GREETING))).toEqual(["Yes."]);
  });

  test.each([
    ["\n<think>a < b</think>\n\nUse <think>x</think>.", "a < b", "Use <think>x</think>."],
    ["<think>cut </thi", "cut </thi", ""],
    [" <thinking>no", "", " <thinking>no"],
    ["<thi", "", "<thi"],
    ["Say </think>.", "", "Say </think>."],
    ["Add them.\n</think>\n\n5", "Add them.\n", "5"],
    ["Add them.</think>5", "Add them.", "5"],
    ["Write `</think>` last.", "", "Write `</think>` last."],
    ["```\n</think>\n```", "", "```\n</think>\n```"],
    ['{"tag":"a</think>b"}', "", '{"tag":"a</think>b"}'],
  ])("extracts only leading reasoning from %j, for any chunk size", async (text, thinking, content) => {
    expect(await decodeReply("chat", createChatCompletion({ content: text }))).toMatchObject({ thinking, content });
    for (const size of [1, 2, 3, 5]) {
      const chunks = text
        .match(new RegExp(`.{1,${size}}`, "gs"))
        .map((fragmentText) => createChatChunk({ content: fragmentText }));
      expect(await decodeReply("chat", [...chunks, DONE])).toMatchObject({ thinking, content });
    }
  });
});

test("Responses items are matched by output_index when ids change and the final output is empty", async () => {
  const createCallEvent = (output_index, call_id) => ({
    type: "response.output_item.added",
    output_index,
    item: { type: "function_call", id: "x", call_id, name: "f" },
  });
  const createDeltaEvent = (output_index, delta) => ({
    type: "response.function_call_arguments.delta",
    output_index,
    item_id: delta,
    delta,
  });
  const events = [
    createCallEvent(0, "a"),
    createCallEvent(1, "b"),
    createDeltaEvent(1, '{"n":'),
    createDeltaEvent(0, "{}"),
    createDeltaEvent(1, "2}"),
    { type: "response.completed", response: { output: [] } },
  ];
  expect((await decodeReply("responses", events)).toolCalls).toEqual([
    { id: "a", name: "f", arguments: {} },
    { id: "b", name: "f", arguments: { n: 2 } },
  ]);
});

test("Responses items without output_index are decoded once, in any event order and with or without ids", async () => {
  const options = fc.record({
    callCount: fc.integer({ min: 1, max: 3 }),
    idField: fc.constantFrom("id", "call_id", "none"),
    defersDoneEvents: fc.boolean(),
    hasFinalOutput: fc.boolean(),
  });
  const property = fc.asyncProperty(options, async ({ callCount, idField, defersDoneEvents, hasFinalOutput }) => {
    const calls = Array.from({ length: callCount }, (_, index) => ({ name: "f", arguments: { index } }));
    const items = [
      ["reasoning_text", "Hm.", { type: "reasoning", content: [{ text: "Hm." }] }],
      ["output_text", "Hi", { type: "message", content: [{ text: "Hi" }] }],
      ...calls
        .map((call) => JSON.stringify(call.arguments))
        .map((json) => ["function_call_arguments", json, { type: "function_call", name: "f", arguments: json }]),
    ].map(([deltaType, delta, item], index) => ({ deltaType, delta, item: { ...item, [idField]: `id${index}` } }));
    const createDoneEvent = ({ item }) => ({ type: "response.output_item.done", item });
    const events = items.flatMap(({ deltaType, delta, item }) => [
      { type: "response.output_item.added", item: { ...item, content: [], arguments: "" } },
      { type: `response.${deltaType}.delta`, delta, item_id: item.id ?? item.call_id },
      ...(defersDoneEvents ? [] : [createDoneEvent({ item })]),
    ]);
    if (defersDoneEvents) events.push(...items.map(createDoneEvent));
    events.push({
      type: "response.completed",
      response: { output: hasFinalOutput ? items.map(({ item }) => item) : [] },
    });
    expect(await decodeReply("responses", events)).toMatchObject({ thinking: "Hm.", content: "Hi", toolCalls: calls });
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

describe.each([
  [
    "chat",
    (json) => JSON.stringify(createChatCompletion({ tool_calls: [{ function: { name: "f", arguments: json } }] })),
  ],
  [
    "responses",
    (json) => JSON.stringify({ status: "completed", output: [{ type: "function_call", name: "f", arguments: json }] }),
  ],
  ["anthropic", (json) => `{"stop_reason":"tool_use","content":[{"type":"tool_use","name":"f","input":${json}}]}`],
  [
    "gemini",
    (json) =>
      `{"candidates":[{"finishReason":"STOP","content":{"parts":[{"functionCall":{"name":"f","args":${json}}}]}}]}`,
  ],
])("tool arguments on %s", (wire, formatBody) => {
  const decodeCall = async (json) => (await decodeReply(wire, formatBody(json))).toolCalls[0];

  test("an integer beyond 2^53 keeps its digits", async () => {
    expect((await decodeCall('{"id":9007199254740993,"count":7}')).arguments).toEqual({
      id: "9007199254740993",
      count: 7,
    });
  });

  test("an unescaped LaTeX command is not read as a control character", async () => {
    const json = String.raw`{"formula":"\frac{1}{2}"}`;
    expect(await decodeCall(json)).toMatchObject({ arguments: {}, invalidArguments: json });
  });
});

test.each([
  ["chat", [createChatChunk({ tool_calls: [{ index: 0, function: { name: "f", arguments: "INPUT" } }] }, "stop")]],
  [
    "gemini",
    [{ candidates: [{ content: { parts: [{ functionCall: { name: "f", args: "INPUT" } }] }, finishReason: "STOP" }] }],
  ],
  [
    "responses",
    [{ type: "response.completed", response: { output: [{ type: "function_call", name: "f", arguments: "INPUT" }] } }],
  ],
  [
    "anthropic",
    [
      { type: "content_block_start", index: 0, content_block: { type: "tool_use", name: "f", input: "INPUT" } },
      { type: "message_delta", delta: { stop_reason: "tool_use" } },
      { type: "message_stop" },
    ],
  ],
])("in a %s stream, an integer beyond 2^53 in object arguments keeps its digits", async (wire, events) => {
  const stream = formatSseFrames(events).replace('"INPUT"', '{"rows":[{"id":9007199254740993,"count":7}]}');
  expect((await decodeReply(wire, stream)).toolCalls[0].arguments).toEqual({
    rows: [{ id: "9007199254740993", count: 7 }],
  });
});

describe("framing", () => {
  const events = formatSseFrames([createChatChunk({ content: "é🌍" }), DONE]);

  test.each([
    ["CRLF", events.replaceAll("\n", "\r\n")],
    ["CR", events.replaceAll("\n", "\r")],
    ["no space after the colon", events.replaceAll("data: ", "data:")],
    ["a byte order mark", `\ufeff${events}`],
    ["no last blank line", events.trimEnd()],
    ["data over several lines", events.replaceAll('"choices":', '"choices":\ndata: ')],
    ["comments and keep-alives", `: hello\n\nevent: ping\ndata: alive\n\ndata:\n\nid: 1\nretry: 5\n${events}`],
    [
      "chunks with no choices or no delta",
      formatSseFrames([{ choices: [] }, { choices: [{}] }, { type: "new" }]) + events,
    ],
    ["one document", JSON.stringify(createChatCompletion({ content: "é🌍" }))],
    ["one document after white space", `\n\n \n${JSON.stringify(createChatCompletion({ content: "é🌍" }))}`],
    ["one document after comments", `: working\n\n${JSON.stringify(createChatCompletion({ content: "é🌍" }))}`],
  ])("%s, a byte at a time, streamed or not", async (_, text) => {
    const { llm } = await startHttpServer(async (serverResponse) => {
      for (const byte of Buffer.from(text))
        await new Promise((resolve) => serverResponse.write(Buffer.of(byte), resolve));
      serverResponse.end();
    });
    expect((await collectItems(llm().stream(GREETING))).join("")).toBe("é🌍");
    expect((await llm().generate(GREETING)).content).toBe("é🌍");
  });

  test("a corrupt event is an error, and is not skipped", async () => {
    await expect(decodeReply("chat", `data: {"choices":[{"del\n\n${events}`)).rejects.toMatchObject({
      kind: "protocol",
    });
  });

  test("ignores events and blocks of unknown types", async () => {
    const reply = [
      { type: "novelty" },
      { type: "content_block_start", index: 0, content_block: { type: "server_tool_use", name: "search" } },
      { type: "content_block_delta", index: 0, delta: { type: "input_json_delta", partial_json: "{}" } },
      { type: "content_block_start", index: 1, content_block: { type: "text", text: "Hi" } },
      { type: "content_block_delta", index: 1, delta: { type: "citations_delta" } },
      { type: "message_delta", delta: { stop_reason: "end_turn" } },
      { type: "message_stop" },
    ];
    expect(await decodeReply("anthropic", reply)).toMatchObject({ content: "Hi", toolCalls: [] });
  });

  test.each([
    ["chat", "", "connection"],
    ["chat", "\n\n\n", "connection"],
    ["chat", { choices: [] }, "server"],
    ["chat", { id: "x", choices: null }, "server"],
    ["gemini", { usageMetadata: { promptTokenCount: 3 } }, "server"],
    ["chat", { content: [], stop_reason: "end_turn" }, "protocol"],
    ["anthropic", createChatCompletion({ content: "Hi" }), "protocol"],
    ["responses", { hello: "world" }, "protocol"],
    ["gemini", "[]", "protocol"],
    ["chat", "endpoint is down", "protocol"],
    ["chat", "{not json}", "protocol"],
  ])("on %s, HTTP 200 with %j is an error of kind %s", async (wire, body, kind) => {
    const { llm } = await startHttpServer((serverResponse) => sendJson(serverResponse, body));
    await expect(llm(wire).generate(GREETING)).rejects.toMatchObject({ kind });
    await expect(collectStreamEvents(llm(wire))).rejects.toMatchObject({ kind });
  });
});
