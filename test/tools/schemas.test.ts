import { randomUUID } from "node:crypto";
import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { Ajv2020 } from "ajv/dist/2020.js";
import { Agent } from "anyharness";
import { callTool, ScriptedLLM } from "anyharness/testing";
import { type } from "arktype";
import fc from "fast-check";
import * as v from "valibot";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { isSchemaRejection } from "../../src/providers/propose-adjustments.ts";
import { lowerSchema } from "../../src/providers/schema/lower.ts";
import { createEchoTool, createObjectSchema } from "./support.ts";

const callEchoTool = (schema, args) => callTool(createEchoTool(schema), args);

test.each([
  [{ minimum: 0, exclusiveMinimum: true }, 0.5, 0],
  [{ type: "array", items: [{ type: "string" }], additionalItems: false }, ["a"], ["a", "b"]],
  [{ type: "string", nullable: true }, null, 1],
  [{ type: "object", dependencies: { a: ["b"] } }, { a: 1, b: 1 }, { a: 1 }],
  [{ type: "number", multipleOf: 0.01 }, 19.99, 19.995],
  [{ type: "string", format: "date" }, "2032-02-29", "2031-02-29"],
  [{ id: "label", type: "string", format: "unknown" }, "a", 1],
])("validates %j without $schema", async (field, validValue, invalidValue) => {
  const schema = createObjectSchema({ field });
  expect((await callEchoTool(schema, { field: validValue })).submitted).toEqual({ field: validValue });
  expect((await callEchoTool(schema, { field: invalidValue })).content).toContain("- field");
});

test("two schemas with the same $id have separate validators", async () => {
  for (const field of ["a", "b"]) {
    const schema = { $id: "https://schemas.test/order", ...createObjectSchema({ field: { const: field } }) };
    expect((await callEchoTool(schema, { field })).submitted).toEqual({ field });
  }
});

test("applies plain JSON Schema defaults through references, arrays and the matching union branch", async () => {
  const createBranch = (kind, size) => createObjectSchema({ kind: { const: kind }, size: { default: size } }, ["kind"]);
  const properties = {
    isDryRun: { $ref: "#/$defs/flag" },
    tags: { type: "array", default: [] },
    note: { type: "string", default: null },
    parcels: { type: "array", items: { anyOf: [createBranch("box", 1), createBranch("tube", 2)] } },
  };
  const schema = { ...createObjectSchema(properties), $defs: { flag: { type: "boolean", default: true } } };
  const { submitted } = await callEchoTool(schema, { parcels: [{ kind: "tube" }] });
  expect(submitted).toStrictEqual({ isDryRun: true, tags: [], parcels: [{ kind: "tube", size: 2 }] });
  expect((await callEchoTool(schema, { isDryRun: false })).submitted.isDryRun).toBe(false);
  expect((await callEchoTool(schema, { isDryRun: null })).submitted.isDryRun).toBe(true);
});

test.each([
  [{ rowCount: 100 }, { isDryRun: true }],
  [{ rowCount: 1 }, { isDryRun: false }],
])("for %j applies the default of the matching then or else branch", async (job, expectedDefaults) => {
  const createBranch = (isDryRun) => ({ properties: { isDryRun: { type: "boolean", default: isDryRun } } });
  // biome-ignore lint/suspicious/noThenProperty: a JSON Schema keyword
  const condition = { if: { $ref: "#/$defs/large" }, then: createBranch(true), else: createBranch(false) };
  const $defs = { large: { properties: { rowCount: { minimum: 10 } } } };
  for (const identity of [{}, { $id: "https://schemas.test/job" }]) {
    const schema = { ...identity, ...createObjectSchema({ "job 100%/a": { allOf: [condition] } }), $defs };
    const { submitted } = await callEchoTool(schema, { "job 100%/a": job });
    expect(submitted).toEqual({ "job 100%/a": { ...job, ...expectedDefaults } });
  }
});

