import { EncodedJson } from "../json-encoding.ts";
import { isText, removeBlankBlocks } from "../wires/content.ts";
import type { InputBlock } from "../wires/wire.ts";

export const CACHE_CONTROL = { type: "ephemeral" };
/** The fields that put a breakpoint on a content part for Claude, also behind a gateway. */
export const CLAUDE_BREAKPOINT = { cache_control: CACHE_CONTROL };
export const OPENAI_BREAKPOINT = { prompt_cache_breakpoint: { mode: "explicit" } };

/** The last bytes of a message whose content is a list of blocks. */
const BLOCK_LIST_END = "}]}";

/** Without its implicit breakpoint, OpenAI writes only up to explicit breakpoints. */
export const buildOpenAICacheOptions = (cachesConversation: boolean | undefined) =>
  cachesConversation === false ? { mode: "explicit" } : undefined;

/** Encodes `content`, and adds the fields of `mark` after `breakpointOffset` characters of its leading text block. */
export function encodeContentWithBreakpoint(
  content: InputBlock[],
  breakpointOffset: number,
  breakpointFields: object,
  encodeBlock: (block: InputBlock) => object,
): object[] {
  const blocks = removeBlankBlocks(content);
  const [firstBlock, ...laterBlocks] = blocks;
  if (!firstBlock || !isText(firstBlock)) return blocks.map(encodeBlock);
  const prefix = firstBlock.text.slice(0, breakpointOffset);
  const suffix = firstBlock.text.slice(breakpointOffset);
  // Vendors reject a blank part.
  if (!/\S/.test(prefix)) return blocks.map(encodeBlock);
  const [cachedText, ...uncachedTexts] = /\S/.test(suffix) ? [prefix, suffix] : [firstBlock.text];
  return [
    { ...encodeBlock({ type: "text", text: cachedText }), ...breakpointFields },
    ...uncachedTexts.map((text) => encodeBlock({ type: "text", text })),
    ...laterBlocks.map(encodeBlock),
  ];
}

/** Adds `cacheControl` to the last block of Anthropic's encoded `turns`. Undefined for string content, which has no block. */
export function addFinalBreakpoint(turns: EncodedJson[], cacheControl: object): EncodedJson[] | undefined {
  const lastTurn = Buffer.from(turns.at(-1)?.json ?? "");
  const insertionOffset = lastTurn.length - BLOCK_LIST_END.length;
  if (lastTurn.toString("utf8", insertionOffset) !== BLOCK_LIST_END) return undefined;
  const newSuffix = Buffer.from(`,"cache_control":${JSON.stringify(cacheControl)}${BLOCK_LIST_END}`);
  return turns.with(-1, new EncodedJson(Buffer.concat([lastTurn.subarray(0, insertionOffset), newSuffix])));
}
