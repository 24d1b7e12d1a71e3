import type { TextBlock, ThinkingBlock } from "../../core/blocks.ts";
import { asObject, type JsonObject } from "../../core/coerce-json.ts";
import type { CompletionResponse, Delta, FinishReason, ToolCall } from "../../core/completion.ts";
import { type ErrorKind, ProviderError, type ProviderErrorDetails } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { type ParsedArguments, parseToolArguments } from "../../core/tool-arguments.ts";
import { addUsage, type TokenUsage } from "../../core/usage.ts";
import { classifyError, getErrorStatus, truncateAtWord } from "../classify-error.ts";
import { createRandomId } from "../ids.ts";
import {
  countJsonValues,
  formatMib,
  isTooDeep,
  MAX_JSON_VALUE_COUNT,
  MAX_NESTING_DEPTH,
  MAX_PART_COUNT,
  MAX_RESPONSE_BYTES,
} from "../limits.ts";
import type { ModelTraits } from "../model-traits.ts";
import { type ResponsePart, saveReplayState } from "../replay.ts";
import type { WireName } from "../vendors.ts";
import { PartBuilder } from "./part-builder.ts";
import { restoreUnsafeIntegers } from "./unsafe-integers.ts";
import type { RequestBody } from "./wire.ts";

export type DecoderContext = {
  vendor: string;
  /** The requested model. */
  model: string;
  /** The tool call ids already used in the conversation. */
  usedCallIds?: ReadonlySet<string>;
  onDelta?(delta: Delta): void;
  /** The decoder of the paused response that this request continues. */
  previousSegment?: Decoder;
  traits?: ModelTraits;
};

/** Maps a wire's finish reasons, in lower case, to outcomes. "stop" becomes "tool_calls" if there is a tool call. */
type FinishReasonMap = ReadonlyMap<string, Exclude<FinishReason, "tool_calls"> | { error: ErrorKind }>;

export function createFinishReasonMap(
  table: Partial<Record<"stop" | "content_filter" | ErrorKind, string[]>>,
): FinishReasonMap {
  return new Map(
    Object.entries(table).flatMap(([category, reasons]) => {
      const outcome =
        category === "stop" || category === "content_filter" ? category : { error: category as ErrorKind };
      return reasons.map((rawFinishReason) => [rawFinishReason, outcome] as const);
    }),
  );
}

/**
 * Accumulates one response. Call `decodeEvent` for each parsed event and then `finishStream`, or `decodeBody` for a body.
 * All three throw a `ProviderError` if the response reports a failure.
 */
export abstract class Decoder {
  /** The wire's last event has arrived. */
  hasEnded = false;
  hasEmittedDelta = false;
  protected abstract readonly wire: WireName;
  protected abstract readonly finishReasons: FinishReasonMap;
  protected parts: PartBuilder[] = [];
  protected model = "";
  /** The tier that served the request, as the vendor names it. */
  protected rawTier = "";
  /** The vendor's finish reason. */
  protected rawFinishReason = "";
  /** The vendor's explanation of the finish reason. */
  protected finishMessage = "";
  protected isRefusal = false;
  protected hasOutputStarted = false;
  protected readonly context: DecoderContext;
  #textLength = 0;
  #valueCount = 0;

  constructor(context: DecoderContext) {
    this.context = context;
  }

  protected abstract readEvent(event: JsonObject): void;
  /** Returns false if `body` does not have this wire's format. */
  protected abstract readBody(body: JsonObject): boolean;
  protected abstract getUsage(): TokenUsage | undefined;
  /** Called once, after the last event. */
  protected finalizeParts(): void {}

  /** True once the finish reason has arrived, so that a broken connection loses no output. */
  get isComplete(): boolean {
    return this.rawFinishReason !== "";
  }

  /** Increases whenever output arrives. */
  get outputSize(): number {
    return this.#textLength + this.#valueCount + this.parts.length;
  }

  /** The vendor paused the response, and sends the rest for the request from `buildContinuationBody`. */
  get needsContinuation(): boolean {
    return false;
  }

  buildContinuationBody(originalBody: RequestBody): RequestBody {
    return originalBody;
  }

