/// <reference lib="esnext.disposable" preserve="true" />
import type { CompletionResponse, StreamEvent, ToolSchema } from "../core/completion.ts";
import type { Message } from "../core/messages.ts";
import type { CacheHint } from "./prompt-cache/hint.ts";

export type CallOptions = {
  tools?: readonly ToolSchema[];
  toolChoice?: "auto" | "none" | "required";
  signal?: AbortSignal;
  /** Set by agents and runs. A wrapper passes it on. */
  cache?: CacheHint;
};

export interface LLM extends AsyncDisposable {
  generate(messages: readonly Message[], options?: CallOptions): Promise<CompletionResponse>;
  /** The answer's text, without thinking. */
  stream(messages: readonly Message[], options?: CallOptions): AsyncIterable<string>;
  /** Deltas, then one `completed`. */
  streamEvents(messages: readonly Message[], options?: CallOptions): AsyncIterable<StreamEvent>;
  close(): Promise<void>;
}

/** Base class for a custom provider, which only has to implement `generate`. */
export abstract class BaseLLM implements LLM {
  abstract generate(messages: readonly Message[], options?: CallOptions): Promise<CompletionResponse>;

  async *stream(messages: readonly Message[], options?: CallOptions): AsyncIterable<string> {
    for await (const event of this.streamEvents(messages, options)) {
      const text = getTextDelta(event);
      if (text) yield text;
    }
  }

  async *streamEvents(messages: readonly Message[], options?: CallOptions): AsyncIterable<StreamEvent> {
    yield* toStreamEvents(await this.generate(messages, options));
  }

  async close(): Promise<void> {}

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Converts a complete response to the equivalent stream events. */
export function* toStreamEvents(response: CompletionResponse): Iterable<StreamEvent> {
  for (const block of response.blocks) {
    if (block.type === "text" && block.text) yield { type: "text_delta", text: block.text };
    if (block.type === "thinking" && block.text) yield { type: "thinking_delta", text: block.text };
  }
  yield { type: "completed", response };
}

/** Returns the text of a `text_delta` event. */
export const getTextDelta = (event: StreamEvent) => (event.type === "text_delta" ? event.text : undefined);
