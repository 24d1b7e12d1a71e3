import { MAX_TIMER_MS, raceWithAbort, sleep } from "../core/async.ts";
import { type Block, normalizeContent, Text } from "../core/blocks.ts";
import {
  type CompletionResponse,
  type Delta,
  isCompleteResponse,
  type StreamEvent,
  type ToolCall,
  toToolSchema,
} from "../core/completion.ts";
import { ProviderError } from "../core/errors.ts";
import { cloneJson } from "../core/json.ts";
import { getToolCalls, type Message } from "../core/messages.ts";
import { checkKeys } from "../core/options.ts";
import { BaseLLM, type CallOptions } from "../providers/llm.ts";
import {
  createScriptRunner,
  type FaultReply,
  type ResolvedAnswer,
  type Script,
  type ScriptRequest,
  type ScriptRunner,
  splitIntoDeltas,
} from "./script.ts";
import { createPrefixedId, parseToolCall } from "./tool-calls.ts";

const MODEL = "scripted";

/** An in-memory model that follows a script. It behaves like a provider with `maxRetries: 0`. */
export class ScriptedLLM extends BaseLLM {
  readonly model = MODEL;
  /** A snapshot of each request, taken at call time. */
  readonly requests: ScriptRequest[] = [];
  readonly #runScript: ScriptRunner<ScriptRequest>;
  readonly #shouldRecord: boolean;

  constructor(script: Script, options: { record?: boolean } = {}) {
    super();
    checkKeys("ScriptedLLM", options, ["record"]);
    this.#runScript = createScriptRunner(script);
    this.#shouldRecord = options.record ?? true;
  }

  async generate(messages: readonly Message[], options: CallOptions = {}): Promise<CompletionResponse> {
    const reply = await this.#requestReply(messages, options);
    return "fault" in reply ? throwFault(reply, options.signal) : buildResponse(reply, messages);
  }

  override async *streamEvents(messages: readonly Message[], options: CallOptions = {}): AsyncIterable<StreamEvent> {
    const reply = await this.#requestReply(messages, options);
    for (const delta of generateDeltas(reply)) {
      yield delta;
      options.signal?.throwIfAborted();
    }
    const response = "fault" in reply ? await throwFault(reply, options.signal) : buildResponse(reply, messages);
    yield { type: "completed", response };
  }

  #requestReply(
    messages: readonly Message[],
    { tools = [], toolChoice, signal }: CallOptions,
  ): Promise<ResolvedAnswer | FaultReply> {
    signal?.throwIfAborted();
    const request: ScriptRequest = cloneJson({
      messages: messages.map((message) => ({ ...message, content: normalizeContent(message.content) })),
      tools: tools.map(toToolSchema),
      ...(toolChoice && { toolChoice }),
    });
    if (this.#shouldRecord) this.requests.push(cloneJson(request));
    return raceWithAbort(this.#runScript(request), signal);
  }
}

function* generateDeltas({ thinking = "", text = "" }: { thinking?: string; text?: string }): Iterable<Delta> {
  for (const delta of splitIntoDeltas(thinking)) yield { type: "thinking_delta", text: delta };
  for (const delta of splitIntoDeltas(text)) yield { type: "text_delta", text: delta };
}

async function throwFault({ fault, retryAfterMs, text }: FaultReply, signal: AbortSignal | undefined): Promise<never> {
  if (fault === "stall") for (;;) await sleep(MAX_TIMER_MS, signal);
  const outputBegan = text ? true : undefined;
  const kind = fault === "no_capacity" ? "overloaded" : fault;
  throw new ProviderError(`Scripted fault: ${fault}`, { kind, vendor: "scripted", retryAfterMs, outputBegan });
}

function buildResponse(answer: ResolvedAnswer, messages: readonly Message[]): CompletionResponse {
  const { text, thinking, usage } = answer;
  const blocks: Block[] = [];
  if (thinking) blocks.push({ type: "thinking", text: thinking });
  if (text) blocks.push(Text(text));
  const toolCalls = isCompleteResponse(answer) ? buildToolCalls(answer, messages) : [];
  const finishReasonWithoutCalls = isCompleteResponse(answer) ? "stop" : answer.finishReason;
  const finishReason = toolCalls.length > 0 ? "tool_calls" : finishReasonWithoutCalls;
  return { content: text, thinking, blocks, toolCalls, finishReason, ...(usage && { usage }), model: MODEL };
}

function buildToolCalls({ calls }: ResolvedAnswer, messages: readonly Message[]): ToolCall[] {
  const previousCalls = messages.flatMap(getToolCalls);
  const usedIds = new Set(previousCalls.map((call) => call.id));
  return calls.map((call) => {
    const id = call.id && !usedIds.has(call.id) ? call.id : createPrefixedId("call_");
    usedIds.add(id);
    return parseToolCall(id, call.name, call.arguments);
  });
}
