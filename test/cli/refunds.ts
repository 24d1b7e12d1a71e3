import { createTempDirectory } from "../support/files.ts";
import { startTestServer } from "../testing/serve.ts";

const TOOLS_SOURCE = `
import { tool } from "anyharness";
const input = { type: "object", properties: { amount: { type: "number" } }, required: ["amount"] };
export default [tool({ name: "refund", description: "Refund.", input, needsApproval: true, run: ({ amount }) => "Refunded " + amount })];`;

const TASK_SOURCE = `
import { tool } from "anyharness";
import tools from "./tools.mjs";
const submit = tool({ name: "submit_answer", description: "Submit.", input: { type: "object" }, run() {} });
export default ({ id }) => ({ prompt: "Order " + id, tools: [...tools, submit], submitTool: submit });`;

export const PROJECT_FILES = {
  "tools.mjs": TOOLS_SOURCE,
  "task.mjs": TASK_SOURCE,
  "items.csv": "id,customer\na,Al\nb,Bea\nc,Cy\n",
};

/** A project whose model asks for a refund of 50, which needs approval, and then submits the tool's result. */
export async function createRefundProject() {
  const server = await startTestServer(({ messages }) => {
    const toolResult = messages.find(({ role }) => role === "tool");
    if (!toolResult) return { toolCalls: [{ id: "call", name: "refund", arguments: { amount: 50 } }] };
    return { toolCalls: [{ name: "submit_answer", arguments: { answer: toolResult.content } }] };
  });
  return { server, cwd: createTempDirectory(PROJECT_FILES), env: { ...server.env, MODEL: "openai/gpt-6-luna" } };
}
