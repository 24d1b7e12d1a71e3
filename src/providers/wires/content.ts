// Content encoding that the wires share.
import { type DocumentBlock, extractText, Text, type TextBlock } from "../../core/blocks.ts";
import { detectEncoding } from "../../core/encoding.ts";
import { ConfigurationError } from "../../core/errors.ts";
import { isTextMediaType, PDF_MEDIA_TYPE } from "../media/media-type.ts";
import type { InputBlock, Media, ModelSettings, WireToolResult } from "./wire.ts";

/** Replaces an empty message for vendors that reject one. */
export const EMPTY_PLACEHOLDER = "(empty)";

/** Inserted where the vendor requires a user turn. */
export const CONTINUE_PROMPT = "Continue.";

export const isText = (block: InputBlock): block is TextBlock => block.type === "text";

export const isMedia = (block: InputBlock): block is Media => block.type !== "text";

export const removeBlankBlocks = (content: InputBlock[]): InputBlock[] =>
  content.filter((block) => isMedia(block) || block.text.trim());

/** Returns a string for text-only content, and the encoded parts otherwise. */
export function encodeAsStringOrParts(
  content: InputBlock[],
  encodeBlock: (block: InputBlock) => object,
): string | object[] {
  return content.every(isText) ? extractText(content) : removeBlankBlocks(content).map(encodeBlock);
}

export const toBlockUrl = (block: Media): string =>
  block.data === undefined ? block.url : `data:${block.mediaType};base64,${block.data}`;

export const isPdf = (block: DocumentBlock): boolean => block.mediaType === PDF_MEDIA_TYPE;

/** Decodes a text document. Throws for any other media type. */
export function decodeDocumentText(block: DocumentBlock, settings: ModelSettings): string {
  if (!isTextMediaType(block.mediaType)) {
    throw createUnsupportedError(settings, `a ${block.mediaType} document`);
  }
  const bytes = Buffer.from(block.data, "base64");
  try {
    return new TextDecoder(detectEncoding(bytes)?.label, { fatal: true }).decode(bytes);
  } catch {
    throw createUnsupportedError(settings, `the document ${block.name ?? block.mediaType}, whose text is not UTF-8`);
  }
}

/** Formats a text document for wires without document blocks. */
export function formatInlineDocument(block: DocumentBlock, settings: ModelSettings): string {
  return `<document${block.name ? ` name=${JSON.stringify(block.name)}` : ""}>\n${decodeDocumentText(block, settings)}\n</document>`;
}

export function createUnsupportedError({ vendor }: ModelSettings, description: string): ConfigurationError {
  return new ConfigurationError(`${vendor.name} does not support ${description}`);
}

/** Returns the text of a tool result whose media are sent in a later message. */
export function formatResultText({ content }: WireToolResult): string {
  return extractText(content) || (content.some(isMedia) ? "The result is attached below." : "");
}

/** A tool can return an image to a text-only model. The note avoids a rejection that would end the run. */
export function replaceImagesWithNote(result: WireToolResult): WireToolResult {
  const note = Text("[An image was left out: this model cannot see images.]");
  return { ...result, content: result.content.map((block) => (block.type === "image" ? note : block)) };
}

/** Returns the media of `results`, each group preceded by the name and id of its tool call. */
export function collectResultMedia(results: WireToolResult[]): InputBlock[] {
  return results.flatMap(({ call, content }) => {
    const media = content.filter(isMedia);
    return media.length > 0 ? [Text(`Attached to the result of ${call.name} (${call.id}):`), ...media] : [];
  });
}
