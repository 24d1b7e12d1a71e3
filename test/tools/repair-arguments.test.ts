import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { Ajv2020 } from "ajv/dist/2020.js";
import { callTool } from "anyharness/testing";
import fc from "fast-check";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { executeToolCall, validateToolArguments } from "../../src/tools/execute.ts";
import { createToolRegistry } from "../../src/tools/registry.ts";
import { createToolState } from "../../src/tools/tool-state.ts";
import { createEchoTool, createObjectSchema } from "./support.ts";

const orderSchema = z.object({
  id: z.string(),
  note: z.string().optional(),
  coupon: z.string().nullable().optional(),
  lines: z.array(z.object({ count: z.number(), isGift: z.boolean().optional() })).optional(),
});

describe.each([
  ["Zod", orderSchema],
  ["plain JSON Schema", JSON.parse(JSON.stringify(z.toJSONSchema(orderSchema)))],
])("with %s", (_, schema) => {
  test.each([
    [{ id: "a", note: null, coupon: null }, { id: "a", coupon: null }, ["note: removed null"]],
    [{ id: "[1]", note: "null" }, { id: "[1]", note: "null" }, []],
    [
      { id: "a", lines: '[{"count":"2","isGift":null}]' },
      { id: "a", lines: [{ count: 2 }] },
      ["lines: parsed JSON from a string", "lines.0.isGift: removed null", "lines.0.count: parsed JSON from a string"],
    ],
  ])("repairs %j and reports each repair", async (args, expected, repairs) => {
    const registry = createToolRegistry([createEchoTool(schema)], "echo");
    const context = { toolState: createToolState(), deps: undefined, signal: undefined, spent: [] };
    const outcome = await executeToolCall(registry, { id: "a", name: "echo", arguments: args }, context);
    expect([outcome.accepted.value, outcome.repairs ?? []]).toEqual([expected, repairs]);
  });

  test.each([
    [{ id: null }, "- id: "],
    [{ id: "a", lines: '[{"count":1}' }, "- lines: "],
    [{ id: "a", lines: "[{}]" }, "- lines.0.count: "],
    [{ id: "a", lines: [{ count: "007" }] }, "- lines.0.count: "],
    [{ id: "a", lines: [null] }, "- lines.0: "],
  ])("rejects %j and names the field", async (args, expected) => {
    const { content, isError } = await callTool(createEchoTool(schema), args);
    expect([isError, content]).toEqual([true, expect.stringContaining(expected)]);
  });
});

test("repairs before a library can coerce null or a string to a wrong value", async () => {
  const schema = z.object({ limit: z.coerce.number().default(10), isDryRun: z.coerce.boolean() });
  const { submitted } = await callTool(createEchoTool(schema), { limit: null, isDryRun: "false" });
  expect(submitted).toEqual({ limit: 10, isDryRun: false });
});

test("keeps a string that the schema parses itself", async () => {
  const schema = z.object({ ids: z.preprocess((text) => JSON.parse(text.trim()), z.array(z.number())) });
  expect((await callTool(createEchoTool(schema), { ids: "[1,2]" })).submitted).toEqual({ ids: [1, 2] });
});

const zodUnion = z.union([
  z.object({ kind: z.literal("box"), depth: z.number(), label: z.string().optional() }),
  z.object({ kind: z.literal("tube"), radius: z.number(), label: z.string().nullable() }),
]);

test("removes null according to the union branch that the discriminator selects", async () => {
  const args = { parcel: { kind: "box", depth: 1, label: null } };
  const { submitted } = await callTool(createEchoTool(z.object({ parcel: zodUnion })), args);
  expect(submitted).toEqual({ parcel: { kind: "box", depth: 1 } });
});