  /** `json` is the text that `event` was parsed from. */
  decodeEvent(event: unknown, json: string): void {
    if (this.hasEnded) return;
    this.throwIfError(event);
    if (!isRecord(event)) return;
    const previousValueCount = this.#valueCount;
    this.readEvent(event);
    // Tool arguments that arrive as an object pass through `trackSize`, and are stored by reference.
    if (this.#valueCount > previousValueCount) restoreUnsafeIntegers(event, json);
  }

  finishStream(): CompletionResponse {
    if (!this.isComplete)
      throw this.createError("The stream ended before the response was complete.", { kind: "connection" });
    return this.#buildResponse();
  }

  decodeBody(body: unknown, json: string): CompletionResponse {
    this.throwIfError(body);
    if (isRecord(body) && this.readBody(body)) {
      if (this.#valueCount > 0) restoreUnsafeIntegers(body, json);
      return this.#buildResponse();
    }
    throw this.createError(`The response is not in the ${this.wire} API's format. Check the base URL.`, {
      kind: "protocol",
    });
  }

  /** Creates an error with the vendor, and the usage received so far. */
  createError(message: string, details: ProviderErrorDetails): ProviderError {
    const knownDetails = {
      vendor: this.context.vendor,
      outputBegan: this.hasOutputStarted || undefined,
      usage: this.#getTotalUsage(),
    };
    return new ProviderError(message, { ...knownDetails, ...details });
  }

  createLimitError(limit: string): ProviderError {
    return this.createError(`The response exceeds the limit of ${limit}.`, { kind: "protocol" });
  }

  /** For a well-formed body without any output, which overloaded gateways send. */
  protected createNoAnswerError(): ProviderError {
    return this.createError("The response has no output and no finish reason.", { kind: "server" });
  }

  /** Every wire can report a failure inside HTTP 200. */
  throwIfError(value: unknown): void {
    const body = Array.isArray(value) ? value[0] : value;
    if (!isRecord(body) || !(body.error || body.type === "error" || body.object === "error")) return;
    this.recordUsage(body);
    const { message, ...details } = classifyError({ body });
    throw this.createError(message, { ...details, status: getErrorStatus(asObject(body.error)) });
  }

  /** Reads the usage from a response body, which an error body may have too. */
  protected recordUsage(_body: JsonObject): void {}

  protected openPart(kind: ResponsePart["kind"]): PartBuilder {
    const part = new PartBuilder(kind);
    if (this.parts.push(part) > MAX_PART_COUNT) throw this.createLimitError(`${MAX_PART_COUNT} parts`);
    if (kind === "call") this.hasOutputStarted = true;
    return part;
  }

  protected writeText(part: PartBuilder, text: string): void {
    if (!text) return;
    this.#addSize(text.length, 0);
    part.appendText(text);
    this.hasOutputStarted = true;
    if (part.kind !== "call" && this.context.onDelta) {
      this.hasEmittedDelta = true;
      this.context.onDelta({ type: part.kind === "text" ? "text_delta" : "thinking_delta", text });
    }
  }

  /** Counts a value that is stored without `writeText` towards the size limits. */
  protected trackSize<T>(value: T, maxDepth = MAX_NESTING_DEPTH): T {
    this.#addSize(typeof value === "string" ? value.length : 0, 1);
    if (typeof value !== "object" || maxDepth === 0) return value;
    for (const key in value) {
      this.#textLength += key.length;
      this.trackSize(value[key], maxDepth - 1);
    }
    return value;
  }

  #addSize(length: number, valueCount: number): void {
    this.#textLength += length;
    this.#valueCount += valueCount;
    if (this.#textLength > MAX_RESPONSE_BYTES) throw this.createLimitError(formatMib(MAX_RESPONSE_BYTES));
    if (this.#valueCount > MAX_JSON_VALUE_COUNT) throw this.createLimitError(`${MAX_JSON_VALUE_COUNT} JSON values`);
  }

  /** Appends to the last part, or opens a new part if the last one has another kind or a signature. */
  protected appendText(kind: "text" | "thinking", text: string): void {
    if (!text) return;
    const lastPart = this.parts[this.parts.length - 1];
    this.writeText(lastPart?.kind === kind && !lastPart.state ? lastPart : this.openPart(kind), text);
  }

  /** Each segment of a continued response is billed as a request. */
  #getTotalUsage(): TokenUsage | undefined {
    const { previousSegment } = this.context;
    const previousUsage = previousSegment ? previousSegment.#getTotalUsage() : undefined;
    return previousUsage ? addUsage(previousUsage, this.getUsage()) : this.getUsage();
  }

  #buildResponse(): CompletionResponse {
    this.finalizeParts();
    if (this.context.previousSegment) this.parts = [...this.context.previousSegment.parts, ...this.parts];
    // An unknown finish reason may indicate truncation, so it maps to "length".
    const outcome = this.rawFinishReason
      ? (this.finishReasons.get(this.rawFinishReason.toLowerCase()) ?? "length")
      : "stop";
    if (typeof outcome === "object") {
      throw this.createError(
        truncateAtWord(`The response has the finish reason ${this.rawFinishReason}. ${this.finishMessage}`).trim(),
        {
          kind: outcome.error,
        },
      );
    }
    const finishReason = this.isRefusal ? "content_filter" : outcome;
    const parts = finishReason === "stop" ? this.parts : this.parts.filter((part) => part.kind !== "call");

    const blocks: (TextBlock | ThinkingBlock)[] = [];
    const response: CompletionResponse = {
      content: "",
      thinking: "",
      blocks,
      toolCalls: this.#buildToolCalls(parts),
      finishReason,
      model: this.model || this.context.model,
    };
    for (const { kind, text } of parts) {
      if (kind === "call" || !text) continue;
      response[kind === "text" ? "content" : "thinking"] += text;
      const lastBlock = blocks.at(-1);
      if (lastBlock?.type === kind) lastBlock.text += text;
      else blocks.push({ type: kind, text });
    }
    if (response.toolCalls.length > 0) response.finishReason = "tool_calls";
    if (this.rawFinishReason) response.rawFinishReason = this.rawFinishReason;
    const usage = this.#getTotalUsage();
    if (usage) response.usage = usage;
    if (/flex/i.test(this.rawTier)) response.tier = "flex";
    if (parts.some((part) => part.state)) {
      if (parts.some((part) => isTooDeep(part.state)))
        throw this.createLimitError(`${MAX_NESTING_DEPTH} levels of nesting`);
      const { vendor, model } = this.context;
      response.replay = { vendor, wire: this.wire, model, state: saveReplayState(parts, response.content) };
    }
    return response;
  }

  #buildToolCalls(parts: PartBuilder[]): ToolCall[] {
    const calls = new Map<string, ToolCall>();
    for (const part of parts) {
      if (part.kind !== "call") continue;
      const rawArguments = [part.text, part.input].find(
        (candidate): candidate is string => typeof candidate === "string" && /\S/.test(candidate),
      );
      // A JSON value has at least two characters, so most responses need no count.
      if (rawArguments && this.#textLength > 2 * MAX_JSON_VALUE_COUNT) this.#addSize(0, countJsonValues(rawArguments));
      while (!part.id || calls.has(part.id) || this.context.usedCallIds?.has(part.id)) part.id = createRandomId();
      calls.set(part.id, { id: part.id, name: part.name ?? "", ...parseCallArguments(rawArguments, part.input) });
    }
    return [...calls.values()];
  }
}

/** `rawArguments` is the JSON text, on wires that send text. Otherwise `input` is the parsed value. */
function parseCallArguments(rawArguments: string | undefined, input: unknown): ParsedArguments {
  if (rawArguments === undefined && isTooDeep(input)) {
    return { arguments: {}, invalidArguments: `(nested more than ${MAX_NESTING_DEPTH} levels deep)` };
  }
  // Without `rawArguments`, a string in `input` is blank, which means no arguments.
  const json = rawArguments ?? (typeof input === "string" ? "" : JSON.stringify(input ?? {}));
  const parsedArguments = parseToolArguments(json);
  return isTooDeep(parsedArguments.arguments) ? { arguments: {}, invalidArguments: json } : parsedArguments;
}
