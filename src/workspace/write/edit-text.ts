import { detectEncoding, type Encoding } from "../../core/encoding.ts";
import { tryOrUndefined } from "../../core/errors.ts";
import type { EditInput } from "./options.ts";

/** Implements Edit on the bytes of a file. Every byte outside the matches is kept. */
export function editText(bytes: Buffer, input: EditInput): { bytes: Buffer; replacementCount: number } {
  const { file_path: path, old_string: oldString, new_string: newString, replace_all: replacesAll } = input;
  if (oldString === "") throw new Error("old_string must not be empty. To create a file, use Write.");
  if (oldString === newString) throw new Error("new_string must differ from old_string");
  const encoding = detectEncoding(bytes);
  const decoder = encoding && new TextDecoder(encoding.label, { fatal: true });
  const text = tryOrUndefined(() => decoder?.decode(bytes));
  if (!encoding || text === undefined) throw new Error(`${path} is not UTF-8 or UTF-16 text. Change it with Bash.`);

  const ranges = findMatches(text, oldString, replacesAll === true);
  if (ranges.length === 0)
    throw new Error(`old_string was not found in ${path}. It must match exactly, with whitespace.`);
  if (ranges.length > 1 && !replacesAll) {
    throw new Error(
      `old_string has ${ranges.length} matches in ${path}. Add context to make it unique, or set replace_all.`,
    );
  }

  let editedText = "";
  let position = 0;
  let lineEnding = { index: -1, text: "\n" };
  for (const [start, end] of ranges) {
    if (lineEnding.index < start) lineEnding = findLineEnding(text, start);
    editedText += text.slice(position, start) + toLineFeeds(newString).replaceAll("\n", lineEnding.text);
    position = end;
  }
  editedText += text.slice(position);
  const editedBytes = Buffer.concat([bytes.subarray(0, encoding.bomBytes), encodeText(editedText, encoding)]);
  return { bytes: editedBytes, replacementCount: ranges.length };
}

const toLineFeeds = (text: string) => text.replaceAll("\r\n", "\n");

/** Returns ranges of `text`. LF and CRLF match each other. Overlapping matches count unless all are to be replaced. */
function findMatches(text: string, searchString: string, replacesAll: boolean): [start: number, end: number][] {
  const normalizedText = toLineFeeds(text);
  const normalizedString = toLineFeeds(searchString);
  const toStartOffset = createOffsetMapper(text);
  const toEndOffset = createOffsetMapper(text);
  const step = replacesAll ? normalizedString.length : 1;
  const ranges: [number, number][] = [];
  let index = normalizedText.indexOf(normalizedString);
  while (index >= 0) {
    ranges.push([toStartOffset(index), toEndOffset(index + normalizedString.length)]);
    index = normalizedText.indexOf(normalizedString, index + step);
  }
  return ranges;
}

/** Maps increasing offsets in `toLineFeeds(text)` to offsets in `text`. */
function createOffsetMapper(text: string): (normalizedOffset: number) => number {
  let removedCount = 0;
  let nextIndex = text.indexOf("\r\n");
  return (normalizedOffset) => {
    while (nextIndex >= 0 && nextIndex < normalizedOffset + removedCount) {
      removedCount++;
      nextIndex = text.indexOf("\r\n", nextIndex + 2);
    }
    return normalizedOffset + removedCount;
  };
}

/** The ending of the line at `offset`. A last line without one takes that of the line before it. */
function findLineEnding(text: string, offset: number): { index: number; text: string } {
  const nextIndex = text.indexOf("\n", offset);
  const index = nextIndex >= 0 ? nextIndex : text.lastIndexOf("\n");
  return { index: nextIndex >= 0 ? nextIndex : Infinity, text: text[index - 1] === "\r" ? "\r\n" : "\n" };
}

function encodeText(text: string, { label }: Encoding): Buffer {
  if (label === "utf-8") return Buffer.from(text);
  const bytes = Buffer.from(text, "utf16le");
  return label === "utf-16le" ? bytes : bytes.swap16();
}
