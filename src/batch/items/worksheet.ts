import { readWorksheets } from "../../documents/index.ts";
import type { Row } from "./table-header.ts";

/** Streams the rows of the only visible, non-empty worksheet of a workbook. */
export async function* readWorksheetRows(path: string): AsyncGenerator<Row> {
  let selectedName: string | undefined;
  for (const sheet of await readWorksheets(path)) {
    if (sheet.isHidden) continue;
    let columnCount = 0;
    for await (const { rowNumber, cells } of sheet.readRows()) {
      selectedName ??= sheet.name;
      if (sheet.name !== selectedName) {
        const names = `${JSON.stringify(selectedName)} and ${JSON.stringify(sheet.name)}`;
        throw new Error(`the worksheets ${names} both contain data. Hide or delete all but one.`);
      }
      // A worksheet omits trailing empty cells. Two columns at least mark a title as padded, as in a CSV export.
      columnCount = Math.max(columnCount, cells.length, 2);
      yield { cells: Array.from({ length: columnCount }, (_, index) => cells[index]?.trim() ?? ""), line: rowNumber };
    }
  }
}
