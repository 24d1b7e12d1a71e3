import { Message } from "anyharness";
import { describe, expect, test } from "vitest";
import { getRejection } from "../support/async.ts";
import {
  collectStreamEvents,
  createChatCompletion,
  GREETING,
  sendJson,
  sendOkReply,
  startHttpServer,
} from "./server.ts";

/** Responds with HTTP 400 whenever `findError` returns a message or an error object. */
function startValidatingServer(findError) {
  return startHttpServer((serverResponse, request) => {
    const error = findError(request);
    if (error) sendJson(serverResponse, { error: typeof error === "string" ? { message: error } : error }, 400);
    else sendOkReply(serverResponse, request);
  });
}

describe("the default output limit", () => {
  const getLimits = (requests) => requests.map(({ body }) => body.max_tokens);

  test.each([
    ["max_tokens: 64000 > 8192, which is the maximum for claude-3-5-haiku-20241022", [64_000, 8192, 8192]],
    ["max_tokens must be in the range [1, 8,192]", [64_000, 8192, 8192]],
    ["max_tokens must be at most 1024", [64_000, 1024, 1024]],
    ["The output length is too large (limit 4096)", [64_000, 4096, 4096]],
    ["Der Wert 64000 liegt nicht zwischen 1 und 8192", [64_000, 8192, 8192]],
    ["max_tokens is too large", [64_000, 32_000, 16_000, 8000, 8000]],
  ])("is lowered after %j, also for the next call", async (message, expected) => {
    const { llm, requests } = await startValidatingServer(({ body }) => body.max_tokens > 8192 && message);
    const provider = llm("anthropic");
    await provider.generate(GREETING);
    await provider.generate(GREETING);
    expect(getLimits(requests)).toEqual(expected);
  });

  test("lowers the thinking budget with it", async () => {
    const { llm, requests } = await startValidatingServer(({ body }) => body.max_tokens > 8192 && "max_tokens > 8192");
    await llm("anthropic/claude-haiku-4-5", { reasoningEffort: "high" }).generate(GREETING);
    expect(requests[1].body.thinking.budget_tokens).toBe(4096);
  });

  test("is lowered for one call to the remaining context tokens, unless those are below 8,192", async () => {
    const { llm, requests } = await startValidatingServer(({ body }) => {
      const promptTokens = Number(body.messages[0].content);
      const message = `input length and max_tokens exceed context limit: ${promptTokens} + ${body.max_tokens} > 200000`;
      return promptTokens + body.max_tokens > 200_000 && message;
    });
    const provider = llm("anthropic");
    await provider.generate([Message.human("150000")]);
    await expect(provider.generate([Message.human("199000")])).rejects.toMatchObject({ kind: "context_length" });
    expect(getLimits(requests)).toEqual([64_000, 50_000, 64_000]);
  });

  test.each([{ maxOutputTokens: 64_000 }, { extraBody: { max_tokens: 64_000 } }])(
    "is not lowered if the caller set %j",
    async (options) => {
      const { llm, requests } = await startValidatingServer(() => "max_tokens: 64000 > 8192");
      await expect(llm("anthropic", options).generate(GREETING)).rejects.toMatchObject({ kind: "invalid_request" });
      expect(requests).toHaveLength(1);
    },
  );
});

