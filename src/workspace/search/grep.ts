import { closeSync, openSync, readSync } from "node:fs";
import { detectEncoding } from "../../core/encoding.ts";
import { isDocument } from "../document-format.ts";
import { isDescriptorLimitError, isMissingError } from "../errors.ts";
import { FILE_HEAD_BYTES, READ_FLAGS } from "../file-head.ts";
import type { GrepInput } from "../query.ts";
import type { ResolvedPath, Workspace } from "../workspace.ts";
import { LineMatcher } from "./line-matcher.ts";
import { compilePattern } from "./pattern.ts";
import type { DocumentReply } from "./protocol.ts";
import type { ResultCollector } from "./results.ts";
import { scanBytes, scanFile } from "./scan.ts";

export type DocumentLoader = (file: ResolvedPath) => Promise<DocumentReply>;

const headBuffer = Buffer.allocUnsafeSlow(FILE_HEAD_BYTES);

/** Returns the function that adds the matches in one file to `results`. */
export function createFileSearcher(
  workspace: Workspace,
  input: GrepInput,
  results: ResultCollector,
  loadDocument: DocumentLoader,
): (file: ResolvedPath) => Promise<void> {
  const pattern = compilePattern(input.pattern, input["-i"] ?? false);

  async function searchOpenFile(file: ResolvedPath, descriptor: number): Promise<void> {
    const head = headBuffer.subarray(0, readSync(descriptor, headBuffer, 0, FILE_HEAD_BYTES, null));
    const exclusion = workspace.getContentExclusion(file, head);
    if (exclusion === "run_file") return;
    if (exclusion) return results.addNote("excluded", file.path);

    const exposesPrivateKey = (text: string) => workspace.exposesPrivateKey(file.path, text);
    const matcherOptions = { path: file.path, pattern, input, results, exposesPrivateKey };
    if (isDocument(file.path, head)) {
      const reply = await loadDocument(file);
      if ("failure" in reply) return results.addNote(reply.failure, file.path);
      const { sections, isPaged, hasScannedPages } = reply.document;
      if (hasScannedPages) results.addNote("no_text", file.path);
      const getLinePrefix = isPaged ? createPageLabeler(sections) : undefined;
      return scanBytes(Buffer.from(sections.join("")), new LineMatcher({ ...matcherOptions, getLinePrefix }));
    }
    const encoding = detectEncoding(head);
    if (encoding) scanFile(descriptor, head, encoding, new LineMatcher(matcherOptions));
    else results.addNote("binary", file.path);
  }

  return async (file) => {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(file.realPath, READ_FLAGS);
      await searchOpenFile(file, descriptor);
    } catch (error) {
      if (isDescriptorLimitError(error) || !(error as NodeJS.ErrnoException).syscall) throw error;
      if (!isMissingError(error)) results.addNote("unreadable", file.path);
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  };
}

/** Returns a function from a line number in the concatenated `pages` to the label of its page. */
function createPageLabeler(pages: string[]): (lineNumber: number) => string {
  let lineCount = 0;
  const lastLineNumbers = pages.map((page) => {
    lineCount += page.split("\n").length - 1;
    return lineCount;
  });
  return (lineNumber) => `[Page ${lastLineNumbers.findIndex((lastLineNumber) => lineNumber <= lastLineNumber) + 1}] `;
}
