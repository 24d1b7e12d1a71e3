import { context, SpanKind, SpanStatusCode } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { Agent, configureLogging, Fallback, Retrying, runAgent } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { expect, test } from "vitest";
import { waitForever } from "../support/async.ts";
import { createCallReply, createServedLLM, createStubTool, flushPendingWork } from "./support.ts";

configureLogging({ level: "silent" });
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

function recordSpans() {
  const exporter = new InMemorySpanExporter();
  const startedSpans = [];
  const spanProcessor = { onStart: (span) => startedSpans.push(span), onEnd() {} };
  const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter), spanProcessor] });
  /** Returns the spans in start order. Fails if a span has not ended. */
  const getSpans = () => {
    expect(exporter.getFinishedSpans()).toHaveLength(startedSpans.length);
    return startedSpans;
  };
  const getSpanOutline = (parent) =>
    getSpans()
      .filter((span) => span.parentSpanContext?.spanId === parent?.spanContext().spanId)
      .flatMap((span) => [span.name, ...getSpanOutline(span).map((line) => `  ${line}`)]);
  const serializeSpans = () =>
    JSON.stringify(getSpans().map((span) => [span.name, span.attributes, span.status, span.events]));
  return { tracer: provider.getTracer("test"), getSpans, getSpanOutline, serializeSpans };
}

test("a run, its model calls and its tool calls are nested spans, with token counts", async () => {
  const { tracer, getSpans, getSpanOutline } = recordSpans();
  const usage = { promptTokens: 100, completionTokens: 10, cachedTokens: 60 };
  const { llm } = await createServedLLM("gemini/gemini-3-pro", [
    { ...createCallReply(["query", { table: "genes" }], ["query", { table: "papers" }]), usage },
    { text: "Done.", usage },
  ]);
  const runQuery = async ({ table }) => flushPendingWork().then(() => tracer.startSpan(`SELECT ${table}`).end());
  const agent = new Agent(new Retrying(llm), {
    tools: [createStubTool("query", runQuery, { readOnly: true })],
    tracer,
  });
  const { messages } = await tracer.startActiveSpan("request", (span) => agent.run("Go.").finally(() => span.end()));

  expect(getSpanOutline()).toEqual([
    "request",
    "  invoke_agent",
    "    chat gemini-3-pro",
    "    execute_tool query",
    "      SELECT genes",
    "    execute_tool query",
    "      SELECT papers",
    "    chat gemini-3-pro",
  ]);
  const [, runSpan, chatSpan, toolSpan] = getSpans();
  const modelAttributes = { "gen_ai.provider.name": "gcp.gemini", "gen_ai.request.model": "gemini-3-pro" };
  expect(runSpan.attributes).toEqual({
    "gen_ai.operation.name": "invoke_agent",
    ...modelAttributes,
    "gen_ai.usage.input_tokens": 200,
    "gen_ai.usage.output_tokens": 20,
  });
  expect(chatSpan.kind).toBe(SpanKind.CLIENT);
  expect(chatSpan.attributes).toEqual({
    "gen_ai.operation.name": "chat",
    ...modelAttributes,
    "gen_ai.response.model": "gemini-3-pro",
    "gen_ai.response.finish_reasons": ["tool_calls"],
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.output_tokens": 10,
    "gen_ai.usage.cache_read.input_tokens": 60,
    "gen_ai.usage.cache_write.input_tokens": 0,
  });
  expect(toolSpan.attributes).toEqual({
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "query",
    "gen_ai.tool.call.id": messages[2].callId,
  });
});

test("a sub-agent's span is a child of its tool call, and concurrent runs have separate traces", async () => {
  const { tracer, getSpanOutline } = recordSpans();
  const subAgent = new Agent(new ScriptedLLM(() => flushPendingWork().then(() => "Helped.")), { tracer });
  const llm = new ScriptedLLM(({ messages }) =>
    messages.length > 1 ? "Done." : createCallReply(["help", { task: "Help." }]),
  );
  const agent = new Agent(llm, { tools: [subAgent.asTool({ name: "help", description: "" })], tracer });
  await Promise.all([agent.run("A"), agent.run("B")]);
  const expectedOutline = [
    "invoke_agent",
    "  chat scripted",
    "  execute_tool help",
    "    invoke_agent",
    "      chat scripted",
    "  chat scripted",
  ];
  expect(getSpanOutline()).toEqual([...expectedOutline, ...expectedOutline]);
});

