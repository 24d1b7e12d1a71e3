import { open } from "node:fs/promises";
import type { ImageBlock } from "../core/blocks.ts";
import { detectEncoding, HEAD_BYTES } from "../core/encoding.ts";
import { isDocument } from "./document-format.ts";
import { extractDocumentText, findPageRange } from "./document-text.ts";
import { PathError } from "./errors.ts";
import { READ_FLAGS } from "./file-head.ts";
import { hasCarriageReturnLines } from "./line-terminator.ts";
import type { ReadInput } from "./query.ts";
import { readTextPage, type TextSource } from "./text-page.ts";
import { createExclusionError, type Workspace } from "./workspace.ts";

const MAX_IMAGE_MIB = 20;
/** Exceeds the length of a private key, so a page that starts inside a key is checked together with its marker. */
const KEY_MARGIN_BYTES = 16 * 1024;

// Vendors reject an image whose declared type is wrong, so the type is taken from the bytes, not from the extension.
const IMAGE_SIGNATURES = Object.entries({
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
});

/** Implements Read: returns a page of a text file or of a document's text, or an image. */
export async function readWorkspaceFile(
  workspace: Workspace,
  input: ReadInput,
  signal: AbortSignal,
): Promise<string | ImageBlock[]> {
  const createUnsupportedError = (errorDetail: string) =>
    new PathError("unsupported", `${input.file_path || "."} ${errorDetail}`);
  const { stats, ...file } = workspace.resolveExistingPath(input.file_path);
  if (stats.isDirectory()) throw createUnsupportedError("is a directory. List it with Glob.");
  if (!stats.isFile()) throw createUnsupportedError("is a pipe, socket or device, not a regular file");

  await using fileHandle = await open(file.realPath, READ_FLAGS);
  const readBytes = async (position: number, length: number) => {
    signal.throwIfAborted();
    const { buffer, bytesRead } = await fileHandle.read(Buffer.allocUnsafe(length), 0, length, position);
    return buffer.subarray(0, bytesRead);
  };
  const head = await readBytes(0, HEAD_BYTES);

  const mediaType = IMAGE_SIGNATURES.find(([, signature]) => signature.test(head.toString("latin1", 0, 12)))?.[0];
  if (mediaType) {
    if (stats.size > MAX_IMAGE_MIB * 2 ** 20) {
      throw createUnsupportedError(
        `is an image of ${stats.size} bytes, which exceeds the maximum of ${MAX_IMAGE_MIB} MiB`,
      );
    }
    return [{ type: "image", mediaType, data: await fileHandle.readFile("base64") }];
  }

  const document = isDocument(file.path, head) ? await extractDocumentText(file, signal) : undefined;
  const pageRange = document?.isPaged && input.pages ? findPageRange(document, input.pages) : undefined;
  let source: TextSource;
  if (document) {
    source = createTextSource(document.sections.join(""));
  } else {
    const encoding = detectEncoding(head);
    if (!encoding) throw createUnsupportedError(`is a binary file (${stats.size} bytes), and cannot be read as text`);
    source = {
      byteCount: stats.size,
      encoding,
      hasCarriageReturnLines: hasCarriageReturnLines(head, encoding),
      readBytes,
    };
  }
  const { text, start, end } = await readTextPage(source, input, pageRange);

  const marginStart = Math.max(start - KEY_MARGIN_BYTES, 0);
  const surroundingBytes = await source.readBytes(marginStart, end - marginStart + 256);
  if (workspace.exposesPrivateKey(file.path, new TextDecoder(source.encoding.label).decode(surroundingBytes))) {
    throw createExclusionError(`This page of ${input.file_path}`, "credential");
  }
  return document?.isPaged ? `[Page count: ${document.sections.length}]\n${text}` : text;
}

function createTextSource(text: string): TextSource {
  const bytes = Buffer.from(text);
  return {
    byteCount: bytes.length,
    encoding: { label: "utf-8", bomBytes: 0 },
    readBytes: async (position, length) => bytes.subarray(position, position + length),
  };
}
