import { existsSync, mkdirSync, readdirSync, realpathSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { replaceFile } from "../../files/replace-file.ts";
import { CheckpointError } from "../errors.ts";
import type { JournalWriter, OpenWriterOptions, StoredJournal } from "../store.ts";
import { createHeader, FORMAT_VERSION, RecordCodec } from "./format.ts";
import { createIoError, getFileSize, wrapIoErrors } from "./io.ts";
import { Lease } from "./lease.ts";
import { isJournalFile, type JournalFile, readJournalFile } from "./read.ts";
import { FileWriter } from "./writer.ts";

/** The file that each result of `readJournal` came from, so that `openWriter` need not read it again. */
const sourceFiles = new WeakMap<StoredJournal, JournalFile>();

export function readJournal(path: string): StoredJournal | undefined {
  const file = readJournalFile(path);
  if (file.journal) sourceFiles.set(file.journal, file);
  return file.journal;
}

export async function openWriter(path: string, options: OpenWriterOptions): Promise<JournalWriter> {
  const { lease, realPath } = await acquireLease(path, options.signal);
  try {
    let file = options.previous && sourceFiles.get(options.previous);
    if (file?.journal) sourceFiles.delete(file.journal);
    // The last holder of the lease may have appended records, or replaced a torn end.
    if (!file || file.validBytes !== file.size || file.size !== getFileSize(path)) file = readJournalFile(path);
    if (file.journal && file.version < FORMAT_VERSION) file = await upgradeFile(realPath, file.journal);
    return new FileWriter(path, file, lease, options);
  } catch (error) {
    lease.release();
    throw error;
  }
}

export async function renameJournal(fromPath: string, toPath: string): Promise<void> {
  if (!existsSync(fromPath)) return;
  await runWithLease(fromPath, () =>
    runWithLease(toPath, () => wrapIoErrors(fromPath, () => renameSync(fromPath, toPath))),
  );
}

export async function deleteJournal(path: string): Promise<void> {
  if (existsSync(path)) await runWithLease(path, () => wrapIoErrors(path, () => rmSync(path, { force: true })));
}

/** Yields the keys under `root` that start with `prefix`. Locks, temporary files and other files are not journals. */
export function* listJournals(
  root: string,
  prefix: string,
  directoryKey = prefix.slice(0, prefix.lastIndexOf("/") + 1),
): Iterable<string> {
  const directory = join(root, directoryKey);
  if (!existsSync(directory)) return;
  for (const entry of wrapIoErrors(directory, () => readdirSync(directory, { withFileTypes: true }))) {
    const key = directoryKey + entry.name;
    if (!key.startsWith(prefix)) continue;
    if (entry.isDirectory()) yield* listJournals(root, prefix, `${key}/`);
    else if (entry.isFile() && !key.endsWith(".tmp") && isJournalFile(join(root, key))) yield key;
  }
}

async function acquireLease(path: string, signal?: AbortSignal): Promise<{ lease: Lease; realPath: string }> {
  wrapIoErrors(path, () => mkdirSync(dirname(path), { recursive: true }));
  // Two links to one file must share one lock.
  const realPath = getFileSize(path) > 0 ? wrapIoErrors(path, () => realpathSync.native(path)) : path;
  try {
    return { lease: await Lease.acquire(`${realPath}.lock`, signal), realPath };
  } catch (error) {
    throw error instanceof CheckpointError || signal?.aborted ? error : createIoError(path, error);
  }
}

async function runWithLease(path: string, operation: () => void | Promise<void>): Promise<void> {
  const { lease } = await acquireLease(path);
  try {
    await operation();
  } finally {
    lease.release();
  }
}

/** Rewrites the file with the current version in its header, so that an older release refuses the records that follow. */
async function upgradeFile(path: string, journal: StoredJournal): Promise<JournalFile> {
  const codec = new RecordCodec();
  async function* encodeLines() {
    yield codec.encode(createHeader(journal.task));
    for (const record of journal.records) yield codec.encode(record);
  }
  await replaceFile(path, encodeLines()).catch((cause) => {
    throw createIoError(path, cause);
  });
  const size = getFileSize(path);
  return { journal, version: FORMAT_VERSION, size, validBytes: size, lacksLineBreak: false, codec };
}