test.each([
  ["Zod", z.object({ parcel: zodUnion })],
  ["plain JSON Schema", JSON.parse(JSON.stringify(z.toJSONSchema(z.object({ parcel: zodUnion }))))],
  [
    "Valibot",
    toStandardJsonSchema(
      v.object({ parcel: v.union([v.object({ depth: v.number() }), v.object({ radius: v.number() })]) }),
    ),
  ],
])("names the missing field inside a %s union", async (_, schema) => {
  const { content } = await callTool(createEchoTool(schema), { parcel: { kind: "box" } });
  expect(content).toContain("- parcel.depth: ");
});

test.each([
  ["a rounded number", z.number(), Number("7712345678901234567")],
  ["digits for an integer field", z.int(), "7712345678901234567"],
  ["digits that the schema would round", z.coerce.number(), "7712345678901234567"],
])("rejects %s beyond 2^53", async (_, id, value) => {
  const { content } = await callTool(createEchoTool(z.object({ id })), { id: value });
  expect(content).toContain("- id: An integer beyond 2^53");
});

test("accepts a large quantity, and the digits of a large integer in a string field", async () => {
  const args = { mass: 5.972e24, id: "7712345678901234567" };
  expect((await callTool(createEchoTool(z.object({ mass: z.number(), id: z.string() })), args)).submitted).toEqual(
    args,
  );
});

test.each(["\frac{1}{2}", "\beta", "2 \times 3", "\text{kg}", "$a \neq b$", "where $\nu$ is"])(
  "rejects the parsed LaTeX %j",
  async (formula) => {
    const { content } = await callTool(createEchoTool({ type: "object" }), { formula });
    expect(content).toMatch(/formula: JSON reads the start of \\\w+ as a control character/);
  },
);

test.each(["$5\ne.g. 6$", "echo $a\ni=$ b", 'a = "$"\ni = "$"'])("accepts the line break in %j", async (text) => {
  expect((await callTool(createEchoTool({ type: "object" }), { text })).submitted).toEqual({ text });
});

const nameArbitrary = fc.constantFrom("a", "b", "c");
const { schema: schemaArbitrary } = fc.letrec((getArbitrary) => ({
  schema: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom({ type: "string" }, { type: "integer" }, { type: ["boolean", "null"] }, { const: "1" }, {}),
    getArbitrary("schema").map((items) => ({ type: "array", items })),
    fc
      .tuple(fc.dictionary(nameArbitrary, getArbitrary("schema")), fc.uniqueArray(nameArbitrary, { maxLength: 1 }))
      .map((parts) => createObjectSchema(...parts)),
    fc.array(getArbitrary("schema"), { minLength: 1, maxLength: 2 }).map((anyOf) => ({ anyOf })),
  ),
}));
const { value: valueArbitrary } = fc.letrec((getArbitrary) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, 1, true, "text", "1", "[]"),
    fc.array(getArbitrary("value"), { maxLength: 2 }),
    fc.dictionary(nameArbitrary, getArbitrary("value"), { noNullPrototype: true }),
    getArbitrary("value").map((value) => JSON.stringify(value)),
  ),
}));

test("valid arguments are never changed, and repaired arguments always validate", async () => {
  const counts = { valid: 0, repaired: 0 };
  const ajv = new Ajv2020({ strict: false, meta: false, validateSchema: false });
  const property = fc.asyncProperty(
    schemaArbitrary,
    fc.array(valueArbitrary, { minLength: 20 }),
    async (field, values) => {
      const schema = createObjectSchema({ field });
      const [isValid, echoTool] = [ajv.compile(schema), createEchoTool(schema)];
      for (const args of values.map((value) => ({ field: value }))) {
        const result = await validateToolArguments(echoTool, args);
        if (isValid(args)) {
          counts.valid++;
          expect(result).toEqual({ isValid: true, value: args, repairs: [] });
        } else if (result.isValid) {
          counts.repaired++;
          expect([isValid(result.value), result.repairs.length > 0]).toEqual([true, true]);
        }
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
  expect(Math.min(counts.valid, counts.repaired)).toBeGreaterThan(200);
});
