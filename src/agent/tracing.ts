import type * as Otel from "@opentelemetry/api";
import { extractText } from "../core/blocks.ts";
import { toErrorRecord } from "../core/error-record.ts";
import type { ErrorRecord } from "../core/errors.ts";
import { Message } from "../core/messages.ts";
import { importVersionedPeers } from "../core/peer-versions.ts";
import type { JournalEvent, JournalEventByType } from "../journal/events.ts";
import { toConventionMessage, toProviderName, toTextParts } from "./otel-conventions.ts";
import type { ParentRun } from "./run-context.ts";
import type { TracingOptions } from "./tracer.ts";

const PEERS = [{ name: "@opentelemetry/api", range: "1", minimumVersion: "1.9.0" }];

type TraceOptions = TracingOptions & { system?: string; label?: string };

export async function startTrace(
  options: TraceOptions,
  messages: readonly Message[],
  parent?: ParentRun,
): Promise<Trace> {
  const otel = await importVersionedPeers("Tracing", PEERS, () => import("@opentelemetry/api"));
  const parentContext = parent?.context.trace?.getToolContext(parent.callId ?? "") ?? otel.context.active();
  return new Trace(otel, options, messages, parentContext);
}

/** Converts a run's events to spans, under OpenTelemetry's GenAI semantic conventions. */
export class Trace {
  readonly #otel: typeof Otel;
  readonly #tracer: Otel.Tracer;
  readonly #recordsContent: boolean;
  readonly #runSpan: Otel.Span;
  readonly #runContext: Otel.Context;
  readonly #toolSpans = new Map<string, Otel.Span>();
  #chatSpan: Otel.Span | undefined;
  #lastFailure: ErrorRecord | undefined;
  #modelAttributes: Otel.Attributes = {};
  #inputTokens = 0;
  #outputTokens = 0;

