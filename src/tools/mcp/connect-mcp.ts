import type { Env } from "../../core/options.ts";
import type { AnyTool } from "../tool.ts";

export type StdioServer = {
  command: string;
  args?: string[];
  /** Environment of the server. It inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER. */
  env?: Env;
  cwd?: string;
};

export type HttpServer = { url: string | URL; headers?: Record<string, string> };

/** `name` is the tool's name on the server, and `readOnly` is its `readOnlyHint`. */
export type McpToolCall = { name: string; arguments: Record<string, unknown>; readOnly: boolean };

export type McpServer = (StdioServer | HttpServer) & {
  /** Maximum time that a call waits for its response or its next progress notification. Default 120,000. */
  timeoutMs?: number;
  /** The calls that need approval: all, those of the named tools, or those for which the predicate is true. */
  needsApproval?: boolean | readonly string[] | ((call: McpToolCall) => boolean | Promise<boolean>);
};

export interface McpConnection extends AsyncDisposable {
  readonly tools: AnyTool<unknown, unknown>[];
  /** Resolves after the HTTP session has ended, or the server process and its descendants have exited. */
  close(): Promise<void>;
}

/** Connects to an MCP server, and returns its tools in the form that `Agent` and `runAgent` take. */
export async function connectMcp(server: McpServer): Promise<McpConnection> {
  const { loadAndConnect } = await import("./load.ts");
  return loadAndConnect(server);
}
