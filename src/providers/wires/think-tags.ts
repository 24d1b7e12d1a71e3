import { parseJson } from "../../core/json.ts";
import type { ModelTraits } from "../model-traits.ts";

export const OPEN_TAG = "<think>";
export const CLOSE_TAG = "</think>";
const ANSWER_START = /^[^\s<]/;

/** Models whose chat template always writes `<think>`. */
const THINK_TEMPLATE_MODELS = /deepseek-r1|qwq|qwen3.*thinking|minimax-m2/i;
const REASONING_MODEL_NAMES = /think|reason|\br1\b/i;
const NON_REASONING_MODELS = /^(?!.*nemotron).*(instruct|llama-?\d|gemma-?[23]|mi[sx]tral|qwen-?2)/i;

/**
 * Whether output may start inside the reasoning, with no `<think>`. It is indistinguishable from an answer until its
 * `</think>`. `forwardsRawOutput` is true for a server that separates reasoning only if it is configured to.
 */
export function mayOmitOpeningTag(model: string, traits: ModelTraits, forwardsRawOutput: boolean): boolean {
  if (THINK_TEMPLATE_MODELS.test(model)) return true;
  if (traits.omitsOpeningThinkTag !== undefined) return traits.omitsOpeningThinkTag;
  return REASONING_MODEL_NAMES.test(model) || (forwardsRawOutput && !NON_REASONING_MODELS.test(model));
}

/** Extracts a leading `<think>` span from streamed text. A later span is part of the answer. */
export class ThinkTagParser {
  hasReadOpeningTag = false;
  readonly #emit: (kind: "text" | "thinking", text: string) => void;
  #state: "start" | "thinking" | "separator" | "answer" = "start";
  #leadingWhitespace = "";
  /** Buffered text that may be the start of a tag. */
  #partialTag = "";

  constructor(emit: (kind: "text" | "thinking", text: string) => void) {
    this.#emit = emit;
  }

  feed(chunk: string): void {
    if (this.#state === "answer") this.#emit("text", chunk);
    else if (this.#state === "start") this.#parseStart(this.#partialTag + chunk);
    else if (this.#state === "thinking") this.#parseThinking(this.#partialTag + chunk);
    else if (chunk.trim()) {
      this.#state = "answer";
      this.#emit("text", chunk.trimStart());
    }
  }

  flush(): void {
    this.#emit(this.#state === "thinking" ? "thinking" : "text", this.#leadingWhitespace + this.#partialTag);
    this.#leadingWhitespace = this.#partialTag = "";
  }

  #parseStart(text: string): void {
    if (!this.#leadingWhitespace && !this.#partialTag && ANSWER_START.test(text)) {
      this.#state = "answer";
      this.#emit("text", text);
      return;
    }
    this.#partialTag = text.trimStart();
    this.#leadingWhitespace += text.slice(0, text.length - this.#partialTag.length);
    if (this.#partialTag.startsWith(OPEN_TAG)) {
      this.#state = "thinking";
      this.hasReadOpeningTag = true;
      this.#leadingWhitespace = "";
      this.#parseThinking(this.#partialTag.slice(OPEN_TAG.length));
    } else if (!OPEN_TAG.startsWith(this.#partialTag)) {
      this.#state = "answer";
      this.flush();
    }
  }

  #parseThinking(text: string): void {
    const closeIndex = text.indexOf(CLOSE_TAG);
    if (closeIndex >= 0) {
      this.#partialTag = "";
      this.#state = "separator";
      this.#emit("thinking", text.slice(0, closeIndex));
      this.feed(text.slice(closeIndex + CLOSE_TAG.length));
      return;
    }
    const tail = text.slice(Math.max(0, text.lastIndexOf("<")));
    this.#partialTag = CLOSE_TAG.startsWith(tail) ? tail : "";
    this.#emit("thinking", text.slice(0, text.length - this.#partialTag.length));
  }
}

/**
 * Splits text whose reasoning has a closing tag only, because the chat template wrote the opening tag. Returns undefined
 * if there is no such tag, or if the answer only mentions it: in code, in quotes, inside a sentence or in JSON.
 */
export function splitUnopenedThinking(text: string): { thinking: string; answer: string } | undefined {
  const closeIndex = text.indexOf(CLOSE_TAG);
  if (closeIndex < 0) return undefined;
  const thinking = text.slice(0, closeIndex);
  const answer = text.slice(closeIndex + CLOSE_TAG.length);
  const endsLine = /^[ \t]*(\r?\n|$)/.test(answer);
  const isInCodeBlock = thinking.split("```").length % 2 === 0;
  const isInSentence = !endsLine && /[ `"'(]/.test(thinking.slice(-1));
  const isMention = thinking.includes(OPEN_TAG) || isInCodeBlock || isInSentence || parseJson(text) !== undefined;
  return isMention ? undefined : { thinking, answer: answer.trimStart() };
}
