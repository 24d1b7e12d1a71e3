import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
import { SYSTEM_PROMPT } from "../../lib/data.mjs";

/** With no built-in tools, settings or saved session, which minimizes Claude Code's overhead. */
export function createDirectClient({ model, env, directory }, definitions) {
  const options = {
    model: model.split("/")[1],
    systemPrompt: SYSTEM_PROMPT,
    cwd: directory,
    tools: [],
    allowedTools: ["mcp__app"],
    permissionMode: "dontAsk",
    settingSources: [],
    persistSession: false,
    env: {
      ...{ PATH: process.env.PATH, HOME: directory, TMPDIR: directory, CLAUDE_CONFIG_DIR: directory },
      ...{ ANTHROPIC_BASE_URL: env.ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY: env.ANTHROPIC_API_KEY },
      ...{ CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1", CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1" },
      ...{ DISABLE_TELEMETRY: "1", DISABLE_ERROR_REPORTING: "1", DISABLE_AUTOUPDATER: "1" },
      ENABLE_TOOL_SEARCH: "false",
    },
  };
  return async (prompt) => {
    let submitted;
    const wrapTool = ({ name, description, input, run }) =>
      tool(name, description, input.shape, async (args) => {
        submitted = args.answer;
        return { content: [{ type: "text", text: run(args) }], _meta: { "claude/endTurn": name === "submit" } };
      });
    const app = createSdkMcpServer({ name: "app", tools: definitions.map(wrapTool) });
    for await (const message of query({ prompt, options: { ...options, mcpServers: { app } } })) {
      if (message.is_error) throw new Error(message.result);
    }
    return submitted;
  };
}
