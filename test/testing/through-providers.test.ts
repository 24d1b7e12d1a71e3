import { createLLM, Message, ProviderError } from "anyharness";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { startTestServer } from "./serve.ts";

const targets = [
  { model: "openai/gpt-6-luna", api: "chat" },
  { model: "openai/gpt-6-luna", api: "responses" },
  { model: "anthropic/claude-sonnet-5-6" },
  { model: "gemini/gemini-3.8-flash" },
  { model: "gemini/gemini-2.5-flash" },
  { model: "mistral/mistral-large-latest" },
  { model: "deepseek/deepseek-flash" },
  { model: "openrouter/some/model" },
  { model: "xai/grok-4.7" },
].map((target) => ({ ...target, name: [target.model, target.api].join(" ").trim() }));

function createTargetLLM({ env }, { model, api }, options = {}) {
  const vendor = model.split("/")[0].toUpperCase();
  const endpoint = { baseUrl: env[`${vendor}_BASE_URL`], apiKey: env[`${vendor}_API_KEY`] };
  return createLLM(model, { ...endpoint, api, maxRetries: 0, ...options });
}

const helloMessages = [Message.human("Hello")];

async function requestCompletion(llm, stream, messages = helloMessages, options = {}) {
  if (!stream) return llm.generate(messages, options);
  for await (const event of llm.streamEvents(messages, options)) if (event.type === "completed") return event.response;
}

const ERROR_KINDS = [
  "rate_limit",
  "overloaded",
  "server",
  "connection",
  "timeout",
  "auth",
  "permission",
  "unknown_model",
  "quota",
  "context_length",
  "invalid_request",
  "protocol",
  "malformed",
];

describe.each(targets)("$name", (target) => {
  test.each([
    ["unstreamed", false, undefined],
    ["streamed", true, undefined],
    ["in mid-reply", true, "Half a"],
  ])("each fault is classified as its kind, %s", async (_, stream, text) => {
    const server = await startTestServer(({ messages }) => ({ fault: messages[0].content, text }));
    const llm = createTargetLLM(server, target);
    const errors = await Promise.all(
      ERROR_KINDS.map((kind) => requestCompletion(llm, stream, [Message.human(kind)]).catch((error) => error)),
    );
    expect(errors.map((error) => (error instanceof ProviderError ? error.kind : error))).toEqual(ERROR_KINDS);
    if (text) expect(errors.filter((error) => !error.outputBegan)).toEqual([]);
  });

  test("retryAfterMs reaches the caller, and a stall times out", async () => {
    const server = await startTestServer([{ fault: "rate_limit", retryAfterMs: 1500 }, { fault: "stall" }]);
    await expect(requestCompletion(createTargetLLM(server, target), false)).rejects.toMatchObject({
      retryAfterMs: 1500,
    });
    await expect(requestCompletion(createTargetLLM(server, target, { idleTimeoutMs: 10 }), true)).rejects.toMatchObject(
      { kind: "timeout" },
    );
  });

  test.each([false, true])("usage and finish reasons are parsed, stream: %s", async (stream) => {
    const cacheWriteTokens = target.model.startsWith("gemini") ? 0 : 10;
    const usage = { promptTokens: 100, cachedTokens: 30, cacheWriteTokens, completionTokens: 20, reasoningTokens: 5 };
    const truncatedReply = { text: "Half", toolCalls: [{ name: "look" }] };
    const server = await startTestServer([
      { thinking: "Hm.", text: "Hi 🌍", usage },
      { text: "Free.", usage: null },
      { ...truncatedReply, finishReason: "length" },
      { ...truncatedReply, finishReason: "content_filter" },
    ]);
    const llm = createTargetLLM(server, target);
    expect(await requestCompletion(llm, stream)).toMatchObject({
      thinking: "Hm.",
      content: "Hi 🌍",
      finishReason: "stop",
      usage,
    });
    expect((await requestCompletion(llm, stream)).usage).toBeUndefined();
    expect(await requestCompletion(llm, stream)).toMatchObject({ finishReason: "length", toolCalls: [] });
    expect(await requestCompletion(llm, stream)).toMatchObject({ finishReason: "content_filter", toolCalls: [] });
  });

  test("the server's bare URL serves a round trip with thinking", async () => {
    const server = await startTestServer([{ thinking: "Hm.", toolCalls: [{ name: "look" }] }, "Done."]);
    const llm = createTargetLLM(server, target, { baseUrl: server.url });
    const reply = await requestCompletion(llm, true);
    const result = Message.tool("seen", { callId: reply.toolCalls[0].id, name: "look" });
    expect(await requestCompletion(llm, true, [...helloMessages, Message.ai(reply), result])).toMatchObject({
      content: "Done.",
      usage: {},
    });
  });
});

