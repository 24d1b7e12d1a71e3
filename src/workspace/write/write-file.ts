import { randomUUID } from "node:crypto";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";

/**
 * Atomically replaces a file of the user's. Without `mode`, the file gets the default mode of a new file.
 * `checkTarget` runs just before the replacement, and can throw to prevent it.
 */
export async function writeWorkspaceFile(
  realPath: string,
  content: Uint8Array | string,
  { mode, uid, gid }: { mode?: number; uid?: number; gid?: number } = {},
  checkTarget?: () => void,
): Promise<void> {
  await mkdir(dirname(realPath), { recursive: true });
  const temporaryPath = join(dirname(realPath), `.${randomUUID()}.tmp`);
  try {
    await using file = await open(temporaryPath, "wx", mode === undefined ? 0o666 : 0o600);
    await file.writeFile(content);
    // Only root may keep another user as the owner.
    if (uid !== undefined && gid !== undefined) await file.chown(uid, gid).catch(() => {});
    if (mode !== undefined) await file.chmod(mode & 0o7777);
    await file.datasync();
    checkTarget?.();
    await rename(temporaryPath, realPath);
  } catch (error) {
    await rm(temporaryPath, { force: true });
    throw error;
  }
}
