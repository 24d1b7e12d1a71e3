import { existsSync, readFileSync, statSync } from "node:fs";
import { join, posix, resolve } from "node:path";
import { ConfigurationError } from "../../core/errors.ts";
import { isRecord, parseJson } from "../../core/json.ts";
import { replaceFile } from "../../files/replace-file.ts";
import { createFileStore } from "../../journal/index.ts";
import type { JournalStore } from "../../journal/store.ts";
import { getResultsPath } from "./layout.ts";
import { retryWhileLocked } from "./retry-lock.ts";

const MARKER_TYPE = "anyharness-batch";
const LAYOUT_VERSION = 2;
/** In the caller's store, an empty journal at this key has the role of `batch.json`. */
export const MARKER_KEY = "batch";
export const BATCHES_PREFIX = "batches/";

export type BatchLocation = {
  /** The absolute path of the output directory. */
  out: string;
  /** Holds the batch's journals, under the keys of layout.ts. */
  store: JournalStore;
  /** The batch's name in the caller's store. Absent if the journals are files under `out`. */
  storedName?: string;
};

/** `joinPending`: another directory created the stored batch, and no pass has yet shown that it is the same one. */
type Marker = { version: number; storedName?: string; joinPending?: true };

const getMarkerPath = (out: string) => join(out, "batch.json");

/**
 * In a store, `out` as written names the batch, since machines differ in their absolute paths. The directory then
 * records that name, so that another spelling of its path does not start a second batch.
 */
export function locateBatch(out: string, store?: JournalStore): BatchLocation {
  const marker = readMarker(out);
  if (store && marker && marker.storedName === undefined) {
    throw new ConfigurationError(
      `The batch in ${out} has its checkpoints in files. Omit store, or use another directory.`,
      { option: "store" },
    );
  }
  if (!store && marker?.storedName !== undefined) {
    throw new ConfigurationError(`The batch in ${out} has its checkpoints in a store. Pass that store.`, {
      option: "store",
    });
  }
  const storedName = marker?.storedName ?? posix.normalize(out).replace(/(.)\/$/, "$1");
  return store
    ? locateStoredBatch(resolve(out), store, storedName)
    : { out: resolve(out), store: createFileStore(out) };
}

export function locateStoredBatch(out: string, store: JournalStore, storedName: string): BatchLocation {
  const prefix = `${BATCHES_PREFIX}${encodeURIComponent(storedName).replaceAll(".", "%2E")}/`;
  return { out, store: createPrefixedStore(store, prefix), storedName };
}

/** Whether `path` names a batch, and not the checkpoint of one run. */
export async function isBatch(path: string, store?: JournalStore): Promise<boolean> {
  if (!store) return statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
  return hasStoredMarker(locateBatch(path, store));
}

/** Throws unless `location` has a batch that this release can read. */
export async function checkBatchExists(location: BatchLocation): Promise<void> {
  const { out, storedName } = location;
  if (storedName === undefined && !readMarker(out)) {
    const reason = existsSync(out) ? "it has no batch.json" : "it does not exist";
    throw new ConfigurationError(`${out} is not a batch directory: ${reason}. Give the out directory of a batch.`);
  }
  if (storedName !== undefined && !(await hasStoredMarker(location))) {
    throw new ConfigurationError(`The store has no batch named ${JSON.stringify(storedName)}`);
  }
}

/** Marks `location` as a batch of the current layout. Files of version 1 need no conversion. */
export async function initializeBatch(location: BatchLocation, signal: AbortSignal): Promise<void> {
  const { out, store, storedName } = location;
  // Checked before the marker, because another shard may be writing the marker and then the results.
  const hasResults = existsSync(getResultsPath(out));
  const marker = readMarker(out);
  if (!marker && hasResults) {
    throw new ConfigurationError(
      `${getResultsPath(out)} does not belong to a batch, and would be overwritten. Use another directory.`,
    );
  }
  const isStored = storedName !== undefined && (await hasStoredMarker(location));
  if (storedName !== undefined && !isStored) {
    if (marker && !marker.joinPending) {
      throw new ConfigurationError(
        `${out} belongs to the batch ${JSON.stringify(storedName)}, which this store does not have. Pass the same store as before, or delete the directory to start again.`,
      );
    }
    const options = { task: { version: String(LAYOUT_VERSION) }, signal, onFailure: () => {} };
    const writer = await retryWhileLocked(() => store.openWriter(MARKER_KEY, options), signal);
    await writer.flush().finally(() => writer.close());
  }
  if (marker?.version !== LAYOUT_VERSION) await writeMarker(location, isStored || undefined);
}

export async function writeMarker({ out, storedName }: BatchLocation, joinPending?: true): Promise<void> {
  const marker = { type: MARKER_TYPE, version: LAYOUT_VERSION, storedName, joinPending };
  await replaceFile(getMarkerPath(out), `${JSON.stringify(marker)}\n`);
}

export const isJoinPending = ({ out }: BatchLocation) => readMarker(out)?.joinPending === true;

function readMarker(out: string): Marker | undefined {
  const path = getMarkerPath(out);
  if (!existsSync(path)) return undefined;
  const marker = parseJson(readFileSync(path, "utf8"));
  if (!isRecord(marker) || marker.type !== MARKER_TYPE || typeof marker.version !== "number") {
    throw new ConfigurationError(`${path} was not written by anyharness, or is corrupt. Use another directory.`);
  }
  checkLayoutVersion(out, marker.version);
  return marker as Marker;
}

async function hasStoredMarker({ out, store }: BatchLocation): Promise<boolean> {
  const journal = await store.readJournal(MARKER_KEY);
  if (journal) checkLayoutVersion(out, Number(journal.task.version));
  return journal !== undefined;
}

function checkLayoutVersion(out: string, version: number): void {
  if (version <= LAYOUT_VERSION) return;
  throw new ConfigurationError(
    `The batch in ${out} has layout version ${version}, and this release reads up to ${LAYOUT_VERSION}. Upgrade anyharness.`,
  );
}

function createPrefixedStore(store: JournalStore, prefix: string): JournalStore {
  const readRecords = store.readRecords?.bind(store);
  return {
    directory: store.directory && join(store.directory, prefix),
    readJournal: (key) => store.readJournal(prefix + key),
    readRecords: readRecords && ((key, startIndex, maxCount) => readRecords(prefix + key, startIndex, maxCount)),
    openWriter: (key, options) => store.openWriter(prefix + key, options),
    renameKey: (fromKey, toKey) => store.renameKey(prefix + fromKey, prefix + toKey),
    deleteKey: (key) => store.deleteKey(prefix + key),
    async *listKeys(keyPrefix = "") {
      for await (const key of store.listKeys(prefix + keyPrefix)) yield key.slice(prefix.length);
    },
  };
}
