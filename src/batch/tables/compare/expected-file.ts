import { existsSync } from "node:fs";
import { ConfigurationError, OptionError } from "../../../core/errors.ts";
import { isPlainObject } from "../../../core/json.ts";
import { formatCount, truncateText } from "../../../core/text.ts";
import { readWorksheets } from "../../../documents/index.ts";
import { readItemFile } from "../../items/item-file.ts";
import { RESULT_COLUMNS } from "../export/build-table.ts";
import { type Fields, flattenFields, listFieldNames, listParentNames } from "../flatten.ts";
import { formatFieldValue } from "../format.ts";
import type { StoredItem } from "../read-items.ts";
import { createCellParser, type FieldType } from "./expected-values.ts";
import type { CompareOptions } from "./options.ts";
import { areValuesEqual } from "./values.ts";

/** `valuesById` has the expected values of each labelled item, by answer field. */
export type ExpectedValues = { valuesById: Map<string, Fields>; warnings: string[] };

type ExpectedRow = { line: number; cells: Fields };

/** `export` and `results.jsonl` put an answer's fields under these names. */
const ANSWER_PREFIX = /^(answer|submitted|expected)\./i;

/** Reads the file at `path`, and matches its rows to `items` and its columns to the fields in `fieldTypes`. */
export async function readExpectedFile(
  path: string,
  items: StoredItem[],
  fieldTypes: Map<string, FieldType>,
  options: CompareOptions,
): Promise<ExpectedValues> {
  const rows = await readRows(path, [...fieldTypes.keys()]);
  const columns = listFieldNames(rows.map(({ cells }) => cells));
  const { keyColumn, idsByKey } = selectKeyColumn(path, rows, columns, items, options.key);
  const valueColumns = columns.filter((column) => column !== keyColumn);
  const columnsByField = matchColumns(path, valueColumns, [...fieldTypes.keys()]);

  const listColumns = (type: FieldType) =>
    [...columnsByField].flatMap(([field, column]) => (fieldTypes.get(field) === type ? column : []));
  if (/\.xlsx$/i.test(path)) await restoreNumericCells(path, rows, listColumns("number"));
  function listTexts(type: FieldType): string[] {
    const values = listColumns(type).flatMap((column) => rows.map(({ cells }) => cells.get(column)));
    return values.filter((value) => typeof value === "string");
  }
  const parseCell = createCellParser(path, listTexts, options);

  const valuesById = new Map<string, Fields>();
  const unmatchedKeys: string[] = [];
  let blankCount = 0;
  for (const { line, cells } of rows) {
    const key = formatKey(cells.get(keyColumn));
    const id = idsByKey.get(key);
    if (id === undefined) {
      unmatchedKeys.push(key);
      continue;
    }
    const values: Fields = valuesById.get(id) ?? new Map();
    for (const [field, column] of columnsByField) {
      if (isBlank(cells.get(column))) {
        blankCount++;
        continue;
      }
      const value = parseCell({ line, column, type: fieldTypes.get(field) as FieldType, value: cells.get(column) });
      if (values.has(field) && !areValuesEqual(values.get(field), value)) {
        const subject = `${keyColumn} ${JSON.stringify(key)} has another ${JSON.stringify(column)}`;
        throw new ConfigurationError(`${path}, line ${line}: ${subject} on an earlier line`);
      }
      values.set(field, value);
    }
    if (values.size > 0) valuesById.set(id, values);
  }

  // A corrected export also has the input's columns and `RESULT_COLUMNS`.
  const inputColumns = [...flattenFields(items[0]?.input, "input").keys()].flatMap((name) => [name, `input.${name}`]);
  const knownColumns = new Set([...columnsByField.values(), ...inputColumns, ...RESULT_COLUMNS]);
  const ignoredColumns = valueColumns.filter((column) => !knownColumns.has(column));
  const warnings = [
    unmatchedKeys.length > 0 &&
      `No item matches ${formatCount(unmatchedKeys.length, "row")} of ${path}: ${formatNames(unmatchedKeys)}.`,
    ignoredColumns.length > 0 && `Not scored, because no answer has such a field: ${formatNames(ignoredColumns)}.`,
    blankCount > 0 && `Not scored: ${formatCount(blankCount, "blank cell")}. Write null where no value is expected.`,
  ];
  return { valuesById, warnings: warnings.filter((warning) => warning !== false) };
}

/** `null` in place of a nested object is copied to each of its `fields`. */
async function readRows(path: string, fields: string[]): Promise<ExpectedRow[]> {
  if (!existsSync(path))
    throw new OptionError("expected", `must be an existing file, received ${JSON.stringify(path)}`);
  const parentNamesByField = fields.map((field) => [field, listParentNames(field)] as const);
  const rows: ExpectedRow[] = [];
  for await (const { item, line } of readItemFile(path)) {
    const cells = flattenFields(item, "answer");
    for (const [field, parentNames] of parentNamesByField) {
      if (parentNames.some((name) => cells.get(name) === null)) cells.set(field, null);
    }
    rows.push({ line, cells });
  }
  return rows;
}