describe("every vendor accepts a transcript from any other", () => {
  const tools = ["look", "count"].map((name) => ({ name, description: "A tool.", inputSchema: { type: "object" } }));
  const textArbitrary = fc.string({ unit: "grapheme", maxLength: 12 }).map((middle) => `a${middle}z`);
  const createOptional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
  const image = fc.uint8Array({ minLength: 3, maxLength: 9 }).map((bytes) => ({
    type: "image",
    mediaType: "image/png",
    data: Buffer.from(bytes).toString("base64"),
  }));
  const call = fc.record({
    name: fc.constantFrom("look", "count"),
    arguments: fc.oneof(
      {
        weight: 5,
        arbitrary: fc.record({ q: textArbitrary, n: fc.integer() }, { requiredKeys: [], noNullPrototype: true }),
      },
      { weight: 1, arbitrary: fc.constantFrom('{"q": "cu', "[1]", "") },
    ),
    id: createOptional(fc.constantFrom("call_0", "functions.look:0", "x".repeat(70))),
  });
  const result = fc.record({
    text: fc.oneof(textArbitrary, fc.constant("")),
    image: createOptional(image),
    isError: fc.boolean(),
  });
  const turn = fc.record({
    reply: fc.record({
      thinking: createOptional(textArbitrary),
      text: createOptional(fc.oneof(textArbitrary, fc.constant("\n\n"))),
      toolCalls: fc.array(call, { maxLength: 3 }),
    }),
    results: fc.array(result, { minLength: 3, maxLength: 3 }),
    interjection: createOptional(textArbitrary),
    stream: fc.boolean(),
    author: fc.constantFrom(...targets),
  });
  const conversation = fc.record({
    image: createOptional(image),
    turns: fc.array(turn, { minLength: 1, maxLength: 4 }),
  });

  const getBlocks = ({ content }) => (typeof content === "string" ? [{ type: "text", text: content }] : content);
  const extractText = (message) =>
    getBlocks(message)
      .flatMap((block) => (block.type === "text" ? block.text : []))
      .join("\n")
      .trim();

  /**
   * The data that every protocol must preserve. Ids may be remapped, so a result is matched to its call by index.
   * Images may move out of a result into a user message, so their positions are not compared.
   */
  function extractInvariants(messages) {
    const calls = messages.flatMap((message) => message.toolCalls ?? []);
    expect(new Set(calls.map(({ id }) => id)).size).toBe(calls.length);
    return {
      calls: calls.map((toolCall) => [toolCall.name, toolCall.arguments]),
      results: messages
        .filter((message) => message.role === "tool")
        .map((message) => [calls.findIndex(({ id }) => id === message.callId), message.name]),
      images: messages
        .flatMap(getBlocks)
        .flatMap((block) => (block.type === "image" ? `${block.mediaType} ${block.data}` : []))
        .sort(),
    };
  }

  /** A protocol may add text, such as an error prefix, but must preserve the order and role of the sent text. */
  function expectTextPreserved(receivedMessages, sentMessages) {
    const remainingTexts = receivedMessages.map((message) => ({ role: message.role, text: extractText(message) }));
    for (const message of sentMessages.filter(extractText)) {
      const index = remainingTexts.findIndex(
        ({ role, text }) => role === message.role && text.includes(extractText(message)),
      );
      expect(index, `${message.role}: ${extractText(message)}`).toBeGreaterThanOrEqual(0);
      remainingTexts.splice(0, index);
      remainingTexts[0].text = remainingTexts[0].text.replace(extractText(message), "");
    }
  }

  function expectThinkingOnlyAtSource(receivedMessages, sentMessages, source, target) {
    const getThinkingBlocks = (messages) => messages.flatMap(getBlocks).filter((block) => block.type === "thinking");
    const filterMessagesWithCalls = (messages) => messages.filter((message) => message.toolCalls);
    if (target !== source) expect(getThinkingBlocks(receivedMessages), target.name).toEqual([]);
    // Gemini requires only its signatures, which the server has checked.
    else if (!target.model.startsWith("gemini")) {
      expect(getThinkingBlocks(filterMessagesWithCalls(receivedMessages)), target.name).toEqual(
        getThinkingBlocks(filterMessagesWithCalls(sentMessages)),
      );
    }
  }

  const mixedSource = { name: "a different vendor each turn" };

  test.each([...targets, mixedSource])(
    "from $name",
    async (source) => {
      let scriptedReply: unknown;
      const server = await startTestServer(() => scriptedReply);
      const llms = new Map(targets.map((target) => [target, createTargetLLM(server, target)]));

      async function generateTranscript({ image, turns }) {
        const messages = [Message.system("Be brief."), Message.human(image ? ["Look.", image] : "Look.")];
        for (const { reply, results, interjection: userText, stream, author: turnTarget } of turns) {
          const target = source === mixedSource ? turnTarget : source;
          scriptedReply = reply;
          // Gemini itself reports broken arguments, and such a turn never enters a transcript.
          const response = await requestCompletion(llms.get(target), stream, messages, { tools }).catch((error) => {
            if (error.kind !== "malformed" || !target.model.startsWith("gemini")) throw error;
          });
          if (!response) continue;
          expect(response.toolCalls).toHaveLength(reply.toolCalls.length);
          messages.push(Message.ai(response));
          for (const [index, { id, name }] of response.toolCalls.entries()) {
            const { text, image, isError } = results[index];
            messages.push(Message.tool(image ? [text, image] : text, { callId: id, name, isError }));
          }
          if (userText || response.toolCalls.length === 0) messages.push(Message.human(userText ?? "Go on."));
        }
        return JSON.parse(JSON.stringify(messages));
      }

      const property = fc.asyncProperty(conversation, async (generatedConversation) => {
        const messages = await generateTranscript(generatedConversation);
        scriptedReply = "Done.";
        for (const [target, llm] of llms) {
          await expect(llm.generate(messages, { tools }), target.name).resolves.toMatchObject({ content: "Done." });
          const receivedMessages = server.requests.at(-1).messages;
          expect(extractInvariants(receivedMessages), target.name).toEqual(extractInvariants(messages));
          expectTextPreserved(receivedMessages, messages);
          if (source !== mixedSource) expectThinkingOnlyAtSource(receivedMessages, messages, source, target);
          if (target.model.startsWith("deepseek")) {
            const assistantMessages = server.requests
              .at(-1)
              .body.messages.filter((message) => message.role === "assistant");
            for (const message of assistantMessages) expect(message.reasoning_content).toBeTypeOf("string");
          }
        }
      });
      await fc.assert(property, { seed: 20270102, numRuns: 20 });
    },
    60_000,
  );
});
