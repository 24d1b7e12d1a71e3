import type { EmbeddedFileConverter } from "../document.ts";
import { collapseBlankLines, formatTable, parseColumnSpan } from "../markdown-table.ts";
import { findChild, findElements, getChildElements, getTextContent, type MarkupElement } from "../markup-tree.ts";
import { getRelationshipPath, type OfficeArchive, type Relationship } from "./archive.ts";
import { getValAttribute, ParagraphNumbering } from "./docx-numbering.ts";

type ConversionContext = { numbering: ParagraphNumbering; embeddedTexts: Map<MarkupElement, string> };

/** Properties, tracked deletions, phonetic guides, and the duplicate of a drawing that is for older readers. */
const IGNORED_ELEMENTS = new Set(["pPr", "rPr", "sdtPr", "del", "moveFrom", "rt", "Fallback"]);
const CHARACTER_ELEMENTS = new Map([
  ["tab", "\t"],
  ["ptab", "\t"],
  ["br", "\n"],
  ["cr", "\n"],
  ["noBreakHyphen", "-"],
]);
const NOTE_TYPES = ["footnote", "endnote", "comment"];
/** The Wingdings characters that forms use as check boxes. */
const CHECK_BOX_SYMBOLS = new Map([
  ["F0FE", "[x]"],
  ["F0FD", "[x]"],
  ["F078", "[x]"],
  ["F0A8", "[ ]"],
  ["F06F", "[ ]"],
]);

/** Converts the headers, body, footers and notes. Tracked changes are read as accepted. */
export async function convertDocx(
  archive: OfficeArchive,
  document: MarkupElement,
  relationships: Relationship[],
  convertEmbeddedFile: EmbeddedFileConverter,
): Promise<string> {
  const styles = await archive.readRelatedXml(relationships, "styles");
  const numbering = new ParagraphNumbering(styles, await archive.readRelatedXml(relationships, "numbering"));
  const context: ConversionContext = { numbering, embeddedTexts: new Map() };
  for (const chunk of findElements(document, "altChunk")) {
    const path = getRelationshipPath(relationships, chunk.attributes.id);
    context.embeddedTexts.set(chunk, await convertEmbeddedFile(await archive.readBytes(path), path));
  }

  async function convertDistinctParts(type: string): Promise<Set<string>> {
    const texts = new Set<string>();
    for (const { path } of relationships.filter((relationship) => relationship.type === type)) {
      texts.add(convertChildren(await archive.readXml(path), context));
    }
    return texts;
  }

  const body = convertChildren(document, context);
  const sections = [...(await convertDistinctParts("header")), body, ...(await convertDistinctParts("footer"))];
  for (const type of NOTE_TYPES) {
    for (const note of findElements(await archive.readRelatedXml(relationships, `${type}s`), type)) {
      const text = convertChildren(note, context).trim();
      if (text) sections.push(`[${type} ${note.attributes.id}]: ${text}`);
    }
  }
  return collapseBlankLines(sections.join("\n\n"));
}

function convertChildren(parent: MarkupElement, context: ConversionContext): string {
  return getChildElements(parent)
    .map((child) => convertElement(child, context))
    .join("");
}

function convertElement(element: MarkupElement, context: ConversionContext): string {
  const { name, attributes } = element;
  if (IGNORED_ELEMENTS.has(name)) return "";
  switch (name) {
    case "t":
      return getTextContent(element);
    case "r": {
      const text = convertChildren(element, context);
      // Without the marker, a superscript digit would join the number before it.
      return /^[-−]?\d/.test(text) && getValAttribute(element, "rPr", "vertAlign") === "superscript"
        ? `^${text}`
        : text;
    }
    case "p": {
      // A paragraph whose mark is deleted merges with the next one, and has no number.
      if (findChild(element, "pPr", "rPr", "del")) return convertChildren(element, context);
      const prefix = context.numbering.createPrefix(element);
      const text = convertChildren(element, context);
      return text.trim() ? `${prefix.startsWith("#") ? "\n" : ""}${prefix}${text}\n` : "\n";
    }
    case "tbl":
      return `\n${formatTable(layOutRows(element, context))}\n\n`;
    case "txbxContent":
      return `\n${convertChildren(element, context)}`;
    case "altChunk":
      return `${context.embeddedTexts.get(element) ?? ""}\n`;
    case "sym":
      return CHECK_BOX_SYMBOLS.get(attributes.char?.toUpperCase() ?? "") ?? "";
    case "checkBox": {
      const state = findChild(element, "checked") ?? findChild(element, "default");
      return state && !/^(0|false|off)$/.test(state.attributes.val ?? "") ? "[x]" : "[ ]";
    }
    case "footnoteReference":
    case "endnoteReference":
    case "commentReference":
      return `[${name.replace("Reference", "")} ${attributes.id}]`;
    default:
      return CHARACTER_ELEMENTS.get(name) ?? convertChildren(element, context);
  }
}

/** Yields each row with its cells at their column index. A vertically merged cell is repeated in each of its rows. */
function* layOutRows(table: MarkupElement, context: ConversionContext): Generator<string[]> {
  let previousCells: string[] = [];
  for (const row of findElements(table, "tr")) {
    if (findChild(row, "trPr", "del")) continue;
    const cells = new Array<string>(parseColumnSpan(getValAttribute(row, "trPr", "gridBefore"), 0));
    for (const cell of findElements(row, "tc")) {
      const verticalMerge = findChild(cell, "tcPr", "vMerge");
      const isContinuation = verticalMerge && verticalMerge.attributes.val !== "restart";
      cells.push(isContinuation ? (previousCells[cells.length] ?? "") : convertChildren(cell, context));
      cells.length += parseColumnSpan(getValAttribute(cell, "tcPr", "gridSpan")) - 1;
    }
    yield cells;
    previousCells = cells;
  }
}
