import { type Block, normalizeContent, Text } from "../core/blocks.ts";
import { alignToCodePoint } from "../core/text.ts";

/** Keeps the first and last `maxChars / 2` characters of the text, with a marker that counts the omitted ones. */
export function truncateContent(content: string | Block[], maxChars: number): string | Block[] {
  const blocks = typeof content === "string" ? [Text(content)] : content;
  const totalChars = blocks.reduce((sum, block) => sum + (block.type === "text" ? block.text.length : 0), 0);
  if (totalChars <= maxChars) return content;

  const gapStart = Math.ceil(maxChars / 2);
  const gapEnd = totalChars - Math.floor(maxChars / 2);
  let offset = 0;
  const retainedBlocks = blocks.flatMap((block): Block[] => {
    if (block.type !== "text") return [block];
    const headEnd = gapStart - offset;
    const tailStart = gapEnd - offset;
    offset += block.text.length;
    const head = block.text.slice(0, alignToCodePoint(block.text, Math.max(headEnd, 0)));
    const tail = block.text.slice(alignToCodePoint(block.text, Math.max(tailStart, 0)));
    const containsGapStart = headEnd >= 0 && offset > gapStart;
    const marker = containsGapStart ? `\n[… ${totalChars - maxChars} characters left out …]\n` : "";
    const text = head + marker + tail;
    return text ? [Text(text)] : [];
  });
  return normalizeContent(retainedBlocks);
}
