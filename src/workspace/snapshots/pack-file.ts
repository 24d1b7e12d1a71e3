import { hash } from "node:crypto";
import { closeSync, fdatasync, fstatSync, ftruncateSync, openSync, readSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { ConfigurationError } from "../../core/errors.ts";

const DIGEST_LENGTH = 32;
const HEADER_BYTES = DIGEST_LENGTH + 4;

export const computeContentDigest = (content: Uint8Array) => hash("sha256", content, "hex").slice(0, DIGEST_LENGTH);

/**
 * An append-only, content-addressed file, so that one fdatasync makes a whole snapshot durable. Each object is its
 * digest in hexadecimal, its length as a 32-bit big-endian integer, and its bytes.
 */
export class PackFile implements Disposable {
  readonly path: string;
  readonly #descriptor: number;
  readonly #locations = new Map<string, { offset: number; length: number }>();
  #byteCount = 0;

  /** Objects after `lastDigest` were never committed. They are ignored, and removed if `mode` is `append`. */
  constructor(path: string, mode: "read" | "append", lastDigest?: string) {
    this.path = path;
    this.#descriptor = openSync(path, mode === "read" ? "r" : "a+", 0o600);
    const { size } = fstatSync(this.#descriptor);
    while (lastDigest !== undefined && !this.#locations.has(lastDigest)) {
      if (this.#byteCount + HEADER_BYTES > size) {
        closeSync(this.#descriptor);
        throw this.#createCorruptionError(lastDigest);
      }
      const header = this.#readBytes(this.#byteCount, HEADER_BYTES);
      this.#addLocation(header.toString("latin1", 0, DIGEST_LENGTH), header.readUInt32BE(DIGEST_LENGTH));
    }
    if (mode === "append") ftruncateSync(this.#descriptor, this.#byteCount);
  }

  /** Returns the digest of `content`. */
  addObject(content: Uint8Array): string {
    const digest = computeContentDigest(content);
    if (this.#locations.has(digest)) return digest;
    const header = Buffer.alloc(HEADER_BYTES, digest, "latin1");
    header.writeUInt32BE(content.length, DIGEST_LENGTH);
    writeFileSync(this.#descriptor, header);
    writeFileSync(this.#descriptor, content);
    this.#addLocation(digest, content.length);
    return digest;
  }

  readObject(digest: string): Buffer {
    const location = this.#locations.get(digest);
    const content = location && this.#readBytes(location.offset, location.length);
    if (!content || computeContentDigest(content) !== digest) throw this.#createCorruptionError(digest);
    return content;
  }

  flush(): Promise<void> {
    return promisify(fdatasync)(this.#descriptor);
  }

  [Symbol.dispose](): void {
    closeSync(this.#descriptor);
  }

  #addLocation(digest: string, length: number): void {
    this.#locations.set(digest, { offset: this.#byteCount + HEADER_BYTES, length });
    this.#byteCount += HEADER_BYTES + length;
  }

  #readBytes(offset: number, length: number): Buffer {
    const buffer = Buffer.alloc(length);
    readSync(this.#descriptor, buffer, 0, length, offset);
    return buffer;
  }

  #createCorruptionError(digest: string): Error {
    return new ConfigurationError(
      `The snapshot file ${this.path} is corrupt: the object ${digest} is missing or has another digest`,
    );
  }
}
