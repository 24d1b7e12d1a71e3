import { Agent, Runner, tool } from "@openai/agents";
import type { Host } from "../../../agent/host.ts";
import { extractText } from "../../../core/blocks.ts";
import type { ToolSchema } from "../../../core/completion.ts";
import { chatWire } from "../../../providers/wires/chat.ts";
import { responsesWire } from "../../../providers/wires/responses.ts";
import type { AdapterOptions, HarnessSession } from "../harness.ts";
import { SessionClient } from "../session-client.ts";
import { resolveApiMode } from "./api-mode.ts";
import { createHostModel } from "./host-model.ts";
import { ChainingClient } from "./response-chain.ts";

export async function open(options: AdapterOptions, host: Host): Promise<HarnessSession> {
  const client = createClient(options, host);
  const agent = new Agent({
    name: "agent",
    model: createHostModel(client, host),
    tools: options.tools.map((schema) => createSdkTool(schema, host)),
    toolUseBehavior: () =>
      host.done
        ? { isFinalOutput: true, isInterrupted: undefined, finalOutput: "" }
        : { isFinalOutput: false, isInterrupted: undefined },
  });
  const runner = new Runner({ tracingDisabled: true, toolNotFoundBehavior: "return_error_to_model" });
  return {
    async send(content = "") {
      // The host counts the turns, over all sessions.
      await runner.run(agent, extractText(content), { maxTurns: null });
    },
    async close() {
      client.close();
      return {};
    },
  };
}

function createClient(options: AdapterOptions, host: Host): SessionClient {
  const { wireName, usesChaining } = resolveApiMode(options.model.vendor, options.env);
  if (usesChaining) return new ChainingClient(options, host);
  return new SessionClient(options, host, wireName === "chat" ? chatWire : responsesWire);
}

/** The SDK tool only routes calls: `SessionClient` sends the schema, and the host validates the arguments. */
function createSdkTool({ name, description }: ToolSchema, host: Host) {
  const sdkTool = tool({
    name,
    description,
    parameters: { type: "object", properties: {}, required: [], additionalProperties: true },
    strict: false,
    execute: async (_input, _context, details) =>
      extractText((await host.result(details?.toolCall?.callId ?? "")).content),
  });
  // `tool` replaces a hyphen in the name with an underscore.
  return { ...sdkTool, name };
}
