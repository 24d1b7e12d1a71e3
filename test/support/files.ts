import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** Creates a directory with `files` (relative path to content). It is removed when the test file ends. */
export function createTempDirectory(files: Record<string, string | Uint8Array> = {}) {
  const rootDirectory = realpathSync(mkdtempSync(join(process.env.TEST_SCRATCH, "dir-")));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(rootDirectory, path)), { recursive: true });
    writeFileSync(join(rootDirectory, path), content);
  }
  return rootDirectory;
}

/** One red pixel, as base64. */
export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