test.each([undefined, true])("traceContent %s determines whether spans include content", async (traceContent) => {
  const { tracer, serializeSpans, getSpans } = recordSpans();
  const tools = [
    createStubTool("query", () => "secret result"),
    createStubTool("fail", () => Promise.reject(new Error("secret error"))),
  ];
  const reply = { text: "secret reply", ...createCallReply(["query", { q: "secret argument" }], "fail") };
  const agent = new Agent(new ScriptedLLM([reply, ""]), { system: "secret system", tools, tracer, traceContent });
  await agent.run("secret prompt", { state: { a: "secret state" }, deps: "secret deps" });
  const recordedKinds = [...new Set(serializeSpans().match(/(?<=secret )\w+/g))].sort();
  expect(recordedKinds).toEqual(traceContent ? ["argument", "error", "prompt", "reply", "result", "system"] : []);
  expect(JSON.parse(getSpans()[1].attributes["gen_ai.output.messages"] ?? "[]")).toMatchObject(
    traceContent ? [{ role: "assistant", parts: [{ type: "text" }, { type: "tool_call", name: "query" }, {}] }] : [],
  );
});

const getFailedSpans = (spans) =>
  spans.map(({ name, status, attributes }) => [name, status.code === SpanStatusCode.ERROR && attributes["error.type"]]);

test("a failed span records the error kind", async () => {
  const { tracer, getSpans, serializeSpans } = recordSpans();
  const llm = new ScriptedLLM([createCallReply("missing"), { fault: "rate_limit" }]);
  await expect(new Agent(llm, { tracer }).run("Go.")).rejects.toThrow("Scripted fault");
  expect(getFailedSpans(getSpans())).toEqual([
    ["invoke_agent", "rate_limit"],
    ["chat scripted", false],
    ["execute_tool missing", "unknown_tool"],
    ["chat scripted", "rate_limit"],
  ]);
  expect(serializeSpans()).not.toContain("Scripted fault");
});

test.each([
  ["text_delta", { text: "It is", fault: "stall" }, [["chat scripted", "AbortError"]]],
  [
    "tool_started",
    createCallReply("wait"),
    [
      ["chat scripted", false],
      ["execute_tool wait", "interrupted"],
    ],
  ],
])("breaking out of the event stream at %s ends every span", async (type, reply, expectedChildSpans) => {
  const { tracer, getSpans } = recordSpans();
  const agent = new Agent(new ScriptedLLM([reply]), { tools: [createStubTool("wait", waitForever)], tracer });
  for await (const event of agent.streamEvents("Go.")) if (event.type === type) break;
  expect(getFailedSpans(getSpans())).toEqual([["invoke_agent", "AbortError"], ...expectedChildSpans]);
});

test("with Fallback, request.model is the first model and response.model is the model that responded", async () => {
  const { tracer, getSpans } = recordSpans();
  const { llm } = await createServedLLM("groq/first", [{ fault: "auth" }]);
  await new Agent(new Fallback([llm, new ScriptedLLM(["Done."])]), { tracer }).run("Go.");
  expect(getSpans()[1].attributes).toMatchObject({
    "gen_ai.request.model": "first",
    "gen_ai.response.model": "scripted",
  });
});

test("a child without a tracer is traced under its label", async () => {
  const { tracer, getSpanOutline } = recordSpans();
  const childAgent = new Agent(new ScriptedLLM(["Found."]), { label: "researcher" });
  const llm = new ScriptedLLM([createCallReply(["ask", { task: "Search." }]), createCallReply("submit_answer")]);
  const tools = [childAgent.asTool({ name: "ask", description: "" })];
  await runAgent({ prompt: "Go.", output: { type: "object" }, tools, llm, tracer, label: "writer" });
  expect(getSpanOutline().slice(0, 5)).toEqual([
    "invoke_agent writer",
    "  chat scripted",
    "  execute_tool ask",
    "    invoke_agent researcher",
    "      chat scripted",
  ]);
});