test("a time without an offset is UTC in any time zone", async () => {
  vi.stubEnv("TZ", "Asia/Tokyo");
  onTestFinished(() => vi.unstubAllEnvs());
  expect(new Date(0).getHours()).toBe(9);
  const times = ["2031-03-04T00:30", "2031-03-04 00:30:00", "2031-03-04T00:30:00.000"];
  const { submitted } = await callEchoTool(z.object({ times: z.array(z.date()) }), { times });
  expect(submitted.times).toEqual(Array(3).fill(new Date("2031-03-04T00:30:00Z")));
});

test.each([
  ["z.date", z.object({ days: z.array(z.date()) })],
  ["z.coerce.date", z.object({ days: z.array(z.coerce.date()) })],
  ["Valibot", toStandardJsonSchema(v.object({ days: v.array(v.date()) }))],
  ["ArkType", type({ days: "Date[]" })],
])("a %s date is a string for the model and a Date for the handler", async (_, schema) => {
  expect(createEchoTool(schema).inputSchema.properties.days.items).toEqual({ type: "string", format: "date-time" });
  const { submitted } = await callEchoTool(schema, { days: ["2031-03-04", "2031-03-04T01:00:00+01:00"] });
  expect(submitted.days).toEqual(Array(2).fill(new Date(Date.UTC(2031, 2, 4))));
  expect((await callEchoTool(schema, { days: ["2031-02-30"] })).content).toContain("days.0: must be an ISO 8601 date");
});

test.each([
  ["a UUID", randomUUID],
  ["the current time", () => new Date().toISOString()],
  ["an epoch time", () => `run-${Date.now()}`],
])("inputSchema omits a function default that returns %s, and keeps a static default", async (_, createDefault) => {
  const schemas = [
    z.object({ id: z.string().default(createDefault), day: z.string().default("2001-02-03") }),
    toStandardJsonSchema(
      v.object({ id: v.optional(v.string(), createDefault), day: v.optional(v.string(), "2001-02-03") }),
    ),
    type({ id: ["string", "=", () => createDefault()], day: "string = '2001-02-03'" }),
  ];
  for (const schema of schemas) {
    const expected = { id: { type: "string" }, day: { type: "string", default: "2001-02-03" } };
    expect(createEchoTool(schema).inputSchema.properties).toEqual(expected);
    expect((await callEchoTool(schema, {})).submitted).toEqual({ id: expect.any(String), day: "2001-02-03" });
  }
});

test.each([new Date().toISOString().slice(0, 10), "2020-05-06T07:08:09.123Z"])(
  "inputSchema keeps the static default %s",
  (value) => {
    const { inputSchema } = createEchoTool(z.object({ asOf: z.string().default(value) }));
    expect(inputSchema.properties.asOf.default).toBe(value);
  },
);

test("an async Zod refinement runs once, and its rejection is an error result", async () => {
  let callCount = 0;
  const schema = z.object({}).refine(async () => {
    callCount++;
    throw new Error("The lookup failed");
  });
  expect(await callEchoTool(schema, {})).toMatchObject({
    isError: true,
    content: expect.stringContaining("lookup failed"),
  });
  expect(callCount).toBe(1);
});

test.each([
  { items: [], total: 0 },
  { items: [{ name: "bolt", count: 2 }] },
  { items: [{ type: "string", name: "bolt" }] },
  { properties: { address: { street: "Main" } } },
  { type: "invoice", total: 1 },
  { name: "bolt" },
])("rejects the sample answer %j as an output schema", (output) => {
  expect(() => new Agent(new ScriptedLLM([]), { output })).toThrow(/output is not a usable schema/);
});

