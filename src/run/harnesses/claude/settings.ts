import type { Options } from "@anthropic-ai/claude-agent-sdk/core";
import { MAX_TIMER_MS } from "../../../core/async.ts";
import type { Env } from "../../../core/options.ts";
import { removeClaudePrefix } from "../../../providers/clouds/cloud.ts";
import type { AdapterOptions } from "../harness.ts";
import { pickVariables } from "./auth.ts";

const SYSTEM_VARIABLE_PATTERN = /^(PATH|SystemRoot|LANG|LC_ALL|TZ)$/i;
const NO_TIMEOUT = String(MAX_TIMER_MS);

const FIXED_VARIABLES = {
  // No network traffic but the model requests.
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_ERROR_REPORTING: "1",
  DISABLE_AUTOUPDATER: "1",
  // No memory files, project instructions or token reminders in the prompt.
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1",
  CLAUDE_CODE_DISABLE_CLAUDE_MDS: "1",
  CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS: "1",
  CLAUDE_CODE_TOTAL_TOKENS_REMINDER: "off",
  // The host owns recovery: no retries, fallback model or compaction.
  CLAUDE_CODE_MAX_RETRIES: "0",
  CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK: "1",
  CLAUDE_CODE_DISABLE_REFUSAL_RETRY: "1",
  CLAUDE_CODE_NO_MODEL_FALLBACK: "1",
  DISABLE_COMPACT: "1",
  // The host owns timeouts: a request may wait for hours during an outage, and a tool may run as long.
  API_TIMEOUT_MS: NO_TIMEOUT,
  API_FORCE_IDLE_TIMEOUT: "0",
  CLAUDE_ENABLE_STREAM_WATCHDOG: "0",
  CLAUDE_ENABLE_BYTE_WATCHDOG: "0",
  CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT: "0",
  CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
  // All tools are offered in the first request, with untruncated descriptions and results.
  ENABLE_TOOL_SEARCH: "false",
  CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH: "1000000",
  MAX_MCP_OUTPUT_TOKENS: "1000000",
};

/** Options for a Claude Code that reads none of the user's configuration, and writes only in `directory`. */
export function buildQueryOptions(options: AdapterOptions, directory: string, variables: Env): Options {
  const { model, system = "", cwd = directory, maxOutputTokens } = options;
  return {
    model: removeClaudePrefix(model.id),
    systemPrompt: system,
    cwd,
    ...buildReasoningOptions(options.reasoningEffort),
    settingSources: [],
    persistSession: false,
    // Otherwise "/clear" is a command, and "@file" inlines that file.
    verbatimPrompts: true,
    env: {
      ...pickVariables({ ...process.env, ...options.env }, SYSTEM_VARIABLE_PATTERN),
      HOME: directory,
      CLAUDE_CONFIG_DIR: directory,
      XDG_CACHE_HOME: directory,
      TMPDIR: directory,
      TEMP: directory,
      ...FIXED_VARIABLES,
      ...(maxOutputTokens && { CLAUDE_CODE_MAX_OUTPUT_TOKENS: String(maxOutputTokens) }),
      ...variables,
    },
  };
}

function buildReasoningOptions(effort: string | undefined): Options {
  if (effort === undefined) return {};
  if (effort === "none") return { thinking: { type: "disabled" } };
  const effortLevel = (effort === "minimal" ? "low" : effort) as Options["effort"];
  return { effort: effortLevel, thinking: { type: "adaptive", display: "summarized" } };
}
