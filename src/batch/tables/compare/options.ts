import { checkKeys, checkValue } from "../../../core/options.ts";
import type { ReadOptions } from "../read-items.ts";

export type CompareOptions = ReadOptions & {
  /** A CSV, TSV, XLSX, JSON or JSONL file with one row for each item. */
  expected?: string;
  /** The column of `expected` that identifies the item. */
  key?: string;
  /** Resolves `1,234` and `1.234` in `expected`, if its other numbers do not. */
  decimalSeparator?: "." | ",";
  /** Resolves `01/02/2024` in `expected`, if its other dates do not. */
  dateOrder?: "dmy" | "mdy";
};

export function checkCompareOptions(outs: readonly string[], options: CompareOptions): void {
  checkValue("outs", outs, "a non-empty array of output directories", Array.isArray(outs) && outs.length > 0);
  checkKeys("options", options, ["expected", "key", "decimalSeparator", "dateOrder", "store", "signal"]);
  const { expected, decimalSeparator = ".", dateOrder = "dmy" } = options;
  checkValue("expected", expected, "a file path", expected === undefined || typeof expected === "string");
  checkValue("decimalSeparator", decimalSeparator, '"." or ","', [".", ","].includes(decimalSeparator));
  checkValue("dateOrder", dateOrder, '"dmy" or "mdy"', ["dmy", "mdy"].includes(dateOrder));
}
