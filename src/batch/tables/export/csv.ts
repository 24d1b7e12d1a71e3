import { stringify } from "csv-stringify/sync";
import type { Table } from "./build-table.ts";
import { serializeInChunks, toSpreadsheetRows } from "./spreadsheet-cells.ts";

/** Text that a spreadsheet may evaluate. A negative number is not a formula. */
const FORMULA_START = /^(?!-\d+(?:[.,]\d+)*$)(?:[\t\r]|\s*[=+\-@＝＋－＠])/;

/** Spreadsheets drop a NUL, which could expose a formula behind it. */
const escapeText = (text: string) => (FORMULA_START.test(text) ? `'${text}` : text).replaceAll("\0", "\ufffd");

/** The byte order mark makes Excel decode the file as UTF-8. */
export function serializeCsv(table: Table): AsyncIterable<string> {
  return serializeInChunks(toSpreadsheetRows(table), (rows, startIndex) =>
    stringify(rows, {
      bom: startIndex === 0,
      record_delimiter: "windows",
      // Some locales split on a semicolon or a tab, which would start a new cell inside unquoted text.
      quoted_match: /[;\t\r\n]|^\s|\s$/,
      cast: { string: escapeText, boolean: (value) => (value ? "TRUE" : "FALSE") },
    }),
  );
}
