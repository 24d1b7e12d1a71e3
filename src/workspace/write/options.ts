import type { WorkspaceOptions } from "../query.ts";
import type { SandboxBackend } from "../sandbox/sandbox.ts";

/** `globs` are relative to the absolute path `cwd`. */
export type ProtectionRule = { cwd: string; globs: readonly string[] };

export type WritableWorkspaceOptions = WorkspaceOptions & {
  /** The run's own `protect`, and that of its ancestors. */
  protectionRules: readonly ProtectionRule[];
  sandbox: SandboxBackend;
  /** False if only a check runs in the workspace. */
  writable: boolean;
};

export type WriteInput = { file_path: string; content: string };
export type EditInput = { file_path: string; old_string: string; new_string: string; replace_all?: boolean };
