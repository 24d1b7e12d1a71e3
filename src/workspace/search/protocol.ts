// The messages between the main thread and a search thread.
import type { DocumentText } from "../document-text.ts";
import type { PathErrorCode } from "../errors.ts";
import type { SearchQuery, WorkspaceOptions } from "../query.ts";
import type { ResolvedPath } from "../workspace.ts";

export type SearchJob = {
  options: WorkspaceOptions;
  query: SearchQuery;
  /** Ends the search as soon as it has produced this many lines. */
  stopAfterLines?: number;
  /** Instead of searching, reports the first path in the query's scope that changed since this time. */
  changedSinceMs?: number;
};

/** `text` is the whole line as the model sees it, and `path` is the file to which it belongs. */
export type ResultLine = { path: string; text: string };

export type SearchSummary = { truncated: boolean; hasUnreadableFiles: boolean; notes: string[] };

export type DocumentReply = { document: DocumentText } | { failure: "no_text" | "unreadable" };

export type WorkerMessage =
  // Lines are sent as they are found, so that a search which times out still has them.
  | { type: "line"; line: ResultLine }
  // The document libraries load on the main thread only, which answers with a `DocumentReply`.
  | { type: "document"; file: ResolvedPath }
  | { type: "done"; summary: SearchSummary }
  | { type: "path_error"; message: string; code: PathErrorCode }
  | { type: "error"; message: string; code: string | undefined };