describe("an optional parameter", () => {
  const messages = [Message.system("Be brief."), ...GREETING];

  test.each([
    ["responses", '"summary"', { message: "Verify your organization.", param: "reasoning.summary" }],
    ["responses", '"include"', "Encrypted content is not supported with this model."],
    ["chat", "stream_options", "Unknown field: stream_options"],
    ["openrouter/anthropic/claude-sonnet-5.6", "cache_control", "Unknown field: cache_control"],
    ["anthropic", "cache_control", "cache_control: Extra inputs are not permitted"],
    ["anthropic", '"display"', "thinking.adaptive.display: Extra inputs are not permitted"],
    ["anthropic/claude-sonnet-5-6", "thinking-binding", "invalid beta flag"],
  ])("on %s, %s is omitted once rejected, and the effort is kept", async (spec, parameter, error) => {
    const { llm, requests } = await startValidatingServer(
      ({ raw, headers }) => (raw + headers["anthropic-beta"]).includes(parameter) && error,
    );
    const provider = llm(spec, { reasoningEffort: "high", cachePrompt: true });
    await collectStreamEvents(provider, messages);
    const firstCallRequestCount = requests.length;
    await collectStreamEvents(provider, messages);
    expect(firstCallRequestCount).toBeGreaterThan(1);
    expect(requests).toHaveLength(firstCallRequestCount + 1);
    expect(requests.at(-1).raw).toContain('"high"');
  });

  test.each([
    ["extraBody sets it", { extraBody: { reasoning: { summary: "auto" } } }, "reasoning.summary is not supported"],
    ["it is store: false", {}, "store is not supported"],
  ])("is kept if %s", async (_, options, message) => {
    const { llm, requests } = await startValidatingServer(() => message);
    await expect(llm("responses", { reasoningEffort: "low", ...options }).generate(GREETING)).rejects.toThrow(message);
    expect(requests).toHaveLength(1);
  });

  test("is sent again if omitting it did not help", async () => {
    const { llm, requests } = await startValidatingServer(({ raw }) => raw.includes("bad") && `Invalid body: ${raw}`);
    const provider = llm();
    await getRejection(collectStreamEvents(provider, [Message.human("bad")]));
    await collectStreamEvents(provider);
    expect(requests.map(({ body }) => "stream_options" in body)).toEqual([true, false, true]);
  });
});

describe("tool schemas", () => {
  const createTools = (properties) => [{ name: "f", description: "", inputSchema: { type: "object", properties } }];
  const tools = createTools({ count: { type: "integer", multipleOf: 5 } });
  const hasKeyword = ({ raw }) => raw.includes('"multipleOf":5');

  test("a rejected schema is resent in the conservative subset, also in the next call", async () => {
    const { llm, requests } = await startValidatingServer((request) => hasKeyword(request) && "Invalid arguments.");
    const provider = llm();
    await provider.generate(GREETING, { tools });
    await provider.generate(GREETING, { tools });
    expect(requests.map(hasKeyword)).toEqual([true, false, false]);
  });

  test("the subset is tried once, and not after the server has accepted the tools", async () => {
    const { llm, requests } = await startValidatingServer(({ raw }) => raw.includes("bad") && "Invalid request.");
    const provider = llm();
    await getRejection(provider.generate([Message.human("bad")], { tools }));
    await provider.generate(GREETING, { tools });
    await getRejection(provider.generate([Message.human("bad")], { tools }));
    expect(requests.map(hasKeyword)).toEqual([true, false, true, true]);
  });

  test("the caller receives the original name of an aliased property", async () => {
    const { llm, requests } = await startHttpServer((serverResponse, { body }) => {
      const [alias] = Object.keys(body.tools[0].input_schema.properties);
      sendJson(serverResponse, {
        stop_reason: "tool_use",
        content: [{ type: "tool_use", name: "f", input: { [alias]: 1 } }],
      });
    });
    const { toolCalls } = await llm("anthropic").generate(GREETING, { tools: createTools({ "size[gt]": {} }) });
    expect(requests[0].body.tools[0].input_schema.properties).not.toHaveProperty(["size[gt]"]);
    expect(toolCalls[0].arguments).toEqual({ "size[gt]": 1 });
  });
});

