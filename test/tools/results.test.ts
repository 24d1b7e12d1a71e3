import { Agent, accept, configureLogging, runAgent, Text } from "anyharness";
import { callTool } from "anyharness/testing";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import {
  createCallReply,
  createServedLLM,
  createStubTool,
  getToolResults,
  MODELS,
  runCalls,
} from "../agent/support.ts";
import { PNG } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";

const imageBlock = { type: "image", mediaType: "image/png", data: PNG };
const createResultTool = (value) => createStubTool("get_result", () => value);

test.each([
  ["a string", "plain", "plain"],
  ["a number", 0, "0"],
  ["null", null, "null"],
  ["undefined", undefined, "done"],
  ["an empty array", [], "[]"],
  ["an array of strings", ["a", "b"], '["a","b"]'],
  ["an object", { a: [1] }, '{"a":[1]}'],
  ["a Map, a Set and a bigint", [new Map([["a", 1]]), new Set([2]), 3n], '[[["a",1]],[2],"3"]'],
  ["data that has a type", { type: "text", text: "a", id: 1 }, '{"type":"text","text":"a","id":1}'],
  ["data that has content", { content: ["a"] }, '{"content":["a"]}'],
  ["data with empty content", { content: [] }, '{"content":[]}'],
  ["a row with a relative image URL", [{ type: "image", url: "/a.png" }], '[{"type":"image","url":"/a.png"}]'],
  ["a row with text and data", { type: "text", text: "a", data: 1 }, '{"type":"text","text":"a","data":1}'],
  ["a row with is_error", { id: 7, is_error: true }, '{"id":7,"is_error":true}'],
  ["a Date and an empty object", [new Date(0), {}], '["1970-01-01T00:00:00.000Z",{}]'],
  ["an image URL block", { type: "image", url: "https://a.test/b" }, [{ type: "image", url: "https://a.test/b" }]],
  ["MCP structured content", { content: [], structuredContent: { a: 1 } }, '{"a":1}'],
  ["a block", imageBlock, [imageBlock]],
  ["blocks", ["Look:", imageBlock], [Text("Look:"), imageBlock]],
  ["MCP text", { content: [Text("a"), Text("b")] }, "a\nb"],
  ["an MCP image", { content: [{ type: "image", data: PNG, mimeType: "image/png" }] }, [imageBlock]],
])("converts %s to result content", async (_, value, content) => {
  expect(await callTool(createResultTool(value), {})).toMatchObject({ content, isError: false });
});

test.each(["isError", "is_error"])("%s marks an error result without a submitted value", async (flag) => {
  const result = await callTool(createResultTool({ content: [Text("No.")], [flag]: true, _submitted: 1 }), {});
  expect(result).toEqual({ content: "No.", isError: true, state: {} });
  expect(await callTool(createResultTool({ [flag]: true, reason: "No." }), {})).toMatchObject({
    isError: true,
    content: `{"${flag}":true,"reason":"No."}`,
  });
});

test.each([
  [accept("for the host", "Thanks."), "Thanks."],
  [{ content: [Text("Thanks.")], _submitted: "for the host" }, "Thanks."],
  [{ ok: true, _submitted: "for the host" }, '{"ok":true}'],
])("_submitted never reaches the model (%#)", async (value, content) => {
  expect(await callTool(createResultTool(value), {})).toMatchObject({ content, submitted: "for the host" });
  const { llm, messages } = await runCalls({ tools: [createResultTool(value)] }, ["get_result"]);
  expect(JSON.stringify([llm.requests, messages])).not.toContain("for the host");
});

test("an error flag beside any other fields rejects a submission", async () => {
  const submitTool = createStubTool("submit", ({ total }) => ({ isError: total !== 3, expectedTotal: 3 }));
  const { env } = await startTestServer([1, 3].map((total) => createCallReply(["submit", { total }])));
  configureLogging({ level: "silent" });
  const { submitted } = await runAgent({ prompt: "Go.", tools: [submitTool], submitTool, model: "groq/m", env });
  expect(submitted).toEqual({ total: 3 });
});

