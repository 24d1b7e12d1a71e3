import { extractText } from "../core/blocks.ts";
import type { FinishReason, ToolSchema } from "../core/completion.ts";
import { ConfigurationError, ERROR_KINDS, type ErrorKind } from "../core/errors.ts";
import { isRecord } from "../core/json.ts";
import type { Message } from "../core/messages.ts";
import { checkChoice, checkKeys, checkNumber } from "../core/options.ts";
import { createTokenUsage, type TokenUsage } from "../core/usage.ts";

/** A request in normalized form, identical for every protocol and runtime. */
export type ScriptRequest = { messages: Message[]; tools: ToolSchema[]; toolChoice?: "auto" | "none" | "required" };

export type ScriptedCall = {
  name: string;
  /** A string is sent verbatim, so it can be invalid JSON. */
  arguments?: object | string;
  id?: string;
};

export type AnswerReply = {
  text?: string;
  thinking?: string;
  toolCalls?: readonly ScriptedCall[];
  finishReason?: FinishReason;
  /** Default: an estimate from the size of the request and the reply. With `null` the reply reports none. */
  usage?: Partial<TokenUsage> | null;
};

export type FaultReply = {
  /** `no_capacity` is how the flex tier refuses a request. */
  fault: ErrorKind | "stall" | "no_capacity";
  retryAfterMs?: number;
  /** Streamed first, so that the fault occurs mid-stream. */
  text?: string;
};

export type Reply = string | AnswerReply | FaultReply;

export type Script<Request = ScriptRequest> = readonly Reply[] | ((request: Request) => Reply | Promise<Reply>);

/** An `AnswerReply` with its defaults filled in, and each call's arguments serialized. */
export type ResolvedAnswer = {
  text: string;
  thinking: string;
  calls: { name: string; arguments: string; id?: string }[];
  finishReason: FinishReason;
  usage?: TokenUsage;
};

const FINISH_REASONS = ["stop", "tool_calls", "length", "content_filter"] as const;

const FAULT_KINDS = [...ERROR_KINDS, "stall", "no_capacity"];

export type ScriptRunner<Request> = (request: Request) => Promise<ResolvedAnswer | FaultReply>;

export function createScriptRunner<Request extends ScriptRequest>(script: Script<Request>): ScriptRunner<Request> {
  const getNextReply = typeof script === "function" ? script : createReplyQueue(script);
  return async (request) => {
    const reply = checkReply(await getNextReply(request));
    return "fault" in reply ? reply : resolveAnswer(reply, request);
  };
}

function createReplyQueue(replies: readonly Reply[]): () => Reply | undefined {
  if (!Array.isArray(replies))
    throw new ConfigurationError(`script must be an array of replies or a function, received ${typeof replies}`);
  replies.forEach(checkReply);
  let requestCount = 0;
  return () => {
    if (++requestCount <= replies.length) return replies[requestCount - 1];
    throw new Error(
      `The script ran out: request ${requestCount} has no reply, since script.length is ${replies.length}`,
    );
  };
}

function checkReply(reply: Reply | undefined): AnswerReply | FaultReply {
  if (typeof reply === "string") return { text: reply };
  if (!isRecord(reply)) {
    throw new ConfigurationError(`A scripted reply must be a string or an object, received ${JSON.stringify(reply)}`);
  }
  if ("fault" in reply) {
    checkKeys("A scripted fault", reply, ["fault", "retryAfterMs", "text"]);
    checkChoice("fault", String(reply.fault), FAULT_KINDS);
    checkNumber("retryAfterMs", reply.retryAfterMs);
  } else {
    checkKeys("A scripted reply", reply, ["text", "thinking", "toolCalls", "finishReason", "usage"]);
    checkChoice("finishReason", reply.finishReason, FINISH_REASONS);
    for (const call of reply.toolCalls ?? []) checkKeys("A scripted call", call, ["name", "arguments", "id"]);
  }
  return reply;
}

export function resolveAnswer(reply: AnswerReply, request: ScriptRequest): ResolvedAnswer {
  const { text = "", thinking = "", toolCalls = [], usage } = reply;
  const calls = toolCalls.map(({ name, arguments: input = {}, id }) => ({
    name,
    arguments: typeof input === "string" ? input : JSON.stringify(input),
    id,
  }));
  const finishReason = reply.finishReason ?? (calls.length > 0 ? "tool_calls" : "stop");
  const answer: ResolvedAnswer = { text, thinking, calls, finishReason };
  if (usage === null) return answer;
  if (usage) return { ...answer, usage: createTokenUsage(usage) };
  const reasoningTokens = estimateTokens(thinking);
  const completionTokens =
    reasoningTokens + estimateTokens(text + calls.map((call) => call.name + call.arguments).join(""));
  return {
    ...answer,
    usage: createTokenUsage({ promptTokens: estimatePromptTokens(request), completionTokens, reasoningTokens }),
  };
}

export const estimateTokens = (text: string) => Math.ceil(text.length / 4);

function estimatePromptTokens({ messages }: ScriptRequest): number {
  const tokensPerMessage = 4;
  return messages.reduce((sum, message) => sum + tokensPerMessage + estimateTokens(extractText(message.content)), 0);
}

/** Splits `text` into up to three deltas, at code point boundaries. */
export function splitIntoDeltas(text: string): string[] {
  const characters = Array.from(text);
  const deltaLength = Math.ceil(characters.length / 3);
  return [0, 1, 2]
    .map((index) => characters.slice(index * deltaLength, (index + 1) * deltaLength).join(""))
    .filter(Boolean);
}
