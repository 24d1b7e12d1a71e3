import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { query } from "@anthropic-ai/claude-agent-sdk/core";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { expect, test } from "vitest";
import { startTestServer } from "./serve.ts";

function createMcpServers() {
  const instance = new McpServer({ name: "app", version: "1" }, { capabilities: { tools: {} } });
  const tools = [{ name: "look", description: "Looks.", inputSchema: { type: "object" } }];
  instance.server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
  instance.server.setRequestHandler(CallToolRequestSchema, () => ({ content: [{ type: "text", text: "seen" }] }));
  return { app: { type: "sdk", name: "app", instance } };
}

// Claude Code puts its reminders in user messages for the first model, and in system entries for the others.
// The last model binds its thinking to the conversation.
test.each(["claude-haiku-4-5", "claude-sonnet-5", "claude-sonnet-5-6"])(
  "Claude Code's reminders and tool prefixes are normalized on %s",
  async (model) => {
    const cwd = mkdtempSync(join(tmpdir(), "claude-"));
    writeFileSync(join(cwd, "a.txt"), "hello");
    const toolCalls = [
      { name: "Read", arguments: { file_path: join(cwd, "a.txt") } },
      { name: "look" },
      { name: "missing" },
      { name: "look", arguments: '{"a":' },
    ];
    const server = await startTestServer([
      { thinking: "Let me look.", toolCalls },
      { thinking: "Once more.", toolCalls: [{ name: "look" }], usage: null },
      "Done.",
    ]);
    const env = {
      PATH: process.env.PATH,
      HOME: cwd,
      TMPDIR: cwd,
      ANTHROPIC_BASE_URL: server.env.ANTHROPIC_BASE_URL,
      ANTHROPIC_API_KEY: server.env.ANTHROPIC_API_KEY,
      CLAUDE_CODE_MAX_RETRIES: "0",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    };
    const tools = {
      tools: ["Read"],
      mcpServers: createMcpServers(),
      allowedTools: ["mcp__app"],
      permissionMode: "dontAsk",
    };
    const isolationOptions = { cwd, env, settingSources: [], strictMcpConfig: true, persistSession: false };
    const events = [];
    const options = { model, systemPrompt: "Be brief.", maxTurns: 4, ...tools, ...isolationOptions };
    for await (const event of query({ prompt: "Look around.", options })) events.push(event);

    expect(server.errors).toEqual([]);
    expect(events.at(-1)).toMatchObject({ is_error: false, result: "Done." });
    const request = server.requests[2];
    expect(request.tools.map((tool) => tool.name)).toEqual(["Read", "look"]);
    expect(request.messages).toMatchObject([
      { role: "system", content: expect.stringContaining("Be brief.") },
      { role: "user", content: "Look around." },
      { toolCalls: [...toolCalls.slice(0, 3), { name: "look", invalidArguments: '{"a":' }] },
      { name: "Read", content: "1\thello" },
      { name: "look", content: "seen" },
      { name: "missing", isError: true },
      { name: "look", isError: true },
      { toolCalls: [{ name: "look" }] },
      { name: "look", content: "seen" },
    ]);
  },
  60_000,
);
