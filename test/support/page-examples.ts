import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { startTestServer } from "../testing/serve.ts";
import { createTempDirectory } from "./files.ts";

const TOOL_ARGUMENTS = {
  book_room: { day: "Monday" },
  find_gene: { symbol: "TP53" },
  refund: { orderId: "7", amount: 50 },
  review_files: { files: ["a.ts", "b.ts"] },
};
const ANSWER = { licence: "MIT", summary: "Summarized.", city: "Paris" };

/** Calls the example's own tool, if it has one, and then answers. */
function createReply({ messages, tools = [] }) {
  const toolNames = tools.map(({ name }) => name);
  const name = toolNames.find((toolName) => toolName in TOOL_ARGUMENTS);
  const lastMessage = messages.at(-1);
  if (name && lastMessage.role === "user") return { toolCalls: [{ name, arguments: TOOL_ARGUMENTS[name] }] };
  if (toolNames.includes("submit_answer")) return { toolCalls: [{ name: "submit_answer", arguments: ANSWER }] };
  return lastMessage.role === "tool" ? lastMessage.content : "Hello.";
}

/** Runs the first `blockCount` code blocks of a docs page as one program, in an empty directory and against a model server. */
export async function runPageExample(pageName, blockCount, env = {}) {
  const codeBlocks = readFileSync(`docs/${pageName}.md`, "utf8").match(/(?<=^```ts\n).*?(?=^```)/gms);
  const program = `
    process.chdir(${JSON.stringify(createTempDirectory())});
    (await import("${new URL("../../dist/index.js", import.meta.url)}")).configureLogging({ level: "silent" });
    ${codeBlocks.slice(0, blockCount).join("\n")}`;
  const server = await startTestServer(createReply);
  const args = ["--input-type=module", "-e", program];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env: { ...server.env, ...env } });
  return { stdout, requestCount: server.requests.length };
}
