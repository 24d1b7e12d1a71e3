// Traces an agent that delegates a question to another, and prints the spans as a tree.
// Run: npx jiti examples/tracing.ts
import assert from "node:assert/strict";
import { context } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { Agent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";

// An application that already uses OpenTelemetry needs only `trace.getTracer("app")`.
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
const exporter = new InMemorySpanExporter();
const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer("app");

// For a real model: createLLM("anthropic/claude-sonnet-5")
const llm = new ScriptedLLM([
  { toolCalls: [{ name: "translator", arguments: { task: "Put 'good morning' into German." } }] },
  "Guten Morgen",
  "Say: Guten Morgen.",
]);

const translator = new Agent(llm, { tracer }).asTool({ name: "translator", description: "Translates text." });
await new Agent(llm, { tools: [translator], tracer }).run("How do I greet my host in Berlin?");

const spans = exporter.getFinishedSpans();
function printSpans(parentId: string | undefined, indent: string): void {
  for (const span of spans.filter((span) => span.parentSpanContext?.spanId === parentId)) {
    const tokens = span.attributes["gen_ai.usage.input_tokens"];
    console.log(`${indent}${span.name}${tokens ? ` (${tokens} tokens in)` : ""}`);
    printSpans(span.spanContext().spanId, `${indent}  `);
  }
}
printSpans(undefined, "");

assert.equal(spans.length, 6);
assert.doesNotMatch(JSON.stringify(spans.map((span) => span.attributes)), /Berlin|Morgen/);
