// XLSX libraries build the whole worksheet in memory, which is several times slower than streaming its XML.
import { Readable } from "node:stream";
import { ZipFile } from "yazl";
import { ConfigurationError } from "../../../core/errors.ts";
import type { Table } from "./build-table.ts";
import { type Cell, serializeInChunks, toSpreadsheetRows } from "./spreadsheet-cells.ts";

const MAX_ROW_COUNT = 1_048_576;
const MAX_COLUMN_COUNT = 16_384;
/** Excel shows 15 significant digits, so a larger number is written as text. */
const MAX_EXACT_NUMBER = 1e15;
const WIDTH_SAMPLE_ROWS = 200;
const MAX_COLUMN_WIDTH = 50;

const XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n';
const SCHEMA_BASE_URL = "http://schemas.openxmlformats.org";
const MAIN_NAMESPACE = `xmlns="${SCHEMA_BASE_URL}/spreadsheetml/2006/main"`;
const RELATIONSHIP_NAMESPACE = `${SCHEMA_BASE_URL}/officeDocument/2006/relationships`;
const CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml";

/** Indexes into `cellXfs`. Both have the text format (49), so editing a cell does not convert or evaluate it. */
const STYLE_INDEXES = { text: 1, header: 2 };

function renderRelationships(targetsByType: Record<string, string>): string {
  const elements = Object.entries(targetsByType).map(
    ([type, target]) => `<Relationship Id="${type}" Type="${RELATIONSHIP_NAMESPACE}/${type}" Target="${target}"/>`,
  );
  return `<Relationships xmlns="${SCHEMA_BASE_URL}/package/2006/relationships">${elements.join("")}</Relationships>`;
}

const STATIC_PARTS = {
  "[Content_Types].xml": `<Types xmlns="${SCHEMA_BASE_URL}/package/2006/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Override PartName="/xl/workbook.xml" ContentType="${CONTENT_TYPE}.sheet.main+xml"/>
<Override PartName="/xl/worksheets/sheet1.xml" ContentType="${CONTENT_TYPE}.worksheet+xml"/>
<Override PartName="/xl/styles.xml" ContentType="${CONTENT_TYPE}.styles+xml"/></Types>`,
  "_rels/.rels": renderRelationships({ officeDocument: "xl/workbook.xml" }),
  "xl/_rels/workbook.xml.rels": renderRelationships({ worksheet: "worksheets/sheet1.xml", styles: "styles.xml" }),
  "xl/workbook.xml": `<workbook ${MAIN_NAMESPACE} xmlns:r="${RELATIONSHIP_NAMESPACE}"><bookViews><workbookView/></bookViews>
<sheets><sheet name="Results" sheetId="1" r:id="worksheet"/></sheets></workbook>`,
  "xl/styles.xml": `<styleSheet ${MAIN_NAMESPACE}>
<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>
<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>
<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>
<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>
<cellXfs count="3"><xf numFmtId="0" fontId="0" xfId="0"/><xf numFmtId="49" fontId="0" xfId="0" applyNumberFormat="1"/>
<xf numFmtId="49" fontId="1" xfId="0" applyNumberFormat="1" applyFont="1"/></cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`,
};

/** Returns a workbook with one worksheet, whose header is frozen and has filters. */
export function serializeXlsx(table: Table): AsyncIterable<Uint8Array> {
  const rows = toSpreadsheetRows(table);
  checkLimit("row", rows.length, MAX_ROW_COUNT);
  checkLimit("column", rows[0]?.length ?? 0, MAX_COLUMN_COUNT);
  const zipFile = new ZipFile();
  for (const [name, xml] of Object.entries(STATIC_PARTS)) zipFile.addBuffer(Buffer.from(XML_DECLARATION + xml), name);
  const output = zipFile.outputStream as Readable;
  const worksheet = Readable.from(renderWorksheet(rows), { objectMode: false });
  for (const source of [worksheet, zipFile]) source.on("error", (error: Error) => output.destroy(error));
  zipFile.addReadStream(worksheet, "xl/worksheets/sheet1.xml");
  zipFile.end();
  return output;
}

function checkLimit(unit: string, count: number, maxCount: number): void {
  if (count <= maxCount) return;
  throw new ConfigurationError(`${unit} count ${count} exceeds the XLSX maximum of ${maxCount}. Export CSV or JSONL.`);
}

async function* renderWorksheet(rows: Cell[][]): AsyncGenerator<string> {
  const columnLetters = (rows[0] ?? []).map((_, index) => getColumnLetters(index));
  const range = `A1:${columnLetters.at(-1)}${rows.length}`;
  const sampleRows = rows.slice(0, WIDTH_SAMPLE_ROWS);
  const columns = columnLetters.map((_, index) => {
    const width = Math.min(Math.max(...sampleRows.map((row) => String(row[index]).length)) + 4, MAX_COLUMN_WIDTH);
    return `<col min="${index + 1}" max="${index + 1}" width="${width}" customWidth="1"/>`;
  });
  const renderRow = (row: Cell[], rowNumber: number) => {
    const textStyle = rowNumber === 1 ? STYLE_INDEXES.header : STYLE_INDEXES.text;
    const cells = row.map((cell, index) => renderCell(cell, `${columnLetters[index]}${rowNumber}`, textStyle));
    return `<row r="${rowNumber}">${cells.join("")}</row>`;
  };

  yield `${XML_DECLARATION}<worksheet ${MAIN_NAMESPACE}><dimension ref="${range}"/><sheetViews><sheetView workbookViewId="0">
<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>
<cols>${columns.join("")}</cols><sheetData>`;
  yield* serializeInChunks(rows, (chunk, start) =>
    chunk.map((row, index) => renderRow(row, start + index + 1)).join(""),
  );
  yield `</sheetData><autoFilter ref="${range}"/></worksheet>`;
}

function renderCell(cell: Cell, reference: string, textStyle: number): string {
  if (cell === "") return "";
  if (typeof cell === "boolean") return `<c r="${reference}" t="b"><v>${Number(cell)}</v></c>`;
  if (typeof cell === "number" && Math.abs(cell) < MAX_EXACT_NUMBER) return `<c r="${reference}"><v>${cell}</v></c>`;
  const text = `<t xml:space="preserve">${escapeCellText(String(cell))}</t>`;
  return `<c r="${reference}" s="${textStyle}" t="inlineStr"><is>${text}</is></c>`;
}

const XML_ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;" };

/** SpreadsheetML writes a character that XML cannot hold as `_xHHHH_`, and escapes the `_` of text that looks like one. */
function escapeCellText(text: string): string {
  if (!/[^ -~]|[&<>_]/.test(text)) return text;
  return text.replace(
    /[&<>\ufffe\uffff\p{Cs}]|(?![\t\n\x7f-\x9f])\p{Cc}|_(?=x[\dA-Fa-f]{4})/gu,
    (character) =>
      XML_ENTITIES[character] ?? `_x${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}_`,
  );
}

function getColumnLetters(index: number): string {
  const prefix = index >= 26 ? getColumnLetters(Math.floor(index / 26) - 1) : "";
  return prefix + String.fromCharCode(65 + (index % 26));
}