describe("prompt truncation", () => {
  const longText = "The parcel left the depot on time. ".repeat(3000);
  const largeImage = { type: "image", mediaType: "image/png", data: "ab12".repeat(50_000) };

  async function generateResponse(spec, content, usage, options = {}) {
    const completion = createChatCompletion({ content: "ok" }, "stop", { usage });
    const { llm } = await startHttpServer((serverResponse) => sendJson(serverResponse, completion));
    return llm(spec, options).generate([Message.human(content)]);
  }

  test.each([
    ["ollama/m", 2051],
    ["lmstudio/m", 3500],
    ["vllm/m", 3000],
    ["llamacpp/m", 6000],
    ["ollama/m", 16_387],
    ["ollama/m", 19_000],
    ["chat", 4096],
    ["chat", 8191],
  ])("on %s, %i tokens for 21,000 words is a context_length error", async (spec, promptTokens) => {
    await expect(generateResponse(spec, longText, { prompt_tokens: promptTokens })).rejects.toMatchObject({
      kind: "context_length",
      message: expect.stringContaining(`${promptTokens} prompt tokens`),
      usage: { promptTokens },
    });
  });

  test.each([
    ["a correct count", "ollama/m", longText, { prompt_tokens: 24_000 }],
    ["a count of zero", "ollama/m", longText, { prompt_tokens: 0 }],
    ["a placeholder count", "ollama/m", longText, { prompt_tokens: 100 }],
    ["a count without cached tokens", "chat", longText, { prompt_tokens: 3000 }],
    ["a count beside a cache hit", "chat", longText, { prompt_tokens: 2048, cached_tokens: 2000 }],
    ["a large image", "ollama/m", ["Describe.", largeImage], { prompt_tokens: 2048 }],
    ["mostly whitespace", "ollama/m", `a${" ".repeat(100_000)}b`, { prompt_tokens: 2048 }],
  ])("%s is not an error", async (_, spec, content, usage) => {
    expect((await generateResponse(spec, content, usage)).content).toBe("ok");
  });

  test("Ollama is recognized behind the vendor openai", async () => {
    const envelope = { system_fingerprint: "fp_ollama", usage: { prompt_tokens: 3000 } };
    const { llm } = await startHttpServer((serverResponse) =>
      sendJson(serverResponse, createChatCompletion({ content: "ok" }, "stop", envelope)),
    );
    await expect(llm("chat").generate([Message.human(longText)])).rejects.toMatchObject({ kind: "context_length" });
  });

  describe("in a conversation", () => {
    const paragraph = "The parcel left the depot on time. ".repeat(25);
    const tools = [{ name: "track", description: "", inputSchema: { type: "object" } }];
    const createToolTurn = (id) => [
      { role: "assistant", content: "", toolCalls: [{ id, name: "track", arguments: {} }] },
      Message.tool(paragraph, { callId: id, name: "track" }),
    ];

    /** Extends a conversation by `createTurn` after each response, and returns each call's content or error kind. */
    async function collectOutcomes(tokenCounts, createTurn, reply = { content: "ok" }) {
      const { llm } = await startHttpServer((serverResponse, _, requestIndex) =>
        sendJson(
          serverResponse,
          createChatCompletion(reply, "stop", { usage: { prompt_tokens: tokenCounts[requestIndex] } }),
        ),
      );
      const messages = [Message.human("Where is it?")];
      const outcomes = [];
      for (const index of tokenCounts.keys()) {
        const response = await llm("ollama/m")
          .generate(messages, { tools })
          .catch((error) => error);
        outcomes.push(response.kind ?? response.content);
        messages.push(...createTurn(`call_${index}`, response));
      }
      return outcomes;
    }

    test("a count that grows by less than the added text is a context_length error", async () => {
      expect(await collectOutcomes([3500, 3720, 3940, 3990], createToolTurn)).toEqual([
        "ok",
        "ok",
        "ok",
        "context_length",
      ]);
    });

    test("a template may render the tools only after a user message", async () => {
      expect(await collectOutcomes([3500, 1200, 1420], createToolTurn)).toEqual(["ok", "ok", "ok"]);
    });

    test("a template may drop earlier reasoning", async () => {
      const createTurn = (_, response) => [Message.ai(response), Message.human("And now?")];
      const reply = { content: "ok", reasoning: paragraph };
      expect(await collectOutcomes([3500, 3720, 3530], createTurn, reply)).toEqual(["ok", "ok", "ok"]);
    });
  });

  test("requested truncation is not an error", async () => {
    const extraBody = { truncate_prompt_tokens: 4096 };
    expect((await generateResponse("vllm/m", longText, { prompt_tokens: 4096 }, { extraBody })).content).toBe("ok");
  });
});