/** An item file's cells are all strings. In a workbook, `1.234` is exact in a numeric cell and ambiguous in a text cell. */
async function restoreNumericCells(path: string, rows: ExpectedRow[], numberColumns: string[]): Promise<void> {
  const textsByLine = new Map<number, string[]>();
  for (const worksheet of await readWorksheets(path, "omitted")) {
    if (worksheet.isHidden) continue;
    for await (const { rowNumber, cells } of worksheet.readRows()) textsByLine.set(rowNumber, cells);
  }
  for (const { line, cells } of rows) {
    for (const column of numberColumns) {
      const value = cells.get(column);
      const isText = isBlank(value) || textsByLine.get(line)?.some((text) => text.trim() === value);
      if (!isText && Number.isFinite(Number(value))) cells.set(column, Number(value));
    }
  }
}

const formatKey = (value: unknown) => formatFieldValue(value).trim().normalize().replaceAll("\\", "/");
const formatNames = (names: string[]) => truncateText(names.map((name) => JSON.stringify(name)).join(", "), 200);
const normalizeName = (name: string) => name.toLowerCase().replace(/[\s_.-]+/g, "");

const isBlank = (value: unknown) => value === undefined || (typeof value === "string" && value.trim() === "");

/** Without `key` or an `id` column, the key is the first column that matches an input column, or holds item ids. */
function selectKeyColumn(path: string, rows: ExpectedRow[], columns: string[], items: StoredItem[], key?: string) {
  const requestedKey = key ?? columns.find((column) => column === "id");
  const candidates = columns.filter((column) => requestedKey === undefined || column === requestedKey);
  for (const keyColumn of candidates) {
    const getInputValue = ({ input }: StoredItem) => (isPlainObject(input) ? input[keyColumn] : undefined);
    for (const getKey of [getInputValue, ({ id }: StoredItem) => id]) {
      const idsByKey = indexIds(items, getKey);
      const keys = rows.map(({ cells }) => formatKey(cells.get(keyColumn)));
      const matchCount = keys.filter((value) => idsByKey.has(value)).length;
      // Small integers in a column such as `quantity` could equal ids by chance.
      const isLikelyKey =
        matchCount * 2 > Math.min(keys.length, idsByKey.size) &&
        (getKey === getInputValue || keys.some((value) => /\D\D/.test(value)));
      if (matchCount > 0 && (requestedKey !== undefined || isLikelyKey)) return { keyColumn, idsByKey };
    }
  }
  const expected = `a column ${JSON.stringify(requestedKey ?? "id")} with item ids such as ${JSON.stringify(items[0]?.id)}`;
  const nextStep = "Set key (--key) to use another column.";
  throw new ConfigurationError(
    `${path} must have ${expected}, but no row matches. Its columns: ${formatNames(columns)}. ${nextStep}`,
  );
}

/** Empty unless every key belongs to one item. */
function indexIds(items: StoredItem[], getKey: (item: StoredItem) => unknown): Map<string, string> {
  const idsByKey = new Map<string, string>();
  for (const item of items) {
    const key = formatKey(getKey(item));
    if ((idsByKey.get(key) ?? String(item.id)) !== String(item.id)) return new Map();
    if (key !== "") idsByKey.set(key, String(item.id));
  }
  return idsByKey;
}

/** Returns the column of each field. A prefixed name takes precedence, then the exact name, then a similar spelling. */
function matchColumns(path: string, columns: string[], fields: string[]): Map<string, string> {
  const columnsByField = new Map<string, string>();
  for (const field of fields) {
    const prefixedColumns = columns.filter(
      (name) => ANSWER_PREFIX.test(name) && name.replace(ANSWER_PREFIX, "") === field,
    );
    const exactColumns = columns.filter((name) => name === field);
    const similarColumns = columns.filter(
      (name) => !fields.includes(name) && normalizeName(name) === normalizeName(field),
    );
    const [column, duplicateColumn] =
      [prefixedColumns, exactColumns, similarColumns].find((matches) => matches.length > 0) ?? [];
    if (duplicateColumn) {
      const names = formatNames([column as string, duplicateColumn]);
      throw new ConfigurationError(`${path} has two columns for the field ${JSON.stringify(field)}: ${names}`);
    }
    if (column) columnsByField.set(field, column);
  }
  if (columnsByField.size > 0) return columnsByField;
  const expected = `a column named after a field of the answers (${formatNames(fields) || "no batch has an answer"})`;
  throw new ConfigurationError(`${path} must have ${expected}, received ${formatNames(columns) || "none"}`);
}
