import { getErrorMessage } from "../../core/errors.ts";
import { isRecord } from "../../core/json.ts";
import { quoteUnsafeIntegers } from "../../core/tool-arguments.ts";
import { ITEM_SIZE_MESSAGE, LineError, MAX_ITEM_CHARS } from "./line-error.ts";

/** A number cannot be an id if it exceeds `Number.MAX_SAFE_INTEGER`, even one that a double holds exactly. */
const isUnsafeInteger = (text: string) => /^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text));

/** Streams the elements of a JSON array, or the values of JSON Lines. `sample` is the start of `chunks`. */
export async function* readJsonItems(chunks: AsyncIterable<string>, sample: string, extension: string) {
  const hasArrayPerLine = /^\s*\[[^\n]*\][ \t]*\n\s*\[/.test(sample);
  const isArray = /^\s*\[/.test(sample) && !hasArrayPerLine;
  let itemCount = 0;
  let lastItem: unknown;
  for await (const { json, line } of splitValues(chunks, isArray)) {
    try {
      lastItem = JSON.parse(quoteUnsafeIntegers(json, isUnsafeInteger));
    } catch (error) {
      throw new LineError(line, `this is not JSON (${getErrorMessage(error).replace(/\s+/g, " ")})`);
    }
    itemCount++;
    yield { item: lastItem, line };
  }
  // An API or pandas writes a whole table as one object, which would run as a single item.
  const isNested = isRecord(lastItem) && Object.values(lastItem).some((value) => value instanceof Object);
  if (extension === ".json" && !isArray && itemCount === 1 && isNested) {
    throw new LineError(1, "this one object could be an item, or contain the items. Give an array of items.");
  }
}

/** Splits at the line breaks or array syntax outside of any item, so that only one item is in memory. */
async function* splitValues(chunks: AsyncIterable<string>, isArray: boolean) {
  let separators = isArray ? ["["] : ["\n"];
  let line = 1;
  let value = { json: "", line, depth: 0 };
  let isInString = false;
  let isEscaped = false;
  for await (const chunk of chunks) {
    for (const [token] of chunk.matchAll(/[^"\\[\]{},\n]+|./gs)) {
      if (token === "\n") line++;
      if (value.json === "" && token.trim() === "") continue;
      if (separators.length === 0) throw new LineError(line, "there is more text after the end of the array");
      if (!isInString && value.depth <= 0 && separators.includes(token)) {
        if (value.json) yield value;
        value = { json: "", line, depth: 0 };
        if (isArray) separators = token === "]" ? [] : [",", "]"];
        continue;
      }
      if (value.json === "") value.line = line;
      value.json += token;
      if (token === '"' && !isEscaped) isInString = !isInString;
      if (!isInString && (token === "[" || token === "{")) value.depth++;
      if (!isInString && (token === "]" || token === "}")) value.depth--;
      isEscaped = token === "\\" && !isEscaped;
    }
    if (value.json.length > MAX_ITEM_CHARS) throw new LineError(value.line, ITEM_SIZE_MESSAGE);
  }
  if (isArray && separators.length > 0) throw new LineError(value.line, "the file ends before the array does");
  if (value.json) yield value;
}
