// A server on the official SDK that supports only protocol revision 2026-07-28. As a program it serves stdio.
import { fileURLToPath } from "node:url";
import { fromJsonSchema, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

export function createModernServer() {
  const server = new McpServer({ name: "modern", version: "1" });
  const properties = { region: { type: "string", "x-mcp-header": "Region" } };
  server.registerTool("locate", { inputSchema: fromJsonSchema({ type: "object", properties }) }, ({ region }) => ({
    content: [{ type: "text", text: `in ${region}` }],
  }));
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) serveStdio(createModernServer, { legacy: "reject" });
