import { createHash } from "node:crypto";
import { mkdir, readFile, rename, rm, stat } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { replaceFile } from "./replace-file.ts";

/** The lock covers one read and one rename, so an older lock belongs to a process that has crashed. */
const STALE_LOCK_MS = 10_000;
const LOCK_POLL_INTERVAL_MS = 5;

export function computeRevisionDigest(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("base64");
}

/** Resolves to undefined if `path` does not exist. */
export function readOptionalFile(path: string): Promise<Buffer | undefined> {
  return readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "ENOENT") throw error;
    return undefined;
  });
}

/** Replaces `path` unless it exists with a digest other than `expectedDigest`. The check is atomic across processes. */
export async function replaceUnchangedFile(
  path: string,
  content: string,
  expectedDigest: string | null,
): Promise<"replaced" | "conflict"> {
  let hasChanged = false;
  await replaceFile(path, content, async (temporaryPath) => {
    await using _lock = await acquireLock(`${path}.lock`);
    const currentContent = await readOptionalFile(path);
    hasChanged = currentContent !== undefined && computeRevisionDigest(currentContent) !== expectedDigest;
    await (hasChanged ? rm(temporaryPath) : rename(temporaryPath, path));
  });
  return hasChanged ? "conflict" : "replaced";
}

async function acquireLock(lockPath: string): Promise<AsyncDisposable> {
  const releaseLock = () => rm(lockPath, { recursive: true, force: true });
  for (;;) {
    try {
      await mkdir(lockPath);
      return { [Symbol.asyncDispose]: releaseLock };
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
    const lockStats = await stat(lockPath).catch(() => undefined);
    if (lockStats && Math.abs(Date.now() - lockStats.mtimeMs) > STALE_LOCK_MS) await releaseLock();
    else await setTimeout(LOCK_POLL_INTERVAL_MS);
  }
}