class Account {
  #balance = 1;
  getBalance = () => this.#balance;
}

test.each([
  [(async function* () {})(), /its result has the type AsyncGenerator/],
  [new Map().keys(), /type Map Iterator/],
  [new Account(), /type Account/],
  [new Error("No."), /type Error/],
  [() => {}, /type Function/],
  [{ rows: [{ total: Promise.resolve(1) }] }, /field "total" of its result has the type Promise/],
  [new Map([["pattern", /a/]]), /type RegExp/],
  [{ async *[Symbol.asyncIterator]() {} }, /type iterable/],
])("a result that JSON cannot represent is an error that names the type (%#)", async (value, message) => {
  const { content, isError } = await callTool(createResultTool(value), {});
  expect([isError, content]).toEqual([true, expect.stringMatching(message)]);
});

test("redacts error results and leaves successful results unchanged", async () => {
  const text = "connect postgres://app:hunter2@db/main";
  const tools = [
    createStubTool("throws", () => Promise.reject(new Error(text))),
    createStubTool("flags", () => ({ content: [Text(text), imageBlock], isError: true })),
    createResultTool(text),
  ];
  const redactedText = "connect postgres://app:[redacted]@db/main";
  const results = await Promise.all(tools.map((definition) => callTool(definition, {})));
  expect(results.map(({ content }) => content)).toEqual([redactedText, [Text(redactedText), imageBlock], text]);
});

describe.each(MODELS)("with %s", (model) => {
  test("each failure becomes an error result that the vendor accepts, and the run continues", async () => {
    const circularValue = {};
    circularValue.self = circularValue;
    const handler = vi.fn();
    const tools = [
      createStubTool("throws", () => Promise.reject(new Error("The disk is full"))),
      createStubTool("throws_text", () => Promise.reject("just text")),
      createStubTool("throws_blank", () => Promise.reject(new Error(""))),
      createStubTool("circular", () => circularValue),
      createStubTool("strict", handler, { input: { type: "object", required: ["id"] } }),
      createStubTool("blank", () => ""),
    ];
    const failures = [
      ["throws", /^The disk is full$/],
      ["throws_text", /^just text$/],
      ["throws_blank", /throws_blank failed/],
      ["circular", /circular/],
      ["strict", /Invalid arguments.*id/s],
      ["no such.tool", /no tool named "no such.tool". The tools are: throws, /],
      ["", /no tool named/],
      // The Gemini protocol cannot represent invalid JSON arguments.
      ...(model.startsWith("gemini") ? [] : ['{"id": ', "[1]"].map((text) => [["strict", text], /not a valid JSON/])),
    ];
    const { llm, server } = await createServedLLM(model, [
      createCallReply(...failures.map(([call]) => call), "blank"),
      "Done.",
    ]);
    const result = await new Agent(llm, { tools }).run("Go.");
    expect(getToolResults(result)).toMatchObject([
      ...failures.map(([, message]) => ({ isError: true, content: expect.stringMatching(message) })),
      { content: "" },
    ]);
    expect([result.output, server.errors, handler.mock.calls]).toEqual(["Done.", [], []]);
  });

  test("arguments nested 1,000 deep do not reach the handler", async () => {
    const handler = vi.fn();
    const nestedJson = `${'{"a":'.repeat(1000)}1${"}".repeat(1000)}`;
    const { llm } = await createServedLLM(model, [createCallReply(["get_result", nestedJson]), "Done."]);
    const result = await new Agent(llm, { tools: [createStubTool("get_result", handler)] }).run("Go.");
    expect(getToolResults(result)).toMatchObject([{ isError: true, content: expect.stringMatching(/did not run/) }]);
    expect([result.output, handler.mock.calls]).toEqual(["Done.", []]);
  });
});

