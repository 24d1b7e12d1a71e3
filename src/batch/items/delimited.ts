import { pipeline, type Readable } from "node:stream";
import { CsvError, parse } from "csv-parse";
import { parse as parseSync } from "csv-parse/sync";
import { ITEM_SIZE_MESSAGE, LineError, MAX_ITEM_CHARS, SAMPLE_CHARS } from "./line-error.ts";
import { isIdColumn, type Row, SAMPLE_ROW_COUNT } from "./table-header.ts";

/** In order of precedence. A comma follows the semicolon, because semicolon files have decimal commas. */
const DELIMITERS = ["\t", ";", ",", "|"];
const QUOTE_MESSAGE = "this row has an unbalanced quote. Quote the whole value, and double the quotes in it.";
const CSV_OPTIONS = {
  trim: true,
  record_delimiter: "\n",
  relax_quotes: true,
  relax_column_count: true,
  max_record_size: MAX_ITEM_CHARS,
  // Empty cells do not count toward max_record_size, so this bounds the cell count.
  ignore_last_delimiters: SAMPLE_CHARS,
};

/** Parses CSV or TSV text. `sample` is the start of `chunks`; `defaultDelimiter` applies to a single-column file. */
export async function* readDelimitedRows(chunks: Readable, sample: string, defaultDelimiter: string) {
  const declaredDelimiter = sample.match(/^"?sep=(.)"?[,;\t]*\n/i)?.[1];
  const delimiter = declaredDelimiter ?? detectDelimiter(sample) ?? defaultDelimiter;
  let nextLine = 1;
  function createRow(cells: string[], { lines }: { lines: number }): Row | null {
    const line = nextLine;
    if (delimiter === "\t" && containsMergedRows(cells)) throw new LineError(line, QUOTE_MESSAGE);
    nextLine = lines + 1;
    return declaredDelimiter && line === 1 ? null : { cells, line };
  }
  const parser = parse({ ...CSV_OPTIONS, delimiter, on_record: createRow as never });
  try {
    // An error anywhere in the pipeline destroys the parser with that error.
    yield* pipeline(chunks, parser, () => {}) as AsyncIterable<Row>;
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new LineError(nextLine, error.code === "CSV_MAX_RECORD_SIZE" ? ITEM_SIZE_MESSAGE : QUOTE_MESSAGE);
  }
}

/** Returns the delimiter that splits the most rows, or undefined for a single-column file. */
function detectDelimiter(sample: string): string | undefined {
  // Syntax errors are reported later, and only for the delimiter that is selected.
  const options = { ...CSV_OPTIONS, to: SAMPLE_ROW_COUNT, skip_records_with_error: true, skip_empty_lines: true };
  const scores = DELIMITERS.map((delimiter) => {
    const rows = parseSync(sample, { ...options, delimiter });
    const splitRows = rows.filter((cells) => cells.length > 1);
    const firstIndex = rows.findIndex((cells) => cells.length > 1);
    const isTable = firstIndex === 0 || (splitRows.length > 1 && splitRows.length * 2 >= rows.length - firstIndex);
    return isTable ? splitRows.length + (splitRows.flat().some(isIdColumn) ? SAMPLE_ROW_COUNT : 0) : 0;
  });
  return scores.some(Boolean) ? DELIMITERS[scores.indexOf(Math.max(...scores))] : undefined;
}

/** Many TSV writers do not escape quotes, so two unrelated quotes can merge the rows between them into one value. */
function containsMergedRows(cells: string[]): boolean {
  const lines = cells.join("\t").split("\n").filter(Boolean);
  return cells.length > 1 && lines.length > 1 && lines.every((text) => text.split("\t").length === cells.length);
}
