export type TextBlock = { type: "text"; text: string };

/** `data` is base64. A `url` is passed to the vendor, and never fetched. */
export type ImageBlock =
  | { type: "image"; mediaType: string; data: string; url?: undefined }
  | { type: "image"; url: string; mediaType?: string; data?: undefined };

/** `data` is base64. */
export type DocumentBlock = { type: "document"; mediaType: string; data: string; name?: string };

export type ThinkingBlock = { type: "thinking"; text: string };

export type Block = TextBlock | ImageBlock | DocumentBlock | ThinkingBlock;

export type Content = string | Block | (string | Block)[];

export function Text(text: string): TextBlock {
  return { type: "text", text };
}

export function toBlocks(content: Content): Block[] {
  return (Array.isArray(content) ? content : [content]).map((part) => (typeof part === "string" ? Text(part) : part));
}

/** Joins the text blocks of `content` with line breaks. Thinking blocks are omitted. */
export function extractText(content: Content): string {
  if (typeof content === "string") return content;
  // A loop, because `flatMap` is several times slower and this runs for every request.
  let text: string | undefined;
  for (const block of toBlocks(content)) {
    if (block.type === "text") text = text === undefined ? block.text : `${text}\n${block.text}`;
  }
  return text ?? "";
}

/** Returns a string if `content` has only text, and otherwise an array of blocks. */
export function normalizeContent(content: Content): string | Block[] {
  if (typeof content === "string") return content;
  const blocks = toBlocks(content);
  return blocks.every((block) => block.type === "text") ? extractText(blocks) : blocks;
}
