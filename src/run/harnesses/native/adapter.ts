import type { Host } from "../../../agent/host.ts";
import { Loop } from "../../../agent/loop.ts";
import type { LLM } from "../../../providers/llm.ts";
import type { AdapterOptions, HarnessSession } from "../harness.ts";
import { createSessionProvider } from "../provider.ts";

export async function open(options: AdapterOptions, host: Host): Promise<HarnessSession> {
  const llm = createSessionProvider(options);
  return { ...openSession(llm, options, host), close: () => llm.close().then(() => ({})) };
}

/** Closing the session leaves `llm` open. */
export function openSession(
  llm: LLM,
  options: Pick<AdapterOptions, "system" | "tools" | "context" | "signal">,
  host: Host,
): HarnessSession {
  const { system, tools, context, signal } = options;
  // Replies are always streamed, since `idleTimeoutMs` applies only to a stream.
  const loop = new Loop(host, { llm, system, tools, context, signal, isStreamed: true });
  return { send: () => loop.send(), close: async () => ({}) };
}
