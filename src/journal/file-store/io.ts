import { statSync } from "node:fs";
import { getErrorMessage } from "../../core/errors.ts";
import { CheckpointError } from "../errors.ts";

export function createIoError(path: string, cause: unknown): CheckpointError {
  return new CheckpointError("io", `The checkpoint ${path} cannot be used: ${getErrorMessage(cause)}`, { cause });
}

export function wrapIoErrors<T>(path: string, operation: () => T): T {
  try {
    return operation();
  } catch (cause) {
    throw cause instanceof CheckpointError ? cause : createIoError(path, cause);
  }
}

/** Returns 0 for a missing file. */
export function getFileSize(path: string): number {
  const stats = wrapIoErrors(path, () => statSync(path, { throwIfNoEntry: false }));
  if (stats && !stats.isFile()) throw new CheckpointError("io", `The checkpoint ${path} must be a regular file`);
  return stats?.size ?? 0;
}
