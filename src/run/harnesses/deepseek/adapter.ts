import { randomUUID } from "node:crypto";
import type { AgentHandle } from "@deepseek-ai/dsh-agent";
import { createUserMessage } from "@deepseek-ai/dsh-llm";
import { SessionId } from "@deepseek-ai/dsh-session";
import type { Host } from "../../../agent/host.ts";
import { addAbortListener } from "../../../core/async.ts";
import { extractText, Text } from "../../../core/blocks.ts";
import { chatWire } from "../../../providers/wires/chat.ts";
import type { AdapterOptions, HarnessSession } from "../harness.ts";
import { SessionClient } from "../session-client.ts";
import { HostBridge } from "./host-bridge.ts";
import { acquireRuntime, PROVIDER_NAME, releaseRuntime } from "./runtime.ts";

export async function open(options: AdapterOptions, host: Host): Promise<HarnessSession> {
  const sessionId = SessionId(randomUUID());
  const client = new SessionClient(options, host, chatWire);
  const releaseSession = () => {
    client.close();
    return releaseRuntime(sessionId).catch(() => {});
  };
  const { agent, dispose } = await createAgent(sessionId, new HostBridge(client, host), options).catch(
    async (error) => {
      await releaseSession();
      throw error;
    },
  );
  const removeAbortListener = addAbortListener(options.signal, () => agent.cancel({ kind: "user" }));
  return {
    // The runtime makes no request without a message, so a continued transcript gets an empty one.
    send(content = "") {
      agent.followup(createUserMessage({ content: [Text(extractText(content))], source: { kind: "user" } }));
      return agent.whenIdle();
    },
    async close() {
      removeAbortListener();
      await dispose().then(releaseSession, releaseSession);
      return {};
    },
  };
}

async function createAgent(sessionId: SessionId, bridge: HostBridge, options: AdapterOptions): Promise<AgentHandle> {
  const { model, tools } = options;
  const runtime = await acquireRuntime(sessionId, bridge);
  return runtime.agents.create({
    sessionId,
    agentOptions: { provider: PROVIDER_NAME, model: model.id },
    setup({ tools: registry }) {
      for (const tool of tools) registry.register(bridge.createToolDefinition(tool));
    },
  });
}
