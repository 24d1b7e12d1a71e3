import type { Block } from "../core/blocks.ts";
import { redactSecrets } from "../core/redact.ts";
import { alignToCodePoint } from "../core/text.ts";
import { type ContentPart, type Excerpt, ONE_LINE_CHARS } from "./data.ts";

/** Character counts. An image counts as its base64 length. */
export type ContentLimits = { text: number; images: number };

const MIN_EXCERPT_CHARS = 100;

/** Collects and redacts the text and images of one run, so that one limit applies to all of them. */
export class ContentBudget {
  readonly #excerpts: Excerpt[] = [];
  readonly #images = new Map<string, { index: number; mediaType: string }>();

  addText(text: string): Excerpt {
    return this.#addExcerpt(redactSecrets(text));
  }

  #addExcerpt(text: string): Excerpt {
    const excerpt = { text };
    this.#excerpts.push(excerpt);
    return excerpt;
  }

  /** Indents the JSON unless it fits in `ONE_LINE_CHARS`. */
  addJson(value: unknown): Excerpt {
    const redactedValue = redactSecrets(value);
    const line = JSON.stringify(redactedValue) ?? "";
    return this.#addExcerpt(line.length <= ONE_LINE_CHARS ? line : JSON.stringify(redactedValue, null, 2));
  }

  addContent(content: string | Block[]): ContentPart[] {
    return typeof content === "string" ? [this.addText(content)] : content.map((block) => this.#addBlock(block));
  }

  /** Truncates the longest excerpts in place, and keeps the earliest images. */
  applyLimits(limits: ContentLimits): { images: (string | null)[]; truncatedCount: number } {
    const maxLength = this.#computeMaxLength(limits.text);
    const oversizedExcerpts = this.#excerpts.filter(({ text }) => text.length > maxLength);
    for (const excerpt of oversizedExcerpts) {
      const end = alignToCodePoint(excerpt.text, maxLength);
      Object.assign(excerpt, { text: excerpt.text.slice(0, end), omittedChars: excerpt.text.length - end });
    }
    let remainingChars = limits.images;
    const images = [...this.#images].map(([data, { mediaType }]) => {
      if (data.length > remainingChars) return null;
      remainingChars -= data.length;
      return `data:${mediaType};base64,${data}`;
    });
    return { images, truncatedCount: oversizedExcerpts.length };
  }

  #computeMaxLength(remainingChars: number): number {
    const lengths = this.#excerpts.map(({ text }) => text.length).sort((a, b) => a - b);
    for (const [index, length] of lengths.entries()) {
      const maxCharsPerExcerpt = Math.floor(remainingChars / (lengths.length - index));
      if (length > maxCharsPerExcerpt) return Math.max(maxCharsPerExcerpt, MIN_EXCERPT_CHARS);
      remainingChars -= length;
    }
    return Infinity;
  }

  #addBlock(block: Block): ContentPart {
    if ("text" in block) return this.addText(block.text);
    if (block.type === "document") return { placeholder: `A document, not shown: ${block.name ?? block.mediaType}` };
    if (block.data === undefined) return { placeholder: `An image, not fetched: ${redactSecrets(block.url)}` };
    const image = this.#images.get(block.data) ?? { index: this.#images.size, mediaType: block.mediaType };
    this.#images.set(block.data, image);
    return { image: image.index };
  }
}
