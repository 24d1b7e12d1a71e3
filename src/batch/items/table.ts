import { LineError, type NumberedItem, SAMPLE_CHARS } from "./line-error.ts";
import { countValues, findHeader, type Row, SAMPLE_ROW_COUNT } from "./table-header.ts";

const TOTALS = /^((grand |sub)?total[es]?|totaal|sum|summe|gesamt(summe|ergebnis)?|somme|suma|合计|总计|合計):?$/i;
/** The first cell of a footnote: `Source: finance`, `* estimated`. */
const NOTE_LABEL = /^(\p{L}[\p{L} ]*:(\s|$)|[*©])/u;
/** An empty cell, or one of the rule that Markdown and database clients print below a header. */
const BLANK_CELL = /^([+: ]*[-=─]{2}[-=─+: ]*)?$/;
const FOOTER_MESSAGE = "this looks like a row of totals or a footnote. Remove it, or move it up if it is an item.";

/** Yields one object for each row below the header. Every value is a string, so `007` keeps its zeros. */
export async function* readTable(rows: AsyncIterable<Row>): AsyncGenerator<NumberedItem> {
  let header: Row | undefined;
  let previousRow: Row | undefined;
  let footerLine: number | undefined;
  for await (const page of readPages(rows)) {
    header ??= findHeader(page as [Row, ...Row[]]);
    const isMultiColumn = countValues(header) > 1;
    for (const row of page) {
      // Concatenated files repeat their header.
      if (row.line <= header.line || (isMultiColumn && row.cells.join() === header.cells.join())) continue;
      if (isMultiColumn && isFooter(row, previousRow)) footerLine ??= row.line;
      else if (countValues(row) > 1 && !NOTE_LABEL.test(row.cells[0] ?? "")) footerLine = undefined;
      previousRow = row;
      yield { item: createItem(row, header), line: row.line };
    }
  }
  if (footerLine) throw new LineError(footerLine, FOOTER_MESSAGE);
}

/** Groups the non-empty rows, so that the first page is a sample of the table. */
async function* readPages(rows: AsyncIterable<Row>): AsyncGenerator<Row[]> {
  const page: Row[] = [];
  let charCount = 0;
  for await (const row of rows) {
    if (row.cells.every((cell) => BLANK_CELL.test(cell))) continue;
    page.push(row);
    charCount += row.cells.join().length;
    if (page.length === SAMPLE_ROW_COUNT || charCount > SAMPLE_CHARS) yield page.splice(0);
  }
  if (page.length > 0) yield page;
}

/** True for amounts after a totals label or an empty key, and for a single phrase. */
function isFooter({ cells }: Row, previousRow: Row | undefined): boolean {
  const [label = "", ...values] = cells.filter(Boolean);
  const previousKey = previousRow?.cells[0] ?? "";
  const isAmount = (cell: string) => /\d/.test(cell) && !/\p{L}{4}/u.test(cell);
  if (!cells[0] && previousKey && isAmount(label)) return values.every(isAmount);
  if (values.length > 0) return TOTALS.test(label) && values.every(isAmount);
  return NOTE_LABEL.test(label) || (/\s/.test(cells[0] ?? "") && /^\S*\d\S*$/.test(previousKey));
}

function createItem({ cells, line }: Row, { cells: names, line: headerLine }: Row): Record<string, string> {
  // pandas and R leave the first column unnamed.
  const unnamedIndex = cells.findIndex((cell, index) => cell && index > 0 && !names[index]);
  if (unnamedIndex >= 0) {
    const nextStep = "Quote a value that contains the delimiter, and remove any title above the header.";
    throw new LineError(line, `column ${unnamedIndex + 1} has a value, but no name on line ${headerLine}. ${nextStep}`);
  }
  const columnCount = names.findLastIndex(Boolean) + 1;
  if (cells.length < columnCount) {
    throw new LineError(line, `this row has ${cells.length} of the ${columnCount} columns on line ${headerLine}`);
  }
  const entries = names.map((name, index) => [name, cells[index] ?? ""] as const);
  return Object.fromEntries(entries.filter(([name, value]) => name || value));
}
