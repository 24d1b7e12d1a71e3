export { connectMcp, type McpConnection, type McpServer, type McpToolCall } from "./connect-mcp.ts";
