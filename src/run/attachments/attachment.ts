import { readFile, stat } from "node:fs/promises";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import type { Block, DocumentBlock, ImageBlock } from "../../core/blocks.ts";
import { ConfigurationError, getErrorMessage } from "../../core/errors.ts";
import { DocumentError, MAX_DOCUMENT_BYTES, type ParsedDocument, parseDocument } from "../../documents/index.ts";
import { computeDigest, computeJsonDigest } from "../../journal/fingerprint.ts";
import { inspectImage } from "../../providers/media/inspect-image.ts";
import { retryOnDescriptorLimit } from "../../workspace/descriptor-limit.ts";
import type { Attachment } from "../options.ts";

/** An attachment that has been read but not parsed. `name` has no directory part, and is unique within the run. */
export type LoadedAttachment = { name: string; digest: string } & (
  | { bytes: Buffer; block?: undefined }
  | { block: Block; bytes?: undefined }
);

export type DocumentAttachment = { kind: "document"; name: string; bytes: Buffer; document: ParsedDocument };

/** A `block` is an image, a recording or the caller's own text block. */
export type ParsedAttachment = DocumentAttachment | { kind: "block"; name: string; block: Block };

const RECORDING_TYPE = /^(audio|video)\//;
const EXTENSIONS_BY_MEDIA_TYPE = new Map([
  ["application/pdf", ".pdf"],
  ["text/html", ".html"],
  ["text/csv", ".csv"],
  ["message/rfc822", ".eml"],
]);

/** Reads each file once, so that the fingerprint, the request and the quote check see the same content. */
export async function loadAttachments(
  attachments: readonly Attachment[],
  signal: AbortSignal,
): Promise<LoadedAttachment[]> {
  const loadedAttachments: LoadedAttachment[] = [];
  for (const [index, attachment] of attachments.entries()) {
    const isFile = typeof attachment === "string" || attachment instanceof URL;
    const loadedAttachment = isFile ? await loadFile(attachment, signal) : loadBlock(attachment, index);
    while (loadedAttachments.some(({ name }) => name === loadedAttachment.name))
      loadedAttachment.name = `${index + 1}-${loadedAttachment.name}`;
    loadedAttachments.push(loadedAttachment);
  }
  return loadedAttachments;
}

async function loadFile(location: string | URL, signal: AbortSignal): Promise<LoadedAttachment> {
  const path = location instanceof URL || location.startsWith("file://") ? fileURLToPath(location) : location;
  const name = basename(path);
  try {
    const stats = await stat(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > MAX_DOCUMENT_BYTES) {
      const message = `Cannot read ${name}: its size of ${stats.size} bytes exceeds the maximum of ${MAX_DOCUMENT_BYTES}`;
      throw new DocumentError("too_large", message);
    }
    const bytes = await retryOnDescriptorLimit(() => readFile(path, { signal }), signal);
    return { name, bytes, digest: computeDigest(bytes) };
  } catch (cause) {
    signal.throwIfAborted();
    if (cause instanceof DocumentError) throw cause;
    const reason = (cause as NodeJS.ErrnoException).code === "ENOENT" ? "it does not exist" : getErrorMessage(cause);
    throw new ConfigurationError(`Cannot attach ${path}: ${reason}`, { cause, option: "attachments" });
  }
}

function loadBlock(block: Exclude<Attachment, string | URL>, index: number): LoadedAttachment {
  const defaultName = `attachment-${index + 1}`;
  if (block.type === "text" || block.data === undefined || RECORDING_TYPE.test(block.mediaType)) {
    return { name: defaultName, block, digest: computeJsonDigest(block) };
  }
  const { mediaType, data, name: blockName = "" } = block as DocumentBlock;
  const name = extractFileName(blockName);
  const bytes = Buffer.from(data, "base64");
  return {
    name: name ?? defaultName + (EXTENSIONS_BY_MEDIA_TYPE.get(mediaType) ?? ""),
    bytes,
    digest: computeDigest(bytes),
  };
}

/** The last segment of `path`, unless it is empty or ends in a dot. */
function extractFileName(path: string): string | undefined {
  return path.match(/[^/\\\0]*[^./\\\0]$/)?.[0];
}

/**
 * Returns the attachment, followed by the scans and photos that it contains. Throws `DocumentError` for content that no
 * model could use.
 */
export async function parseAttachment(attachment: Omit<LoadedAttachment, "digest">): Promise<ParsedAttachment[]> {
  const { name, bytes, block } = attachment;
  if (!bytes) return [{ kind: "block", name, block: block as Block }];
  const document = await parseDocument(bytes, name).catch((error: DocumentError) => error);
  if (document instanceof Error) return [{ kind: "block", name, block: toImageBlock(bytes, name, document) }];
  const { scannedPages, visualFiles = [] } = document;
  if (scannedPages.length + visualFiles.length === 0 && document.pages.every((page) => page.trim() === "")) {
    throw new DocumentError("unsupported", `Cannot read ${name}: it contains no text`);
  }
  const embeddedAttachments = visualFiles.map((file, index) =>
    parseAttachment({ name: `${name}-${index + 1}-${extractFileName(file.name) ?? "attachment"}`, bytes: file.bytes }),
  );
  return [{ kind: "document", name, bytes, document }, ...(await Promise.all(embeddedAttachments)).flat()];
}

/** Only bytes that are no document are tried as an image, since text can start with an image's signature. */
function toImageBlock(bytes: Buffer, name: string, parseError: Error): ImageBlock {
  const image = inspectImage(bytes);
  if (!image) throw parseError;
  if (!image.isIntact) throw new DocumentError("corrupt", `Cannot read ${name}: the image is corrupt or truncated`);
  return { type: "image", mediaType: image.mediaType, data: bytes.toString("base64") };
}
