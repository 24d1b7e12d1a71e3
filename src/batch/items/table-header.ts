import { LineError } from "./line-error.ts";

export const SAMPLE_ROW_COUNT = 200;
const MAX_TITLE_ROWS = 9;
const UNIT_EXPONENT = /(?<=\p{L}[\^-]*)\d(?!\d)/gu;
const MISSING_VALUE = /^([-–—?.]*|#.*[!?]|#?n\/?a|nan|-?inf(inity)?|null|none|nil|unknown|missing|pending|tbd)$/i;

export type Row = { cells: string[]; line: number };

export const isIdColumn = (name: string) => name.toLowerCase() === "id";
export const countValues = ({ cells }: Row) => cells.filter(Boolean).length;

/** Returns the header among the leading non-empty `rows` of a table. Throws if that is ambiguous. */
export function findHeader(rows: [Row, ...Row[]]): Row {
  const header = skipTitles(rows);
  const body = rows.filter(({ line, cells }) => line > header.line && cells.join() !== header.cells.join());
  const names = header.cells.filter(Boolean).map((name) => (isIdColumn(name) ? "id" : name));
  const resemblesValue = (name: string, index: number) => name && getPattern(name) === getColumnPattern(body, index);
  if (!names.includes("id") && (/^\d+$/.test(header.cells[0] ?? "") || header.cells.some(resemblesValue))) {
    throw new LineError(header.line, "this looks like an item. Add a header, or an id column if this is one.");
  }
  const duplicateName = names.sort().find((name, index) => name === names[index + 1]);
  if (duplicateName) throw new LineError(header.line, `two columns are named ${JSON.stringify(duplicateName)}`);
  const [firstRow, ...laterRows] = body;
  if (firstRow && resemblesLabels(firstRow, header, laterRows)) {
    const nextStep = `Remove the title on line ${header.line} or the units on this line, or move this row down if it is an item.`;
    throw new LineError(firstRow.line, `this looks like a header or a row of units. ${nextStep}`);
  }
  return header;
}

/** A row is skipped as a title only on evidence, because a wrong guess turns an item into the header. */
function skipTitles(rows: [Row, ...Row[]]): Row {
  const candidates = rows.slice(0, MAX_TITLE_ROWS + 1);
  const idRow = candidates.find(({ cells }) => cells.some(isIdColumn));
  if (idRow && rows.slice(0, rows.indexOf(idRow)).every((row) => isTitle(row, idRow))) return idRow;
  const startIndex = rows.findIndex((row) => countValues(row) > 1 || !row.cells[0]?.startsWith("# "));
  const [firstRow = rows[0], secondRow, thirdRow] = rows.slice(startIndex);
  // pandas leaves the first column unnamed.
  if (!secondRow || countValues(firstRow) > 1 || (firstRow.cells.length === 2 && firstRow.cells[0] === ""))
    return firstRow;

  const isSeparated = secondRow.line > firstRow.line + 1;
  const wideRow = candidates.find((row) => countValues(row) > 1);
  const body = rows.filter(({ line }) => wideRow && line > wideRow.line);
  const hasTypedColumn = wideRow?.cells.some((_, index) => /^\S*0\S*$/.test(getColumnPattern(body, index)));
  if (wideRow && (firstRow.cells.length > 1 || isSeparated || hasTypedColumn)) return wideRow;
  if (!wideRow && !(isSeparated && thirdRow?.line === secondRow.line + 1)) return firstRow;
  const nextStep = "Remove a title. Below a header, remove any empty row, and quote values that contain the delimiter.";
  throw new LineError(firstRow.line, `this could be a title or the header of a single column. ${nextStep}`);
}

/** A title leaves one of the header's columns unnamed, or is a single phrase. */
function isTitle(row: Row, header: Row): boolean {
  const isNarrower = header.cells.some((name, index) => name && index > 0 && !row.cells[index]);
  return isNarrower || (countValues(row) === 1 && /\s/.test(row.cells.join("")));
}

/** True for a units row, or the real header below a full-width title: it has text where the columns are typed. */
function resemblesLabels({ cells }: Row, header: Row, body: Row[]): boolean {
  if (isIdColumn(cells[0] ?? "") && !header.cells.some(isIdColumn)) return true;
  let hasLabel = false;
  for (const [index, cell] of cells.entries()) {
    const pattern = getColumnPattern(body, index);
    if (!pattern.includes("0") || MISSING_VALUE.test(cell)) continue;
    if (getPattern(cell) === pattern) return false;
    // Ids and free text may mix patterns, so only numbers, dates and the codes of a first column are evidence.
    const isTyped = !/\p{L}/u.test(pattern) || (index === 0 && body.length > 1 && !/\s/.test(pattern));
    const hasNumber = /\p{Nd}/u.test(cell.replace(UNIT_EXPONENT, ""));
    hasLabel ||= isTyped && !hasNumber && !isIdColumn(header.cells[index] ?? "");
  }
  return hasLabel;
}

/** The pattern that most of a column's values share, or an empty string. */
function getColumnPattern(rows: Row[], index: number): string {
  const values = rows.map(({ cells }) => cells[index] ?? "").filter((value) => !MISSING_VALUE.test(value));
  const patterns = values.map(getPattern).sort();
  const minCount = Math.floor(patterns.length / 2) + 1;
  return patterns.find((pattern, start) => pattern === patterns[start + minCount - 1]) ?? "";
}

/** Replaces the variable parts of a value, so that `T-1` and `T-25` are equal. A pattern with a `0` is typed. */
function getPattern(value: string): string {
  if (/^(https?:\/\/|[\w.+-]+@\w|[\da-f-]{16,}$)/i.test(value)) return "0@";
  if (/\s\S+[.?!]$/.test(value.slice(-100))) return `sentence${value.at(-1)}`;
  // Statistical tables name numeric columns by year.
  return /^(19|20)\d\d$/.test(value) ? "0000" : value.replace(/(^[-+])?\d[\d.,]*/g, "0");
}
