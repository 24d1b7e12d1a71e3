import { decodeText } from "./decode-text.ts";
import { checkSizeLimit, MAX_MARKUP_BYTES } from "./limits.ts";
import { collapseBlankLines, formatTable, parseColumnSpan } from "./markdown-table.ts";
import { findElements, getChildElements, getTextContent, type MarkupElement, parseMarkup } from "./markup-tree.ts";

const IGNORED_ELEMENT = /^(script|style|template|xml|datalist)$/;
const PARAGRAPH_ELEMENT = /^(p|title|blockquote|dl|figure|hr|table)$/;
const BLOCK_ELEMENT =
  /^(div|section|article|aside|header|footer|main|nav|address|center|form|fieldset|legend|details|summary|figcaption|caption|dt|dd|ul|ol|li|tr|td|th)$/;
const DECLARED_ENCODING = /<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)/i;
/** A line break that merges with adjacent ones, so that nested blocks add no blank lines. */
const BLOCK_BOUNDARY = "\0";

export function convertHtmlFile(bytes: Buffer): string {
  return convertHtml(decodeText(bytes, DECLARED_ENCODING.exec(bytes.toString("latin1", 0, 4096))?.[1]));
}

/** Converts HTML to text, with headings, lists and tables in Markdown. */
export function convertHtml(html: string): string {
  checkSizeLimit("the length of the HTML", html.length, MAX_MARKUP_BYTES);
  return collapseBlankLines(convertBlock(parseMarkup(html, "html")));
}

function convertBlock(element: MarkupElement): string {
  const blocks = convertChildren(element).split(BLOCK_BOUNDARY);
  return blocks
    .filter((block) => /[^ ]/.test(block))
    .map((block) => block.replace(/^ +/, ""))
    .join("\n");
}

function convertChildren(parent: MarkupElement): string {
  let itemNumber = Number(parent.attributes.start) || 1;
  const parts = parent.children.map((child) => {
    if (typeof child === "string") return child.replace(/\s+/g, " ");
    if (child.name !== "li") return convertElement(child);
    itemNumber = Number(child.attributes.value) || itemNumber;
    const marker = parent.name === "ol" ? `${itemNumber++}.` : "-";
    return createBlock(`${marker} ${convertBlock(child).trim().replaceAll("\n", "\n  ")}`);
  });
  return parts.join("");
}

function convertElement(element: MarkupElement): string {
  const { name, attributes } = element;
  if (IGNORED_ELEMENT.test(name)) return "";
  if (name === "br") return "\n";
  if (name === "img") return attributes.alt ? `[Image: ${attributes.alt}]` : "";
  if (name === "input") return convertInput(element);
  if (name === "select") return convertSelect(element);
  if (name === "pre") return createBlock(`\n${convertPreformatted(element)}\n`);
  if (name === "table" && isDataTable(element)) return createBlock(`\n${convertTable(element)}\n`);
  if (/^h[1-6]$/.test(name)) return createBlock(`\n${"#".repeat(Number(name[1]))} ${convertBlock(element).trim()}\n`);
  if (PARAGRAPH_ELEMENT.test(name)) return createBlock(`\n${convertBlock(element)}\n`);
  const text = convertChildren(element);
  // Without the marker, 10<sup>3</sup> would read as 103.
  if (name === "sup" && /^[-−]?\d/.test(text)) return `^${text}`;
  return BLOCK_ELEMENT.test(name) ? createBlock(text) : text;
}

function createBlock(text: string): string {
  return BLOCK_BOUNDARY + text + BLOCK_BOUNDARY;
}

function convertPreformatted({ name, children }: MarkupElement): string {
  if (name === "br") return "\n";
  return children.map((child) => (typeof child === "string" ? child : convertPreformatted(child))).join("");
}

function convertInput({ attributes }: MarkupElement): string {
  const type = attributes.type?.toLowerCase();
  if (type === "checkbox" || type === "radio") return "checked" in attributes ? "[x] " : "[ ] ";
  return type === "hidden" || type === "password" ? "" : ` ${attributes.value ?? ""} `;
}

function convertSelect(select: MarkupElement): string {
  const options = findElements(select, "option");
  const selectedOptions = options.filter(({ attributes }) => "selected" in attributes);
  return ` ${(selectedOptions.length > 0 ? selectedOptions : options.slice(0, 1)).map(getTextContent).join(", ")} `;
}

/** A table that contains another is page layout, as in most HTML email. */
function isDataTable(table: MarkupElement): boolean {
  const hasColumns = findElements(table, "tr").some((row) => findElements(row, "td", "th").length > 1);
  return hasColumns && findElements(table, "table").length === 0;
}

function convertTable(table: MarkupElement): string {
  return [convertOutsideCells(table), formatTable(layOutRows(table))].filter(Boolean).join("\n");
}

/** The caption, and any text outside a cell, which browsers display above the table. */
function convertOutsideCells(element: MarkupElement): string {
  if (element.name === "td" || element.name === "th") return "";
  if (findElements(element, "td", "th").length === 0) return convertBlock(element).trim();
  const ownText = element.children.filter((child) => typeof child === "string").join("");
  return [ownText.trim(), ...getChildElements(element).map(convertOutsideCells)].filter(Boolean).join("\n");
}

/** Yields each row with its cells at their column index. A cell that spans rows is repeated in each. */
function* layOutRows(table: MarkupElement): Generator<string[]> {
  const spanningCells = new Map<number, { text: string; lastRowIndex: number }>();
  for (const [rowIndex, row] of findElements(table, "tr", "td", "th").entries()) {
    const cells: string[] = [];
    for (const [columnIndex, { text, lastRowIndex }] of spanningCells) {
      if (rowIndex <= lastRowIndex) cells[columnIndex] = text;
      else spanningCells.delete(columnIndex);
    }
    let columnIndex = 0;
    for (const cell of row.name === "tr" ? findElements(row, "td", "th") : [row]) {
      while (cells[columnIndex] !== undefined) columnIndex++;
      const lastRowIndex = rowIndex + (Number(cell.attributes.rowspan) || 1) - 1;
      for (let offset = 0; offset < parseColumnSpan(cell.attributes.colspan); offset++) {
        const text = offset === 0 ? convertBlock(cell) : "";
        if (lastRowIndex > rowIndex) spanningCells.set(columnIndex, { text, lastRowIndex });
        cells[columnIndex++] = text;
      }
    }
    yield cells;
  }
}
