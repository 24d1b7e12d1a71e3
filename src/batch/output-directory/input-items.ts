// A copy of the batch's input, so that the output directory alone can give a table with the input's columns.

import { createHash } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../../core/json.ts";
import { readLines } from "../../files/read-lines.ts";
import { replaceFile } from "../../files/replace-file.ts";
import type { JournalStore } from "../../journal/store.ts";
import type { Identity } from "../identity.ts";
import type { ItemSource } from "../source.ts";
import { getLogsPath, SHARD_LEASE_PREFIX } from "./layout.ts";
import { acquireLease } from "./lease.ts";
import type { BatchLocation } from "./location.ts";
import { retryWhileLocked } from "./retry-lock.ts";
import { streamRecords } from "./stream-records.ts";

/** One for each line that a complete `results.jsonl` has, in that order. */
export type InputItem = Identity & { index: number; item: unknown };

const CHUNK_CHARS = 256 * 1024;
const INPUT_KEY = "inputs";
const TEMPORARY_KEY = "inputs.new";

const getInputPath = (out: string) => join(getLogsPath(out), "inputs.jsonl");

/** Writes the items of `source`, unless the batch has them already. The first line is their digest. */
export async function saveInputItems(
  location: BatchLocation,
  { itemIndex, readInputs }: ItemSource<unknown>,
  signal: AbortSignal,
): Promise<void> {
  const { out, store, storedName } = location;
  if (!readInputs) {
    return storedName === undefined
      ? rmSync(getInputPath(out), { force: true })
      : retryWhileLocked(() => store.deleteKey(INPUT_KEY), signal);
  }
  const items = readInputs();
  const hash = createHash("sha256");
  for (const { index, content } of itemIndex.resultRefs) hash.update(`${index} ${content}\n`);
  const header = `${JSON.stringify({ type: "anyharness-inputs", digest: hash.digest("hex") })}\n`;

  // The header is a chunk of its own, so that comparing it reads no items.
  async function* serializeItems() {
    yield header;
    let chunk = "";
    for (const { id, index, content, item } of items) {
      chunk += `${JSON.stringify({ id, index, content, item }, replaceBinaryAndBigInt)}\n`;
      if (chunk.length < CHUNK_CHARS) continue;
      yield chunk;
      chunk = "";
    }
    yield chunk;
  }
  // Another shard may be uploading the same items, so each attempt compares again.
  await retryWhileLocked(async () => {
    if ((await readHeader(location)) === header) return;
    await (storedName === undefined
      ? replaceFile(getInputPath(out), serializeItems())
      : replaceJournal(store, serializeItems(), signal));
  }, signal);
}

/** Yields the items of the latest pass, and none if that was over a lazy iterable or by an earlier release. */
export async function* readInputItems(location: BatchLocation): AsyncGenerator<InputItem> {
  for await (const line of readInputLines(location)) {
    const input = parseJson(line) as InputItem | undefined;
    if (input?.id !== undefined) yield input;
  }
}

async function readHeader(location: BatchLocation): Promise<string | undefined> {
  const [firstRecord] =
    (location.storedName !== undefined && (await location.store.readRecords?.(INPUT_KEY, 0, 1))) || [];
  if (firstRecord) return firstRecord.text as string;
  for await (const line of readInputLines(location)) return `${line}\n`;
  return undefined;
}

async function* readInputLines({ out, store, storedName }: BatchLocation): AsyncGenerator<string> {
  if (storedName === undefined) for (const { bytes } of readLines(getInputPath(out))) yield bytes.toString();
  else for await (const { text } of streamRecords(store, INPUT_KEY)) yield* (text as string).split("\n");
}

/** As with `replaceFile`, a reader never sees a part of the new content. */
async function replaceJournal(store: JournalStore, chunks: AsyncIterable<string>, signal: AbortSignal): Promise<void> {
  const options = { signal, onFailure: () => {} };
  const releaseLease = await acquireLease(store, `${SHARD_LEASE_PREFIX}inputs.lease`, options);
  try {
    await store.deleteKey(TEMPORARY_KEY);
    const writer = await store.openWriter(TEMPORARY_KEY, { ...options, task: {} });
    try {
      for await (const text of chunks) {
        signal.throwIfAborted();
        writer.appendRecord({ type: "lines", text });
        await writer.flush();
      }
    } finally {
      await writer.close();
    }
    await store.renameKey(TEMPORARY_KEY, INPUT_KEY);
  } finally {
    await releaseLease();
  }
}

function replaceBinaryAndBigInt(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const originalValue = this[key];
  if (originalValue instanceof Uint8Array) return `(${originalValue.length} bytes)`;
  return typeof value === "bigint" ? String(value) : value;
}
