import { asArray, asCount, asObject, asString, type JsonObject } from "../../core/coerce-json.ts";
import { isRecord } from "../../core/json.ts";
import { createTokenUsage, type TokenUsage } from "../../core/usage.ts";
import { createFinishReasonMap, Decoder } from "./decoder.ts";
import { PartBuilder } from "./part-builder.ts";
import { CLOSE_TAG, mayOmitOpeningTag, OPEN_TAG, splitUnopenedThinking, ThinkTagParser } from "./think-tags.ts";
import { ToolCallAssembler } from "./tool-call-assembler.ts";

const FINISH_REASONS = createFinishReasonMap({
  stop: ["stop", "end", "end_turn", "eos", "eos_token", "stop_sequence", "tool_calls", "function_call", "tool_use"],
  content_filter: ["content_filter", "refusal", "safety", "sensitive"],
  server: ["error", "network_error", "abort"],
  overloaded: ["insufficient_system_resource"],
  malformed: ["malformed_function_call"],
});

export class ChatDecoder extends Decoder {
  protected readonly wire = "chat";
  protected readonly finishReasons = FINISH_REASONS;
  readonly #thinkTagParser = new ThinkTagParser((kind, chunk) => this.appendText(kind, chunk));
  /** Buffers streamed content that may be reasoning without an opening tag. `tail` finds a tag split across chunks. */
  #pendingContent: { text: string; tail: string } | undefined;
  #hasReadEnvelope = false;
  #callAssembler: ToolCallAssembler | undefined;
  #usage: JsonObject | undefined;
  /** Reasoning text by field name, which is also its name on replay. `thinking` is Mistral's content part. */
  #reasoning: Record<string, string> | undefined;
  #reasoningDetails: Record<string, unknown>[] | undefined;

  protected readEvent(chunk: JsonObject): void {
    const choice = this.#readEnvelope(chunk);
    this.#readMessage(asObject(choice.delta ?? (this.hasOutputStarted ? undefined : choice.message)), false);
  }

  protected readBody(body: JsonObject): boolean {
    const choice = this.#readEnvelope(body);
    this.#readMessage(asObject(choice.message), true);
    if (isRecord(choice.message) || this.rawFinishReason) return true;
    if ("choices" in body && asArray(body.choices).length === 0) throw this.createNoAnswerError();
    return false;
  }

  protected override recordUsage(body: JsonObject): void {
    if (isRecord(body.usage)) this.#usage = body.usage;
  }

  /** Reads the model, usage and finish reason, and returns the first choice. */
  #readEnvelope(body: JsonObject): JsonObject {
    const choices = asArray(body.choices);
    // With `n` in extraBody, chunks of the other choices must not be appended to the first.
    const startsWithOther = asCount(asObject(choices[0]).index) > 0;
    const choice = asObject(
      startsWithOther ? choices.find((candidate) => asObject(candidate).index === 0) : choices[0],
    );
    if (!this.#hasReadEnvelope) this.#identifyServer(body, choice);
    this.model ||= asString(body.model);
    this.rawTier = asString(body.service_tier) || this.rawTier;
    const usage = body.usage ?? choice.usage ?? asObject(body.x_groq).usage;
    if (isRecord(usage) && (usage.prompt_tokens ?? usage.completion_tokens) !== undefined) this.#usage = usage;
    if (choice.error) this.throwIfError(choice);
    // A second finish reason "stop" must not replace "length". Some servers send null as a string.
    const reason = choice.finish_reason === "null" ? "" : asString(choice.finish_reason);
    if (reason && (!this.rawFinishReason || FINISH_REASONS.get(this.rawFinishReason.toLowerCase()) === "stop"))
      this.rawFinishReason = reason;
    return choice;
  }

