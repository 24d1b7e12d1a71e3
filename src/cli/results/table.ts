import { escapeControlCharacters } from "../../core/text.ts";
import { applyColor, printStdout } from "../terminal.ts";

/** Prints an empty line, then `rows` under `header`. The first `textColumnCount` columns are aligned to the left. */
export function printTable(header: string[], rows: string[][], textColumnCount = 1): void {
  const lines = [header, ...rows].map((cells) => cells.map(escapeControlCharacters));
  const widths = header.map((_, index) => Math.max(...lines.map((cells) => cells[index]?.length ?? 0)));
  const padCell = (cell: string, index: number) =>
    index < textColumnCount ? cell.padEnd(widths[index] as number) : cell.padStart(widths[index] as number);
  const [headerLine = "", ...bodyLines] = lines.map((cells) => cells.map(padCell).join("  ").trimEnd());
  printStdout(["", applyColor("bold", headerLine), ...bodyLines].join("\n"));
}
