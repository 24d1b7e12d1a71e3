import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { replaceFile } from "../../files/replace-file.ts";
import type { ItemIndex, ItemRef } from "../item-index.ts";
import type { ItemResult } from "../result.ts";
import { getResultsPath } from "./layout.ts";
import { type LogIndex, RecordReader } from "./log-index.ts";

const CHUNK_CHARS = 256 * 1024;
const TEMPORARY_NAME = /^results\.jsonl\..+\.tmp$/;

/** `missingCount` is the number of input items that have no line. */
export type ResultCounts = { missingCount: number; staleCount: number };

type ResultRef = Pick<ItemRef, "id"> & Partial<ItemRef>;

/** Replaces `results.jsonl` with the results of all shards. The caller holds the results lease. */
export async function replaceResultsFile(out: string, itemIndex: ItemIndex, logIndex: LogIndex): Promise<ResultCounts> {
  // A process that was killed while writing leaves its temporary file.
  for (const name of readdirSync(out)) if (TEMPORARY_NAME.test(name)) rmSync(join(out, name), { force: true });
  logIndex.readNewRecords();
  const refs = listResultRefs(itemIndex, logIndex);
  const counts = { missingCount: 0, staleCount: 0 };
  const reader = new RecordReader();
  async function* serializeResults() {
    let chunk = "";
    for (const ref of refs) {
      const result = readResult(ref, logIndex, reader);
      if (result) chunk += `${JSON.stringify(result)}\n`;
      else if (ref.index !== undefined) counts.missingCount++;
      if (result?.status === "ok" && result.stale) counts.staleCount++;
      if (chunk.length < CHUNK_CHARS) continue;
      yield chunk;
      chunk = "";
    }
    yield chunk;
  }
  await replaceFile(getResultsPath(out), serializeResults()).finally(() => reader.close());
  return counts;
}

/** The input's items, then those that no shard has removed: the input is incomplete, or another shard has more. */
function listResultRefs({ resultRefs, refsById }: ItemIndex, logIndex: LogIndex): ResultRef[] {
  const isUnlisted = (id: string) => !refsById.has(id) && logIndex.isPresent(id);
  // `listIds()` reads the previous results file, which is seldom necessary.
  const hasUnlisted = [...logIndex.itemsById.keys()].some(isUnlisted);
  const unlistedIds = hasUnlisted ? logIndex.listIds().filter(isUnlisted) : [];
  return [...resultRefs, ...unlistedIds.map((id) => ({ id }))];
}

/** An answer is stale if a later run has started or failed, or if it has not been verified against today's item. */
function readResult(ref: ResultRef, logIndex: LogIndex, reader: RecordReader): ItemResult | undefined {
  const latestRef = logIndex.itemsById.get(ref.id)?.latestRef;
  if (!latestRef) return undefined;
  const matchesInput = ref.content === undefined || ref.content === latestRef.content;
  const answer = logIndex.getAnswer(ref.id);
  if (!answer && !(matchesInput && (latestRef.status === "failed" || latestRef.status === "awaiting_approval")))
    return undefined;
  const { id, index, ...fields } = reader.readRecord(answer ?? latestRef).result as ItemResult;
  const isStale = answer !== undefined && (answer !== latestRef || !matchesInput);
  return { id, index: ref.index ?? index, ...fields, ...(isStale && { stale: true }) };
}
