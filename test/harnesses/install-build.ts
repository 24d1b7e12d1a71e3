import { cpSync, linkSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { createTempDirectory } from "../support/files.ts";

let buildCopyDirectory: string | undefined;

/** Puts the built package in `projectDirectory`/dist. With a symbolic link, it would resolve the checkout's packages. */
export function installBuild(projectDirectory) {
  // Hard links need a source on the same file system.
  if (!buildCopyDirectory) {
    buildCopyDirectory = createTempDirectory();
    cpSync("dist", buildCopyDirectory, { recursive: true, filter: (path) => !path.endsWith("types") });
  }
  for (const entry of readdirSync(buildCopyDirectory, { recursive: true, withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const sourcePath = join(entry.parentPath, entry.name);
    const linkPath = join(projectDirectory, "dist", relative(buildCopyDirectory, sourcePath));
    mkdirSync(dirname(linkPath), { recursive: true });
    linkSync(sourcePath, linkPath);
  }
}
