import { AsyncResource } from "node:async_hooks";
import { type AgentOutputItem, type Model, type ModelResponse, Usage } from "@openai/agents";
import type { Host } from "../../../agent/host.ts";
import type { ToolCall } from "../../../core/completion.ts";
import type { SessionClient } from "../session-client.ts";

/**
 * The model that the Runner calls, once for each turn. The SDK's own models drop images from tools and other vendors'
 * reasoning state, do not detect a stalled or cut stream, and send the OpenAI organisation header to any vendor.
 */
export function createHostModel(client: SessionClient, host: Host): Model {
  return {
    // Handlers run in the caller's async context. In the Runner's, an application's own SDK spans would be dropped.
    getResponse: AsyncResource.bind(async (): Promise<ModelResponse> => {
      const reply = (await host.beginTurn()) && (await client.requestReply());
      // The Runner stops only at a message item, so there is one even without text or a reply.
      const output = [toMessageItem(reply?.content ?? ""), ...(reply?.toolCalls ?? []).map(toCallItem)];
      return { output, usage: new Usage() };
    }),
    getStreamedResponse() {
      throw new Error("getStreamedResponse() is not supported: deltas go directly to the host");
    },
  };
}

function toMessageItem(text: string): AgentOutputItem {
  return { type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text }] };
}

function toCallItem({ id, name, arguments: input }: ToolCall): AgentOutputItem {
  return { type: "function_call", callId: id, name, arguments: JSON.stringify(input) };
}
