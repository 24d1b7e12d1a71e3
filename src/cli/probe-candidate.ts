import { AgentIncompleteError, AgentWaitError } from "../agent/errors.ts";
import { ProviderError } from "../core/errors.ts";
import type { Env } from "../core/options.ts";
import { formatCount, formatDuration } from "../core/text.ts";
import type { AgentConfig } from "../run/candidate.ts";
import { setLogFilter } from "../run/logging.ts";
import { runTask } from "../run/run-task.ts";

const TIMEOUT_MS = 60_000;

const PROBE_TASK = {
  prompt: 'Call submit_answer with "ok": true.',
  output: { type: "object", properties: { ok: { type: "boolean" } }, required: ["ok"], additionalProperties: false },
  maxTurns: 1,
  // Reasoning tokens count towards this limit.
  maxOutputTokens: 2048,
  // No wait is allowed, so a failed request is not retried.
  limits: { maxTotalWaitMs: 0, requestTimeoutMs: TIMEOUT_MS, wallMs: 2 * TIMEOUT_MS },
};

/** Sends one tool-calling request through the candidate's harness. Returns a summary, or throws the cause of failure. */
export async function probeCandidate(config: AgentConfig, env: Env, signal: AbortSignal): Promise<string> {
  // The caller prints the outcome.
  setLogFilter(() => false);
  const startedAtMs = performance.now();
  try {
    const { usage } = await runTask({ ...PROBE_TASK, ...config, env, signal });
    return `called the tool in ${formatDuration(performance.now() - startedAtMs)}, for ${formatCount(usage.totalTokens, "token")}`;
  } catch (error) {
    if (error instanceof AgentWaitError) throw error.cause;
    if (!(error instanceof AgentIncompleteError)) throw error;
    if (error.cause instanceof ProviderError) throw error.cause;
    throw new Error("The reply had no valid tool call. Choose a model that supports tool calling.", { cause: error });
  }
}
