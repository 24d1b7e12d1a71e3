import { asArray, asCount, asObject, asString, type JsonObject } from "../../core/coerce-json.ts";
import { isRecord } from "../../core/json.ts";
import { createTokenUsage, type TokenUsage } from "../../core/usage.ts";
import { createFinishReasonMap, Decoder } from "./decoder.ts";
import type { PartBuilder } from "./part-builder.ts";

type PartKind = PartBuilder["kind"];

const FINISH_REASONS = createFinishReasonMap({
  stop: ["completed"],
  content_filter: ["content_filter"],
  server: ["failed", "cancelled"],
});
const PART_KINDS = new Map<unknown, PartKind>([
  ["message", "text"],
  ["reasoning", "thinking"],
  ["function_call", "call"],
]);

export class ResponsesDecoder extends Decoder {
  protected readonly wire = "responses";
  protected readonly finishReasons = FINISH_REASONS;
  /** `output_index` identifies an item best, because some gateways change its id from one event to the next. */
  readonly #partsByIndex = new Map<unknown, PartBuilder>();
  /** For servers that send no `output_index`, such as llama.cpp. Keyed by item id and by call id. */
  readonly #partsById = new Map<unknown, PartBuilder>();
  /** The parts without an `output_index` that have had no `output_item.done` event, oldest first. */
  readonly #openParts: Record<PartKind, PartBuilder[]> = { text: [], thinking: [], call: [] };
  #summaryIndex: unknown;
  #hasIncompleteCall = false;
  #usage: JsonObject | undefined;

