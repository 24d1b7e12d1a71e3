import type { PreStepDecision } from "@deepseek-ai/dsh-agent";
import { CallId, type ContentBlock, type StreamChunk, type UserMessage } from "@deepseek-ai/dsh-llm";
import { RUN_CODE_NAME, type ToolDefinition } from "@deepseek-ai/dsh-tools";
import type { Host } from "../../../agent/host.ts";
import { extractText, Text } from "../../../core/blocks.ts";
import type { ToolCall, ToolSchema } from "../../../core/completion.ts";
import type { SessionClient } from "../session-client.ts";

/** Connects the extension points of the runtime's loop to one session's `Host`. */
export class HostBridge {
  readonly #client: SessionClient;
  readonly #host: Host;

  constructor(client: SessionClient, host: Host) {
    this.#client = client;
    this.#host = host;
  }

  /** A step of the runtime is a turn of the host. */
  async beginStep(messages: UserMessage[]): Promise<PreStepDecision> {
    return (await this.#host.beginTurn()) ? { kind: "enter", messages } : { kind: "reject" };
  }

  /**
   * Replaces the runtime's two model plug-ins. They drop an error's code and retry delay, which recovery needs, and one
   * repairs invalid arguments and sends the OpenAI organisation header to any vendor.
   */
  async *streamReply(): AsyncIterable<StreamChunk> {
    const { content = "", toolCalls = [] } = (await this.#client.requestReply()) ?? {};
    // The runtime retains every chunk until the session ends, so it gets complete blocks and no deltas.
    for (const [index, block] of [Text(content), ...toolCalls.map(toCallBlock)].entries()) {
      yield { type: "block-start", index, blockType: block.type };
      yield { type: "block-end", index, block };
    }
    yield { type: "finish", reason: { kind: toolCalls.length > 0 ? "tool-calls" : "stop" } };
  }

  /** The definition only routes calls: `SessionClient` sends the schema, and the host validates the arguments. */
  createToolDefinition({ name, description }: ToolSchema): ToolDefinition {
    return {
      name: toRuntimeToolName(name),
      description,
      parameters: { type: "object" },
      output: { schema: { type: "string" }, render: (_input, text) => [Text(String(text))] },
      execute: async (_input, { callId }) => extractText((await this.#host.result(callId)).content),
    };
  }

  /** The runtime also reports an error after the host has stopped it, which must not replace the host's reason. */
  handleRuntimeError(error: unknown): void {
    if (!this.#host.done) this.#host.fail(error);
  }
}

/** The runtime reserves the tool name `run_code`. The alias cannot collide: a tool name has no colon. */
function toRuntimeToolName(name: string): string {
  return name === RUN_CODE_NAME ? `host:${name}` : name;
}

function toCallBlock({ id, name, arguments: input }: ToolCall): ContentBlock {
  return { type: "tool-call", id: CallId(id), name: toRuntimeToolName(name), arguments: JSON.stringify(input) };
}