  /** A server shows its implementation in its first chunk, whichever vendor the caller named. */
  #identifyServer(body: JsonObject, choice: JsonObject): void {
    this.#hasReadEnvelope = true;
    const { vendor, model, traits, onDelta } = this.context;
    if (!traits) return;
    if (body.system_fingerprint === "fp_ollama") traits.truncatesPrompts = true;
    if (!onDelta) return;
    const isVllm = vendor === "vllm" || "prompt_token_ids" in body;
    const isSglang = "matched_stop" in choice;
    if (mayOmitOpeningTag(model, traits, isVllm || isSglang)) this.#pendingContent = { text: "", tail: "" };
  }

  #readMessage(message: JsonObject, isFullMessage: boolean): void {
    const { content, reasoning_content, reasoning, reasoning_details, refusal, tool_calls, function_call } = message;
    // These fields duplicate one another, so only one is emitted.
    if (reasoning_content) this.#appendThinking("reasoning_content", asString(reasoning_content));
    else if (reasoning) this.#appendThinking("reasoning", asString(reasoning));
    if (reasoning_details)
      this.#readDetails(asArray(reasoning_details), isFullMessage, !reasoning_content && !reasoning);
    if (message.encrypted_content)
      this.#recordReasoning("encrypted_content", this.trackSize(asString(message.encrypted_content)));

    if (typeof content === "string") this.#readContent(content);
    else for (const part of asArray(content)) this.#readPart(asObject(part));
    if (refusal) this.#appendRefusal(asString(refusal));

    if (!tool_calls && !function_call) return;
    this.#callAssembler ??= new ToolCallAssembler(
      () => this.openPart("call"),
      (part, chunk) => this.writeText(part, chunk),
    );
    const fragments = asArray(tool_calls).length > 0 ? asArray(tool_calls) : [{ function: function_call }];
    for (let index = 0; index < fragments.length; index++) {
      const fragment = asObject(fragments[index]);
      // `writeText` counts the size of string arguments.
      if (fragment.extra_content || typeof asObject(fragment.function).arguments === "object") this.trackSize(fragment);
      this.#callAssembler.addFragment(fragment, isFullMessage ? index : fragment.index);
    }
  }

  #readContent(chunk: string): void {
    const pendingContent = this.#pendingContent;
    if (!pendingContent) {
      this.#thinkTagParser.feed(chunk);
      return;
    }
    const recentText = pendingContent.tail + chunk;
    pendingContent.text += this.trackSize(chunk);
    pendingContent.tail = recentText.slice(-CLOSE_TAG.length);
    const hasTag = recentText.includes(CLOSE_TAG) || recentText.includes(OPEN_TAG);
    if (hasTag || this.#hasReasoningField) this.#flushPendingContent();
  }

  get #hasReasoningField(): boolean {
    return this.#reasoning !== undefined || this.#reasoningDetails !== undefined;
  }

  #flushPendingContent(): void {
    const text = this.#pendingContent?.text ?? "";
    this.#pendingContent = undefined;
    this.#thinkTagParser.feed(this.#detectUnopenedThinking(text) ? OPEN_TAG + text : text);
  }

  /** Splits `text` if it starts inside the reasoning, and records that trait for later responses. */
  #detectUnopenedThinking(text: string): { thinking: string; answer: string } | undefined {
    const { traits = {} } = this.context;
    const splitText = splitUnopenedThinking(text);
    if (splitText) traits.omitsOpeningThinkTag = true;
    if (splitText || !traits.omitsOpeningThinkTag || this.rawFinishReason !== "length") return splitText;
    // The output limit was reached before the closing tag.
    const hasOnlyReasoning = !this.#hasReasoningField && !text.includes(OPEN_TAG) && !text.includes(CLOSE_TAG);
    return hasOnlyReasoning ? { thinking: text, answer: "" } : undefined;
  }

  /** Separates the reasoning in content that was not buffered. */
  #extractUnopenedThinking(): void {
    const [firstPart] = this.parts;
    const splitText = firstPart?.kind === "text" && this.#detectUnopenedThinking(firstPart.text);
    if (!splitText) return;
    const thinkingPart = new PartBuilder("thinking");
    thinkingPart.text = splitText.thinking;
    firstPart.text = splitText.answer;
    this.parts.unshift(thinkingPart);
  }

  #readPart(part: JsonObject): void {
    if (part.type === "refusal") this.#appendRefusal(asString(part.refusal));
    else if (part.type !== "thinking") this.#readContent(asString(part.text));
    else if (typeof part.thinking === "string") this.#appendThinking("thinking", part.thinking);
    else for (const chunk of asArray(part.thinking)) this.#appendThinking("thinking", asString(asObject(chunk).text));
  }

  /** OpenRouter streams each entry in fragments, and requires the joined entries on replay. */
  #readDetails(details: readonly unknown[], isFullMessage: boolean, emitsThinking: boolean): void {
    for (const detail of details.filter(isRecord)) {
      const field = detail.type === "reasoning.summary" ? "summary" : detail.type === "reasoning.text" && "text";
      this.#reasoningDetails ??= [];
      const lastDetail = this.#reasoningDetails.at(-1);
      if (field && emitsThinking) this.appendText("thinking", asString(detail[field]));
      if (
        isFullMessage ||
        !field ||
        !lastDetail ||
        lastDetail.type !== detail.type ||
        lastDetail.index !== detail.index
      ) {
        this.#reasoningDetails.push({ ...this.trackSize(detail) });
        continue;
      }
      lastDetail[field] = asString(lastDetail[field]) + this.trackSize(asString(detail[field]));
      for (const key of ["signature", "id", "format"]) if (detail[key]) lastDetail[key] = detail[key];
    }
  }

  #appendThinking(field: string, chunk: string): void {
    this.appendText("thinking", chunk);
    this.#recordReasoning(field, chunk);
  }

  #recordReasoning(field: string, chunk: string): void {
    if (!chunk) return;
    this.#reasoning ??= {};
    this.#reasoning[field] = (this.#reasoning[field] ?? "") + chunk;
  }

  #appendRefusal(text: string): void {
    if (text) this.isRefusal = true;
    this.appendText("text", text);
  }

  protected override finalizeParts(): void {
    if (this.#pendingContent) this.#flushPendingContent();
    this.#thinkTagParser.flush();
    if (!this.#thinkTagParser.hasReadOpeningTag) this.#extractUnopenedThinking();
    const { traits } = this.context;
    // A model that starts inside the reasoning cannot finish without a closing tag.
    const isFinished = FINISH_REASONS.get(this.rawFinishReason) === "stop";
    if (traits && isFinished && this.hasOutputStarted) traits.omitsOpeningThinkTag ??= false;
    const duplicates = this.#callAssembler?.findDuplicates();
    if (duplicates?.size) this.parts = this.parts.filter((part) => !duplicates.has(part));
    const state = this.#reasoningDetails ? { reasoning_details: this.#reasoningDetails } : this.#reasoning;
    if (state) this.parts.unshift(new PartBuilder("thinking", state));
  }

  protected getUsage(): TokenUsage | undefined {
    const usage = this.#usage;
    if (!usage) return undefined;
    const promptDetails = asObject(usage.prompt_tokens_details);
    const promptTokens = asCount(usage.prompt_tokens);
    const outputTokens = asCount(usage.completion_tokens);
    const reasoningTokens = asCount(
      asObject(usage.completion_tokens_details).reasoning_tokens ?? usage.reasoning_tokens,
    );
    // xAI excludes reasoning from `completion_tokens`, which `total_tokens` reveals.
    const isReasoningSeparate =
      reasoningTokens > outputTokens || asCount(usage.total_tokens) === promptTokens + outputTokens + reasoningTokens;
    return createTokenUsage({
      promptTokens,
      completionTokens: isReasoningSeparate ? outputTokens + reasoningTokens : outputTokens,
      cachedTokens: asCount(
        promptDetails.cached_tokens || usage.prompt_cache_hit_tokens || usage.cached_tokens || usage.num_cached_tokens,
      ),
      cacheWriteTokens: asCount(promptDetails.cache_write_tokens),
      reasoningTokens,
    });
  }
}
