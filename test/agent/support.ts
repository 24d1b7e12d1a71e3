import { Agent, createLLM, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { onTestFinished } from "vitest";
import { startTestServer } from "../testing/serve.ts";

/** Creates a tool that accepts any arguments. */
export const createStubTool = (name, handler, options = {}) =>
  tool({ name, description: `The ${name} tool.`, input: { type: "object" }, run: handler, ...options });

/** Creates a reply with the given tool calls, each a name or `[name, arguments]`. */
export const createCallReply = (...calls) => ({
  toolCalls: calls.map((call) => (typeof call === "string" ? { name: call } : { name: call[0], arguments: call[1] })),
});

export const getToolResults = ({ messages }) => messages.filter(({ role }) => role === "tool");

/** Runs an agent whose model returns one reply of tool calls, then a final answer. */
export async function runCalls(options, calls, runOptions = {}) {
  const llm = new ScriptedLLM([createCallReply(...calls), "Done."]);
  const result = await new Agent(llm, options).run("Go.", runOptions);
  return { ...result, results: getToolResults(result), llm };
}

/** Creates a real provider on a validating mock server. Both are closed when the test finishes. */
export async function createServedLLM(model, script, options = {}) {
  const server = await startTestServer(script);
  const llm = createLLM(model, { env: server.env, maxRetries: 0, ...options });
  onTestFinished(() => llm.close());
  return { llm, server };
}

export const MODELS = ["openai/gpt-5", "deepseek/deepseek-chat", "anthropic/claude-opus-5-6", "gemini/gemini-3-pro"];

export function deepFreeze(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

/** Waits for pending work that needs no I/O. */
export const flushPendingWork = () => new Promise((resolve) => setTimeout(resolve, 20));
