import type { Block } from "../core/blocks.ts";
import type { Change } from "../core/changes.ts";
import type { ModelUsage } from "../core/usage.ts";
import type { Quote } from "../documents/find-quote.ts";
import type { Evidence } from "../workspace/evidence.ts";

/** The result that the model receives for one tool call. */
export type ToolResult = { content: string | Block[]; isError: boolean };

/** The cause of an error result. `rejected`: the handler failed or timed out. `denied`: approval was refused. */
export type ToolFailure =
  "unknown_tool" | "invalid_json" | "invalid_arguments" | "rejected" | "denied" | "interrupted" | "not_run";

/** A call's result with all its effects on the run, which are journaled atomically. */
export type ToolOutcome = {
  result: ToolResult;
  failure?: ToolFailure;
  /** Paths begin with `state` or `tasks`. */
  changes?: Change[];
  /** Present when this call ended the run. `derived` marks a `value` that is not the call's arguments. */
  accepted?: { value: unknown; derived?: true; quotes?: Quote[] };
  /** The tool's own token usage. `usage` is absent if the count is unknown. */
  spent?: ModelUsage[];
  /** One description for each repair that was applied to the arguments before validation. */
  repairs?: string[];
  /** Digests of the files and search results that the call returned. */
  evidence?: Evidence[];
  /** The snapshot of the workspace after the call. */
  snapshotId?: string;
};
