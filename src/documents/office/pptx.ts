import { collapseBlankLines, formatTable } from "../markdown-table.ts";
import { findChild, findElements, getChildElements, getTextContent, type MarkupElement } from "../markup-tree.ts";
import { getRelationshipPath, type OfficeArchive, type Relationship } from "./archive.ts";

/** Returns the text of each slide in presentation order, with its charts, diagrams and speaker notes. */
export async function convertPptx(
  archive: OfficeArchive,
  presentation: MarkupElement,
  relationships: Relationship[],
): Promise<string[]> {
  const slides: string[] = [];
  for (const { attributes } of findElements(findChild(presentation, "sldIdLst"), "sldId")) {
    slides.push(await convertSlide(archive, getRelationshipPath(relationships, attributes.id)));
  }
  return slides;
}

async function convertSlide(archive: OfficeArchive, slidePath: string): Promise<string> {
  const sections = [convertElement(await archive.readXml(slidePath))];
  const relationships = await archive.readRelationships(slidePath);
  for (const { type, path } of relationships) {
    if (type === "chart") sections.push(convertChart(await archive.readXml(path)));
    if (type === "diagramData") sections.push(convertElement(await archive.readXml(path)));
  }
  const notes = findElements(await archive.readRelatedXml(relationships, "notesSlide"), "sp")
    .filter((shape) => getPlaceholderType(shape) !== "sldNum")
    .map(convertElement)
    .join("")
    .trim();
  if (notes) sections.push(`Notes: ${notes}`);
  return collapseBlankLines(sections.join("\n"));
}

function getPlaceholderType(shape: MarkupElement): string | undefined {
  return findChild(shape, "nvSpPr", "nvPr", "ph")?.attributes.type;
}

function convertElement(element: MarkupElement): string {
  const { name } = element;
  const children = getChildElements(element);
  // In SmartArt, `t` is a container of paragraphs.
  if (name === "t" && children.length === 0) return getTextContent(element);
  if (name === "br") return "\n";
  if (name === "Fallback") return "";
  if (name === "tbl") return `\n${formatTable(layOutRows(element))}\n\n`;
  const text = children.map(convertElement).join("");
  if (name === "p") return `${text}\n`;
  const isTitle = name === "sp" && /title/i.test(getPlaceholderType(element) ?? "") && text.trim();
  return isTitle ? `# ${text}` : text;
}

/** A vertically merged cell is repeated in each of its rows. */
function* layOutRows(table: MarkupElement): Generator<string[]> {
  let cells: string[] = [];
  for (const row of findElements(table, "tr")) {
    const previousCells = cells;
    cells = findElements(row, "tc").map((cell, index) =>
      /^(1|true)$/.test(cell.attributes.vMerge ?? "") ? (previousCells[index] ?? "") : convertElement(cell),
    );
    yield cells;
  }
}

/** The chart's titles, and its cached data as one table for each series. */
function convertChart(chart: MarkupElement): string {
  const tables = findElements(chart, "ser").map((series) => {
    const categories = readPoints(findChild(series, "cat") ?? findChild(series, "xVal"));
    const values = readPoints(findChild(series, "val") ?? findChild(series, "yVal"));
    const name = findElements(findChild(series, "tx"), "v").map(getTextContent).join(" ");
    return formatTable([["Chart", name], ...[...values].map(([index, value]) => [categories.get(index), value])]);
  });
  return [...findElements(chart, "title").map(convertElement), ...tables, ""].join("\n\n");
}

/** Maps each point's index to its value. Of multi-level categories, the innermost level is first and is kept. */
function readPoints(data: MarkupElement | undefined): Map<string | undefined, string> {
  const points = findElements(findElements(data, "lvl")[0] ?? data, "pt");
  return new Map(points.map((point) => [point.attributes.idx, getTextContent(point).trim()]));
}
