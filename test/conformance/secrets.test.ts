import { execFile } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { inspect, promisify } from "node:util";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import {
  Agent,
  Caching,
  configureLogging,
  createLLM,
  Fallback,
  ModelPool,
  resolveAgentConfig,
  runBatch,
  tool,
} from "anyharness";
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.ts";
import { describeEachBackend, FALLBACK_CONFIG } from "./suite.ts";

const API_KEY = "sk-planted-0123456789abcdef";

/** Responds with 429, 500 and then 401. Each error contains the credentials of the request. */
async function startEchoServer() {
  const statuses = [429, 500];
  const server = createServer((request, response) => {
    const { authorization, "x-api-key": key } = request.headers;
    const status = (request.method === "POST" && statuses.shift()) || 401;
    const message = `ECHO ${authorization ?? key}`;
    request.resume().on("end", () => {
      response.writeHead(status, {
        "content-type": "application/json",
        "x-request-id": message,
        "request-id": message,
      });
      response.end(JSON.stringify({ type: "error", error: { message } }));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}

describeEachBackend((setUpFixture, config) => {
  test("a key that the vendor echoes is in no error, event, log, journal, trace, result or report", async () => {
    const echoServer = await startEchoServer();
    const { getRunError, events } = await setUpFixture([]);
    const env = {};
    for (const vendor of [config.model.split("/")[0].toUpperCase(), "TOGETHER"]) {
      Object.assign(env, { [`${vendor}_API_KEY`]: API_KEY, [`${vendor}_BASE_URL`]: echoServer.url });
    }
    const logLines = [];
    configureLogging({ stream: { write: (line) => logLines.push(line) } });
    const exporter = new InMemorySpanExporter();
    const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
    const root = createTempDirectory();
    const [checkpoint, outputDirectory] = [join(root, "run.jsonl"), join(root, "batch")];
    const pool = new ModelPool([config, FALLBACK_CONFIG]);
    const submitTool = tool({ name: "submit", description: "Submit.", input: { type: "object" }, run: () => "ok" });
    const createTask = () => ({ prompt: "Go.", tools: [submitTool], submitTool: submitTool, env, ...config });

    const error = await getRunError({ env, pool, checkpoint, tracer: provider.getTracer("test"), traceContent: true });
    const batchOutcome = await runBatch({ items: [{ id: "one" }], task: createTask, out: outputDirectory }).catch(
      (error) => error,
    );
    await Promise.all([echoServer.close(), provider.forceFlush()]);
    for (const [index, path] of [checkpoint, outputDirectory].entries()) {
      await promisify(execFile)(process.execPath, ["dist/cli.js", "report", path, "-o", join(root, `${index}.html`)]);
    }

    const inspectValue = (value) => inspect(value, { depth: null, showHidden: true, maxStringLength: null });
    const spans = exporter.getFinishedSpans().map(({ attributes, events, status }) => [attributes, events, status]);
    for (const text of [...[error, events, logLines, spans].map(inspectValue), readFileSync(checkpoint, "utf8")]) {
      expect(text).toContain("ECHO");
      expect(text).not.toContain(API_KEY);
    }
    const llm = new Caching(new Fallback([createLLM(config.model, { env })]));
    expect(
      inspectValue([batchOutcome, pool, llm, new Agent(llm), resolveAgentConfig({ ...config, env })]),
    ).not.toContain(API_KEY);
    const files = readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    expect(files.length).toBeGreaterThan(4);
    for (const { parentPath, name } of files)
      expect(readFileSync(join(parentPath, name), "utf8")).not.toContain(API_KEY);
    await provider.shutdown();
  });
});
