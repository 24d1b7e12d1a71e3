import { OptionError } from "../../../core/errors.ts";
import { redactSecrets } from "../../../core/redact.ts";
import type { Quote } from "../../../documents/index.ts";
import { type Fields, flattenFields, listFieldNames } from "../flatten.ts";
import { formatQuoteLocation } from "../quote-location.ts";
import type { StoredItem } from "../read-items.ts";

/** Each row has one JSON value, or undefined, for each column. */
export type Table = { columns: string[]; rows: unknown[][] };

const RUN_COLUMNS = ["status", "model", "costUsd", "costEstimated", "error"];
const QUOTE_COLUMN = "quoteSources";
/** The columns that follow the answer's fields. */
export const RESULT_COLUMNS = [...RUN_COLUMNS, QUOTE_COLUMN];

/**
 * The columns are `id`, the input's columns, the answer's fields, `RUN_COLUMNS`, and `QUOTE_COLUMN` if any answer has a
 * quote. Items are flattened once for the names and again for the rows, because keeping the result doubles the memory.
 */
export function buildTable(items: StoredItem[], explodedField: string | undefined): Table {
  if (explodedField !== undefined) checkExplodedField(items, explodedField);
  const inputNames = listFieldNames(flatMapLazily(items, (item) => [flattenInput(item)]));
  const answerNames = listFieldNames(flatMapLazily(items, (item) => flattenAnswer(item, explodedField)));
  const hasQuotes = items.some(({ answer }) => answer?.quotes?.length);

  const exportedIds = new Set<string>();
  const rows = items.flatMap((item) => {
    const isDuplicate = exportedIds.has(String(item.id));
    exportedIds.add(String(item.id));
    const input = flattenInput(item);
    const inputCells = inputNames.map((name) => input.get(name));
    const formatQuoteCell = createQuoteCellFormatter(item.answer?.quotes ?? [], explodedField);
    return flattenAnswer(item, explodedField).map((answer, index) =>
      [item.id as unknown].concat(
        inputCells,
        answerNames.map((name) => answer.get(name)),
        listRunCells(item, index === 0 && !isDuplicate),
        hasQuotes ? [formatQuoteCell(index)] : [],
      ),
    );
  });
  return { columns: assignColumnNames(inputNames, answerNames, hasQuotes ? RESULT_COLUMNS : RUN_COLUMNS), rows };
}

function* flatMapLazily(items: StoredItem[], listFields: (item: StoredItem) => Fields[]): Generator<Fields> {
  for (const item of items) yield* listFields(item);
}

function flattenInput(item: StoredItem): Fields {
  const input = flattenFields(item.input, "input");
  input.delete("id");
  return input;
}

/** Returns the fields of each of the item's rows: one for each element of `explodedField`, and at least one. */
function flattenAnswer(item: StoredItem, explodedField?: string): Fields[] {
  const answer = flattenFields(item.answer?.submitted, "answer");
  if (explodedField === undefined) return [answer];
  const list = answer.get(explodedField);
  if (!Array.isArray(list)) return [answer];
  const entries = [...answer];
  const fieldIndex = entries.findIndex(([name]) => name === explodedField);
  return (list.length > 0 ? list : [null]).map((element) => {
    const elementFields = flattenFields({ [explodedField]: element }, explodedField);
    return new Map(entries.toSpliced(fieldIndex, 1, ...elementFields));
  });
}

function checkExplodedField(items: StoredItem[], explodedField: string): void {
  const listNames = new Set<string>();
  let hasFields = false;
  for (const answer of flatMapLazily(items, flattenAnswer)) {
    hasFields ||= answer.size > 0;
    for (const [name, value] of answer) if (Array.isArray(value)) listNames.add(name);
    if (listNames.has(explodedField)) return;
  }
  if (!hasFields) return;
  const expected = `the name of a list in the answers (${[...listNames].join(", ") || "they have none"})`;
  throw new OptionError("explode", `must be ${expected}, received ${JSON.stringify(explodedField)}`);
}

/** Only an item's first row has its cost, so that the column's sum is the batch's cost. */
function listRunCells({ status, result, answer, error }: StoredItem, hasCost: boolean): unknown[] {
  const { costUsd, costEstimated = false } = result ?? {};
  const model = (answer ?? result)?.effectiveConfig?.model;
  const costCells =
    costUsd === undefined || !hasCost ? [undefined, undefined] : [Number(costUsd.toFixed(10)), costEstimated];
  return [status, model, ...costCells, error && redactSecrets(error.message)];
}

/** Returns a function of the row's index within the item. A quote in an element of `explodedField` is on that row only. */
function createQuoteCellFormatter(quotes: Quote[], explodedField?: string): (rowIndex: number) => string | undefined {
  const commonEntries: string[] = [];
  const entriesByElement: string[][] = [];
  for (const quote of quotes) {
    const path = typeof quote.path[0] === "string" ? quote.path : ["answer", ...quote.path];
    const entry = `${path.join(".")}: ${formatQuoteLocation(quote)}`;
    const listDepth = path.findIndex((key) => typeof key === "number");
    const isInElement = listDepth >= 0 && path.slice(0, listDepth).join(".") === explodedField;
    if (isInElement) entriesByElement[path[listDepth] as number] ??= [];
    (isInElement ? entriesByElement[path[listDepth] as number] : commonEntries)?.push(entry);
  }
  return (rowIndex) => [...commonEntries, ...(entriesByElement[rowIndex] ?? [])].join("; ") || undefined;
}

/** A name that is taken, in any letter case, gets the prefix `input.` or `answer.`. */
function assignColumnNames(inputNames: string[], answerNames: string[], resultColumns: string[]): string[] {
  const usedNames = new Set(["id", ...resultColumns].map((name) => name.toLowerCase()));
  const reserveName = (name: string, prefix: string): string => {
    if (usedNames.has(name.toLowerCase())) return reserveName(prefix + name, prefix);
    usedNames.add(name.toLowerCase());
    return name;
  };
  const inputColumns = inputNames.map((name) => reserveName(name, "input."));
  const answerColumns = answerNames.map((name) => reserveName(name, "answer."));
  return ["id", ...inputColumns, ...answerColumns, ...resultColumns];
}
