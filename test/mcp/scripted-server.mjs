// A stdio MCP server whose behaviour each call selects with `action`. Its first argument is JSON: { pages, ignoresSigterm }.
import { createInterface } from "node:readline";

const DEFAULT_PAGES = [[{ name: "run", inputSchema: { type: "object" } }]];
const { pages = DEFAULT_PAGES, ignoresSigterm } = JSON.parse(process.argv[2] ?? "{}");
const sendMessage = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const createTextResult = (text) => ({ content: [{ type: "text", text }] });
const receivedMethods = [];

if (ignoresSigterm) {
  process.on("SIGTERM", () => {});
  setInterval(() => {}, 1000);
}
console.log("a banner that is not JSON-RPC");

function handleToolCall(id, { name, arguments: args }) {
  const configuration = [...process.argv.slice(3), process.env.SETTING].join(" ");
  switch (args.action) {
    case "hang":
      return;
    case "fail":
      return sendMessage({ id, error: { code: args.code ?? -32603, message: "the database is locked" } });
    case "exit":
      return process.stderr.write(`out of memory ${configuration}\n`, () => process.exit(1));
    case "echoConfiguration":
      return sendMessage({ id, result: { ...createTextResult(configuration), isError: args.isError } });
    case "sendLargeResult": {
      const result = createTextResult("x".repeat(args.mebibytes * 2 ** 20));
      return sendMessage(args.isIdLast ? { result, id } : { id, result });
    }
    case "sendRawResult":
      return console.log(`{"jsonrpc":"2.0","id":${id},"result":${args.json}}`);
    default: {
      const status = JSON.stringify({ name, args, pid: process.pid, receivedMethods });
      sendMessage({ id, result: args.result ?? createTextResult(status) });
    }
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  receivedMethods.push(method);
  if (method === "initialize") {
    const serverInfo = { name: "scripted", version: "1" };
    sendMessage({ id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo } });
  } else if (method === "tools/list") {
    // The cursor of the last page points to that page again, as it does on some servers.
    const pageIndex = Number(params?.cursor ?? 0);
    const nextCursor = pages.length > 1 ? String(Math.min(pageIndex + 1, pages.length - 1)) : undefined;
    sendMessage({ id, result: { tools: pages[pageIndex], nextCursor } });
  } else if (method === "tools/call") {
    handleToolCall(id, params);
  }
}
