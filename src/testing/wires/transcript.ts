import { type Block, normalizeContent } from "../../core/blocks.ts";
import type { ToolCall } from "../../core/completion.ts";
import { Message } from "../../core/messages.ts";
import { MockApiError } from "./wire.ts";

/** Collects a request's messages in normalized form, and checks that tool results directly follow their calls. */
export class TranscriptBuilder {
  readonly messages: Message[] = [];
  readonly #pendingCalls = new Map<string, ToolCall>();

  addMessage(role: "system" | "user", blocks: Block[]): void {
    this.assertNoPendingCalls();
    this.messages.push({ role, content: normalizeContent(blocks) });
  }

  addAssistantMessage(blocks: Block[], toolCalls: ToolCall[]): void {
    this.assertNoPendingCalls();
    for (const call of toolCalls) {
      if (!call.id) throw new MockApiError(`The call of ${call.name} has an empty id`);
      if (this.#pendingCalls.has(call.id)) throw new MockApiError(`Duplicate tool call id ${call.id}`);
      this.#pendingCalls.set(call.id, call);
    }
    this.messages.push({
      role: "assistant",
      content: normalizeContent(blocks),
      ...(toolCalls.length > 0 && { toolCalls }),
    });
  }

  addToolResult(callId: string, blocks: Block[], isError = false): void {
    const call = this.#pendingCalls.get(callId);
    if (!call)
      throw new MockApiError(`The tool result for ${callId} answers no call in the assistant message before it`);
    this.#pendingCalls.delete(callId);
    this.messages.push(Message.tool(blocks, { callId, name: call.name, isError }));
  }

  get pendingCalls(): ToolCall[] {
    return [...this.#pendingCalls.values()];
  }

  assertNoPendingCalls(): void {
    if (this.#pendingCalls.size === 0) return;
    throw new MockApiError(
      `No tool result follows directly on these calls: ${[...this.#pendingCalls.keys()].join(", ")}`,
    );
  }

  build(): Message[] {
    this.assertNoPendingCalls();
    if (this.messages.length === 0) throw new MockApiError("The request has no messages");
    return this.messages;
  }
}
