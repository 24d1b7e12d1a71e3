import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { Agent, ConfigurationError, tool } from "anyharness";
import { callTool, ScriptedLLM } from "anyharness/testing";
import { type } from "arktype";
import * as v from "valibot";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { createStubTool, deepFreeze, runCalls } from "../agent/support.ts";

const createEchoTool = (input, handler = (args) => args) => createStubTool("echo", handler, { input });
const createFieldSchema = (field) => ({ type: "object", properties: { field } });

describe.each([
  ["zod", z.object({ symbol: z.string(), copies: z.array(z.object({ n: z.number() })) })],
  ["valibot", toStandardJsonSchema(v.object({ symbol: v.string(), copies: v.array(v.object({ n: v.number() })) }))],
  ["arktype", type({ symbol: "string", copies: type({ n: "number" }).array() })],
  [
    "JSON Schema",
    deepFreeze({
      type: "object",
      properties: { symbol: { type: "string" }, copies: { type: "array", items: { $ref: "#/$defs/copy" } } },
      required: ["symbol", "copies"],
      $defs: { copy: { type: "object", properties: { n: { type: "number" } } } },
    }),
  ],
])("with %s", (_, input) => {
  test("sends JSON Schema to the model and passes valid arguments to the handler", async () => {
    const args = { symbol: "TP53", copies: [{ n: 2 }] };
    const { llm, results } = await runCalls({ tools: [createEchoTool(input)] }, [["echo", args]]);
    const inputSchema = { type: "object", properties: { symbol: { type: "string" }, copies: { type: "array" } } };
    expect(llm.requests[0].tools).toMatchObject([{ name: "echo", description: "The echo tool.", inputSchema }]);
    expect(JSON.parse(results[0].content)).toEqual(args);
  });

  test("names every invalid field and does not run the handler", async () => {
    const handler = vi.fn();
    const { content, isError } = await callTool(createEchoTool(input, handler), {
      copies: [{ n: "1" }, { n: 2 }, { n: null }],
    });
    expect(isError).toBe(true);
    for (const field of ["symbol", "copies.0.n", "copies.2.n"]) expect(content).toContain(field);
    expect(content).not.toContain("copies.1");
    expect(handler).not.toHaveBeenCalled();
  });
});

test("applies defaults, transforms and async refinements", async () => {
  const input = z.object({
    limit: z.number().default(10),
    tags: z.string().transform((text) => text.split(",")),
    id: z.string().refine(async (id) => id === "known", "No such id"),
  });
  const echoTool = createEchoTool(input);
  expect(echoTool.inputSchema.required).toEqual(["tags", "id"]);
  expect((await callTool(echoTool, { tags: "a,b", id: "known" })).submitted).toEqual({
    limit: 10,
    tags: ["a", "b"],
    id: "known",
  });
  expect((await callTool(echoTool, { tags: "", id: "other" })).content).toContain("id: No such id");
});

test("supports recursive and named schemas", async () => {
  const zodTree = z.object({
    name: z.string(),
    get children() {
      return z.array(zodTree);
    },
  });
  const arkTree = type({ name: "string", children: "this[]" });
  const namedTree = z.object({ name: z.string(), children: z.array(zodTree) }).meta({ id: "Root" });
  for (const input of [zodTree, arkTree, namedTree]) {
    const echoTool = createEchoTool(input);
    expect(echoTool.inputSchema).toMatchObject({ type: "object", properties: { name: { type: "string" } } });
    expect((await callTool(echoTool, { name: "a", children: [{ name: 1, children: [] }] })).content).toMatch(/0\.name/);
  }
});

test("matches patterns in Unicode mode in library and plain schemas", async () => {
  const emojiPattern = /^[\u{1F600}-\u{1F64F}]$/u;
  for (const input of [
    z.object({ field: z.string().regex(emojiPattern) }),
    createFieldSchema({ pattern: emojiPattern.source }),
  ]) {
    expect((await callTool(createEchoTool(input), { field: "😀" })).isError).toBe(false);
    expect((await callTool(createEchoTool(input), { field: "x" })).isError).toBe(true);
  }
});

