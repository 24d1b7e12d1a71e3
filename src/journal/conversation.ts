import { type Block, type Content, Text } from "../core/blocks.ts";
import type { CompletionResponse } from "../core/completion.ts";
import { Message, type ToolMessage } from "../core/messages.ts";
import { estimateMessageTokens } from "../providers/media/estimate-tokens.ts";
import { NOT_RUN_MESSAGE, type PendingCall } from "./pending-call.ts";

/** The first user message of a fresh session. */
export function buildInitialPrompt(prompt: string, attachments: readonly Block[] = [], briefing?: string): Content {
  if (attachments.length === 0) return briefing ? `${prompt}\n\n${briefing}` : prompt;
  return [Text(prompt), ...attachments, ...(briefing ? [Text(briefing)] : [])];
}

/** The transcript of the current session. Message objects keep their identity, so that their encoded bytes stay cached. */
export class Conversation {
  /** The closed turns, and the last reply. Complete whenever a request is sent. */
  messages: Message[];
  /** The calls of the last reply. Their results are recorded as they finish, and enter `messages` in call order. */
  pendingCalls: PendingCall[] = [];
  /** The estimate for the first `messageCount` messages. Without it, a vendor that reports no usage costs quadratic time. */
  #estimate = { messageCount: 0, tokenCount: 0 };

  constructor(messages: readonly Message[] = []) {
    this.messages = [...messages];
  }

  /** A copy of the transcript in which every call has a result, provisional or final. */
  getTranscript(): Message[] {
    return [...this.messages, ...this.pendingCalls.map(toToolMessage)];
  }

  /** Estimates the tokens of `messages`. */
  estimateTokens(): number {
    const estimate = this.#estimate;
    for (const message of this.messages.slice(estimate.messageCount))
      estimate.tokenCount += estimateMessageTokens(message);
    estimate.messageCount = this.messages.length;
    return estimate.tokenCount;
  }

  closeTurn(): void {
    if (this.pendingCalls.length === 0) return;
    for (const pendingCall of this.pendingCalls) this.messages.push(toToolMessage(pendingCall));
    this.pendingCalls = [];
  }

  addMessage(message: Message): void {
    this.closeTurn();
    this.messages.push(message);
  }

  addReply(response: CompletionResponse, turn: number, promptTokens: number | undefined): void {
    const message = Message.ai(response);
    if (promptTokens) message.promptTokens = promptTokens;
    this.addMessage(message);
    this.pendingCalls = response.toolCalls.map((call, index) => ({ call, key: `${turn}.${index}`, isFinal: false }));
  }

  /** A custom provider may give two calls of one reply the same id, so this skips those that are final. */
  findPendingCall(callId: string): PendingCall | undefined {
    return this.pendingCalls.find(({ call, isFinal }) => call.id === callId && !isFinal);
  }

  /** The index of the first message that the vendor has not yet accepted in a request. 0 before any reply. */
  findFirstUnansweredIndex(): number {
    return this.messages.findLastIndex(({ role }) => role === "assistant") + 1;
  }

  replaceResults(results: readonly { callId: string; content: string | Block[] }[]): void {
    const contents = new Map(results.map(({ callId, content }) => [callId, content]));
    const startIndex = this.findFirstUnansweredIndex();
    this.#estimate = { messageCount: 0, tokenCount: 0 };
    this.messages = this.messages.map((message, index) => {
      if (index < startIndex || message.role !== "tool") return message;
      const content = contents.get(message.callId);
      return content === undefined ? message : { ...message, content };
    });
  }
}

function toToolMessage({ call, outcome }: PendingCall): ToolMessage {
  const { content, isError } = outcome?.result ?? { content: NOT_RUN_MESSAGE, isError: true };
  return Message.tool(content, { callId: call.id, name: call.name, isError });
}
