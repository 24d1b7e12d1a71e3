import { adaptTools } from "./adapt-tools.ts";
import type { McpConnection, McpServer } from "./connect-mcp.ts";
import { McpSession } from "./session.ts";

export async function connectServer(server: McpServer): Promise<McpConnection> {
  const session = new McpSession(server);
  const close = () => session.close();
  try {
    const tools = adaptTools(await session.listTools(), session, server.needsApproval);
    // Node 20 has the symbol, though not the `await using` syntax.
    return { tools, close, [Symbol.asyncDispose]: close };
  } catch (error) {
    await close();
    throw error;
  }
}
