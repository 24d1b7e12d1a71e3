import { join } from "node:path";
import { computeDigest } from "../../journal/fingerprint.ts";
import type { ItemId } from "../result.ts";

// docs/batches.md describes the layout. Every release must read the directories in test/fixtures/batches.

export const CHECKPOINT_PREFIX = "runs/";
export const ARCHIVE_PREFIX = "set-aside/";
export const SHARD_LEASE_PREFIX = "shards/";

export const getResultsPath = (out: string) => join(out, "results.jsonl");
export const getLogsPath = (out: string) => join(out, "shards");

/** Represents an id in store keys and in shard assignment. `7` and `"7"` have the same hash. */
export const hashId = (id: ItemId) => computeDigest(String(id));

/** The key of an item's checkpoint in the batch's `JournalStore`. */
export function getCheckpointKey(id: ItemId): string {
  const hash = hashId(id);
  return `${CHECKPOINT_PREFIX}${hash.slice(0, 3)}/${hash}.jsonl`;
}

/** The common prefix of the keys of an item's archived checkpoints. */
export function getArchivePrefix(id: ItemId): string {
  const hash = hashId(id);
  return `${ARCHIVE_PREFIX}${hash.slice(0, 3)}/${hash}-`;
}

/** Extracts the hash of the item's id from the key of a current or archived checkpoint. */
export const parseIdHash = (key: string) => key.match(/\/([\da-f]{32})[^/]*$/)?.[1];

export const getShardIndex = (idHash: string, shardCount: number) =>
  Number.parseInt(idHash.slice(-12), 16) % shardCount;
