import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { builtinTools } from "anyharness";
import { callTool } from "anyharness/testing";

/** Resolves to the result's content, prefixed with "ERROR " for an error result. */
export async function runTool(tool, args) {
  const { content, isError } = await callTool(tool, args);
  return isError ? `ERROR ${content}` : content;
}

/** Each of `read`, `glob` and `grep` calls the tool of its name through `runTool`. */
export function createFileTools(cwd, options = {}) {
  const [Read, Glob, Grep] = builtinTools({ cwd, ...options });
  return {
    read: (file_path, input = {}) => runTool(Read, { file_path, ...input }),
    glob: (pattern, input = {}) => runTool(Glob, { pattern, ...input }),
    grep: (pattern, input = {}) => runTool(Grep, { pattern, ...input }),
    Glob,
    Grep,
  };
}

export const encodeUtf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");

export function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}

export const mapPathsToContent = (paths, content) => Object.fromEntries(paths.map((path) => [path, content]));

/** The lines of a search result, without its notes. */
export const getResultLines = (result) =>
  result.split("\n").filter((line) => !/^(\[|No (files|matches) found)/.test(line));
