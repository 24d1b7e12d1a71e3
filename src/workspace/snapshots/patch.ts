// Formats a run's changes as a patch that `git apply` accepts.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { deflateSync } from "node:zlib";
import { structuredPatch } from "diff";
import { createIgnoreTest } from "../gitignore.ts";
import type { EntryChange, SnapshotEntry } from "./entries.ts";
import type { SnapshotHistory } from "./history.ts";

/** Beyond this many changed lines, a file is shown as replaced. The search for a shorter script is quadratic. */
const MAX_EDIT_LENGTH = 2000;
const BASE85_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BINARY_LINE_BYTES = 52;

type GitBlob = { mode: string; content: Buffer };

/** Omits directories, excluded files, and the new files that git ignores under `root`. */
export function formatPatch(history: SnapshotHistory, root: string): string {
  const isIgnored = createIgnoreTest(root);
  const readBlob = (entry: SnapshotEntry | undefined): GitBlob | undefined => {
    if (entry?.type === "link") return { mode: "120000", content: Buffer.from(entry.target) };
    if (entry?.type !== "file") return undefined;
    return { mode: entry.mode & 0o100 ? "100755" : "100644", content: history.readContent(entry.digest) };
  };
  const formatChange = ({ path, oldEntry, newEntry }: EntryChange) => {
    if (newEntry?.type === "opaque" || (!oldEntry && isIgnored(path))) return "";
    const [oldBlob, newBlob] = [readBlob(oldEntry), readBlob(newEntry)];
    if (oldEntry?.type === newEntry?.type) return formatFilePatch(path, oldBlob, newBlob);
    return formatFilePatch(path, oldBlob, undefined) + formatFilePatch(path, undefined, newBlob);
  };
  return history.listRunChanges().map(formatChange).join("");
}

function formatFilePatch(path: string, oldBlob: GitBlob | undefined, newBlob: GitBlob | undefined): string {
  const oldContent = oldBlob?.content ?? Buffer.alloc(0);
  const newContent = newBlob?.content ?? Buffer.alloc(0);
  const hasSameContent = oldContent.equals(newContent);
  if (hasSameContent && oldBlob?.mode === newBlob?.mode) return "";

  const [oldName, newName] = [quotePath(`a/${path}`), quotePath(`b/${path}`)];
  const lines = [`diff --git ${oldName} ${newName}`];
  if (!oldBlob) lines.push(`new file mode ${newBlob?.mode}`);
  else if (!newBlob) lines.push(`deleted file mode ${oldBlob.mode}`);
  else if (oldBlob.mode !== newBlob.mode) lines.push(`old mode ${oldBlob.mode}`, `new mode ${newBlob.mode}`);
  const header = `${lines.join("\n")}\n`;
  if (hasSameContent) return header;

  const isText = [oldContent, newContent].every((content) => isUtf8(content) && !content.includes(0));
  if (!isText)
    return `${header}index ${computeBlobId(oldBlob)}..${computeBlobId(newBlob)}\n${formatBinaryHunk(newContent)}`;
  const fileHeader = `--- ${oldBlob ? oldName : "/dev/null"}\n+++ ${newBlob ? newName : "/dev/null"}\n`;
  return header + fileHeader + formatTextHunks(oldContent.toString(), newContent.toString());
}

function formatTextHunks(oldText: string, newText: string): string {
  const options = { context: 3, maxEditLength: MAX_EDIT_LENGTH };
  const patch = oldText && newText ? structuredPatch("", "", oldText, newText, "", "", options) : undefined;
  const formatRange = (start: number, lineCount: number) => `${lineCount === 0 ? start - 1 : start},${lineCount}`;
  return (patch?.hunks ?? [createReplacementHunk(oldText, newText)])
    .map(({ oldStart, oldLines, newStart, newLines, lines }) => {
      return `@@ -${formatRange(oldStart, oldLines)} +${formatRange(newStart, newLines)} @@\n${lines.join("\n")}\n`;
    })
    .join("");
}

function createReplacementHunk(oldText: string, newText: string) {
  const prefixLines = (prefix: string, text: string) =>
    (text.match(/[^\n]*\n|[^\n]+/g) ?? []).map((line) =>
      line.endsWith("\n") ? prefix + line.slice(0, -1) : `${prefix}${line}\n\\ No newline at end of file`,
    );
  const [removedLines, addedLines] = [prefixLines("-", oldText), prefixLines("+", newText)];
  const lines = [...removedLines, ...addedLines];
  return { oldStart: 1, oldLines: removedLines.length, newStart: 1, newLines: addedLines.length, lines };
}

function computeBlobId(blob: GitBlob | undefined): string {
  if (!blob) return "0".repeat(40);
  return createHash("sha1").update(`blob ${blob.content.length}\0`).update(blob.content).digest("hex");
}

/** Each line is a letter for its byte count, then the deflated bytes in base 85. */
function formatBinaryHunk(content: Buffer): string {
  const deflatedBytes = deflateSync(content);
  let hunk = `GIT binary patch\nliteral ${content.length}\n`;
  for (let offset = 0; offset < deflatedBytes.length; offset += BINARY_LINE_BYTES) {
    const line = Buffer.alloc(BINARY_LINE_BYTES);
    const byteCount = deflatedBytes.copy(line, 0, offset);
    hunk += BASE85_DIGITS[9 + byteCount];
    for (let index = 0; index < byteCount; index += 4) {
      const word = line.readUInt32BE(index);
      hunk += [4, 3, 2, 1, 0].map((power) => BASE85_DIGITS[Math.floor(word / 85 ** power) % 85]).join("");
    }
    hunk += "\n";
  }
  return `${hunk}\n`;
}

/** Uses git's C-style quoting, so that a file name cannot add lines to the patch. */
function quotePath(path: string): string {
  const toOctalEscapes = (character: string) =>
    [...Buffer.from(character)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  const escapedPath = path.replace(/["\\\p{Cc}]/gu, toOctalEscapes);
  return escapedPath === path && !path.includes(" ") ? path : `"${escapedPath}"`;
}
