import { type Block, normalizeContent, Text, toBlocks } from "../core/blocks.ts";
import { type ToolSchema, toToolSchema } from "../core/completion.ts";
import { Message } from "../core/messages.ts";
import { estimateMessageTokens, estimateTextTokens } from "../providers/media/estimate-tokens.ts";

/** Bounds on the content of one request. */
export type ContextPolicy = { maxTokens?: number; maxImages?: number };

/** Returns the messages of a session's next request. */
export type MessageBuilder = (transcript: readonly Message[]) => Message[];

/** Each request has the `system` prompt, and then the part of the transcript that fits `policy`. */
export function createMessageBuilder(
  system: string | undefined,
  tools: readonly ToolSchema[],
  policy: ContextPolicy | undefined,
): MessageBuilder {
  const systemMessages = system ? [Message.system(system)] : [];
  const contextView = policy && new ContextView(policy, JSON.stringify([system, tools.map(toToolSchema)]));
  return (transcript) => [...systemMessages, ...(contextView?.update(transcript) ?? transcript)];
}

/** Trimming changes the start of the request, which misses the prompt cache. Trimming in large steps makes it rare. */
const RETAINED_FRACTION = 0.6;
/** A large window is trimmed further, to this fraction, but not below `MIN_RETAINED_TOKENS`. */
const LARGE_WINDOW_RETAINED_FRACTION = 0.25;
const MIN_RETAINED_TOKENS = 24_000;
const IMAGE_PLACEHOLDER = Text("[An image was removed here to save space.]");
const TURNS_PLACEHOLDER = Message.human("[Earlier turns were removed here to save space.]");

type ViewEntry = { message: Message; tokenCount: number; imageCount: number; isPinned: boolean };

/**
 * The part of a growing transcript that fits a policy. It depends only on the transcript, so a new view of the same
 * transcript gives the same request.
 */
class ContextView {
  readonly #maxTokens: number;
  readonly #maxImages: number;
  #prompts: ReadonlySet<Message> | undefined;
  #entries: ViewEntry[] = [];
  #consumedCount = 0;
  #tokenCount: number;
  #imageCount = 0;
  /** The vendor's tokens for each estimated token, at least 1. */
  #tokenScale = 1;

  /** `fixedText` is the system prompt and the tool schemas, which every request contains. */
  constructor({ maxTokens = Infinity, maxImages = Infinity }: ContextPolicy, fixedText: string) {
    this.#maxTokens = maxTokens;
    this.#maxImages = maxImages;
    this.#tokenCount = estimateTextTokens(fixedText);
  }

  /** Consumes the messages that were appended to `transcript` since the last call, and returns the messages to send. */
  update(transcript: readonly Message[]): Message[] {
    this.#prompts ??= findFirstAndLastPrompts(transcript);
    for (const message of transcript.slice(this.#consumedCount)) {
      // Each reply marks an earlier request: trim as that request did, and learn from the vendor's count for it.
      if (message.role === "assistant") {
        this.#trimToFit();
        if (message.promptTokens) this.#tokenScale = Math.max(1, message.promptTokens / this.#tokenCount);
      }
      this.#entries.push(this.#countMessage(message, message.role === "system" || this.#prompts.has(message)));
    }
    this.#consumedCount = transcript.length;
    this.#trimToFit();
    return this.#entries.map((entry) => entry.message);
  }

  #trimToFit(): void {
    const maxTokens = this.#maxTokens / this.#tokenScale;
    if (this.#imageCount <= this.#maxImages && this.#tokenCount <= maxTokens) return;
    // The messages after the last reply have not been sent yet, so they are never trimmed.
    const lastReplyIndex = this.#entries.findLastIndex(({ message }) => message.role === "assistant");
    const oldEntries = this.#entries.filter((entry, index) => index < lastReplyIndex && !entry.isPinned);
    if (this.#imageCount > this.#maxImages) {
      this.#dropImages(oldEntries, () => this.#imageCount > Math.ceil(this.#maxImages * RETAINED_FRACTION));
      this.#dropImages(this.#entries, () => this.#imageCount > this.#maxImages);
    }
    if (this.#tokenCount > maxTokens) {
      const largeWindowTarget = Math.max(maxTokens * LARGE_WINDOW_RETAINED_FRACTION, MIN_RETAINED_TOKENS);
      const targetTokens = Math.min(maxTokens * RETAINED_FRACTION, largeWindowTarget);
      const isOverTarget = () => this.#tokenCount > targetTokens;
      this.#dropImages(oldEntries, isOverTarget);
      this.#dropTurns(oldEntries, isOverTarget);
    }
  }

  #dropImages(entries: ViewEntry[], isOverTarget: () => boolean): void {
    for (const entry of entries) {
      while (entry.imageCount > 0 && isOverTarget()) {
        const blocks = toBlocks(entry.message.content);
        const content = normalizeContent(blocks.with(blocks.findIndex(isImage), IMAGE_PLACEHOLDER));
        this.#subtractEntry(entry);
        Object.assign(entry, this.#countMessage({ ...entry.message, content }, entry.isPinned));
      }
    }
  }

  #dropTurns(entries: ViewEntry[], isOverTarget: () => boolean): void {
    const droppedEntries = new Set<ViewEntry>();
    for (const entry of entries) {
      // Drop a tool result together with its tool call, so that none is orphaned.
      if (entry.message.role !== "tool" && !isOverTarget()) break;
      droppedEntries.add(entry);
      this.#subtractEntry(entry);
    }
    const [firstDropped] = droppedEntries;
    this.#entries = this.#entries.flatMap((entry) => {
      if (entry === firstDropped) return this.#countMessage(TURNS_PLACEHOLDER, false);
      return droppedEntries.has(entry) ? [] : entry;
    });
  }

  #countMessage(message: Message, isPinned: boolean): ViewEntry {
    const tokenCount = estimateMessageTokens(message);
    const imageCount = toBlocks(message.content).filter(isImage).length;
    this.#tokenCount += tokenCount;
    this.#imageCount += imageCount;
    return { message, tokenCount, imageCount, isPinned };
  }

  #subtractEntry({ tokenCount, imageCount }: ViewEntry): void {
    this.#tokenCount -= tokenCount;
    this.#imageCount -= imageCount;
  }
}

/** The caller's first prompt and latest prompt, each of which may be several consecutive messages. */
function findFirstAndLastPrompts(transcript: readonly Message[]): Set<Message> {
  const isPrompt = (message?: Message) => message?.role === "user" && message.origin === undefined;
  const prompts = new Set<Message>();
  for (let index = transcript.findIndex(isPrompt); isPrompt(transcript[index]); index++)
    prompts.add(transcript[index] as Message);
  for (let index = transcript.findLastIndex(isPrompt); isPrompt(transcript[index]); index--)
    prompts.add(transcript[index] as Message);
  return prompts;
}

const isImage = (block: Block) => block.type === "image";
