import { ConfigurationError, Message, ProviderError } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { describe, expect, test } from "vitest";

const helloMessages = [Message.human("Hello")];

describe("ScriptedLLM", () => {
  test("returns scripted replies in order, then throws a non-retryable error", async () => {
    const llm = new ScriptedLLM(["one", { thinking: "hm", text: "two" }]);
    expect(await llm.generate(helloMessages)).toMatchObject({ content: "one", finishReason: "stop", toolCalls: [] });
    expect((await llm.generate(helloMessages)).blocks).toEqual([
      { type: "thinking", text: "hm" },
      { type: "text", text: "two" },
    ]);
    const error = await llm.generate(helloMessages).catch((error) => error);
    expect(error.message).toMatch(/ran out: request 3/);
    expect(error).not.toBeInstanceOf(ProviderError);
  });

  test("records snapshots, with text-only content as a string", async () => {
    const llm = new ScriptedLLM((request) => `${request.messages.length}`);
    const messages: Message[] = [{ role: "user", content: [{ type: "text", text: "Hi" }] }];
    const tool = { name: "look", description: "Looks.", inputSchema: { type: "object" }, run() {} };
    expect((await llm.generate(messages, { tools: [tool], toolChoice: "none" })).content).toBe("1");
    messages.push(Message.ai("later"));
    tool.inputSchema.type = "changed";
    expect(llm.requests).toEqual([
      {
        messages: [{ role: "user", content: "Hi" }],
        tools: [{ name: "look", description: "Looks.", inputSchema: { type: "object" } }],
        toolChoice: "none",
      },
    ]);
  });

  test("keeps invalid JSON arguments raw and makes duplicate ids unique", async () => {
    const toolCalls = [
      { name: "a", id: "x", arguments: '{"cut": ' },
      { name: "b", id: "x", arguments: { n: 1 } },
    ];
    const llm = new ScriptedLLM(() => ({ toolCalls }));
    const firstResponse = await llm.generate(helloMessages);
    expect(firstResponse.finishReason).toBe("tool_calls");
    expect(firstResponse.toolCalls[0]).toEqual({ id: "x", name: "a", arguments: {}, invalidArguments: '{"cut": ' });
    expect(firstResponse.toolCalls[1]?.arguments).toEqual({ n: 1 });
    const secondResponse = await llm.generate([...helloMessages, Message.ai(firstResponse)]);
    expect(new Set([...firstResponse.toolCalls, ...secondResponse.toolCalls].map((call) => call.id)).size).toBe(4);
  });

  test.each(["length", "content_filter"] as const)("a %s reply has no calls", async (finishReason) => {
    const llm = new ScriptedLLM([{ toolCalls: [{ name: "a" }], finishReason }]);
    expect(await llm.generate(helloMessages)).toMatchObject({ finishReason, toolCalls: [] });
  });

  test("usage is estimated, given or absent", async () => {
    const llm = new ScriptedLLM(["12345678", { usage: { promptTokens: 7, completionTokens: 2 } }, { usage: null }]);
    expect((await llm.generate(helloMessages)).usage).toMatchObject({
      promptTokens: 6,
      completionTokens: 2,
      totalTokens: 8,
    });
    expect((await llm.generate(helloMessages)).usage).toMatchObject({ totalTokens: 9, cachedTokens: 0 });
    expect((await llm.generate(helloMessages)).usage).toBeUndefined();
  });

  test("a fault with text is thrown after the text has streamed", async () => {
    const llm = new ScriptedLLM([{ fault: "overloaded", retryAfterMs: 5, text: "a😀c" }]);
    const deltas: string[] = [];
    const streamPromise = (async () => {
      for await (const delta of llm.stream(helloMessages)) deltas.push(delta);
    })();
    await expect(streamPromise).rejects.toMatchObject({ kind: "overloaded", retryAfterMs: 5, outputBegan: true });
    expect(deltas).toEqual(["a", "😀", "c"]);
  });

  test("a stall rejects with the abort reason", async () => {
    const controller = new AbortController();
    const llm = new ScriptedLLM(() => {
      setImmediate(() => controller.abort("enough"));
      return { fault: "stall" };
    });
    await expect(llm.generate(helloMessages, { signal: controller.signal })).rejects.toBe("enough");
    await expect(llm.generate(helloMessages, { signal: controller.signal })).rejects.toBe("enough");
    expect(llm.requests).toHaveLength(1);
  });

  test.each([{ tool_calls: [] }, { fault: "ratelimit" }, { toolCalls: [{ name: "a", args: {} }] }, undefined])(
    "throws ConfigurationError for the reply %j",
    (reply) => expect(() => new ScriptedLLM([reply as never])).toThrow(ConfigurationError),
  );
});
