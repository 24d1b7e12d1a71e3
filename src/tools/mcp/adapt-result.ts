import { isDeepStrictEqual } from "node:util";
import { Text } from "../../core/blocks.ts";
import { isRecord, parseJson } from "../../core/json.ts";
import { quoteUnsafeIntegers } from "../../core/tool-arguments.ts";
import type { ServerRedactor } from "./redactor.ts";

type ResultBlock = { type: "text"; text: string } | { type: "image" | "document"; data: string; mimeType: string };

/** Vendors reject a whole request that has an image of any other type. */
const IMAGE_TYPE_PATTERN = /^image\/(png|jpeg|gif|webp)$/;
const TEXT_TYPE_PATTERN = /^text\/|[/+](json|xml|yaml|javascript)\b/;
/** `%PDF-` in base64, without the last character, which depends on the next byte. */
const PDF_SIGNATURE = "JVBERi";

/** Builds a new result, so that no other field from the server, such as `_submitted`, reaches the host. */
export function adaptResult(result: Record<string, unknown>, redactor: ServerRedactor) {
  const { content, structuredContent } = result;
  const isError = result.isError === true;
  const remoteBlocks = [content ?? []].flat();
  const blocks = remoteBlocks.flatMap(adaptBlock);
  if (structuredContent != null && !isDuplicate(structuredContent, remoteBlocks)) {
    blocks.push(Text(JSON.stringify(structuredContent)));
  }
  if (blocks.length === 0) blocks.push(Text("(no output)"));
  const redactText = (text: string) => (isError ? redactor.redactError(text) : redactor.redactData(text));
  return {
    content: blocks.map((block) => (block.type === "text" ? Text(redactText(block.text)) : block)),
    isError,
  };
}

/**
 * True if the blocks already hold `structuredContent`. Servers wrap a value that is not an object in a single field,
 * such as `{ result }`, and send a list as one text block per element.
 */
function isDuplicate(structuredContent: unknown, remoteBlocks: unknown[]): boolean {
  const texts = remoteBlocks.flatMap((block) => (isRecord(block) && typeof block.text === "string" ? block.text : []));
  const parsedTexts = texts.map((text) => parseJson(quoteUnsafeIntegers(text)));
  const representations = [...texts, ...parsedTexts, texts, parsedTexts, remoteBlocks];
  const isRepresented = (value: unknown) =>
    representations.some((representation) => isDeepStrictEqual(representation, value));
  if (isRepresented(structuredContent)) return true;
  const fields = isRecord(structuredContent) ? Object.values(structuredContent) : [];
  return fields.length === 1 && remoteBlocks.length > 0 && isRepresented(fields[0]);
}

function adaptBlock(block: unknown): ResultBlock[] {
  if (!isRecord(block)) return [Text(typeof block === "string" ? block : JSON.stringify(block))];
  const { type, resource } = block;
  if (type === "text" && typeof block.text === "string") return block.text ? [Text(block.text)] : [];
  if (type === "image" || type === "audio") return [adaptBinary(block.data, block.mimeType)];
  if (type === "resource" && isRecord(resource)) {
    const { uri, text, blob, mimeType } = resource;
    return [Text(`Resource ${uri}:`), typeof text === "string" ? Text(text) : adaptBinary(blob, mimeType)];
  }
  if (type === "resource_link") {
    return [Text([`Resource ${block.uri}`, block.name, block.description].filter(Boolean).join(" - "))];
  }
  return [Text(JSON.stringify(block))];
}

function adaptBinary(base64: unknown, declaredType: unknown): ResultBlock {
  const data = String(base64 ?? "");
  const mimeType = String(declaredType ?? "binary data").toLowerCase();
  const isPdf = data.startsWith(PDF_SIGNATURE) || mimeType === "application/pdf";
  if (data && isPdf) return { type: "document", data, mimeType: "application/pdf" };
  if (data && IMAGE_TYPE_PATTERN.test(mimeType)) return { type: "image", data, mimeType };
  if (TEXT_TYPE_PATTERN.test(mimeType)) return Text(Buffer.from(data, "base64").toString());
  return Text(`[${Buffer.byteLength(data, "base64")} bytes of ${mimeType}, which cannot be shown]`);
}
