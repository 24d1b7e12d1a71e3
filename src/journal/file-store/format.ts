// One JSON object a line: a header, then records. docs/checkpoints.md describes the format, and every release must
// read the files in test/fixtures/checkpoints.
import { crc32 } from "node:zlib";
import type { Block } from "../../core/blocks.ts";
import { parseJson } from "../../core/json.ts";
import { MAX_LINE_BYTES } from "../../files/read-lines.ts";
import type { ToolResult } from "../../tools/outcome.ts";
import { CheckpointError } from "../errors.ts";
import { computeDigest } from "../fingerprint.ts";
import type { JournalRecord, TaskFingerprint } from "../store.ts";

export const FORMAT_VERSION = 2;
const HEADER_TYPE = "anyharness-checkpoint";
export const HEADER_PREFIX = `{"type":"${HEADER_TYPE}",`;

type Header = { type: typeof HEADER_TYPE; version: number; task: TaskFingerprint };

export const createHeader = (task: TaskFingerprint): Header => ({ type: HEADER_TYPE, version: FORMAT_VERSION, task });

export const isHeader = (record: JournalRecord): record is Header => record.type === HEADER_TYPE;

/** Every line ends in `,"crc":"xxxxxxxx"}`. */
const CHECKSUM_SUFFIX_LENGTH = 18;
const formatChecksumSuffix = (crc: number) => `,"crc":"${crc.toString(16).padStart(8, "0")}"}`;

/** Counts bytes only for a line that could exceed the limit. */
function isTooLong(line: string): boolean {
  return line.length > MAX_LINE_BYTES / 4 && Buffer.byteLength(line) > MAX_LINE_BYTES - CHECKSUM_SUFFIX_LENGTH;
}

/** The result of a `tool_finished` record, if its content is a list of blocks. */
function getBlockResult(record: JournalRecord): (ToolResult & { content: Block[] }) | undefined {
  const result = record.type === "tool_finished" ? (record.result as ToolResult | undefined) : undefined;
  return Array.isArray(result?.content) ? (result as ToolResult & { content: Block[] }) : undefined;
}

/**
 * Converts between records and lines. Each line's checksum covers all earlier lines, which detects a line that was
 * altered, lost, repeated or moved.
 */
export class RecordCodec {
  #crc = 0;
  /** Attachment data by id. The data is retained only while the file is being read. */
  readonly #attachments = new Map<string, string>();

  /** The line for `record`, after one line for each image or document that the file does not yet contain. */
  encode(record: JournalRecord): string {
    const result = getBlockResult(record);
    if (!result) return this.#encodeLines(record, [JSON.stringify(record)]);

    const newAttachments = new Map<string, string>();
    const content = result.content.map((block) => {
      if (!("data" in block) || block.data === undefined) return block;
      const { data, ...metadata } = block;
      const attachment = computeDigest(data);
      if (!this.#attachments.has(attachment)) newAttachments.set(attachment, data);
      return { ...metadata, attachment };
    });
    const lines = [...newAttachments].map(([id, data]) => JSON.stringify({ type: "attachment", id, data }));
    const text = this.#encodeLines(record, [...lines, JSON.stringify({ ...record, result: { ...result, content } })]);
    for (const id of newAttachments.keys()) this.#attachments.set(id, "");
    return text;
  }

  /** Returns undefined if `line` is damaged. */
  decode(line: Buffer): JournalRecord | undefined {
    const suffixStart = Math.max(line.length - CHECKSUM_SUFFIX_LENGTH, 0);
    const crc = crc32(line.subarray(0, suffixStart), this.#crc);
    if (line.toString("latin1", suffixStart) !== formatChecksumSuffix(crc)) return undefined;
    const record = parseJson(`${line.toString("utf8", 0, suffixStart)}}`) as JournalRecord | undefined;
    if (typeof record?.type !== "string") return undefined;

    this.#crc = crc;
    if (record.type === "attachment") this.#attachments.set(String(record.id), String(record.data));
    const result = getBlockResult(record);
    if (result) result.content = result.content.map((block) => this.#restoreAttachment(block));
    return record;
  }

  /** Frees the attachment data after reading. */
  releaseAttachments(): void {
    for (const id of this.#attachments.keys()) this.#attachments.set(id, "");
  }

  #encodeLines({ type }: JournalRecord, lines: string[]): string {
    if (lines.some(isTooLong)) {
      throw new CheckpointError(
        "io",
        `A ${type} record is over the checkpoint's limit of ${MAX_LINE_BYTES / 2 ** 20} MiB`,
      );
    }
    let text = "";
    for (const json of lines) {
      const unclosedJson = json.slice(0, -1);
      this.#crc = crc32(unclosedJson, this.#crc);
      text += `${unclosedJson}${formatChecksumSuffix(this.#crc)}\n`;
    }
    return text;
  }

  #restoreAttachment(block: Block & { attachment?: string }): Block {
    const { attachment, ...metadata } = block;
    return attachment === undefined ? block : ({ ...metadata, data: this.#attachments.get(attachment) } as Block);
  }
}
