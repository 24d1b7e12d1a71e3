import type { Evidence } from "../workspace/evidence.ts";
import type { PathRules } from "../workspace/query.ts";
import type { PendingCall } from "./pending-call.ts";

/** The absolute paths of a workspace that has snapshots. */
export type WorkspaceRecord = PathRules & {
  directory: string;
  snapshotDirectory: string;
  /** For a batch item that works on a copy: the directory that was copied. */
  sourceDirectory?: string;
  snapshotId: string;
};

/** These are recorded in the root scope, since sub-agents share the root's workspace. */
export type WorkspaceEvent =
  /** Precedes the first snapshot id that each process records. */
  | { type: "workspace_opened"; workspace: WorkspaceRecord }
  /** The interrupted call was rolled back. `keptPaths` had changed again since the interruption. */
  | { type: "workspace_restored"; keptPaths: string[]; backupDirectory: string; evidence?: Evidence[] }
  | { type: "workspace_undone" };

export type WorkspaceState = WorkspaceRecord & {
  /** The call that has started since `snapshotId`, and must be rolled back if it has no result. */
  openCall?: PendingCall;
  /** A command can read any file, and records no evidence. */
  hasRunCommands?: boolean;
  isUndone?: boolean;
};

export const FILE_WRITING_TOOLS = ["Write", "Edit"];

export function applyWorkspaceEvent(
  state: WorkspaceState | undefined,
  event: WorkspaceEvent,
): WorkspaceState | undefined {
  if (event.type === "workspace_opened") return { hasRunCommands: state?.hasRunCommands, ...event.workspace };
  if (event.type === "workspace_undone") return state && { ...state, isUndone: true };
  const startRecord = state?.openCall?.started;
  if (startRecord?.interruptPolicy === "rollback") {
    startRecord.interruptPolicy = "report";
    startRecord.rollback = { keptPaths: event.keptPaths };
  }
  return state && { ...state, openCall: undefined };
}

/** `openCall` is the call that follows the snapshot, if that call can be rolled back. */
export function applySnapshot(state: WorkspaceState, snapshotId: string, openCall?: PendingCall): void {
  state.snapshotId = snapshotId;
  state.openCall = openCall;
  state.hasRunCommands ||= openCall !== undefined && !FILE_WRITING_TOOLS.includes(openCall.call.name);
}
