import { checkTextLength } from "./limits.ts";

/** The limit of HTML on `colspan`, which is also above that of Word. */
const MAX_COLUMN_SPAN = 1_000;

export function parseColumnSpan(value: string | undefined, minimum = 1): number {
  return Math.min(Math.max(Number.parseInt(value ?? "", 10) || 0, minimum), MAX_COLUMN_SPAN);
}

/** Formats one row on one line. An unset index is an empty cell. */
export function formatTableRow(cells: readonly (string | undefined)[]): string {
  const escapedCells = Array.from(cells, (cell = "") => cell.trim().replace(/\s+/g, " ").replaceAll("|", "\\|"));
  return `| ${escapedCells.join(" | ")} |`;
}

/** Joins formatted rows to a Markdown table whose header is the first row. */
export function joinTableRows(lines: string[], columnCount: number): string {
  return lines.length === 0 ? "" : lines.toSpliced(1, 0, `|${" --- |".repeat(columnCount)}`).join("\n");
}

/** Formats the rows that have any text. */
export function formatTable(rows: Iterable<readonly (string | undefined)[]>): string {
  const lines: string[] = [];
  let columnCount = 0;
  let textLength = 0;
  for (const cells of rows) {
    const line = formatTableRow(cells);
    textLength += line.length;
    checkTextLength(textLength);
    if (!cells.some((cell) => cell?.trim())) continue;
    lines.push(line);
    columnCount = Math.max(columnCount, cells.length);
  }
  return joinTableRows(lines, columnCount);
}

/** Removes trailing spaces from each line, and reduces consecutive blank lines to one. */
export function collapseBlankLines(text: string): string {
  const lines = text.split("\n").map((line) => line.trimEnd());
  return lines
    .filter((line, index) => line || lines[index - 1])
    .join("\n")
    .trimEnd();
}
