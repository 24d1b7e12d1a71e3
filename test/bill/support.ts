import { configureLogging, tool } from "anyharness";
import { startModelServer } from "anyharness/testing";
import { onTestFinished } from "vitest";

configureLogging({ level: "silent" });

export const CLAUDE = "anthropic/claude-sonnet-5";
export const GPT = "openai/gpt-6-luna";
export const LONG_TEXT = "Every clause applies as stated.\n".repeat(300);

export const createTool = (name, run = () => "done") =>
  tool({ name, description: name, input: { type: "object" }, run });
export const submitTool = createTool("submit");
export const stepTool = createTool("step");
export const createCallReply = (name, fields) => ({ toolCalls: [{ name }], ...fields });
export const hasToolResult = ({ messages }) => messages.some(({ role }) => role === "tool");

export async function startServer(script) {
  const server = await startModelServer(script);
  onTestFinished(server.close);
  return server;
}

/** The paths of the objects in `value` that have a cache breakpoint. The body itself is "". */
export function listBreakpoints(value, path = "") {
  if (typeof value !== "object" || value === null) return [];
  const childBreakpoints = Object.entries(value).flatMap(([key, child]) =>
    listBreakpoints(child, path ? `${path}.${key}` : key),
  );
  return value.cache_control || value.prompt_cache_breakpoint ? [...childBreakpoints, path] : childBreakpoints;
}