describe("lowerSchema", () => {
  const anthropicTarget = { wire: "anthropic", vendor: "anthropic", model: "m" };
  const chatTarget = { wire: "chat", vendor: "groq", model: "m" };

  test.each([
    [chatTarget, { type: "array" }, { type: "array", items: {} }],
    [chatTarget, { pattern: "^(?!a)" }, { description: '{"pattern":"^(?!a)"}' }],
    [{ ...chatTarget, vendor: "xai" }, { enum: ["a/b"] }, { description: '{"enum":["a/b"]}' }],
    [
      { ...chatTarget, model: "kimi-k2" },
      { type: "string", anyOf: [{ const: "a" }] },
      { anyOf: [{ type: "string", const: "a" }] },
    ],
    [{ ...chatTarget, wire: "gemini" }, { const: "a" }, { enum: ["a"] }],
    [anthropicTarget, { minimum: 0, exclusiveMinimum: true }, { exclusiveMinimum: 0 }],
    [
      { ...chatTarget, isConservative: true },
      { anyOf: [{ type: "string", maxLength: 2 }, { type: "null" }] },
      { type: "string", description: '{"maxLength":2} {"nullable":true}' },
    ],
  ])("for %j lowers %j", (target, field, expected) => {
    expect(lowerSchema(createObjectSchema({ field }), target).properties).toEqual({ field: expected });
  });

  test("any schema, even a malformed one, lowers to valid JSON Schema 2020-12", () => {
    const keywordArbitrary = fc.constantFrom(
      ...["type", "properties", "items", "required", "enum", "anyOf", "allOf", "$ref", "nullable", "pattern"],
      ...["minimum", "exclusiveMinimum", "additionalItems", "const", "description", "a<"],
    );
    const { node } = fc.letrec((getArbitrary) => ({
      node: fc.dictionary(keywordArbitrary, getArbitrary("value"), { maxKeys: 4, noNullPrototype: true }),
      value: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom(null, true, 1, "string", "array", "object", "#", "#/missing", "(", "a<"),
        getArbitrary("node"),
        fc.array(getArbitrary("value"), { maxLength: 2 }),
      ),
    }));
    const targetArbitrary = fc.constantFrom(
      anthropicTarget,
      chatTarget,
      { ...chatTarget, model: "kimi" },
      { ...chatTarget, isConservative: true },
    );
    const ajv = new Ajv2020();
    const property = fc.property(node, node, targetArbitrary, (root, field, target) => {
      const loweredSchema = lowerSchema({ ...createObjectSchema({ field }), ...root }, target);
      expect([loweredSchema.type, ajv.validateSchema(loweredSchema) || ajv.errors]).toEqual(["object", true]);
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });

  test("the conservative subset of a recursive schema has no reference", () => {
    const schema = createObjectSchema({ children: { type: "array", items: { $ref: "#" } } });
    const { items } = lowerSchema(schema, { ...chatTarget, isConservative: true }).properties.children;
    expect(items).toEqual({ type: "object", description: "Same structure as #." });
  });

  test("property aliases are portable and distinct, and the handler receives the original names", async () => {
    const originalNames = ["at<", "at>", "at_", "名前", "x".repeat(80)];
    const rowSchema = createObjectSchema(Object.fromEntries(originalNames.map((name) => [name, {}])), originalNames);
    const schema = createObjectSchema({ rows: { type: "array", items: rowSchema } });
    const aliases = lowerSchema(schema, anthropicTarget).properties.rows.items.required;
    expect(aliases).toEqual(originalNames.map(() => expect.stringMatching(/^[\w.-]{1,64}$/)));
    const createRows = (keys) => [Object.fromEntries(keys.map((key, index) => [key, index]))];
    for (const rows of [createRows(aliases), JSON.stringify(createRows(aliases))]) {
      expect((await callEchoTool(schema, { rows })).submitted).toEqual({ rows: createRows(originalNames) });
    }
  });

  test.each([
    [400, "Bad request", false, true],
    [400, "Bad request", true, false],
    [400, "Invalid schema", true, true],
    [429, "Invalid schema", false, false],
  ])("isSchemaRejection for %d %j with wereToolsAccepted %s is %s", (status, message, wereToolsAccepted, expected) => {
    const tools = [createEchoTool(createObjectSchema({ count: { minimum: 1 } }))];
    expect(isSchemaRejection({ status, message }, { tools, target: chatTarget, wereToolsAccepted })).toBe(expected);
  });
});
