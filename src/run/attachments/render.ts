// Chooses the form in which one model receives the attachments.

import { type Block, type DocumentBlock, type ImageBlock, Text } from "../../core/blocks.ts";
import { formatCount, truncateText } from "../../core/text.ts";
import { DocumentError, formatDocumentText, isPagedDocument } from "../../documents/index.ts";
import type { AttachmentMode } from "../../journal/events.ts";
import { formatModel, type ModelDescription } from "../../providers/describe-model.ts";
import { estimateBlockTokens } from "../../providers/media/estimate-tokens.ts";
import { PDF_MEDIA_TYPE } from "../../providers/media/media-type.ts";
import { acceptsImages, acceptsPdf } from "../../providers/media/model-inputs.ts";
import { checkMedia } from "../../providers/media/sanitize-media.ts";
import type { DocumentAttachment, ParsedAttachment } from "./attachment.ts";

export type RenderTarget = {
  /** Every model that the session may call. */
  models: readonly ModelDescription[];
  /** The part of the context window that the attachments may use. */
  maxTokens: number;
  toolNames: { read: string; grep: string };
};

/** `needsTools` is true if a document is available only through the attachment tools. */
export type Rendering = { blocks: Block[]; needsTools: boolean };

/** The blocks of one attachment in each mode. At least one of `native` and `text` is present. */
type BlocksByMode = Partial<Record<AttachmentMode, Block[]>>;

const estimateTokens = (blocks: Block[]) => blocks.reduce((sum, block) => sum + estimateBlockTokens(block), 0);

/**
 * Starts from `mode`. While the result exceeds `maxTokens`, PDFs become text, and then documents move behind the tools,
 * the largest first. Throws `DocumentError` if the model could not see all of an attachment's content.
 */
export async function renderAttachments(
  attachments: readonly ParsedAttachment[],
  target: RenderTarget,
  mode: AttachmentMode,
): Promise<Rendering> {
  const entries: { blocksByMode: BlocksByMode; blocks: Block[] }[] = [];
  for (const attachment of attachments) {
    const blocksByMode = await renderAttachment(attachment, target, mode);
    entries.push({ blocksByMode, blocks: blocksByMode[mode] ?? blocksByMode.text ?? blocksByMode.native ?? [] });
  }
  const listBlocks = () => entries.flatMap(({ blocks }) => blocks);
  for (const smallerMode of ["text", "tools"] as const) {
    for (const entry of entries.toSorted((a, b) => estimateTokens(b.blocks) - estimateTokens(a.blocks))) {
      if (entry.blocks === entry.blocksByMode.tools || estimateTokens(listBlocks()) <= target.maxTokens) continue;
      entry.blocks = entry.blocksByMode[smallerMode] ?? entry.blocks;
    }
  }
  return {
    blocks: listBlocks(),
    needsTools: entries.some(({ blocks, blocksByMode }) => blocks === blocksByMode.tools),
  };
}

async function renderAttachment(
  attachment: ParsedAttachment,
  target: RenderTarget,
  mode: AttachmentMode,
): Promise<BlocksByMode> {
  const { name } = attachment;
  const { models, maxTokens, toolNames } = target;
  if (attachment.kind === "block") {
    const rejectionReason = findRejectionReason(attachment.block, models);
    if (rejectionReason) throw new DocumentError("unsupported", `Cannot attach ${name}: ${rejectionReason}`);
    return { native: [attachment.block] };
  }

  const { document, bytes } = attachment;
  const text = [Text(`<document name=${JSON.stringify(name)}>\n${formatDocumentText(document)}\n</document>`)];
  const tools = [Text(describeToolAccess(attachment, toolNames))];
  if (document.format !== "pdf") return { text, tools };

  const pdfBlock: DocumentBlock = { type: "document", mediaType: PDF_MEDIA_TYPE, data: bytes.toString("base64"), name };
  const native = [pdfBlock];
  const hasScans = document.scannedPages.length > 0;
  // Whether the caller's own LLM accepts PDFs is unknown. It gets the file only if the text is incomplete.
  const modelWithoutPdf = models.find((model) => !(acceptsPdf(model) ?? hasScans));
  const pdfRejectionReason = modelWithoutPdf
    ? `${formatModel(modelWithoutPdf)} does not accept PDFs`
    : findRejectionReason(pdfBlock, models);
  if (!hasScans) return pdfRejectionReason ? { text, tools } : { native, text, tools };
  if (!pdfRejectionReason && mode === "native" && estimateTokens(native) <= maxTokens) return { native };

  try {
    const images = await renderScanBlocks(attachment, models);
    return { text: [...text, ...images], tools: [...tools, ...images] };
  } catch (cause) {
    if (!(cause instanceof DocumentError)) throw cause;
    if (!pdfRejectionReason) return { native };
    const pageList = truncateText(document.scannedPages.join(", "), 200);
    const subject = document.isScan ? "it is a scan" : `it has scanned pages (${pageList})`;
    const reasons = `${subject} with no text to extract, ${pdfRejectionReason}, and ${cause.message}`;
    const nextStep = "Use a model with vision that accepts the PDF, or run OCR first.";
    throw new DocumentError("unsupported", `Cannot attach ${name}: ${reasons}. ${nextStep}`, { cause });
  }
}

/** A caption and an image for each scanned page. The message of a `DocumentError` is a clause that gives the reason. */
async function renderScanBlocks(
  { name, bytes, document }: DocumentAttachment,
  models: readonly ModelDescription[],
): Promise<Block[]> {
  if (!models.every(acceptsImages)) throw new DocumentError("unsupported", "the model has no vision");
  const { renderScannedPages } = await import("../../documents/pdf/render-scans.ts");
  return (await renderScannedPages(bytes, document)).flatMap(({ pageNumber, png }) => {
    const image: ImageBlock = { type: "image", mediaType: "image/png", data: png.toString("base64") };
    const rejectionReason = findRejectionReason(image, models);
    if (!rejectionReason) return [Text(`Page ${pageNumber} of ${JSON.stringify(name)}, as an image:`), image];
    throw new DocumentError("unsupported", `page ${pageNumber} cannot be sent as an image (${rejectionReason})`);
  });
}

/** Why one of `models` would reject `block`. */
function findRejectionReason(block: Block, models: readonly ModelDescription[]): string | undefined {
  if (block.type !== "image" && block.type !== "document") return undefined;
  for (const model of models) {
    if (block.type === "image" && !acceptsImages(model)) return `${formatModel(model)} does not accept images`;
    const mediaCheck = block.data === undefined ? undefined : checkMedia(block, model);
    if (mediaCheck && !mediaCheck.isAccepted) return mediaCheck.reason;
  }
  return undefined;
}

function describeToolAccess({ name, document }: DocumentAttachment, toolNames: RenderTarget["toolNames"]): string {
  const size = isPagedDocument(document)
    ? formatCount(document.pages.length, "page")
    : formatCount(document.pages.join("").length, "character");
  return `The attached document ${JSON.stringify(name)} has ${size}, which is too large to include here. Search it with ${toolNames.grep}, and read it with ${toolNames.read}.`;
}
