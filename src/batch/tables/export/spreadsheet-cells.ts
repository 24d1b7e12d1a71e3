import { alignToCodePoint } from "../../../core/text.ts";
import { formatFieldValue } from "../format.ts";
import type { Table } from "./build-table.ts";

/** Excel's limit is 32,767. One character is reserved for the apostrophe that escapes a formula in CSV. */
const MAX_CELL_CHARS = 32_766;

export type Cell = string | number | boolean;

/**
 * Returns the header and the rows, and converts the cells of `rows` in place. Text over `MAX_CELL_CHARS` continues in
 * added columns: `notes (2)`, `notes (3)`.
 */
export function toSpreadsheetRows({ columns, rows }: Table): Cell[][] {
  const partCounts = columns.map(() => 1);
  for (const row of rows) {
    row.forEach((value, index) => {
      const cell = toCell(value);
      row[index] = cell;
      if (isOversized(cell)) partCounts[index] = Math.max(partCounts[index] as number, splitCell(cell).length);
    });
  }
  const cellRows = rows as Cell[][];
  if (partCounts.every((count) => count === 1)) return [columns, ...cellRows];

  const padParts = (parts: Cell[], index: number) =>
    Array.from({ length: partCounts[index] as number }, (_, partIndex) => parts[partIndex] ?? "");
  const header = columns.flatMap((name, index) =>
    padParts([], index).map((_, partIndex) => (partIndex === 0 ? name : `${name} (${partIndex + 1})`)),
  );
  return [header, ...cellRows.map((row) => row.flatMap((cell, index) => padParts(splitCell(cell), index)))];
}

const toCell = (value: unknown): Cell =>
  typeof value === "number" || typeof value === "boolean" ? value : formatFieldValue(value);

const isOversized = (cell: Cell): boolean => typeof cell === "string" && cell.length > MAX_CELL_CHARS;

function splitCell(cell: Cell): Cell[] {
  if (typeof cell !== "string") return [cell];
  const parts: string[] = [];
  for (let start = 0; start < cell.length; ) {
    const end = alignToCodePoint(cell, start + MAX_CELL_CHARS);
    parts.push(cell.slice(start, end));
    start = end;
  }
  return parts;
}

/** Serializes `rows` in groups, which keeps both the number of writes and the size of each small. */
export async function* serializeInChunks<Row>(
  rows: Row[],
  serializeRows: (rows: Row[], startIndex: number) => string,
): AsyncGenerator<string> {
  const rowsPerChunk = 500;
  for (let start = 0; start < rows.length; start += rowsPerChunk) {
    yield serializeRows(rows.slice(start, start + rowsPerChunk), start);
  }
}
