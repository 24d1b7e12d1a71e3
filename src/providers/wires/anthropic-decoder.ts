import { asArray, asCount, asObject, asString, type JsonObject } from "../../core/coerce-json.ts";
import { parseJson } from "../../core/json.ts";
import { createTokenUsage, type TokenUsage } from "../../core/usage.ts";
import { createFinishReasonMap, Decoder } from "./decoder.ts";
import { PartBuilder } from "./part-builder.ts";
import type { RequestBody } from "./wire.ts";

/** A content block as it was received. `part` accumulates its deltas. */
type ContentBlock = { fields: JsonObject; part: PartBuilder; isServerBlock: boolean; citations?: unknown[] };

const FINISH_REASONS = createFinishReasonMap({
  stop: ["end_turn", "stop_sequence", "tool_use"],
  content_filter: ["refusal"],
  malformed: ["schema_enforcement_failed"],
});

export class AnthropicDecoder extends Decoder {
  protected readonly wire = "anthropic";
  protected readonly finishReasons = FINISH_REASONS;
  readonly #blocks: ContentBlock[] = [];
  readonly #blocksByIndex = new Map<unknown, ContentBlock>();
  #containerId = "";
  readonly #signatures = new Map<PartBuilder, string>();
  #tokenCounts: Partial<Record<"input" | "read" | "write" | "output" | "thinking", number>> | undefined;

  override get isComplete(): boolean {
    return this.hasEnded && super.isComplete;
  }

  override get needsContinuation(): boolean {
    return this.rawFinishReason === "pause_turn" && this.#blocks.length > 0;
  }

  /** A paused turn continues when its content, server tool blocks included, is sent back as the last message. */
  override buildContinuationBody(originalBody: RequestBody): RequestBody {
    const messages = [...asArray(originalBody.messages), { role: "assistant", content: this.#encodeContent() }];
    return { ...originalBody, messages, container: originalBody.container ?? (this.#containerId || undefined) };
  }

  #encodeContent(): JsonObject[] {
    const { previousSegment } = this.context;
    const content = previousSegment instanceof AnthropicDecoder ? previousSegment.#encodeContent() : [];
    for (const { fields, part, citations = fields.citations } of this.#blocks) {
      if (part.kind === "thinking") content.push(part.state ?? fields);
      else if (part.kind === "call") content.push({ ...fields, input: parseJson(part.text) ?? fields.input });
      else if (part.text) content.push({ type: "text", text: part.text, citations });
    }
    return content;
  }

  protected readEvent(event: JsonObject): void {
    switch (event.type) {
      case "content_block_delta":
        this.#readDelta(event.index, asObject(event.delta));
        break;
      case "content_block_start":
        this.#blocksByIndex.set(event.index, this.#readBlock(asObject(event.content_block)));
        break;
      case "message_start":
        // A gateway that restarts the stream would concatenate two responses.
        if (this.hasOutputStarted)
          throw this.createError("The stream sent a second message_start event before the response was complete.", {
            kind: "connection",
          });
        this.readBody(asObject(event.message));
        break;
      case "message_delta":
        this.rawFinishReason = asString(asObject(event.delta).stop_reason) || this.rawFinishReason;
        this.#containerId ||= asString(asObject(asObject(event.delta).container).id);
        this.#readUsage(asObject(event.usage));
        break;
      case "message_stop":
        this.hasEnded = true;
    }
  }

  protected readBody(message: JsonObject): boolean {
    this.model = asString(message.model);
    this.rawFinishReason = asString(message.stop_reason);
    this.#containerId = asString(asObject(message.container).id);
    this.#readUsage(asObject(message.usage));
    for (const block of asArray(message.content)) this.#readBlock(asObject(block));
    return Array.isArray(message.content);
  }

  #readBlock(fields: JsonObject): ContentBlock {
    const visiblePart = this.#openVisiblePart(fields);
    if (!visiblePart) this.trackSize(fields);
    const block = { fields, part: visiblePart ?? new PartBuilder("call"), isServerBlock: !visiblePart };
    this.#blocks.push(block);
    return block;
  }

  /** Returns undefined for a server tool's call or result, which only a continuation needs. */
  #openVisiblePart(fields: JsonObject): PartBuilder | undefined {
    switch (fields.type) {
      case "text":
      case "thinking": {
        const part = this.openPart(fields.type);
        this.writeText(part, asString(fields[fields.type]));
        this.#recordSignature(part, fields.signature);
        return part;
      }
      case "redacted_thinking": {
        if (!asString(fields.data)) return undefined;
        const state = { type: fields.type, data: this.trackSize(fields.data) };
        return Object.assign(this.openPart("thinking"), { state });
      }
      case "tool_use": {
        const { id, name, input } = this.trackSize(fields);
        return Object.assign(this.openPart("call"), { id: asString(id), name: asString(name), input });
      }
      default:
        return undefined;
    }
  }

  #readDelta(index: unknown, delta: JsonObject): void {
    switch (delta.type) {
      case "text_delta":
        this.#writeToBlock(index, "text", delta.text);
        break;
      case "input_json_delta":
        this.#writeToBlock(index, "call", delta.partial_json);
        break;
      case "thinking_delta":
        // When the thinking text is hidden, an empty delta is the only sign of progress.
        if (!delta.thinking) this.trackSize("");
        this.#writeToBlock(index, "thinking", delta.thinking);
        break;
      case "signature_delta":
        this.#recordSignature(this.#blocksByIndex.get(index)?.part, delta.signature);
        break;
      case "citations_delta": {
        const block = this.#blocksByIndex.get(index);
        if (!block) break;
        block.citations ??= [];
        block.citations.push(this.trackSize(delta.citation));
      }
    }
  }

  #writeToBlock(index: unknown, kind: PartBuilder["kind"], chunk: unknown): void {
    let block = this.#blocksByIndex.get(index);
    if (!block || (block.part.kind !== kind && !block.isServerBlock)) {
      block = this.#readBlock({ type: kind === "call" ? "tool_use" : kind });
      this.#blocksByIndex.set(index, block);
    }
    if (block.isServerBlock) block.part.appendText(this.trackSize(asString(chunk)));
    else this.writeText(block.part, asString(chunk));
  }

  #recordSignature(part: PartBuilder | undefined, signature: unknown): void {
    if (part?.kind === "thinking" && asString(signature))
      this.#signatures.set(part, this.trackSize(asString(signature)));
  }

  /** The counts are cumulative, and each event gives only some of them. */
  #readUsage(usage: JsonObject): void {
    const reportedCounts = {
      input: usage.input_tokens,
      read: usage.cache_read_input_tokens,
      write: usage.cache_creation_input_tokens,
      output: usage.output_tokens,
      thinking: asObject(usage.output_tokens_details).thinking_tokens,
    };
    for (const name of ["input", "read", "write", "output", "thinking"] as const) {
      if (typeof reportedCounts[name] !== "number") continue;
      this.#tokenCounts ??= {};
      this.#tokenCounts[name] = asCount(reportedCounts[name]);
    }
  }

  protected override finalizeParts(): void {
    for (const [part, signature] of this.#signatures) part.state = { type: "thinking", thinking: part.text, signature };
  }

  protected getUsage(): TokenUsage | undefined {
    if (!this.#tokenCounts) return undefined;
    const { input = 0, read = 0, write = 0, output, thinking } = this.#tokenCounts;
    return createTokenUsage({
      promptTokens: input + read + write,
      completionTokens: output,
      cachedTokens: read,
      cacheWriteTokens: write,
      reasoningTokens: thinking,
    });
  }
}
