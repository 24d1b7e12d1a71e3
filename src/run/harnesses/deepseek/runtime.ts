import { setMaxListeners } from "node:events";
import { Context } from "@deepseek-ai/cordis";
import Agents from "@deepseek-ai/dsh-agent";
import AgentLoop from "@deepseek-ai/dsh-agent-loop";
import Llm, { type GenerateOptions, LlmAdapter } from "@deepseek-ai/dsh-llm";
import Sessions from "@deepseek-ai/dsh-session";
import SystemPrompt from "@deepseek-ai/dsh-system-prompt";
import Tools from "@deepseek-ai/dsh-tools";
import type { HostBridge } from "./host-bridge.ts";

/** The name under which `HostLlmAdapter` is registered. */
export const PROVIDER_NAME = "anyharness";

const bridgesBySessionId = new Map<string | undefined, HostBridge>();

/**
 * Open sessions share one runtime, each in its own scope. A runtime holds two `AsyncLocalStorage`s, and before
 * Node 24 each one slows every promise in the process: a runtime for each session would take quadratic time.
 */
let sharedRuntime: Promise<Context> | undefined;

export function acquireRuntime(sessionId: string, bridge: HostBridge): Promise<Context> {
  bridgesBySessionId.set(sessionId, bridge);
  sharedRuntime ??= createRuntime();
  return sharedRuntime;
}

/** Disposes of the runtime when `sessionId` was its last session. */
export async function releaseRuntime(sessionId: string): Promise<void> {
  bridgesBySessionId.delete(sessionId);
  if (bridgesBySessionId.size > 0) return;
  const unusedRuntime = sharedRuntime;
  sharedRuntime = undefined;
  await (await unusedRuntime)?.fiber.dispose();
}

const getBridge = (sessionId: string | undefined) => bridgesBySessionId.get(sessionId) as HostBridge;

class HostLlmAdapter extends LlmAdapter {
  stream(request: GenerateOptions) {
    return getBridge(request.sessionId).streamReply();
  }
}

/** The runtime has only the plug-ins mounted here: no built-in tool, settings file, persistence, telemetry or retry. */
async function createRuntime(): Promise<Context> {
  const context = new Context();
  await context.plugin(Llm);
  await context.plugin(Sessions);
  await context.plugin(Agents);
  await context.plugin(SystemPrompt, { includeHarnessIdentity: false, includeRuntimeContext: false });
  await context.plugin(Tools);
  await context.plugin(AgentLoop, { agents: [] });
  // Every agent listens to this signal, and Node would report the eleventh listener as a leak.
  setMaxListeners(0, (context.agentLoop as unknown as { ownership: { signal: AbortSignal } }).ownership.signal);

  context.llm.registerAdapter([PROVIDER_NAME], new HostLlmAdapter());
  context.on("agent/pre-step", ({ agent, messages }) => getBridge(agent.id).beginStep(messages));
  context.on("agent/error", ({ agent, error }) => getBridge(agent.id).handleRuntimeError(error));
  return context;
}
