import { closeSync, constants, openSync, readSync } from "node:fs";
import { isMissingError, isPermissionError } from "./errors.ts";

/** If a checked file is replaced by a link or a pipe before it is opened, `open` neither follows nor blocks. */
export const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** The length of the prefix by which a file's content is classified. */
export const FILE_HEAD_BYTES = 64 * 1024;

/** Reads the first `byteCount` bytes. The result is empty unless `path` is a readable file. */
export function readFileHead(path: string, byteCount = FILE_HEAD_BYTES): Buffer {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, READ_FLAGS);
    const buffer = Buffer.allocUnsafe(byteCount);
    return buffer.subarray(0, readSync(descriptor, buffer, 0, byteCount, 0));
  } catch (error) {
    const isNotRegularFile = ["EISDIR", "ELOOP", "ESPIPE", "ENXIO"].includes((error as { code: string }).code);
    if (isNotRegularFile || isMissingError(error) || isPermissionError(error)) return Buffer.alloc(0);
    throw error;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
