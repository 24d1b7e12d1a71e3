import { type Block, type DocumentBlock, toBlocks } from "../../core/blocks.ts";
import type { Message } from "../../core/messages.ts";
import { isTextMediaType, PDF_MEDIA_TYPE } from "./media-type.ts";
import { countPdfPages } from "./pdf-structure.ts";

/** An overestimate for English, and accurate for code and for scripts with three bytes per character. */
const BYTES_PER_TOKEN = 3;
const MESSAGE_OVERHEAD_TOKENS = 4;
const IMAGE_TOKENS = 1_600;
/** Vendors send each page as an image plus its text. */
const PDF_PAGE_TOKENS = IMAGE_TOKENS + 700;
/** Audio and video are billed by duration, for which the byte count is the only proxy. */
const RECORDING_BYTES_PER_TOKEN = 500;

/** `data` is stored to detect a block that was mutated after its estimate. */
const documentEstimates = new WeakMap<DocumentBlock, { data: string; tokenCount: number }>();

export function estimateTextTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

/** Estimates the prompt tokens of `message`, including its tool calls. */
export function estimateMessageTokens(message: Message): number {
  let tokenCount = MESSAGE_OVERHEAD_TOKENS;
  if (message.role === "assistant") tokenCount += estimateTextTokens(JSON.stringify(message.toolCalls ?? ""));
  for (const block of toBlocks(message.content)) tokenCount += estimateBlockTokens(block);
  return tokenCount;
}

export function estimateBlockTokens(block: Block): number {
  if (block.type === "image") return IMAGE_TOKENS;
  if (block.type !== "document") return estimateTextTokens(block.text);
  const cachedEstimate = documentEstimates.get(block);
  if (cachedEstimate?.data === block.data) return cachedEstimate.tokenCount;
  const tokenCount = estimateDocumentTokens(block);
  documentEstimates.set(block, { data: block.data, tokenCount });
  return tokenCount;
}

function estimateDocumentTokens({ mediaType, data }: DocumentBlock): number {
  if (mediaType === PDF_MEDIA_TYPE) return (countPdfPages(Buffer.from(data, "base64")) ?? 1) * PDF_PAGE_TOKENS;
  const byteCount = Buffer.byteLength(data, "base64");
  if (isTextMediaType(mediaType)) return Math.ceil(byteCount / BYTES_PER_TOKEN);
  return IMAGE_TOKENS + Math.ceil(byteCount / RECORDING_BYTES_PER_TOKEN);
}
