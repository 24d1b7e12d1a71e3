import type { Writable } from "node:stream";

/** One shell command, with the part of the file system that it may use. All paths are absolute and free of links. */
export type SandboxCommand = {
  /** A Bash command line. */
  command: string;
  /** The workspace, which is the working directory and has the same path inside the sandbox. */
  cwd: string;
  /** False if the whole workspace is read-only. */
  writable: boolean;
  /** Entries of the workspace that must not be changed, removed or moved. */
  readOnlyPaths: readonly string[];
  /** Entries of the workspace whose content must also be unreadable. */
  hiddenPaths: readonly string[];
  /** When it aborts, every process of the command must be killed. */
  signal: AbortSignal;
  /** Receives standard output and standard error, in order. */
  onOutput(chunk: Uint8Array): void;
  /** A pipe for the command's processes to inherit. Its end of file tells when they stopped, even if the host died. */
  livenessPipe?: Writable;
};

/** A back end that confines commands. */
export interface Sandbox {
  /** Resolves when no process of the command is left, also after an abort. Rejects if it cannot be confined. */
  runCommand(command: SandboxCommand): Promise<{ exitCode: number }>;
}

/** The part of a command that a sandbox can be set up from. */
export type SandboxLayout = Pick<SandboxCommand, "cwd" | "writable" | "readOnlyPaths" | "hiddenPaths" | "livenessPipe">;

/** A sandbox that is being set up for one command. Disposing of it kills its processes. */
export interface PreparedSandbox extends Sandbox, Disposable {
  /** Resolves to false if the setup has failed. */
  readonly isReady: Promise<boolean>;
}

/** The default back end can set up a sandbox while the workspace is being scanned. */
export type SandboxBackend = Sandbox & { prepareSandbox?(layout: SandboxLayout): Promise<PreparedSandbox> };

/** A host path that commands can access at the same path. A string is read-only. */
export type SandboxMount = string | { path: string; writable?: boolean };

/** The access beyond the workspace that the default back end, bubblewrap, grants. */
export type SandboxOptions = {
  /** Shares the host's network, including its loopback interface. Default: false. */
  network?: boolean;
  mounts?: readonly SandboxMount[];
  /** Variables for commands, which inherit none from the host. */
  env?: Readonly<Record<string, string>>;
};

export type ResolvedSandboxOptions = Required<Omit<SandboxOptions, "mounts">> & {
  mounts: { path: string; writable: boolean }[];
};
