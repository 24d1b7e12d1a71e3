// Runs the three wires that llama.cpp implements against a real `llama-server` from the PATH.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Agent, createLLM, Message, tool } from "anyharness";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { collectItems } from "../support/async.ts";
import { ANSWER, createScriptedModel, THINKING, TOOL_CALL } from "./llama-model.ts";
import { findFreeAddress } from "./temporal-server.ts";

const directory = mkdtempSync(join(tmpdir(), "llama-"));
const address = await findFreeAddress();
let server: ReturnType<typeof spawn> | undefined;

beforeAll(async () => {
  const modelPath = join(directory, "scripted.gguf");
  writeFileSync(modelPath, createScriptedModel());
  const [host, port] = address.split(":");
  const flags = ["--model", modelPath, "--host", host, "--port", port, "--threads", "1", "--parallel", "1"];
  const child = spawn("llama-server", [...flags, "--ctx-size", "2048", "--temp", "0", "--jinja"], {
    env: { PATH: process.env.PATH, HOME: directory },
    stdio: "ignore",
  });
  await once(child, "spawn").catch((cause) => {
    throw new Error("These tests need llama-server on the PATH (conda-forge: llama.cpp)", { cause });
  });
  server = child;
  await vi.waitFor(async () => expect((await fetch(`http://${address}/health`)).ok).toBe(true), { timeout: 30_000 });
});

afterAll(async () => {
  if (server?.kill("SIGKILL")) await once(server, "close");
  rmSync(directory, { recursive: true });
});

const inputSchema = { type: "object", properties: { port: { type: "string" } }, required: ["port"] };
const toolSchema = { name: TOOL_CALL.name, description: "Returns the time of high tide.", inputSchema };
const QUESTION = "When is high tide?";

describe.each([
  ["Chat Completions", "llamacpp/scripted", {}],
  ["Responses", "openai/scripted", { api: "responses" }],
  ["Messages", "anthropic/scripted", {}],
])("%s", (_, spec, options) => {
  const createProvider = () => createLLM(spec, { baseUrl: `http://${address}/v1`, maxRetries: 0, ...options });

  test("streamed and unstreamed responses contain the reasoning and the tool call once", async () => {
    const llm = createProvider();
    const messages = [Message.human(QUESTION)];
    const events = await collectItems(llm.streamEvents(messages, { tools: [toolSchema] }));
    for (const response of [events.pop().response, await llm.generate(messages, { tools: [toolSchema] })]) {
      expect(response).toMatchObject({
        thinking: THINKING,
        content: "",
        finishReason: "tool_calls",
        toolCalls: [TOOL_CALL],
      });
      expect(response.usage.promptTokens).toBeGreaterThan(QUESTION.length);
    }
    expect(events.map(({ text }) => text).join("")).toBe(THINKING);
  });

  test("an agent runs the tool once, and the server accepts its result", async () => {
    const receivedArguments = [];
    const run = (args) => {
      receivedArguments.push(args);
      return "noon";
    };
    const { name, description } = toolSchema;
    const tools = [tool({ name, description, input: inputSchema, run })];
    const result = await new Agent(createProvider(), { tools }).run(QUESTION);
    expect(receivedArguments).toEqual([TOOL_CALL.arguments]);
    expect([result.stopReason, result.messages.at(-1).content.at(-1).text]).toEqual(["answer", ANSWER]);
  });

  test("a prompt above the context window is a context_length error", async () => {
    const messages = [Message.human("tide ".repeat(1000))];
    await expect(createProvider().generate(messages)).rejects.toMatchObject({ kind: "context_length" });
  });
});
