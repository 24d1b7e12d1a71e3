import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { Agent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { type } from "arktype";
import * as v from "valibot";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { createCallReply, createStubTool, getToolResults } from "./support.ts";

const output = z.object({ n: z.number() });
const createSubmitCall = (args) => ["submit_answer", args];

test.each([
  ["zod", output],
  ["valibot", toStandardJsonSchema(v.object({ n: v.number() }))],
  ["arktype", type({ n: "number" })],
  ["JSON Schema", { type: "object", properties: { n: { type: "number" } } }],
])("with %s, an invalid answer is rejected and a valid one ends the run", async (_, output) => {
  const llm = new ScriptedLLM([
    createCallReply(createSubmitCall({ n: "one" })),
    createCallReply(createSubmitCall({ n: 1 })),
  ]);
  const result = await new Agent(llm, { output }).run("How many?");
  expect(result).toMatchObject({ stopReason: "answer", output: { n: 1 }, turns: 2 });
  expect(getToolResults(result)[0]).toMatchObject({ isError: true, content: expect.stringContaining("- n: ") });
});

test.each([
  [z.array(z.string()), [1], ["a"]],
  [z.enum(["yes", "no"]), "maybe", "no"],
  [z.boolean(), undefined, false],
  [z.string().nullable(), 1, null],
  [z.union([z.object({ a: z.number() }), z.object({ b: z.number() })]), {}, { b: 0 }],
  [{ type: "array", items: { $ref: "#" } }, [[1]], [[[]]]],
])("a non-object answer is wrapped in a property (%#)", async (output, invalidAnswer, validAnswer) => {
  const llm = new ScriptedLLM([
    createCallReply(createSubmitCall({ answer: invalidAnswer })),
    createCallReply(createSubmitCall({ answer: validAnswer })),
  ]);
  const result = await new Agent(llm, { output }).run("Well?");
  expect([result.output, result.turns]).toEqual([validAnswer, 2]);
  expect(getToolResults(result)[0].content).toContain("- answer");

  // The schema sent to the model must be equivalent to the schema that is validated.
  const secondLLM = new ScriptedLLM([
    createCallReply(createSubmitCall({ answer: invalidAnswer })),
    createCallReply(createSubmitCall({ answer: validAnswer })),
  ]);
  const secondResult = await new Agent(secondLLM, { output: llm.requests[0].tools[0].inputSchema }).run("Well?");
  expect([secondResult.output, secondResult.turns]).toEqual([{ answer: validAnswer }, 2]);
});

test("the first accepted answer is returned, and later calls of that reply are skipped", async () => {
  const handler = vi.fn(() => "ok");
  const llm = new ScriptedLLM([
    createCallReply("search", createSubmitCall({ n: 1 }), "search", createSubmitCall({ n: 1 })),
  ]);
  const result = await new Agent(llm, {
    output,
    tools: [createStubTool("search", handler, { readOnly: true })],
  }).run("How many?");
  expect(result.output).toEqual({ n: 1 });
  expect(handler).toHaveBeenCalledOnce();
  expect(getToolResults(result).map(({ isError = false }) => isError)).toEqual([false, false, true, true]);
});

test("an answer in a truncated reply is not accepted", async () => {
  const llm = new ScriptedLLM([{ ...createCallReply(createSubmitCall({ n: 1 })), finishReason: "length" }]);
  const result = await new Agent(llm, { output }).run("How many?");
  expect([result.stopReason, result.output]).toEqual(["truncated", undefined]);
});

test("a model that does not submit is nudged, warned near maxTurns, and notified of a new turn budget", async () => {
  const llm = new ScriptedLLM(["One.", "One!", "One!!", createCallReply(createSubmitCall({ n: 1 }))]);
  const agent = new Agent(llm, { output, maxTurns: 3 });
  const firstResult = await agent.run("How many?");
  expect([firstResult.stopReason, firstResult.output]).toEqual(["max_turns", undefined]);
  expect((await agent.run([], { from: firstResult })).output).toEqual({ n: 1 });
  expect(llm.requests.map(({ messages }) => messages.at(-1).content)).toEqual([
    "How many?",
    expect.stringMatching(/not finished.*submit_answer/),
    expect.stringMatching(/1 turn left/),
    expect.stringMatching(/now have 3 turns left/),
  ]);
});
