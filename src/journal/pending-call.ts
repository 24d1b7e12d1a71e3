import type { ToolCall } from "../core/completion.ts";
import type { ToolOutcome } from "../tools/outcome.ts";

export const NOT_RUN_MESSAGE = "This call was not run.";

/** A tool call of the last reply, until the next message closes that turn. */
export type PendingCall = {
  readonly call: ToolCall;
  /** Identifies the call within its run, as `turn.index`. Call ids can repeat after a fresh session. */
  readonly key: string;
  /** Set while the handler may have started. `interruptPolicy` says what a resumed run does about that. */
  started?: {
    /** With the arguments that an approval may have edited. */ call: ToolCall;
    atMs: number;
    /** The time of the last heartbeat, and the time at which an abort interrupted the call. */
    heartbeatAtMs?: number;
    interruptedAtMs?: number;
    readOnly: boolean;
    interruptPolicy: "rerun" | "rollback" | "report";
    /** Present once the call's changes to the workspace have been rolled back. */
    rollback?: { keptPaths: string[] };
  };
  outcome?: ToolOutcome;
  /** False while a resumed run must still execute the call, although it may have a provisional `outcome`. */
  isFinal: boolean;
  approvalId?: string;
};
