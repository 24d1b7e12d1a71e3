import { Agent, Text } from "anyharness";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseToolArguments } from "../../src/core/tool-arguments.ts";
import { createToolRegistry } from "../../src/tools/registry.ts";
import { repairResponse } from "../../src/tools/repair-response.ts";
import { createCallReply, createServedLLM, getToolResults, MODELS } from "../agent/support.ts";
import { createEchoTool } from "./support.ts";

const registry = createToolRegistry([createEchoTool({ type: "object" })]);
const createResponse = (fields) => ({ content: "", blocks: [], toolCalls: [], finishReason: "stop", ...fields });
const createCallResponse = (name, text) =>
  createResponse({ toolCalls: [{ id: "a", name, ...parseToolArguments(text) }], finishReason: "tool_calls" });

describe("parseToolArguments", () => {
  test("keeps the digits of an integer beyond 2^53, and leaves other numbers unchanged", () => {
    const text = '{"a":[-9007199254740993],"b":9007199254740991,"c":0.12345678901234567,"d":"x 12345678901234567891"}';
    expect(parseToolArguments(text).arguments).toEqual({ ...JSON.parse(text), a: ["-9007199254740993"] });
  });

  test.each(
    String.raw`\frac{a}{b}|\beta|\theta|2 \times 3|$a \neq b$|$x \to 0$|\text{kg}|\rho|\nabla f|\boxed{1}`.split("|"),
  )("rejects %s with one backslash and accepts it with two", (formula) => {
    expect(parseToolArguments(`{"a":"${formula}"}`).invalidArguments).toContain(formula);
    expect(parseToolArguments(JSON.stringify({ a: formula }))).toEqual({ arguments: { a: formula } });
  });

  test.each([
    "x = 1\nu = 2",
    "echo $a\ni=$((i+1))",
    "\tt.Fatal(err)",
    "if (a) {\n\top = 1;\n\tfrac = 2;\n}",
    "name\ttime\r\nA\t1",
    "if the file\nexists, run in\nparallel",
    "lo = 0\nmid = 1",
    "\text := filepath.Ext(path)",
    "\top += 1",
    "\ni = 0",
    "if (a) {\ni++;",
    "a = 1\nu_x = 2",
    "Thanks \ni will call",
    "Ciao, \ne poi",
  ])("accepts the line breaks and tabs in %j", (text) => {
    expect(parseToolArguments(JSON.stringify({ text }))).toEqual({ arguments: { text } });
  });
});

test.each([
  ["echo", '{"a": "one\n\ttwo \\"x\\""\n}', { a: 'one\n\ttwo "x"' }],
  ["echo", "null", {}],
  ["echo", '"{\\"a\\":1}"', { a: 1 }],
  ["echo<|channel|>commentary", '{"a":1}', { a: 1 }],
  ["<|tool_call_begin|>functions.echo", "{}", {}],
  ["functions.echo:0", "{}", {}],
])("repairs the call %j %j and keeps its id", (name, text, expected) => {
  const { response, repairs } = repairResponse(createCallResponse(name, text), registry);
  expect(response.toolCalls).toStrictEqual([{ id: "a", name: "echo", arguments: expected }]);
  expect(repairs).toHaveLength(1);
});

test.each([
  '{"name":"echo","arguments":{"a":"1"}}',
  '```json\n{"name":"echo","parameters":{"a":"1"}}\n```',
  '<tool_call>\n{"name":"echo","arguments":{"a":"1"}}\n</tool_call>',
  '[TOOL_CALLS][{"name":"echo","arguments":{"a":"1"}}]',
  '{"type":"function","function":{"name":"echo","arguments":"{\\"a\\":\\"1\\"}"}}',
  "<tool_call>\n<function=echo>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>",
  '```json\r\n{"name":"echo","arguments":{"a":"1"}}\r\n```',
  '[TOOL_CALLS]echo[ARGS]{"a":"1"}',
  '<function_calls>\n<invoke name="echo">\n<parameter name="a">1</parameter>\n</invoke>\n</function_calls>',
  "<tool_call>echo\n<arg_key>a</arg_key>\n<arg_value>1</arg_value>\n</tool_call>",
])("converts the text %j to a call with a portable id", (content) => {
  const thinkingBlock = { type: "thinking", text: "Hm." };
  const { response } = repairResponse(createResponse({ content, blocks: [thinkingBlock, Text(content)] }), registry);
  const toolCalls = [{ id: expect.stringMatching(/^[a-zA-Z\d]{9}$/), name: "echo", arguments: { a: "1" } }];
  expect(response).toEqual({ content: "", blocks: [thinkingBlock], toolCalls, finishReason: "tool_calls" });
});

test.each([
  ["a valid call", createCallResponse("echo", "{}")],
  ["an unknown tool", createCallResponse("other<|x|>echo", "{}")],
  ["unterminated arguments", createCallResponse("echo", '{"a":"one\ntwo')],
  ["LaTeX beside a raw line break", createCallResponse("echo", '{"a":"\\frac\n"}')],
  ["a truncated reply", createResponse({ content: '{"name":"echo","arguments":{}}', finishReason: "length" })],
  ["a call within prose", createResponse({ content: '{"name":"echo","arguments":{}} is an example.' })],
  ["a text call of an unknown tool", createResponse({ content: '{"name":"other","arguments":{}}' })],
  ["data with a name", createResponse({ content: '{"name":"echo","arguments":{},"description":"a"}' })],
])("returns the same response for %s", (_, originalResponse) => {
  const { response, repairs } = repairResponse(originalResponse, registry);
  expect(response).toBe(originalResponse);
  expect(repairs).toEqual([]);
});

test("a string with raw control characters is repaired to the same string", () => {
  const stringArbitrary = fc.string({ unit: fc.constantFrom("\n", "\t", "\0", '"', "\\", "{", " ", "X", "😀") });
  const property = fc.property(stringArbitrary, (text) => {
    const originalResponse = createCallResponse("echo", `{"text":"${text.replace(/["\\]/g, "\\$&")}"}`);
    expect(repairResponse(originalResponse, registry).response.toolCalls[0].arguments).toEqual({ text });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each(MODELS)("an Agent on %s runs repaired calls, and the vendor accepts the repaired history", async (model) => {
  const textCall = { thinking: "Hm.", text: '{"name":"echo","arguments":{"a":1}}' };
  const { llm, server } = await createServedLLM(model, [textCall, createCallReply(["echo<|end|>", { a: 2 }]), "Done."]);
  const result = await new Agent(llm, { tools: registry.tools }).run("Go.");
  expect(getToolResults(result).map(({ content }) => content)).toEqual(['{"a":1}', '{"a":2}']);
  expect([result.output, server.errors]).toEqual(["Done.", []]);
});
