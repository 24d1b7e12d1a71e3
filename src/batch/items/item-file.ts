import { createReadStream } from "node:fs";
import { extname } from "node:path";
import { Readable } from "node:stream";
import { detectEncoding } from "../../core/encoding.ts";
import { ConfigurationError, getErrorMessage, OptionError } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { readDelimitedRows } from "./delimited.ts";
import { readJsonItems } from "./json.ts";
import { LineError, type NumberedItem, SAMPLE_CHARS } from "./line-error.ts";
import { readTable } from "./table.ts";
import { isIdColumn } from "./table-header.ts";
import { readWorksheetRows } from "./worksheet.ts";

const ENCODING_MESSAGE = "it is not UTF-8 or UTF-16 text. Save a spreadsheet as .xlsx or CSV UTF-8.";

/** Streams the items of a JSON Lines, JSON, CSV, TSV or XLSX file. Every error is a `ConfigurationError`. */
export async function* readItemFile(path: string): AsyncGenerator<NumberedItem> {
  let itemCount = 0;
  try {
    for await (const { item, line } of await openItemReader(path)) {
      itemCount++;
      yield { item: normalizeIdKey(item), line };
    }
  } catch (cause) {
    if (cause instanceof LineError) throw new ConfigurationError(`${path}, ${cause.message}`);
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "ENOENT") {
      throw new OptionError("items", `must be an existing file, directory or glob, received "${path}"`, { cause });
    }
    const reason = code === "ERR_ENCODING_INVALID_ENCODED_DATA" ? ENCODING_MESSAGE : getErrorMessage(cause);
    throw new ConfigurationError(`The items in ${path} cannot be read: ${reason}`, { cause });
  }
  if (itemCount === 0) throw new ConfigurationError(`${path} contains no items`);
}

async function openItemReader(path: string): Promise<AsyncIterable<NumberedItem>> {
  const extension = extname(path).toLowerCase();
  if (extension === ".xlsx") return readTable(readWorksheetRows(path));
  const remainingChunks = readTextChunks(path);
  const sample: string = (await remainingChunks.next()).value;
  const chunks = Readable.from(remainingChunks);
  chunks.unshift(sample);
  const isJson = extension.includes("json") || (!extension.endsWith("sv") && /^\s*[[{]/.test(sample));
  if (isJson) return readJsonItems(chunks, sample, extension);
  return readTable(readDelimitedRows(chunks, sample, extension === ".tsv" ? "\t" : ","));
}

/** Decodes the file, and normalizes CRLF and CR to LF. Every chunk but the last has at least `SAMPLE_CHARS`. */
async function* readTextChunks(path: string): AsyncGenerator<string> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let text = "";
  for await (const bytes of createReadStream(path)) {
    const label = decoder?.encoding ?? detectEncoding(bytes)?.label;
    if (!label) throw new Error(ENCODING_MESSAGE);
    decoder ??= new TextDecoder(label, { fatal: true });
    text += decoder.decode(bytes, { stream: true });
    if (text.length < SAMPLE_CHARS || text.endsWith("\r")) continue;
    yield text.replace(/\r\n?/g, "\n");
    text = "";
  }
  yield text.replace(/\r\n?/g, "\n") + (decoder?.decode() ?? "");
}

/** Renames the key `ID` or `Id` to `id`. */
function normalizeIdKey(item: unknown): unknown {
  const idKey = isRecord(item) && !Object.hasOwn(item, "id") && Object.keys(item).find(isIdColumn);
  if (!idKey) return item;
  return Object.fromEntries(Object.entries(item).map(([key, value]) => [key === idKey ? "id" : key, value]));
}
