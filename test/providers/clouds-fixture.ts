import { crc32 } from "node:zlib";
import { beforeEach, onTestFinished, vi } from "vitest";

export const AWS_KEYS = { AWS_ACCESS_KEY_ID: "AKIADUMMY", AWS_SECRET_ACCESS_KEY: "dummy-aws-secret" };
export const EVENT_STREAM_HEADERS = { "content-type": "application/vnd.amazon.eventstream" };

export function stubProcessEnv(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Turns off each chain's metadata service. The test setup has already emptied the environment and the home directory. */
export function isolateCredentialChains() {
  beforeEach(() => {
    stubProcessEnv({
      AWS_EC2_METADATA_DISABLED: "true",
      METADATA_SERVER_DETECTION: "none",
      AZURE_TOKEN_CREDENTIALS: "EnvironmentCredential",
    });
  });
}

function encodeUint32(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

const appendChecksum = (bytes) => Buffer.concat([bytes, encodeUint32(crc32(bytes))]);

/** One message in AWS's binary framing, written without the library under test. */
export function encodeFrame(headers, payload) {
  const encodeHeader = ([name, value]) =>
    `${String.fromCharCode(name.length)}${name}\x07\0${String.fromCharCode(value.length)}${value}`;
  const headerBytes = Buffer.from(Object.entries(headers).map(encodeHeader).join(""));
  const payloadBytes = Buffer.from(JSON.stringify(payload));
  const lengths = [16 + headerBytes.length + payloadBytes.length, headerBytes.length].map(encodeUint32);
  return appendChecksum(Buffer.concat([appendChecksum(Buffer.concat(lengths)), headerBytes, payloadBytes]));
}

export const encodeChunkFrame = (json) =>
  encodeFrame({ ":message-type": "event", ":event-type": "chunk" }, { bytes: Buffer.from(json).toString("base64") });