test("arguments nested 100,000 deep from a custom provider do not reach the handler", async () => {
  const handler = vi.fn();
  const call = { id: "a", name: "get_result", arguments: JSON.parse(`${'{"a":'.repeat(1e5)}1${"}".repeat(1e5)}`) };
  const generate = async () => ({ content: "", blocks: [], toolCalls: [call], finishReason: "tool_calls" });
  const result = await new Agent({ generate }, { tools: [createStubTool("get_result", handler)], maxTurns: 1 }).run(
    "Go.",
  );
  expect(getToolResults(result)[0].content).toMatch(/nested over 512 deep/);
  expect(handler).not.toHaveBeenCalled();
});

test("a number that parses as Infinity gives an error result", async () => {
  const storeTool = createStubTool("store", (args, ctx) => void Object.assign(ctx.state, args));
  const { results, state } = await runCalls({ tools: [storeTool] }, [["store", '{"n": 1e999}']]);
  expect(results).toMatchObject([{ isError: true, content: expect.stringContaining("arguments.n is Infinity") }]);
  expect(state).toEqual({});
});

test("validates large arguments and bounds the length of the error", async () => {
  const input = { type: "object", properties: { rows: { type: "array", items: { type: "string" } } } };
  const tools = [createStubTool("count", ({ rows }) => rows.length, { input })];
  const { results } = await runCalls({ tools }, [
    ["count", { rows: Array(200_000).fill("twenty characters...") }],
    ["count", { rows: Array(200_000).fill(1) }],
    ["count", `{"rows": "${"x".repeat(5_000_000)}`],
  ]);
  expect(results[0].content).toBe("200000");
  expect(results[1].content).toMatch(/rows\.0: .*string/);
  expect(results[1].content.length).toBeLessThan(64_100);
  expect(results[2].content.length).toBeLessThan(1000);
});

describe("a long result", () => {
  test("is truncated in the middle above 64,000 characters, with the omitted count", async () => {
    const [prefix, suffix] = ["a".repeat(32_000), "z".repeat(32_000)];
    expect((await callTool(createResultTool(prefix + suffix), {})).content).toBe(prefix + suffix);
    const { content } = await callTool(createResultTool(prefix + "m".repeat(500) + suffix), {});
    expect(content).toBe(`${prefix}\n[… 500 characters left out …]\n${suffix}`);
  });

  test("is truncated to maxResultChars, also if it is an error", async () => {
    const tools = [createResultTool("0123456789"), createStubTool("throws", () => Promise.reject("0123456789"))];
    const { results } = await runCalls({ tools, maxResultChars: 4 }, ["get_result", "throws"]);
    expect(results.map(({ content }) => content)).toEqual(Array(2).fill("01\n[… 6 characters left out …]\n89"));
  });

  test("keeps its images and surrogate pairs, and has one truncation marker", async () => {
    const text = fc.string({ unit: fc.constantFrom("a", "😀"), maxLength: 12 });
    const blocksArbitrary = fc.array(fc.oneof(text.map(Text), fc.constant(imageBlock)), { maxLength: 6 });
    const property = fc.asyncProperty(
      blocksArbitrary,
      fc.integer({ min: 1, max: 30 }),
      async (otherBlocks, maxResultChars) => {
        const content = [imageBlock, ...otherBlocks];
        const { results } = await runCalls({ tools: [createResultTool(content)], maxResultChars }, ["get_result"]);
        const joinText = (parts) => parts.map((block) => block.text ?? "").join("");
        const [fullText, segments] = [joinText(content), joinText(results[0].content).split(/\n\[….*…\]\n/)];
        expect(results[0].content.filter(({ data }) => data)).toEqual(content.filter(({ data }) => data));
        expect(segments).toHaveLength(fullText.length > maxResultChars ? 2 : 1);
        expect(fullText.startsWith(segments[0]) && fullText.endsWith(segments.at(-1))).toBe(true);
        expect(segments.every((segment) => segment.isWellFormed())).toBe(true);
        expect(segments.join("").length).toBeLessThanOrEqual(maxResultChars + 1);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });
});