  /** @internal The published declarations must not import the optional `@opentelemetry/api`. */
  constructor(otel: typeof Otel, options: TraceOptions, messages: readonly Message[], parentContext: Otel.Context) {
    const { tracer, traceContent = false, system, label } = options;
    this.#otel = otel;
    this.#tracer = tracer as Otel.Tracer;
    this.#recordsContent = traceContent;
    const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": label };
    this.#runSpan = this.#tracer.startSpan(
      label ? `invoke_agent ${label}` : "invoke_agent",
      { attributes },
      parentContext,
    );
    this.#runContext = otel.trace.setSpan(parentContext, this.#runSpan);
    if (system) this.#setContent(this.#runSpan, "gen_ai.system_instructions", () => toTextParts(system));
    this.#setContent(this.#runSpan, "gen_ai.input.messages", () => messages.map(toConventionMessage));
  }

  /** Sets the model that the following requests ask for. */
  setModel({ model, vendor }: { model?: string; vendor?: string }): void {
    this.#modelAttributes = { "gen_ai.request.model": model, "gen_ai.provider.name": vendor && toProviderName(vendor) };
    this.#runSpan.setAttributes(this.#modelAttributes);
  }

  /** @internal */
  getToolContext(callId: string): Otel.Context {
    return this.#otel.trace.setSpan(this.#runContext, this.#toolSpans.get(callId) ?? this.#runSpan);
  }

  /** Makes the span of `callId` the parent of the spans that `handler` starts. */
  runInToolSpan<T>(callId: string, handler: () => T): T {
    return this.#otel.context.with(this.getToolContext(callId), handler);
  }

  observe(event: JournalEvent): void {
    switch (event.type) {
      case "turn_started":
        this.#startChatSpan();
        break;
      case "request_failed":
        this.#lastFailure = event.error;
        this.#chatSpan?.addEvent("request_failed", { "error.type": getErrorType(event.error) });
        break;
      case "turn_finished":
        this.#endChatSpan(event);
        break;
      case "session_finished":
      case "results_replaced":
        this.#abandonChatSpan(this.#lastFailure);
        break;
      case "tool_started":
        this.#startToolSpan(event);
        break;
      case "tool_finished":
        this.#endToolSpan(event);
        break;
      case "reset":
      case "fallback":
        this.#runSpan.addEvent(event.type);
        break;
      case "run_suspended":
      case "finished":
        this.#endRunSpan();
        break;
    }
  }

  fail(error: unknown): void {
    if (!this.#runSpan.isRecording()) return;
    this.#abandonChatSpan(toErrorRecord(error));
    this.#setError(this.#runSpan, toErrorRecord(error));
    this.#endRunSpan();
  }

  #startChatSpan(): void {
    const model = this.#modelAttributes["gen_ai.request.model"];
    const attributes = { "gen_ai.operation.name": "chat", ...this.#modelAttributes };
    this.#lastFailure = undefined;
    this.#chatSpan = this.#tracer.startSpan(
      model ? `chat ${model}` : "chat",
      { kind: this.#otel.SpanKind.CLIENT, attributes },
      this.#runContext,
    );
  }

  #endChatSpan({ response }: JournalEventByType<"turn_finished">): void {
    const span = this.#chatSpan;
    if (!span) return;
    const { model, usage, finishReason } = response;
    span.setAttributes({
      "gen_ai.response.model": model,
      "gen_ai.response.finish_reasons": [finishReason],
      "gen_ai.usage.input_tokens": usage?.promptTokens,
      "gen_ai.usage.output_tokens": usage?.completionTokens,
      "gen_ai.usage.cache_read.input_tokens": usage?.cachedTokens,
      "gen_ai.usage.cache_write.input_tokens": usage?.cacheWriteTokens,
      "gen_ai.usage.reasoning.output_tokens": usage?.reasoningTokens || undefined,
    });
    this.#setContent(span, "gen_ai.output.messages", () => [
      { ...toConventionMessage(Message.ai(response)), finish_reason: finishReason },
    ]);
    span.end();
    this.#chatSpan = undefined;
    this.#inputTokens += usage?.promptTokens ?? 0;
    this.#outputTokens += usage?.completionTokens ?? 0;
  }

  #abandonChatSpan(error: ErrorRecord = { name: "AbortError", message: "The request was interrupted" }): void {
    if (this.#chatSpan) this.#setError(this.#chatSpan, error).end();
    this.#chatSpan = undefined;
  }

  #startToolSpan({ callId, name, arguments: args }: JournalEventByType<"tool_started">): void {
    const attributes = {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.id": callId,
    };
    const span = this.#tracer.startSpan(`execute_tool ${name}`, { attributes }, this.#runContext);
    this.#setContent(span, "gen_ai.tool.call.arguments", () => args);
    this.#toolSpans.set(callId, span);
  }

  #endToolSpan({ callId, result, failure }: JournalEventByType<"tool_finished">): void {
    const span = this.#toolSpans.get(callId);
    if (!span) return;
    this.#toolSpans.delete(callId);
    this.#setContent(span, "gen_ai.tool.call.result", () => extractText(result.content));
    if (failure) this.#setError(span, { name: failure, message: extractText(result.content) });
    span.end();
  }

  #endRunSpan(): void {
    this.#abandonChatSpan(this.#lastFailure);
    // A call whose sub-agent is suspended has no result in this process.
    for (const span of this.#toolSpans.values()) span.end();
    this.#runSpan.setAttributes({
      "gen_ai.usage.input_tokens": this.#inputTokens,
      "gen_ai.usage.output_tokens": this.#outputTokens,
    });
    this.#runSpan.end();
  }

  /** An error's message can quote the prompt, so it counts as content. */
  #setError(span: Otel.Span, error: ErrorRecord): Otel.Span {
    const message = this.#recordsContent ? error.message : undefined;
    return span
      .setAttribute("error.type", getErrorType(error))
      .setStatus({ code: this.#otel.SpanStatusCode.ERROR, message });
  }

  #setContent(span: Otel.Span, key: string, getValue: () => unknown): void {
    if (this.#recordsContent) span.setAttribute(key, JSON.stringify(getValue()));
  }
}

const getErrorType = (error: ErrorRecord) => error.kind ?? error.reason ?? error.name;
