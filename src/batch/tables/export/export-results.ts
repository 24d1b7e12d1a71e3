import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, extname, join, relative, sep } from "node:path";
import { OptionError } from "../../../core/errors.ts";
import { checkKeys, checkValue } from "../../../core/options.ts";
import { replaceFile } from "../../../files/replace-file.ts";
import { replayRecords } from "../../../journal/run-state.ts";
import { computeItemCost } from "../cost-totals.ts";
import {
  createJournalReader,
  type JournalReader,
  type ReadOptions,
  readItems,
  type StoredItem,
  yieldPeriodically,
} from "../read-items.ts";
import { buildTable, type Table } from "./build-table.ts";
import { serializeCsv } from "./csv.ts";
import { serializeInChunks } from "./spreadsheet-cells.ts";
import { serializeXlsx } from "./xlsx.ts";

export type ExportOptions = ReadOptions & {
  /** The file to write. Its extension selects the format: `.csv`, `.xlsx` or `.jsonl`. */
  path: string;
  /** The dotted path of a list in the answers. Each element gets a row. */
  explode?: string;
};

export type ExportSummary = {
  rowCount: number;
  columns: string[];
  /** The exported items whose status is not `ok`. */
  incompleteCount: number;
  /** The items that have not started, and have no row. */
  pendingCount: number;
  /** The exported items with a quote from a scan or an image, which could not be checked. */
  unverifiedCount: number;
};

const SERIALIZERS: Record<string, (table: Table) => AsyncIterable<string | Uint8Array>> = {
  ".csv": serializeCsv,
  ".xlsx": serializeXlsx,
  ".jsonl": serializeJsonLines,
};

/** The entries of an output directory that belong to the batch. */
const BATCH_ENTRIES = ["results.jsonl", "runs", "set-aside", "shards"];

export async function exportResults(out: string, options: ExportOptions): Promise<ExportSummary> {
  checkKeys("options", options, ["path", "explode", "store", "signal"]);
  const { path, explode, signal } = options;
  const serializeTable = typeof path === "string" ? SERIALIZERS[extname(path).toLowerCase()] : undefined;
  checkValue("path", path, "a file name that ends in .csv, .xlsx or .jsonl", serializeTable !== undefined);

  const allItems = await readItems(out, options, { includesInput: true });
  checkOutsideBatchFiles(path, out);
  const items = allItems.filter(({ status }) => status !== "pending");
  await addMissingCosts(items, createJournalReader(out, options), signal);
  const table = buildTable(items, explode);
  async function* serializeUntilAborted() {
    for await (const chunk of serializeTable?.(table) ?? []) {
      signal?.throwIfAborted();
      yield chunk;
    }
  }
  await replaceFile(path, serializeUntilAborted());
  return {
    rowCount: table.rows.length,
    columns: table.columns,
    incompleteCount: items.filter(({ status }) => status !== "ok").length,
    pendingCount: allItems.length - items.length,
    unverifiedCount: items.filter(({ answer }) => answer?.quotes?.some(({ unverified }) => unverified)).length,
  };
}

/** Result lines of layout version 1 have no cost. One item's checkpoint shows whether its model has a price. */
async function addMissingCosts(items: StoredItem[], readJournal: JournalReader, signal?: AbortSignal): Promise<void> {
  const unpricedModels = new Set<string | undefined>();
  for (const [index, item] of items.entries()) {
    const model = item.result?.effectiveConfig?.model;
    if (!item.result || item.result.costUsd !== undefined || unpricedModels.has(model)) continue;
    await yieldPeriodically(index, signal);
    const { charges } = replayRecords(await readJournal(item.id).catch(() => []));
    const cost = await computeItemCost(item, charges);
    if (cost.costUsd === undefined && charges.length > 0) unpricedModels.add(model);
    item.result = { ...item.result, ...cost };
  }
}

function checkOutsideBatchFiles(path: string, out: string): void {
  if (!existsSync(dirname(path)) || !existsSync(out)) return;
  const realPath = join(realpathSync(dirname(path)), basename(path));
  const [entry = ""] = relative(realpathSync(out), realPath).toLowerCase().split(sep);
  if (!BATCH_ENTRIES.includes(entry)) return;
  throw new OptionError("path", `must not be one of the batch's own files, received ${JSON.stringify(path)}`);
}

function serializeJsonLines({ columns, rows }: Table): AsyncIterable<string> {
  const serializeRow = (row: unknown[]) =>
    `${JSON.stringify(Object.fromEntries(columns.map((name, index) => [name, row[index] ?? null])))}\n`;
  return serializeInChunks(rows, (chunk) => chunk.map(serializeRow).join(""));
}