test("distinguishes an additional property from an invalid one, for any property name", async () => {
  const input = {
    type: "object",
    properties: { "größe/cm": { type: "number" }, constructor: { type: "string" } },
    additionalProperties: false,
  };
  expect((await callTool(createEchoTool(input), {})).isError).toBe(false);
  const { content } = await callTool(createEchoTool(input), { "größe/cm": "big", extra: 1 });
  expect(content.split("\n").slice(1).sort()).toEqual([
    "- extra: This field is not allowed.",
    expect.stringMatching(/^- größe\/cm: .*number/),
  ]);
});

test("validates a draft 4 schema and applies its default", async () => {
  const $schema = "http://json-schema.org/draft-04/schema#";
  const echoTool = createEchoTool({
    $schema,
    ...createFieldSchema({ minimum: 0, exclusiveMinimum: true, default: 5 }),
  });
  expect((await callTool(echoTool, { field: 0 })).isError).toBe(true);
  expect((await callTool(echoTool, { field: 0.5 })).isError).toBe(false);
  expect((await callTool(echoTool, {})).submitted).toEqual({ field: 5 });
});

test.each([
  [{ name: "" }, /not a tool name/],
  [{ name: "look up" }, /"look up" is not a tool name/],
  [{ name: "x".repeat(65) }, /up to 64/],
  [{ description: undefined }, /description of tool ok must be a string, received undefined/],
  [{ run: undefined }, /run of tool ok must be a function/],
  [{ needsApproval: "yes" }, /needsApproval of tool ok must be a boolean or a function, received string/],
  [{ timeoutMs: 0 }, /timeoutMs of tool ok/],
  [{ parameters: {} }, /no option "parameters"/],
  [{ input: undefined }, /expected a Standard Schema or a JSON Schema/],
  [{ input: z.string() }, /must be one object/],
  [{ input: z.union([z.object({ a: z.string() }), z.object({ b: z.string() })]) }, /must be one object/],
  [{ input: z.object({ when: z.symbol() }) }, /not a usable schema.*Symbol/],
  [{ input: { symbol: z.string() } }, /wrap the fields in an object schema/],
  [{ input: createFieldSchema(z.string()) }, /cannot contain.*zod/],
  [{ input: v.object({}) }, /toStandardJsonSchema/],
  [
    { input: createFieldSchema({ type: "text" }) },
    /#\/properties\/field\/type must be a JSON Schema type.*received "text"/,
  ],
  [{ input: createFieldSchema("string") }, /properties must be an object of schemas, received {"field":"string"}/],
  [{ input: createFieldSchema({ required: true }) }, /required must be an array/],
  [{ input: createFieldSchema({ minimum: "5" }) }, /minimum must be a number, received "5"/],
  [{ input: createFieldSchema({ maxLength: -1 }) }, /maxLength must be a non-negative integer/],
  [{ input: createFieldSchema({ enum: [] }) }, /enum must be a non-empty array/],
  [{ input: { type: "object", symbol: { type: "string" } } }, /"symbol" is not a JSON Schema keyword/],
  [{ input: createFieldSchema({ pattern: "(" }) }, /regular expression/],
  [{ input: createFieldSchema({ pattern: "a\\_b" }) }, /regular expression/],
  [{ input: createFieldSchema({ $ref: "#/$defs/missing" }) }, /must point into the schema/],
  [{ input: createFieldSchema({ $ref: "other.json" }) }, /must point into the schema/],
])("tool() throws ConfigurationError for an invalid definition (%#)", (overrides, message) => {
  const defineTool = () => tool({ name: "ok", description: "", input: { type: "object" }, run() {}, ...overrides });
  expect(defineTool).toThrow(ConfigurationError);
  expect(defineTool).toThrow(message);
});

test.each([
  [[createStubTool("a", () => {}), createStubTool("a", () => {})], /Two tools are named a/],
  [[{ name: "a", run() {} }], /tools\[0\] is not a tool/],
  [[{ ...createStubTool("a", () => {}), name: "files.read" }], /not a tool name/],
  [{ a: createStubTool("a", () => {}) }, /tools must be (a list|an array)/],
])("the Agent constructor throws for an invalid tools option (%#)", (tools, message) => {
  expect(() => new Agent(new ScriptedLLM([]), { tools })).toThrow(message);
});
