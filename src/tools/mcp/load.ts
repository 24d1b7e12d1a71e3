import { ConfigurationError } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { checkKeys, checkNumber } from "../../core/options.ts";
import { importVersionedPeers } from "../../core/peer-versions.ts";
import type { McpConnection, McpServer } from "./connect-mcp.ts";

const PEERS = [{ name: "@modelcontextprotocol/client", range: "2", minimumVersion: "2.6.0" }];
const COMMON_OPTIONS = ["timeoutMs", "needsApproval"];

/** Checks the options and the version of the MCP client, before the client is imported. */
export async function loadAndConnect(server: McpServer): Promise<McpConnection> {
  checkServerOptions(server);
  const { connectServer } = await importVersionedPeers("connectMcp()", PEERS, () => import("./connect.ts"));
  return connectServer(server);
}

/** The messages give only the type of a value, since any of them may hold a credential. */
function checkServerOptions(server: McpServer): void {
  if (!isRecord(server))
    throw new ConfigurationError(`connectMcp() options must be an object, received ${typeof server}`);
  if ("url" in server) {
    checkKeys("connectMcp() with a url", server, ["url", "headers", ...COMMON_OPTIONS]);
    const url = URL.parse(String(server.url));
    if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
      const receivedText = !url ? "an invalid URL" : url.username || url.password ? "credentials" : "another scheme";
      throw new ConfigurationError(
        `url must be an http or https URL without credentials, received ${receivedText}. Pass credentials in headers.`,
      );
    }
  } else {
    checkKeys("connectMcp()", server, ["command", "args", "env", "cwd", ...COMMON_OPTIONS]);
    if (!server.command) throw new ConfigurationError("connectMcp() needs a command or a url, received neither");
    if (!Array.isArray(server.args ?? [])) {
      throw new ConfigurationError(`args must be an array of strings, received ${typeof server.args}`);
    }
  }
  checkNumber("timeoutMs", server.timeoutMs, { min: 1 });
  const { needsApproval = false } = server;
  if (typeof needsApproval !== "boolean" && typeof needsApproval !== "function" && !Array.isArray(needsApproval)) {
    throw new ConfigurationError(
      `needsApproval must be a boolean, an array of tool names or a function, received ${typeof needsApproval}`,
    );
  }
}
