import { createDeferred, raceWithAbort } from "../../core/async.ts";
import { extractDocumentText } from "../document-text.ts";
import { isDescriptorLimitError, PathError } from "../errors.ts";
import type { GrepInput, SearchQuery } from "../query.ts";
import type { ResolvedPath } from "../workspace.ts";
import type { DocumentReply, ResultLine, SearchJob, SearchSummary, WorkerMessage } from "./protocol.ts";
import { acquireThread } from "./thread-pool.ts";

const TIMEOUT_SECONDS = 30;
const MAX_PATTERN_LENGTH = 16_384;

export type SearchResult = {
  status: "complete" | "truncated" | "timed_out";
  lines: ResultLine[];
  notes: string[];
  hasUnreadableFiles: boolean;
};

/** Runs a search on another thread, because only terminating its thread can interrupt a regular expression. */
export async function runSearch(job: SearchJob, signal: AbortSignal): Promise<SearchResult> {
  const { pattern, glob = "" }: GrepInput = job.query.input;
  const patternLength = Math.max(pattern.length, glob.length);
  if (patternLength > MAX_PATTERN_LENGTH) {
    throw new Error(`pattern length ${patternLength} exceeds the maximum of ${MAX_PATTERN_LENGTH}`);
  }
  const { thread, releaseThread } = await acquireThread(signal);
  const lines: ResultLine[] = [];
  const completion = createDeferred<SearchSummary | "timed_out">();
  let isRunning = true;

  async function sendDocumentText(file: ResolvedPath): Promise<void> {
    const sendReply = (reply: DocumentReply) => thread.postMessage(reply);
    try {
      sendReply({ document: await extractDocumentText(file, signal) });
    } catch (error) {
      if (isDescriptorLimitError(error)) completion.reject(error);
      else sendReply({ failure: error instanceof PathError ? "no_text" : "unreadable" });
    }
  }

  function handleMessage(message: WorkerMessage): void {
    if (message.type === "line") lines.push(message.line);
    else if (message.type === "document") void sendDocumentText(message.file);
    else {
      isRunning = false;
      if (message.type === "done") completion.resolve(message.summary);
      else if (message.type === "path_error") completion.reject(new PathError(message.code, message.message));
      else completion.reject(Object.assign(new Error(message.message), { code: message.code }));
    }
  }

  const timer = setTimeout(completion.resolve, TIMEOUT_SECONDS * 1000, "timed_out");
  try {
    thread.on("message", handleMessage).on("error", completion.reject).postMessage(job);
    const summary = await raceWithAbort(completion.promise, signal);
    if (summary === "timed_out") {
      const note = `The search timed out after ${TIMEOUT_SECONDS} s and is incomplete. Narrow the path or simplify the pattern.`;
      return { status: "timed_out", lines, notes: [note], hasUnreadableFiles: false };
    }
    const { truncated, notes, hasUnreadableFiles } = summary;
    return { status: truncated ? "truncated" : "complete", lines, notes, hasUnreadableFiles };
  } finally {
    clearTimeout(timer);
    thread.off("message", handleMessage).off("error", completion.reject);
    await releaseThread({ isRunning });
  }
}

/** Returns the text for the model. Throws if the result is empty and incomplete, which must not read as "no matches". */
export function formatSearchResult({ tool }: SearchQuery, result: SearchResult): string {
  const { status, lines, notes, hasUnreadableFiles } = result;
  const noteLines = notes.map((note) => `[${note}]`);
  if (lines.length > 0) return [...lines.map(({ text }) => text), ...noteLines].join("\n");
  if (status === "timed_out") throw new Error(notes.join("\n"));
  if (hasUnreadableFiles)
    throw new Error(["The search is incomplete: the unreadable paths may match", ...noteLines].join("\n"));
  return [tool === "Glob" ? "No files found" : "No matches found", ...noteLines].join("\n");
}
