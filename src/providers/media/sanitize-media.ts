import { type Block, type DocumentBlock, type ImageBlock, normalizeContent, Text } from "../../core/blocks.ts";
import { detectEncoding } from "../../core/encoding.ts";
import { type ImageInfo, inspectImage } from "./inspect-image.ts";
import { getMediaLimits, type MediaLimits, type MediaTarget } from "./media-limits.ts";
import { isTextMediaType, PDF_MEDIA_TYPE } from "./media-type.ts";
import { countPdfPages, hasPdfHeader, hasPdfTrailer, isEncryptedPdf } from "./pdf-structure.ts";

type InlineMediaBlock = DocumentBlock | (ImageBlock & { data: string });

/** An accepted `block` has the type that its bytes show. `reason` is a clause such as "it is encrypted". */
export type MediaCheck = { isAccepted: true; block: InlineMediaBlock } | { isAccepted: false; reason: string };

/** The type that the bytes show, and the reason for rejecting them, if any. */
type Classification = { type: "image" | "document"; mediaType: string; reason?: string };

const DATA_URL_PREFIX = /^data:[^,]{0,200},/;
const CORRUPT_REASON = "its data is corrupt or truncated";

/**
 * Corrects the media type of each image and document, and replaces one that `target` would reject with a note to the
 * model. Returns `content` itself if no block changes.
 */
export async function sanitizeMedia(content: string | Block[], target: MediaTarget = {}): Promise<string | Block[]> {
  if (typeof content === "string") return content;
  const blocks = content.map((block) => {
    if ((block.type !== "image" && block.type !== "document") || block.data === undefined) return block;
    const checkResult = checkMedia(block, target);
    if (checkResult.isAccepted) return checkResult.block;
    const name = block.type === "document" && block.name ? ` ${JSON.stringify(block.name)}` : "";
    return Text(`[The ${block.type}${name} was omitted because ${checkResult.reason}.]`);
  });
  return blocks.every((block, index) => block === content[index]) ? content : normalizeContent(blocks);
}

/** Checks the bytes of `block` against the limits of `target`. Returns the same block if it needs no correction. */
export function checkMedia(block: InlineMediaBlock, target: MediaTarget = {}): MediaCheck {
  const bytes = Buffer.from(block.data.replace(DATA_URL_PREFIX, ""), "base64");
  const { type, mediaType, reason } = classifyBytes(bytes, block, getMediaLimits(target));
  if (reason) return { isAccepted: false, reason };
  // Vendors reject base64 with line breaks, without padding, or in the URL-safe alphabet.
  const data = bytes.toString("base64");
  if (type !== block.type) return { isAccepted: true, block: { type, mediaType, data } };
  const isUnchanged = mediaType === block.mediaType && data === block.data;
  return { isAccepted: true, block: isUnchanged ? block : { ...block, mediaType, data } };
}

function classifyBytes(bytes: Buffer, block: InlineMediaBlock, limits: MediaLimits): Classification {
  const { type, mediaType } = block;
  if (bytes.length === 0) return { type, mediaType, reason: "it is empty" };

  const sizeReason = checkLimit(bytes.length, limits.maxDocumentBytes, "bytes");
  const isText = type === "document" && isValidText(bytes);
  // A text file can quote a PDF header, or start with the letters of an image signature.
  if (isText && isTextMediaType(mediaType)) return { type, mediaType, reason: sizeReason };
  if (hasPdfHeader(bytes)) {
    return { type: "document", mediaType: PDF_MEDIA_TYPE, reason: sizeReason ?? checkPdf(bytes, limits) };
  }
  if (isText && mediaType !== PDF_MEDIA_TYPE) return { type, mediaType: "text/plain", reason: sizeReason };

  const image = inspectImage(bytes);
  if (image) return { type: "image", mediaType: image.mediaType, reason: checkImage(image, bytes.length, limits) };
  if (type === "image" || mediaType === PDF_MEDIA_TYPE) return { type, mediaType, reason: CORRUPT_REASON };
  if (isTextMediaType(mediaType)) return { type, mediaType, reason: "its text is not UTF-8" };
  if (limits.acceptsAudioAndVideo && /^(audio|video)\//.test(mediaType)) return { type, mediaType, reason: sizeReason };
  return { type, mediaType, reason: `the model does not accept the type ${mediaType}` };
}

function checkImage(image: ImageInfo, byteCount: number, limits: MediaLimits): string | undefined {
  const { mediaType, width, height, isAnimated, isIntact } = image;
  if (!limits.imageSubtypes.includes(mediaType.slice("image/".length))) {
    return `the model does not accept the type ${mediaType}, only ${limits.imageSubtypes.join(", ")}`;
  }
  if (!isIntact) return CORRUPT_REASON;
  if (isAnimated && mediaType === "image/gif" && !limits.acceptsAnimatedGif) {
    return "the model does not accept an animated GIF";
  }
  return (
    checkLimit(byteCount, limits.maxImageBytes, "bytes") ??
    checkLimit(Math.max(width, height), limits.maxImagePixels, "pixels on one side")
  );
}

function checkPdf(bytes: Buffer, limits: MediaLimits): string | undefined {
  if (!hasPdfTrailer(bytes)) return CORRUPT_REASON;
  if (!limits.acceptsEncryptedPdf && isEncryptedPdf(bytes)) return "it is encrypted";
  return checkLimit(countPdfPages(bytes) ?? 0, limits.maxPdfPages, "pages");
}

function checkLimit(value: number, limit: number, unit: string): string | undefined {
  return value > limit ? `it has ${value} ${unit}, and the model accepts at most ${limit}` : undefined;
}

function isValidText(bytes: Buffer): boolean {
  const encoding = detectEncoding(bytes);
  if (!encoding) return false;
  try {
    new TextDecoder(encoding.label, { fatal: true }).decode(bytes);
    return true;
  } catch {
    return false;
  }
}
