import { DocumentError } from "../document-error.ts";
import { checkTextLength } from "../limits.ts";
import { formatTableRow, joinTableRows } from "../markdown-table.ts";
import { createMarkupParser, findChild, findElements, type MarkupElement } from "../markup-tree.ts";
import { getRelationshipPath, type OfficeArchive, type Relationship } from "./archive.ts";
import { createNumberFormatters, formatStoredNumber, type NumberStyle, removeMidnight } from "./xlsx-numbers.ts";

/** `cells` is indexed from column A and ends at the last cell with a value. An empty cell is `""`. */
export type WorksheetRow = { rowNumber: number; cells: string[] };

export type Worksheet = {
  name: string;
  isHidden: boolean;
  /** Streams the rows that have any value. */
  readRows(): AsyncGenerator<WorksheetRow>;
};

type RawCell = { attributes: Record<string, string>; value?: string; formula?: string };

const MAX_COLUMN_COUNT = 16_384;

/** Converts each worksheet to a heading and a table. */
export async function convertXlsx(
  archive: OfficeArchive,
  workbook: MarkupElement,
  relationships: Relationship[],
): Promise<string> {
  const sections: string[] = [];
  let textLength = 0;
  for (const worksheet of await listWorksheets(archive, workbook, relationships, "displayed")) {
    const lines: string[] = [];
    let columnCount = 0;
    for await (const { cells } of worksheet.readRows()) {
      textLength += cells.reduce((sum, cell) => sum + cell.length + " | ".length, 0);
      checkTextLength(textLength);
      lines.push(formatTableRow(cells));
      columnCount = Math.max(columnCount, cells.length);
    }
    const heading = `## Sheet: ${worksheet.name}${worksheet.isHidden ? " (hidden)" : ""}`;
    if (lines.length > 0) sections.push(heading, joinTableRows(lines, columnCount));
  }
  return sections.join("\n\n");
}

export async function listWorksheets(
  archive: OfficeArchive,
  workbook: MarkupElement,
  relationships: Relationship[],
  numberStyle: NumberStyle,
): Promise<Worksheet[]> {
  const usesDate1904 = /^(1|true)$/.test(findChild(workbook, "workbookPr")?.attributes.date1904 ?? "");
  const styles = await archive.readRelatedXml(relationships, "styles");
  const formatters = createNumberFormatters(styles, numberStyle, usesDate1904);
  const sharedStrings = await readSharedStrings(archive, relationships);

  function formatCell({ attributes: { r: reference, t: type, s: styleIndex }, value, formula }: RawCell): string {
    if (!value) {
      if (formula === undefined || type === "str") return "";
      if (numberStyle === "displayed") return `=${formula}`;
      const message = `the formula in cell ${reference} has no stored result. Open and save the file in a spreadsheet application.`;
      throw new DocumentError("unsupported", message);
    }
    if (type === "b") return /^(1|true)$/.test(value) ? "TRUE" : "FALSE";
    if (type === "d") return removeMidnight(value);
    if (type === undefined || type === "n") {
      return numberStyle === "omitted" ? "" : (formatters[Number(styleIndex ?? 0)] ?? formatStoredNumber)(value);
    }
    if (type !== "s") return decodeEscapes(value);
    const text = sharedStrings[Number(value)];
    if (text === undefined) throw new Error(`cell ${reference} refers to the missing shared string ${value}`);
    return text;
  }

  return findElements(findChild(workbook, "sheets"), "sheet").map(({ attributes: { name = "", state, id } }) => ({
    name,
    isHidden: state === "hidden" || state === "veryHidden",
    async *readRows() {
      // A macro module is listed as a sheet without a part.
      if (id) yield* streamRows(archive.streamText(getRelationshipPath(relationships, id)), formatCell);
    },
  }));
}

async function readSharedStrings(archive: OfficeArchive, relationships: Relationship[]): Promise<string[]> {
  const path = relationships.find(({ type }) => type === "sharedStrings")?.path;
  if (!path) return [];
  const strings: string[] = [];
  const openElements: string[] = [];
  let text = "";
  const parser = createMarkupParser("xml", {
    onopentag: (name) => void openElements.push(name),
    ontext(chunk) {
      if (isStringContent(openElements)) text += chunk;
    },
    onclosetag() {
      if (openElements.pop() !== "si") return;
      strings.push(decodeEscapes(text));
      text = "";
    },
  });
  for await (const chunk of archive.streamText(path)) parser.write(chunk);
  parser.end();
  return strings;
}

async function* streamRows(
  xml: AsyncIterable<string>,
  formatCell: (cell: RawCell) => string,
): AsyncGenerator<WorksheetRow> {
  const completedRows: WorksheetRow[] = [];
  const openElements: string[] = [];
  let row: WorksheetRow = { rowNumber: 0, cells: [] };
  let cell: RawCell = { attributes: {} };
  let columnIndex = -1;
  const parser = createMarkupParser("xml", {
    onopentag(name, attributes) {
      openElements.push(name);
      if (name === "row") {
        row = { rowNumber: Number(attributes.r) || row.rowNumber + 1, cells: [] };
        columnIndex = -1;
      } else if (name === "c") {
        cell = { attributes };
        columnIndex = attributes.r ? parseColumnIndex(attributes.r) : columnIndex + 1;
      } else if (name === "f") cell.formula = "";
    },
    ontext(text) {
      const name = openElements.at(-1);
      if (name === "f") cell.formula += text;
      else if (name === "v" || isStringContent(openElements)) cell.value = (cell.value ?? "") + text;
    },
    onclosetag(name) {
      openElements.pop();
      if (name === "row" && row.cells.length > 0) completedRows.push(row);
      const text = name === "c" && formatCell(cell);
      if (!text) return;
      while (row.cells.length < columnIndex) row.cells.push("");
      row.cells[columnIndex] = text;
    },
  });
  for await (const chunk of xml) {
    parser.write(chunk);
    yield* completedRows.splice(0);
  }
  parser.end();
}

/** `rPh` holds the phonetic guide of a Japanese string, which is not part of its value. */
function isStringContent(openElements: string[]): boolean {
  return openElements.at(-1) === "t" && openElements.at(-2) !== "rPh";
}

/** Normalizes line endings as XML requires, and decodes `_x000D_`, the escape for characters that XML cannot hold. */
function decodeEscapes(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(/_x([0-9a-fA-F]{4})_/g, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
}

function parseColumnIndex(reference: string): number {
  let columnNumber = 0;
  for (const letter of /^[A-Z]*/.exec(reference.toUpperCase())?.[0] ?? "") {
    columnNumber = columnNumber * 26 + letter.charCodeAt(0) - 64;
  }
  if (columnNumber < 1 || columnNumber > MAX_COLUMN_COUNT)
    throw new Error(`the cell reference ${reference} is invalid`);
  return columnNumber - 1;
}
