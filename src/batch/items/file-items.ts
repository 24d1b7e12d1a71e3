// The items of a directory or a glob: one for each file.
import { createHash } from "node:crypto";
import { createReadStream, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import picomatch from "picomatch";
import { ConfigurationError, getErrorMessage, tryOrUndefined } from "../../core/errors.ts";
import { formatCount, truncateText } from "../../core/text.ts";
import { publishLine } from "../../run/logging.ts";
import { isCredentialPath } from "../../workspace/credentials.ts";
import { compileGlob } from "../../workspace/glob-pattern.ts";
import { Workspace } from "../../workspace/workspace.ts";

/** `id` is relative to the directory, or to the glob's leading directories, and has forward slashes. */
export type FileItem = { id: string; path: string };

export type FileSet = { directory: string; matchesPath(path: string): boolean; maxDepth: number };

/** Hidden entries, the lock files of Office and other programs, and the metadata of file managers and archivers. */
const IGNORED_NAME = /^\.|^~\$|\.(lock|lck)$|^(package-lock\.json|thumbs\.db|desktop\.ini|__macosx)$/i;
/** A file of these types is a document to process, and cannot be a list of items. */
const DOCUMENT_EXTENSION = /\.(pdf|docx|pptx|html?|eml|png|jpe?g|gif|webp)$/i;

/** Returns undefined if `items` names an item file. */
export function resolveFileSet(items: string): FileSet | undefined {
  const stats = tryOrUndefined(() => statSync(items));
  if (stats?.isDirectory()) return { directory: items, matchesPath: () => true, maxDepth: Infinity };
  if (stats?.isFile() && DOCUMENT_EXTENSION.test(items)) {
    return { directory: dirname(items), matchesPath: (path) => path === basename(items), maxDepth: 1 };
  }
  if (stats || !picomatch.scan(items).isGlob) return undefined;

  // An existing directory is literal even if its name has glob characters, as in "Invoices (2026)/*.pdf".
  const segments = items.split("/");
  const joinBase = (count: number) => (count === 0 ? "." : `${segments.slice(0, count).join("/")}/`);
  const baseCount = segments.findLastIndex((_, count) => tryOrUndefined(() => statSync(joinBase(count))));
  const pattern = segments.slice(baseCount).join("/");
  // Scanners write both .pdf and .PDF.
  const { matchesPath } = compileGlob(pattern, { nocase: true });
  const maxDepth = pattern.includes("**") ? Infinity : segments.length - baseCount;
  return { directory: joinBase(baseCount), matchesPath, maxDepth };
}

/** Yields the files in the order of their ids, each with a digest of its content. */
export async function* readFileItems(
  items: string,
  fileSet: FileSet,
  excludedPaths: readonly string[],
): AsyncGenerator<{ item: FileItem; fileDigest: string }> {
  const { ids, credentialIds } = listFiles(fileSet, excludedPaths);
  if (credentialIds.length > 0) {
    const names = truncateText(credentialIds.join(", "), 500);
    const message = `Skipped ${formatCount(credentialIds.length, "file")} that may hold credentials: ${names}`;
    publishLine("warning", message, { event: "files_skipped" });
  }
  if (ids.length === 0) throw new ConfigurationError(`${items} contains or matches no file that could be an item`);
  for (const id of ids.sort()) {
    const path = join(fileSet.directory, id);
    yield { item: { id, path }, fileDigest: await computeFileDigest(path) };
  }
}

/** Unlike the built-in tools, this ignores `.gitignore` and follows links: data is often kept out of Git, or linked in. */
function listFiles({ directory, matchesPath, maxDepth }: FileSet, excludedPaths: readonly string[]) {
  const workspace = new Workspace({ cwd: directory });
  const excludedRealPaths = new Set(excludedPaths.map((path) => tryOrUndefined(() => realpathSync.native(path))));
  const ids: string[] = [];
  const credentialIds: string[] = [];

  function addFile(id: string, realPath: string): void {
    const isCredential = workspace.getNameExclusion(id, false) || isCredentialPath(basename(realPath));
    const exclusion = isCredential
      ? "credential"
      : tryOrUndefined(() => workspace.getContentExclusion({ path: id, realPath }));
    if (exclusion === "credential") credentialIds.push(id);
    else if (!exclusion && !excludedRealPaths.has(realPath)) ids.push(id);
  }

  function visitDirectory(prefix: string, realPaths: readonly string[]): void {
    for (const name of listDirectory(join(directory, prefix))) {
      const id = prefix + name;
      const path = join(directory, id);
      // A broken link becomes an item, which then fails with the cause.
      const stats = tryOrUndefined(() => statSync(path));
      if (IGNORED_NAME.test(name) || workspace.isRunOutput(id, stats?.isDirectory() ?? false)) continue;
      const realPath = stats ? realpathSync.native(path) : path;
      if (stats?.isDirectory()) {
        const isCycle = realPaths.includes(realPath);
        if (!isCycle && realPaths.length < maxDepth) visitDirectory(`${id}/`, [...realPaths, realPath]);
      } else if ((!stats || stats.isFile()) && matchesPath(id)) addFile(id, realPath);
    }
  }

  visitDirectory("", [workspace.root]);
  return { ids, credentialIds };
}

function listDirectory(path: string): string[] {
  try {
    return readdirSync(path);
  } catch (cause) {
    throw new ConfigurationError(`The items in ${path} cannot be listed: ${getErrorMessage(cause)}`, { cause });
  }
}

async function computeFileDigest(path: string): Promise<string> {
  const hash = createHash("sha256");
  try {
    for await (const chunk of createReadStream(path)) hash.update(chunk);
  } catch {
    // The item's run reports the cause.
    return "unreadable";
  }
  return hash.digest("hex").slice(0, 32);
}
