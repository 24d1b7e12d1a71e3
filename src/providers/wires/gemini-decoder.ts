import { asArray, asCount, asObject, asString, type JsonObject } from "../../core/coerce-json.ts";
import { isRecord } from "../../core/json.ts";
import { createTokenUsage, type TokenUsage } from "../../core/usage.ts";
import { createFinishReasonMap, Decoder } from "./decoder.ts";
import type { RequestBody } from "./wire.ts";

const CONTENT_FILTER_REASONS = [
  "safety",
  "recitation",
  "language",
  "blocklist",
  "prohibited_content",
  "spii",
  "escalation",
  "image_safety",
  "image_prohibited_content",
  "image_recitation",
  "model_armor",
];

const FINISH_REASONS = createFinishReasonMap({
  stop: ["stop", "function_call"],
  content_filter: CONTENT_FILTER_REASONS,
  malformed: ["malformed_function_call", "malformed_response", "unexpected_tool_call", "too_many_tool_calls"],
  permission: ["pup_limited_disabled"],
  invalid_request: ["missing_thought_signature"],
});

export class GeminiDecoder extends Decoder {
  protected readonly wire = "gemini";
  protected readonly finishReasons = FINISH_REASONS;
  #usage: JsonObject | undefined;
  #continuationToken = "";

  override get needsContinuation(): boolean {
    const { previousSegment } = this.context;
    const previousToken = previousSegment instanceof GeminiDecoder ? previousSegment.#continuationToken : "";
    // A repeated token would produce, and bill, the same segment again.
    return this.rawFinishReason === "CONTINUATION" && !["", previousToken].includes(this.#continuationToken);
  }

  override buildContinuationBody(originalBody: RequestBody): RequestBody {
    return { ...originalBody, continuationToken: this.#continuationToken };
  }

  /** Each event is a complete response object that contains the new parts. */
  protected readEvent(event: JsonObject): void {
    this.#readResponse(event);
  }

  protected readBody(body: JsonObject): boolean {
    if (this.#readResponse(body)) return true;
    if (body.usageMetadata || body.candidates) throw this.createNoAnswerError();
    return false;
  }

  /** Returns false if `body` has neither a candidate nor a block reason. */
  #readResponse(body: JsonObject): boolean {
    this.model ||= asString(body.modelVersion);
    const usage = asObject(body.usageMetadata);
    this.rawTier = asString(usage.serviceTier ?? usage.trafficType) || this.rawTier;
    if ((usage.promptTokenCount ?? usage.candidatesTokenCount) !== undefined) this.#usage = usage;

    const blockReason = asString(asObject(body.promptFeedback).blockReason);
    if (blockReason) {
      this.rawFinishReason = blockReason;
      this.isRefusal = true;
    }
    const candidate = asArray(body.candidates)[0];
    if (!isRecord(candidate) || asCount(candidate.index) > 0) return this.isRefusal;
    for (const part of asArray(asObject(candidate.content).parts)) this.#readPart(asObject(part));
    this.#continuationToken = asString(candidate.continuationToken) || this.#continuationToken;
    this.finishMessage ||= asString(candidate.finishMessage);
    const reason = asString(candidate.finishReason);
    if (
      reason &&
      reason !== "FINISH_REASON_UNSPECIFIED" &&
      (!this.rawFinishReason || this.rawFinishReason === "STOP")
    ) {
      this.rawFinishReason = reason;
    }
    return true;
  }

  #readPart({ functionCall, thoughtSignature, thought, text }: JsonObject): void {
    const state = asString(thoughtSignature) ? { thoughtSignature: this.trackSize(thoughtSignature) } : undefined;
    const kind = thought === true ? "thinking" : "text";
    if (isRecord(functionCall)) {
      const { id, name, args } = this.trackSize(functionCall);
      Object.assign(this.openPart("call"), { id: asString(id), name: asString(name), input: args, state });
    } else if (state) {
      // A signature must be replayed on its original part, even if that part is empty.
      const part = this.openPart(kind);
      part.state = kind === "thinking" ? { text: asString(text), thought, ...state } : state;
      this.writeText(part, asString(text));
    } else this.appendText(kind, asString(text));
  }

  protected getUsage(): TokenUsage | undefined {
    const usage = this.#usage;
    if (!usage) return undefined;
    const reasoningTokens = asCount(usage.thoughtsTokenCount);
    return createTokenUsage({
      promptTokens: asCount(usage.promptTokenCount) + asCount(usage.toolUsePromptTokenCount),
      completionTokens: asCount(usage.candidatesTokenCount) + reasoningTokens,
      cachedTokens: asCount(usage.cachedContentTokenCount),
      reasoningTokens,
    });
  }
}
