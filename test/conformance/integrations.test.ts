import { createRequire } from "node:module";
import { context } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { connectMcp, type McpConnection } from "anyharness";
import { beforeAll, expect, test } from "vitest";
import {
  createCall,
  createCallReply,
  createKeepReply,
  createSubmitReply,
  describeEachBackend,
  getToolResults,
} from "./suite.ts";

const REFERENCE_SERVER_PATH = createRequire(import.meta.url).resolve(
  "@modelcontextprotocol/server-everything/dist/index.js",
);

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

let mcpConnection: McpConnection;
beforeAll(async () => {
  mcpConnection = await connectMcp({ command: process.execPath, args: [REFERENCE_SERVER_PATH, "stdio"] });
  return mcpConnection.close;
});

describeEachBackend((setUpFixture) => {
  test("the text and image results of an MCP server's tools reach the model", async () => {
    const { run, requests } = await setUpFixture([
      createCallReply(createCall("echo", { message: "over MCP" }), createCall("get-tiny-image")),
      createSubmitReply("right"),
    ]);
    await run({ tools: mcpConnection.tools });
    expect(getToolResults(requests[1])[0]).toContain("over MCP");
    expect(requests[1].messages.flatMap(({ content }) => content).filter(({ type }) => type === "image")).toHaveLength(
      1,
    );
  });

  test("a trace has nested spans with token counts, and no text", async () => {
    const exporter = new InMemorySpanExporter();
    const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
    const usage = { promptTokens: 100, completionTokens: 10 };
    const { run } = await setUpFixture([
      { ...createKeepReply("PRIVATE piece"), text: "PRIVATE remark", usage },
      { fault: "rate_limit", retryAfterMs: 1 },
      { ...createSubmitReply("PRIVATE answer"), usage },
    ]);
    await run({ prompt: "PRIVATE prompt", system: "PRIVATE system", tracer: provider.getTracer("test") });
    await provider.forceFlush();

    const spans = exporter.getFinishedSpans();
    const getSpans = (operation) => spans.filter(({ attributes }) => attributes["gen_ai.operation.name"] === operation);
    const getTokenCounts = ({ attributes }) => [
      attributes["gen_ai.usage.input_tokens"],
      attributes["gen_ai.usage.output_tokens"],
    ];
    const [root] = getSpans("invoke_agent");
    expect(spans.filter((span) => span.parentSpanContext?.spanId !== root.spanContext().spanId)).toEqual([root]);
    expect(getTokenCounts(root)).toEqual([200, 20]);
    expect(
      getSpans("chat")
        .map(getTokenCounts)
        .filter(([input]) => input),
    ).toEqual([
      [100, 10],
      [100, 10],
    ]);
    expect(getSpans("execute_tool").map(({ name }) => name)).toEqual(["execute_tool keep", "execute_tool submit"]);
    expect(
      JSON.stringify(spans.map(({ name, attributes, events, status }) => [name, attributes, events, status])),
    ).not.toContain("PRIVATE");
    await provider.shutdown();
  });
});
