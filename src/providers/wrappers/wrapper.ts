import type { CompletionResponse } from "../../core/completion.ts";
import { ConfigurationError } from "../../core/errors.ts";
import { addUsage, type TokenUsage } from "../../core/usage.ts";
import { BaseLLM, type LLM } from "../llm.ts";

/** Base class of an `LLM` that delegates to another. A subclass calls `throwIfCancelled` before each request. */
export abstract class Wrapper<Inner extends LLM> extends BaseLLM {
  readonly inner: Inner;
  readonly #name: string;
  readonly #closeController = new AbortController();

  constructor(name: string, inner: Inner) {
    super();
    checkLLM(name, inner);
    this.inner = inner;
    this.#name = name;
  }

  override close(): Promise<void> {
    this.#closeController.abort(new DOMException(`${this.#name} was closed.`, "AbortError"));
    return this.closeInner();
  }

  protected closeInner(): Promise<void> {
    return this.inner.close();
  }

  /** Aborted by `close()`. */
  protected get closeSignal(): AbortSignal {
    return this.#closeController.signal;
  }

  /** Throws if the caller's `signal` has aborted or the wrapper is closed. */
  protected throwIfCancelled(signal: AbortSignal | undefined): void {
    signal?.throwIfAborted();
    this.closeSignal.throwIfAborted();
  }
}

export function checkLLM(wrapperName: string, llm: LLM | undefined): void {
  if (typeof llm?.generate === "function" && typeof llm.streamEvents === "function") return;
  throw new ConfigurationError(
    `${wrapperName} requires an LLM (a provider, a wrapper or a subclass of BaseLLM), received ${typeof llm}`,
  );
}

export function isEmptyResponse({ content, toolCalls }: CompletionResponse): boolean {
  return toolCalls.length === 0 && content.trim() === "";
}

/** Returns the sum of the defined operands, or undefined if neither is defined. */
export function addKnownUsage(left: TokenUsage | undefined, right: TokenUsage | undefined): TokenUsage | undefined {
  return left ? addUsage(left, right) : right;
}
