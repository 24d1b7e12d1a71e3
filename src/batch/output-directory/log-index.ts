import { closeSync, existsSync, openSync, readdirSync, readSync } from "node:fs";
import { join } from "node:path";
import { isRecord, parseJson } from "../../core/json.ts";
import { readLines } from "../../files/read-lines.ts";
import type { ItemId, ItemResult } from "../result.ts";
import { getResultsPath } from "./layout.ts";

/** One line of a shard's log. A record with neither `result` nor `removed` marks the start of a run. */
export type LogRecord = {
  id: ItemId;
  /** The digest of the whole item when the record was written. */
  content: string;
  /** Orders an item's records across all logs. */
  at: number;
  result?: ItemResult;
  /** The item is no longer in the input. */
  removed?: true;
  /** Only for an item without an id: the digests of the fields that its run has read. Empty once the run has moved. */
  fields?: Record<string, string>;
  /** `result` is the stale answer of the item that this one replaced, and has no checkpoint under `id`. */
  inherited?: true;
};

/** The location of a record. Results stay on disk. */
export type RecordRef = Pick<LogRecord, "content" | "at" | "inherited"> & {
  status: ItemResult["status"] | "started" | "removed";
  path: string;
  offset: number;
  length: number;
};

export type LoggedItem = {
  latestRef: RecordRef;
  /** The most recent record that has an answer, or that removed the item. */
  answerOrRemoval?: RecordRef;
  /** The position in the input that the last result had. */
  index?: number;
  fields?: Record<string, string>;
};

const LOG_NAME = /^\d+-of-\d+\.jsonl$/;

/** Indexes the logs of all the shards that have ever used an output directory. */
export class LogIndex {
  readonly itemsById = new Map<string, LoggedItem>();
  readonly #out: string;
  readonly #logsPath: string;
  readonly #readOffsets = new Map<string, number>();

  constructor(out: string, logsPath: string) {
    this.#out = out;
    this.#logsPath = logsPath;
    this.readNewRecords();
  }

  readNewRecords(): void {
    const directory = this.#logsPath;
    for (const name of existsSync(directory) ? readdirSync(directory).sort() : []) {
      if (!LOG_NAME.test(name)) continue;
      const path = join(directory, name);
      for (const { bytes, end, terminated } of readLines(path, this.#readOffsets.get(path))) {
        if (terminated) this.addRecord(parseJson(bytes.toString()), path, end - bytes.length - 1, end);
      }
    }
  }

  /** Skips a corrupt record: the next pass rewrites it from the item's checkpoint. */
  addRecord(record: unknown, path: string, offset: number, endOffset: number): void {
    this.#readOffsets.set(path, endOffset);
    if (!isRecord(record) || typeof record.at !== "number") return;
    const { id, content, at, result, removed, fields, inherited } = record as LogRecord;
    const status = removed ? "removed" : (result?.status ?? "started");
    const ref: RecordRef = { content, at, inherited, status, path, offset, length: endOffset - offset };
    const item = this.itemsById.get(String(id)) ?? { latestRef: ref };
    this.itemsById.set(String(id), item);
    if (at >= item.latestRef.at) item.latestRef = ref;
    if (item.latestRef === ref) item.index = result?.index ?? item.index;
    if (fields && (item.latestRef === ref || !item.fields)) item.fields = fields;
    if ((status === "ok" || status === "removed") && at >= (item.answerOrRemoval?.at ?? 0)) item.answerOrRemoval = ref;
  }

  getAnswer(id: ItemId): RecordRef | undefined {
    const ref = this.itemsById.get(String(id))?.answerOrRemoval;
    return ref?.status === "ok" ? ref : undefined;
  }

  isPresent(id: string): boolean {
    return (this.itemsById.get(id)?.latestRef.status ?? "removed") !== "removed";
  }

  /** The ids that have not been removed, in the order of `results.jsonl` and then of their indexes. */
  listIds(): string[] {
    const orderedIds = new Set<string>();
    for (const { bytes } of readLines(getResultsPath(this.#out))) {
      orderedIds.add(String((parseJson(bytes.toString()) as ItemResult | undefined)?.id));
    }
    for (const id of this.listIdsByIndex()) orderedIds.add(id);
    return [...orderedIds].filter((id) => this.isPresent(id));
  }

  /** The ids that have not been removed, by the index of their last result. */
  listIdsByIndex(): string[] {
    const getIndex = (id: string) => this.itemsById.get(id)?.index ?? Number.MAX_SAFE_INTEGER;
    return [...this.itemsById.keys()].filter((id) => this.isPresent(id)).sort((a, b) => getIndex(a) - getIndex(b));
  }

  /** The answer that `id` took over from the item that it replaced, if it has not run since. */
  getInheritedAnswer(id: ItemId): RecordRef | undefined {
    const latestRef = this.itemsById.get(String(id))?.latestRef;
    return latestRef?.inherited ? latestRef : undefined;
  }
}

/** Reads records by reference, and keeps each log open until `close()`. */
export class RecordReader {
  readonly #descriptors = new Map<string, number>();

  readRecord({ path, offset, length }: RecordRef): LogRecord {
    const fd = this.#descriptors.get(path) ?? openSync(path, "r");
    this.#descriptors.set(path, fd);
    const bytes = Buffer.allocUnsafe(length);
    return JSON.parse(bytes.toString("utf8", 0, readSync(fd, bytes, { position: offset })));
  }

  close(): void {
    for (const fd of this.#descriptors.values()) closeSync(fd);
    this.#descriptors.clear();
  }
}
