// Arguments, `output` and `submitted` are inferred from each kind of schema.
import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { Agent, runAgent, tool } from "anyharness";
import { type } from "arktype";
import * as v from "valibot";
import { z } from "zod";
import { expectType, llm } from "./support.ts";

type Gene = { symbol: string; copies: number };

const baseDefinition = { name: "submit", description: "" } as const;
const zodSchema = z.object({ symbol: z.string(), copies: z.number().default(1) });
const valibotSchema = toStandardJsonSchema(v.object({ symbol: v.string(), copies: v.optional(v.number(), 1) }));
const arkSchema = type({ symbol: "string", copies: "number = 1" });

const zodTool = tool({ ...baseDefinition, input: zodSchema, run: (gene) => expectType(gene).is<Gene>() });
const valibotTool = tool({ ...baseDefinition, input: valibotSchema, run: (gene) => expectType(gene).is<Gene>() });
const arkTool = tool({ ...baseDefinition, input: arkSchema, run: (gene) => expectType(gene).is<Gene>() });

// @ts-expect-error a field that the schema lacks
tool({ ...baseDefinition, input: zodSchema, run: ({ name }) => name });
// @ts-expect-error a field that the schema lacks
tool({ ...baseDefinition, input: valibotSchema, run: ({ name }) => name });
// @ts-expect-error a field that the schema lacks
tool({ ...baseDefinition, input: arkSchema, run: ({ name }) => name });
// @ts-expect-error an annotation that contradicts the schema
tool({ ...baseDefinition, input: zodSchema, run: (gene: { symbol: number }) => gene });
// @ts-expect-error an annotation that requires a field that the schema lacks
tool({ ...baseDefinition, input: zodSchema, run: (gene: Gene & { name: string }) => gene });

expectType((await runAgent({ prompt: "", tools: [zodTool], submitTool: zodTool })).submitted).is<Gene>();
expectType((await runAgent({ prompt: "", tools: [valibotTool], submitTool: "submit" })).submitted).is<Gene>();
expectType((await runAgent({ prompt: "", tools: [arkTool], submitTool: "submit" })).submitted).is<Gene>();

expectType((await new Agent(llm, { output: zodSchema }).run("")).output).is<Gene | undefined>();
expectType((await new Agent(llm, { output: valibotSchema }).run("")).output).is<Gene | undefined>();
expectType((await new Agent(llm, { output: arkSchema }).run("")).output).is<Gene | undefined>();
expectType((await new Agent(llm, { output: z.array(z.string()) }).run("")).output).is<string[] | undefined>();
expectType((await new Agent(llm).run("")).output).is<string | undefined>();

// A handler receives the schema's output type.
tool({
  ...baseDefinition,
  input: z.object({ day: z.string().transform((text) => new Date(text)) }),
  run: ({ day }) => expectType(day).is<Date>(),
});

// `needsApproval` receives the validated arguments.
tool({ ...baseDefinition, input: zodSchema, needsApproval: async ({ copies }) => copies > 1, run: () => {} });
// @ts-expect-error a field that the schema lacks
tool({ ...baseDefinition, input: zodSchema, needsApproval: ({ name }) => name === "", run: () => {} });

// Plain JSON Schema has no static type, so the handler may declare one.
const jsonSchema = { type: "object", properties: { symbol: { type: "string" } }, required: ["symbol"] };
interface Query {
  symbol: string;
}
tool({ ...baseDefinition, input: jsonSchema, run: ({ symbol }) => expectType(symbol).is<unknown>() });
tool({ ...baseDefinition, input: { type: "object" } as const, run: ({ symbol }: { symbol: string }) => symbol });
const annotatedTool = tool({ ...baseDefinition, input: jsonSchema, run: (query: Query) => query.symbol });
expectType((await runAgent({ prompt: "", tools: [annotatedTool], submitTool: "submit" })).submitted).is<Query>();
expectType((await new Agent(llm, { output: { type: "object" } }).run("")).output).is<
  Record<string, unknown> | undefined
>();
expectType((await new Agent(llm, { output: { type: "array" } }).run("")).output).is<unknown>();

// Helpers that are generic in the schema's output type.
export async function extractOutput<T>(output: z.ZodType<T>): Promise<T | undefined> {
  return (await new Agent(llm, { output }).run("")).output;
}
export function createGenericTool<T>(input: z.ZodType<T>, handler: (value: T) => Promise<unknown>) {
  return tool({ ...baseDefinition, input, run: (value) => handler(value) });
}
