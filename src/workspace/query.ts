// The inputs of Read, Glob and Grep. They are plain JSON, because they are sent to threads and stored as evidence.

/** Globs relative to `cwd`. `allowPaths` admits credential files, and `denyPaths` excludes further paths. */
export type PathRules = { allowPaths?: readonly string[]; denyPaths?: readonly string[] };

/** `cwd` is absolute. */
export type WorkspaceOptions = PathRules & { cwd: string };

export type ReadInput = {
  file_path: string;
  offset?: number;
  limit?: number;
  byte_offset?: number;
  max_bytes?: number;
  pages?: string;
};

export type GlobInput = { pattern: string; path?: string };

export type GrepInput = GlobInput & {
  glob?: string;
  type?: string;
  output_mode?: "content" | "files_with_matches" | "count";
  head_limit?: number;
  "-i"?: boolean;
  "-n"?: boolean;
  "-A"?: number;
  "-B"?: number;
  "-C"?: number;
};

export type SearchQuery = { tool: "Glob"; input: GlobInput } | { tool: "Grep"; input: GrepInput };
export type Query = SearchQuery | { tool: "Read"; input: ReadInput };
