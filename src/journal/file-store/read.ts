import { closeSync, openSync, readSync } from "node:fs";
import { tryOrUndefined } from "../../core/errors.ts";
import { isRecord, parseJson } from "../../core/json.ts";
import { readLines } from "../../files/read-lines.ts";
import { CheckpointError } from "../errors.ts";
import type { StoredJournal } from "../store.ts";
import { FORMAT_VERSION, HEADER_PREFIX, isHeader, RecordCodec } from "./format.ts";
import { createIoError, getFileSize } from "./io.ts";

/** What a file system returns for blocks that a power cut kept from being written. JSON text never contains it. */
const NUL_RUN = Buffer.alloc(8);

export type JournalFile = {
  /** Absent if the file is missing, empty, or torn within its first line. */
  journal?: StoredJournal;
  version: number;
  size: number;
  /** The length of the part that consists of valid records. */
  validBytes: number;
  /** The last record is complete except for its line break. */
  lacksLineBreak: boolean;
  /** Ready to encode the next record. */
  codec: RecordCodec;
};

/** Reads without a lease. A torn last line and an unflushed tail with NULs are dropped; any other damage is an error. */
export function readJournalFile(path: string): JournalFile {
  const size = getFileSize(path);
  const file: JournalFile = {
    version: FORMAT_VERSION,
    size,
    validBytes: 0,
    lacksLineBreak: false,
    codec: new RecordCodec(),
  };
  try {
    if (size > 0) readRecords(path, file);
  } catch (error) {
    if (error instanceof RangeError) throw createCorruptionError(path, error.message);
    throw error instanceof CheckpointError ? error : createIoError(path, error);
  }
  file.codec.releaseAttachments();
  return file;
}

export function isJournalFile(path: string): boolean {
  const head = Buffer.alloc(HEADER_PREFIX.length + 3);
  tryOrUndefined(() => {
    const descriptor = openSync(path, "r");
    tryOrUndefined(() => readSync(descriptor, head));
    closeSync(descriptor);
  });
  return head.includes(HEADER_PREFIX);
}

function readRecords(path: string, file: JournalFile): void {
  let lineNumber = 0;
  for (const { bytes, end, terminated } of readLines(path)) {
    lineNumber++;
    file.size = Math.max(file.size, end);
    const line = trimLine(bytes);
    if (line.length === 0) continue;
    if (!file.journal) checkFirstLine(path, line, terminated);

    const record = file.codec.decode(line);
    if (!record) {
      if (!terminated || (file.journal && line.includes(NUL_RUN) && !hasFlushAfter(path, end))) return;
      throw createCorruptionError(path, `line ${lineNumber} does not match its checksum`);
    }
    if (isHeader(record)) {
      file.journal = { task: record.task, records: [] };
      file.version = record.version;
    } else if (record.type !== "attachment") file.journal?.records.push(record);
    file.validBytes = end;
    file.lacksLineBreak = !terminated;
  }
}

/**
 * A handler with effects starts only after a flush. If one finished after `offset`, the damage is not that of a power
 * cut, and dropping the later records would repeat its effects.
 */
function hasFlushAfter(path: string, offset: number): boolean {
  const effectCallIds = new Set<unknown>();
  for (const { bytes } of readLines(path, offset)) {
    const record = parseJson(bytes.toString());
    if (!isRecord(record)) continue;
    if (record.type === "tool_started" && record.readOnly === false) effectCallIds.add(record.callId);
    if (record.type === "tool_finished" && effectCallIds.has(record.callId)) return true;
  }
  return false;
}

function createCorruptionError(path: string, detail: string): CheckpointError {
  const message = `The checkpoint ${path} is damaged: ${detail}. Restore it, or move it away to start again.`;
  return new CheckpointError("damaged", message);
}

/** Runs before the checksum is verified, since a later format may have another checksum. */
function checkFirstLine(path: string, line: Buffer, terminated: boolean): void {
  // A power cut before the first flush can leave nothing but NULs.
  if (!terminated && line.every((byte) => byte === 0)) return;
  const start = line.toString("latin1", 0, 100);
  if (!start.startsWith(HEADER_PREFIX) && (terminated || !HEADER_PREFIX.startsWith(start))) {
    throw new CheckpointError("damaged", `${path} is not an anyharness checkpoint, or its first line is damaged`);
  }
  const version = Number(start.match(/"version":(\d+)/)?.[1]);
  if (version > FORMAT_VERSION) {
    const message = `The checkpoint ${path} has format version ${version}, and this release reads up to ${FORMAT_VERSION}. Upgrade anyharness.`;
    throw new CheckpointError("newer_format", message);
  }
}

/** Removes the byte order mark and the carriage return that an editor or git may have added. */
function trimLine(line: Buffer): Buffer {
  const start = line[0] === 0xef && line[1] === 0xbb && line[2] === 0xbf ? 3 : 0;
  return line.subarray(start, line.at(-1) === 0x0d ? -1 : undefined);
}
