// Tests against the reference server of the MCP project.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, connectMcp, type McpConnection } from "anyharness";
import { callTool, ScriptedLLM } from "anyharness/testing";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { accelerateTimers } from "../conformance/clock.ts";

const SERVER_PATH = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";

// The server would listen on every interface, and does not report its port.
const LOOPBACK_PRELOAD = `data:text/javascript,
  import { Server } from "node:net";
  const { listen } = Server.prototype;
  Server.prototype.listen = function () {
    return listen.call(this, 0, "127.0.0.1", () => process.send(this.address().port));
  };`;

// The server's task sleeps for a second in each of its stages.
const FAST_TIMERS_PRELOAD = `data:text/javascript,
  const { setTimeout } = globalThis;
  globalThis.setTimeout = (callback, delayMs, ...args) => setTimeout(callback, delayMs / 50, ...args);`;

const serverProcesses = [];
afterAll(() => {
  for (const child of serverProcesses) child.kill("SIGKILL");
});

async function startHttpServer() {
  const args = ["--import", LOOPBACK_PRELOAD, SERVER_PATH, "streamableHttp"];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "ignore", "ipc"] });
  serverProcesses.push(child);
  let stdoutText = "";
  child.stdout.on("data", (text) => {
    stdoutText += text;
  });
  const [port] = await once(child, "message");
  return { child, getLog: () => stdoutText, url: `http://127.0.0.1:${port}/mcp` };
}

let sharedHttpServerPromise: ReturnType<typeof startHttpServer> | undefined;
function getSharedHttpServer() {
  sharedHttpServerPromise ??= startHttpServer();
  return sharedHttpServerPromise;
}

const createStdioOptions = (options) => ({ command: process.execPath, args: [SERVER_PATH, "stdio"], ...options });
const findTool = ({ tools }, name) => tools.find((tool) => tool.name === name);

describe.each([
  ["stdio", createStdioOptions],
  ["streamable HTTP", async () => ({ url: (await getSharedHttpServer()).url })],
])("over %s", (_, getServerOptions) => {
  let connection: McpConnection;
  beforeAll(async () => {
    connection = await connectMcp(await getServerOptions());
    return connection.close;
  });
  const getContent = async (name, args = {}) => (await callTool(findTool(connection, name), args)).content;

  test("an Agent uses its tools", async () => {
    const toolCalls = [
      { name: "get-sum", arguments: { a: 2, b: 40 } },
      { name: "get-sum", arguments: { a: "two", b: 40 } },
      { name: "get-tiny-image", arguments: {} },
    ];
    const { messages } = await new Agent(new ScriptedLLM([{ toolCalls }, "42"]), { tools: connection.tools }).run(
      "Add.",
    );
    const [sumResult, invalidResult, imageResult] = messages.filter(({ role }) => role === "tool");
    expect(sumResult.content).toContain("42");
    expect(invalidResult.isError).toBe(true);
    expect(imageResult.content).toContainEqual({
      type: "image",
      mediaType: "image/png",
      data: expect.stringMatching(/^iVBOR/),
    });
  });

  test("readOnlyHint becomes readOnly", () => {
    expect(findTool(connection, "echo").readOnly).toBe(true);
    expect(findTool(connection, "toggle-simulated-logging").readOnly).toBe(false);
  });

  test("structured content is given once, and resources as text", async () => {
    expect(JSON.parse(await getContent("get-structured-content", { location: "Chicago" }))).toHaveProperty(
      "temperature",
    );
    expect(await getContent("get-resource-links", { count: 1 })).toMatch(/Resource demo:\/\//);
    expect(await getContent("get-resource-reference", { resourceType: "Text" })).toMatch(/plaintext resource/);
  });
});

describe("over stdio, with env", () => {
  let connection: McpConnection;
  beforeAll(async () => {
    process.env.OPENAI_API_KEY = "dummy";
    const args = ["--import", FAST_TIMERS_PRELOAD, SERVER_PATH, "stdio"];
    connection = await connectMcp(createStdioOptions({ args, env: { SETTING: "yes", UNSET: undefined } }));
    return connection.close;
  });

  test("a tool that runs only as a task returns the task's result", async () => {
    const result = await callTool(findTool(connection, "simulate-research-query"), { topic: "tides" });
    expect(result).toMatchObject({ isError: false, content: expect.stringMatching(/Research Report: tides/) });
  });

  test("the server process receives env, and no API key of this process", async () => {
    const env = JSON.parse((await callTool(findTool(connection, "get-env"), {})).content);
    expect(env).toMatchObject({ SETTING: "yes", PATH: process.env.PATH });
    expect(env).not.toHaveProperty("OPENAI_API_KEY");
    expect(env).not.toHaveProperty("UNSET");
  });
});

test("closing ends the HTTP session", async () => {
  const { url, getLog } = await getSharedHttpServer();
  const logLength = getLog().length;
  await (await connectMcp({ url })).close();
  await vi.waitFor(() => expect(getLog().slice(logLength)).toContain("termination request"), 30_000);
});

test("an HTTP server that exits during a call gives an error result without waiting for the timeout", async () => {
  const { url, child } = await startHttpServer();
  await using connection = await connectMcp({ url, timeoutMs: Number.POSITIVE_INFINITY });
  const longCall = callTool(findTool(connection, "trigger-long-running-operation"), { duration: 600, steps: 1 });
  await callTool(findTool(connection, "echo"), { message: "the long call has started" });
  accelerateTimers(50);
  child.kill("SIGKILL");
  expect(await longCall).toMatchObject({ isError: true, content: expect.stringMatching(/MCP server .* failed/) });
});
