// Recognizes checkpoints, sessions, reports and batch output directories by content, so that no run can read another run's transcript.
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isRecord, parseJson } from "../core/json.ts";
import { readFileHead } from "./file-head.ts";

export const SNAPSHOTS_DIRECTORY_NAME = ".anyharness-snapshots";

const CHECKPOINT_PREFIX = '{"type":"anyharness-checkpoint",';
const SESSION_PREFIX = '{"format":"anyharness-session",';
export const REPORT_PREFIX = "<!doctype html>\n<!-- anyharness-report -->";
const TRANSCRIPT_PREFIXES = [CHECKPOINT_PREFIX, SESSION_PREFIX, REPORT_PREFIX];
const AUXILIARY_SUFFIX = /(?<=.)\.(lock(\..*)?|(\d+\.\w+\.)?tmp)$/;
const BATCH_ENTRY = /^((batch\.json|results\.jsonl)(\.lock.*|\..+\.tmp)?|runs|shards|set-aside|workspaces)$/;

const hasPrefix = (head: Buffer, prefix: string) => head.toString("latin1", 0, prefix.length) === prefix;

/** Whether the file at `realPath`, which starts with `head`, holds a transcript, or is a checkpoint's lock or temporary file. */
export function isRunFile(realPath: string, head: Buffer): boolean {
  if (TRANSCRIPT_PREFIXES.some((prefix) => hasPrefix(head, prefix))) return true;
  const name = basename(realPath);
  if (!AUXILIARY_SUFFIX.test(name)) return false;
  const checkpointPath = join(dirname(realPath), name.replace(AUXILIARY_SUFFIX, ""));
  return hasPrefix(readFileHead(checkpointPath, CHECKPOINT_PREFIX.length), CHECKPOINT_PREFIX);
}

export function isOutputDirectory(realPath: string): boolean {
  const markerPath = join(realPath, "batch.json");
  if (!existsSync(markerPath)) return false;
  const marker = parseJson(readFileHead(markerPath).toString());
  return isRecord(marker) && marker.type === "anyharness-batch";
}

/** Whether a batch creates an entry of this name at the top of its output directory. */
export const isBatchEntryName = (name: string) => BATCH_ENTRY.test(name);
