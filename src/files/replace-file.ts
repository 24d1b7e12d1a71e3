import { mkdir, open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

/**
 * Atomically replaces `path` with an owner-only file: a reader sees the old or the new content, also after a crash.
 * `commit` moves the complete temporary file to `path`, and can throw to keep the old content.
 */
export async function replaceFile(
  path: string,
  content: string | AsyncIterable<string | Uint8Array>,
  commit: (temporaryPath: string, path: string) => Promise<void> = rename,
): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  const temporaryPath = `${path}.${process.pid}.${Math.random().toString(36).slice(2)}.tmp`;
  try {
    await using file = await open(temporaryPath, "wx", 0o600);
    await writeFile(file, content);
    await file.datasync();
    await file.close();
    await commit(temporaryPath, path);
  } catch (error) {
    await rm(temporaryPath, { force: true });
    throw error;
  }
}