  protected readEvent(event: JsonObject): void {
    switch (event.type) {
      case "response.output_text.delta":
        this.writeText(this.#resolvePart(event, "text"), asString(event.delta));
        break;
      case "response.function_call_arguments.delta":
        this.writeText(this.#resolvePart(event, "call"), asString(event.delta));
        break;
      case "response.reasoning_summary_text.delta":
      case "response.reasoning_text.delta": {
        const part = this.#resolvePart(event, "thinking");
        if (part.text && event.summary_index !== this.#summaryIndex) this.writeText(part, "\n\n");
        this.#summaryIndex = event.summary_index;
        this.writeText(part, asString(event.delta));
        break;
      }
      case "response.refusal.delta":
        this.isRefusal = true;
        this.writeText(this.#resolvePart(event, "text"), asString(event.delta));
        break;
      case "response.output_text.done":
        this.#reconcileText(this.#resolvePart(event, "text"), asString(event.text));
        break;
      case "response.function_call_arguments.done":
        this.#reconcileText(this.#resolvePart(event, "call"), asString(event.arguments));
        break;
      case "response.output_item.added":
      case "response.output_item.done":
        this.#readItemEvent(event, event.type === "response.output_item.done");
        break;
      case "response.created":
        this.model = asString(asObject(event.response).model);
        break;
      case "response.completed":
      case "response.incomplete":
      case "response.failed": {
        const eventStatus = event.type.slice("response.".length);
        const response = asObject(event.response);
        this.throwIfError(response);
        this.readBody({
          ...response,
          status: eventStatus === "completed" ? asString(response.status) || eventStatus : eventStatus,
        });
        this.hasEnded = true;
      }
    }
  }

  /** At the end of a stream, this adds whatever the events omitted. */
  protected readBody(response: JsonObject): boolean {
    this.model = asString(response.model) || this.model;
    this.rawTier = asString(response.service_tier);
    this.recordUsage(response);
    const streamedParts = { text: [], thinking: [], call: [] } as Record<PartKind, PartBuilder[]>;
    for (const part of this.parts.toReversed()) streamedParts[part.kind].push(part);
    const callsById = new Map(streamedParts.call.map((part) => [part.id, part]));
    // If the final output omits tool calls, their position no longer identifies them.
    const output = asArray(response.output).map(asObject);
    const omitsCalls = output.filter((item) => item.type === "function_call").length < streamedParts.call.length;
    for (const item of output) {
      const kind = PART_KINDS.get(item.type);
      if (!kind) continue;
      const part =
        kind === "call" && omitsCalls
          ? callsById.get(asString(item.call_id))
          : (streamedParts[kind].pop() ?? this.openPart(kind));
      if (part) this.#readItem(part, item, true);
    }
    const status = asString(response.status);
    this.rawFinishReason =
      (status === "incomplete" && asString(asObject(response.incomplete_details).reason)) || status;
    if (this.#hasIncompleteCall && (status === "completed" || !status)) this.rawFinishReason = "incomplete";
    return Array.isArray(response.output);
  }

  protected override recordUsage(response: JsonObject): void {
    if (isRecord(response.usage)) this.#usage = response.usage;
  }

  /** Returns the part that a delta or done event belongs to. */
  #resolvePart(event: JsonObject, kind: PartKind): PartBuilder {
    const { output_index: outputIndex, item_id: itemId } = event;
    const part =
      typeof outputIndex === "number"
        ? this.#partsByIndex.get(outputIndex)
        : (this.#partsById.get(itemId) ?? this.#openParts[kind].at(-1));
    return part?.kind === kind ? part : this.#registerPart(kind, outputIndex, [itemId]);
  }

  #registerPart(kind: PartKind, outputIndex: unknown, ids: unknown[]): PartBuilder {
    const part = this.openPart(kind);
    if (typeof outputIndex === "number") this.#partsByIndex.set(outputIndex, part);
    else this.#openParts[kind].push(part);
    for (const id of ids) if (asString(id)) this.#partsById.set(id, part);
    return part;
  }

  #readItemEvent(event: JsonObject, isDone: boolean): void {
    const item = asObject(event.item);
    const kind = PART_KINDS.get(item.type);
    if (!kind) return;
    const ids = [item.call_id, item.id];
    const existingPart = isDone ? this.#takeFinishedPart(kind, event.output_index, ids) : undefined;
    const part = existingPart ?? this.#registerPart(kind, event.output_index, ids);
    if (isDone && this.#openParts[kind].at(-1) === part) this.#openParts[kind].pop();
    this.#readItem(part, item, isDone);
  }

  /** Without a known index or id, done events are matched to open parts in order. */
  #takeFinishedPart(kind: PartKind, outputIndex: unknown, ids: unknown[]): PartBuilder | undefined {
    const openParts = this.#openParts[kind];
    const indexedPart = this.#partsByIndex.get(outputIndex);
    if (indexedPart?.kind === kind) return indexedPart;
    if (typeof outputIndex === "number" && openParts.length === 0) return undefined;
    const partsWithId = ids.map((id) => this.#partsById.get(id)).filter((part) => part?.kind === kind);
    const part =
      partsWithId.find((candidate) => candidate && openParts.includes(candidate)) ?? openParts[0] ?? partsWithId[0];
    if (part && openParts.includes(part)) openParts.splice(openParts.indexOf(part), 1);
    return part;
  }

  #readItem(part: PartBuilder, item: JsonObject, isDone: boolean): void {
    const id = asString(item.id);
    if (part.kind === "thinking") {
      if (isDone) this.#readReasoning(part, item);
      return;
    }
    if (id) part.state = { ...part.state, id };
    if (asString(item.phase)) part.state = { ...part.state, phase: item.phase };
    if (part.kind === "call") {
      part.id ||= asString(item.call_id);
      part.name ||= asString(item.name);
      if (!isDone) return;
      if (item.status === "incomplete") this.#hasIncompleteCall = true;
      if (typeof item.arguments !== "string") part.input = this.trackSize(item.arguments);
      this.#reconcileText(part, asString(item.arguments));
    } else if (isDone) {
      const content = asArray(item.content).map(asObject);
      if (content.some(({ type }) => type === "refusal")) this.isRefusal = true;
      this.#reconcileText(part, content.map((entry) => asString(entry.text ?? entry.refusal)).join(""));
    }
  }

  #readReasoning(part: PartBuilder, item: JsonObject): void {
    const extractTexts = (entries: unknown) => asArray(entries).map((entry) => asString(asObject(entry).text));
    const summary = extractTexts(item.summary);
    if (!part.text) this.writeText(part, summary.join("\n\n") || extractTexts(item.content).join(""));
    // With `store: false`, replaying an id without its encrypted content causes a 404.
    if (part.state || !asString(item.encrypted_content) || !asString(item.id)) return;
    part.state = this.trackSize({
      type: "reasoning",
      id: item.id,
      summary: summary.map((text) => ({ type: "summary_text", text })),
      encrypted_content: item.encrypted_content,
    });
  }

  /** A done event repeats the text of the deltas, or replaces missing deltas. */
  #reconcileText(part: PartBuilder, fullText: string): void {
    if (fullText.length >= part.text.length && fullText.startsWith(part.text))
      this.writeText(part, fullText.slice(part.text.length));
    else if (fullText && part.kind === "call") part.text = fullText;
  }

  /** Item ids are needed only when reasoning is replayed. */
  protected override finalizeParts(): void {
    if (this.parts.some((part) => part.kind === "thinking" && part.state)) return;
    for (const part of this.parts) part.state = part.state?.phase ? { phase: part.state.phase } : undefined;
  }

  protected getUsage(): TokenUsage | undefined {
    const usage = this.#usage;
    if (!usage) return undefined;
    const inputDetails = asObject(usage.input_tokens_details);
    return createTokenUsage({
      promptTokens: asCount(usage.input_tokens),
      completionTokens: asCount(usage.output_tokens),
      cachedTokens: asCount(inputDetails.cached_tokens),
      cacheWriteTokens: asCount(inputDetails.cache_write_tokens),
      reasoningTokens: asCount(asObject(usage.output_tokens_details).reasoning_tokens),
    });
  }
}
