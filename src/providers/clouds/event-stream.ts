import { type Readable, Transform } from "node:stream";
import { EventStreamCodec } from "@smithy/core/event-streams";
import { asObject, asString } from "../../core/coerce-json.ts";
import { parseJson } from "../../core/json.ts";
import type { Headers } from "../../http/send.ts";
import { MAX_RESPONSE_BYTES } from "../limits.ts";

const CONTENT_TYPE = "application/vnd.amazon.eventstream";
/** Each frame starts with its total length, as a big-endian integer. */
const LENGTH_FIELD_BYTES = 4;

const decodeText = (bytes: Uint8Array) => Buffer.from(bytes).toString();
const codec = new EventStreamCodec(decodeText, (text) => Buffer.from(text));

/** Converts AWS's binary event stream to server-sent events. A body of another content type is returned unchanged. */
export function convertEventStream(body: Readable, headers: Headers): Readable {
  if (!String(headers["content-type"]).includes(CONTENT_TYPE)) return body;
  const splitFrames = createFrameSplitter();
  const converter = new Transform({
    transform(chunk: Buffer, _encoding, callback) {
      try {
        for (const frame of splitFrames(chunk)) this.push(formatEvent(frame));
        callback();
      } catch (error) {
        callback(error as Error);
      }
    },
  });
  return body.pipe(converter);
}

/** The library's splitter allocates whatever length a frame states, before it verifies any checksum. */
function createFrameSplitter(): (chunk: Buffer) => Iterable<Buffer> {
  let chunks: Buffer[] = [];
  let bufferedBytes = 0;
  let requiredBytes = LENGTH_FIELD_BYTES;
  return function* (chunk) {
    chunks.push(chunk);
    bufferedBytes += chunk.length;
    if (bufferedBytes < requiredBytes) return;
    let remainder = Buffer.concat(chunks);
    while (true) {
      requiredBytes = remainder.length < LENGTH_FIELD_BYTES ? LENGTH_FIELD_BYTES : remainder.readUInt32BE();
      if (requiredBytes > MAX_RESPONSE_BYTES) {
        throw new Error(`event stream frame length ${requiredBytes} exceeds the maximum of ${MAX_RESPONSE_BYTES}`);
      }
      if (remainder.length < requiredBytes) break;
      yield remainder.subarray(0, requiredBytes);
      remainder = remainder.subarray(requiredBytes);
    }
    chunks = [remainder];
    bufferedBytes = remainder.length;
  };
}

/** Throws if the frame is too short, or if one of its checksums is wrong. */
function formatEvent(frame: Buffer): string {
  const { headers, body } = codec.decode(frame);
  const getHeader = (name: string) => asString(headers[name]?.value);
  const payload = asObject(parseJson(decodeText(body)));
  if (getHeader(":message-type") !== "event") {
    const type = getHeader(":exception-type") || getHeader(":error-code");
    const message = payload.message ?? payload.Message ?? getHeader(":error-message");
    return `event: error\ndata: ${JSON.stringify({ error: { type, message } })}\n\n`;
  }
  if (getHeader(":event-type") !== "chunk") return ":\n\n";
  // In JSON, a line break can only be whitespace between tokens.
  const eventJson = Buffer.from(asString(payload.bytes), "base64").toString();
  return `data: ${eventJson.replace(/[\r\n]/g, " ")}\n\n`;
}
