import type { Options } from "@anthropic-ai/claude-agent-sdk/core";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import type { Host } from "../../../agent/host.ts";
import { MAX_TIMER_MS } from "../../../core/async.ts";
import { extractText, Text } from "../../../core/blocks.ts";
import { asString } from "../../../core/coerce-json.ts";
import type { ToolSchema } from "../../../core/completion.ts";
import { readInstalledVersion } from "../../../core/peer-versions.ts";
import type { AdapterOptions } from "../harness.ts";
import { SDK_NAME } from "./load.ts";

const MCP_SERVER_NAME = "app";
/**
 * Claude Code can omit this prefix, but it then treats a tool named Read, Bash or Agent as its own: it rewrites the
 * arguments and adds instructions to the prompt.
 */
export const TOOL_PREFIX = `mcp__${MCP_SERVER_NAME}__`;
/** Claude Code's maximum. By default it moves a long result to a file, and sends the model a preview. */
const MAX_INLINE_RESULT_CHARS = 500_000;
/** This key is not part of the SDK's public API, so a call without it fails the session. */
const CALL_ID_KEY = "claudecode/toolUseId";
const END_TURN_KEY = "claude/endTurn";

/** Offers `tools` through an in-process MCP server. The host runs the calls, and the server awaits their results. */
export function buildToolOptions(tools: readonly ToolSchema[], host: Host): Options {
  // If two sessions shared a server, one of them would get no tools.
  const mcpServer = new McpServer({ name: MCP_SERVER_NAME, version: "1" }, { capabilities: { tools: {} } });
  mcpServer.server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: tools.map(({ name, description, inputSchema }) => ({
      name,
      description,
      inputSchema: { ...inputSchema, type: "object" },
      _meta: { "anthropic/maxResultSizeChars": MAX_INLINE_RESULT_CHARS },
    })),
  }));
  mcpServer.server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
    const callId = asString(params._meta?.[CALL_ID_KEY]);
    if (!callId) {
      const error = createMissingCallIdError(params.name);
      if (!host.done) host.fail(error);
      throw error;
    }
    const { content, isError } = await host.result(callId);
    // Without `END_TURN_KEY`, Claude Code would build one more request, which the relay refuses.
    return { content: [Text(extractText(content))], isError, _meta: { [END_TURN_KEY]: host.done } };
  });
  return {
    tools: [],
    permissionMode: "dontAsk",
    mcpServers: {
      [MCP_SERVER_NAME]: { type: "sdk", name: MCP_SERVER_NAME, instance: mcpServer, timeout: MAX_TIMER_MS },
    },
    strictMcpConfig: true,
    allowedTools: [`mcp__${MCP_SERVER_NAME}`],
    toolAliases: Object.fromEntries(tools.map(({ name }) => [name, TOOL_PREFIX + name])),
  };
}

function createMissingCallIdError(toolName: string): Error {
  const version = readInstalledVersion(SDK_NAME) ?? "(unknown version)";
  return new Error(
    `${SDK_NAME} ${version} called the tool ${toolName} without a call id in _meta["${CALL_ID_KEY}"], ` +
      "so its result cannot be matched. Install a version that the claude harness is tested with.",
  );
}

/** Claude Code silently drops a tool that it cannot register, and calls of that tool would never be routed. */
export function assertToolsListed(listedNames: readonly string[], { tools }: AdapterOptions): void {
  const missingNames = tools.map(({ name }) => name).filter((name) => !listedNames.includes(TOOL_PREFIX + name));
  if (missingNames.length === 0) return;
  throw new Error(
    `Claude Code did not register these tools: ${missingNames.join(", ")}. Rename them, or use another harness.`,
  );
}
