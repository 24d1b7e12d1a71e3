import { ConfigurationError, OptionError } from "../../core/errors.ts";
import { checkChoice, checkKeys, checkValue } from "../../core/options.ts";
import type { WorkspaceOptions } from "../../workspace/query.ts";
import { resolveSandbox } from "../../workspace/sandbox/resolve-sandbox.ts";
import type { Sandbox, SandboxOptions } from "../../workspace/sandbox/sandbox.ts";
import { LazyWorkspace } from "../../workspace/write/lazy-workspace.ts";
import type { ProtectionRule } from "../../workspace/write/options.ts";
import type { AnyTool } from "../tool.ts";
import { FILE_TOOL_FACTORIES } from "./file-tools.ts";
import { createTaskTools } from "./tasks.ts";
import { createWriteTools, trackReads } from "./write-tools.ts";

const FILE_BUILTINS = ["read", "glob", "grep"] as const;
export const BUILTINS = [...FILE_BUILTINS, "tasks"] as const;
export type Builtin = (typeof BUILTINS)[number];

export type WriteOptions = {
  /** Adds Write, Edit and Bash, which can change files in `cwd`. */
  write?: boolean;
  /** Globs, relative to `cwd`, that no tool may change or create. */
  protect?: readonly string[];
  /** The access that commands get beyond `cwd`, or a back end that replaces bubblewrap. */
  sandbox?: SandboxOptions | Sandbox;
};

export type BuiltinOptions = WriteOptions & {
  /** The only directory that the file tools can access. */
  cwd?: string;
  /** By default the three file tools when `cwd` is given, and none otherwise. */
  allowed?: readonly Builtin[];
  /** Globs, relative to `cwd`, of credential files that the model may read. */
  allowPaths?: readonly string[];
  /** Globs, relative to `cwd`, of further paths to exclude. They take precedence over `allowPaths`. */
  denyPaths?: readonly string[];
};

/** Creates the file tools, which are confined to `cwd`, and the tools of the model's task list. */
export function builtinTools(options: BuiltinOptions = {}): AnyTool<unknown, unknown>[] {
  checkKeys("builtinTools()", options, ["cwd", "allowed", "allowPaths", "denyPaths", "write", "protect", "sandbox"]);
  return createBuiltinTools(options, createLazyWorkspace(options));
}

/** Returns undefined unless commands can run, through `write` or `check`. */
export function createLazyWorkspace(
  options: BuiltinOptions,
  hasCheck = false,
  inheritedRules: readonly ProtectionRule[] = [],
): LazyWorkspace | undefined {
  const { write = false } = options;
  checkValue("write", write, "a boolean", typeof write === "boolean");
  if (!write && !hasCheck) return undefined;
  const workspaceOptions = resolveWorkspaceOptions(options);
  if (!workspaceOptions) {
    throw new ConfigurationError(`${write ? "write" : "check"} needs cwd, the directory to work in`, { option: "cwd" });
  }
  const { cwd } = workspaceOptions;
  const protectionRules = [...inheritedRules, { cwd, globs: resolvePathRules("protect", options.protect, cwd) }];
  const sandbox = resolveSandbox(options.sandbox);
  return new LazyWorkspace({ ...workspaceOptions, protectionRules, sandbox, writable: write });
}

export function createBuiltinTools(options: BuiltinOptions, workspace?: LazyWorkspace): AnyTool<unknown, unknown>[] {
  const workspaceOptions = resolveWorkspaceOptions(options);
  const { allowed = workspaceOptions ? FILE_BUILTINS : [] } = options;
  if (!Array.isArray(allowed)) {
    throw new ConfigurationError(
      `The built-in tools must be a list, such as ["read"], received ${JSON.stringify(allowed)}`,
    );
  }
  for (const name of allowed) checkChoice("A built-in tool", String(name), BUILTINS);

  const tools = BUILTINS.filter((name) => allowed.includes(name)).flatMap((name) => {
    if (name === "tasks") return createTaskTools() as AnyTool<unknown, unknown>[];
    if (!workspaceOptions)
      throw new ConfigurationError(`The built-in tool "${name}" needs cwd, the directory that it may read`);
    return FILE_TOOL_FACTORIES[name](workspaceOptions);
  });
  if (!workspace?.options.writable) return tools;
  const trackedTools = tools.map((tool) => (tool.name === "Read" ? trackReads(tool, workspace) : tool));
  return [...trackedTools, ...createWriteTools(workspace)];
}

export function resolveWorkspaceOptions(options: BuiltinOptions): WorkspaceOptions | undefined {
  if (options.cwd === undefined) return undefined;
  const workspaceOptions: WorkspaceOptions = { cwd: resolveDirectory(options.cwd) };
  for (const name of ["allowPaths", "denyPaths"] as const) {
    const globs = resolvePathRules(name, options[name], workspaceOptions.cwd);
    if (globs.length > 0) workspaceOptions[name] = globs;
  }
  return workspaceOptions;
}

function resolvePathRules(optionName: string, optionValue: readonly string[] | undefined, cwd: string): string[] {
  const globs = optionValue ?? [];
  if (Array.isArray(globs)) return globs.map((glob) => normalizePathRule(optionName, glob, cwd));
  throw new ConfigurationError(`${optionName} must be a list of globs, received ${JSON.stringify(globs)}`);
}

/** Makes `glob` relative to `cwd`. A rule that could never match is an error, since it would exclude nothing. */
function normalizePathRule(optionName: string, glob: unknown, cwd: string): string {
  const relativeGlob = typeof glob === "string" && glob.startsWith(`${cwd}/`) ? `.${glob.slice(cwd.length)}` : glob;
  if (
    typeof relativeGlob === "string" &&
    !/^[./\s]*$|^(!(?!\()|~?\/|[a-z]:[\\/])|(^|\/)\.\.(\/|$)/i.test(relativeGlob)
  ) {
    return relativeGlob;
  }
  throw new ConfigurationError(
    `${optionName} must contain globs of paths inside cwd, without a leading "!", received ${JSON.stringify(glob)}`,
  );
}

export function resolveDirectory(cwd: string): string {
  const errorDetail = `must be a directory, received ${JSON.stringify(cwd)}`;
  try {
    const isDirectory = process.getBuiltinModule("node:fs").statSync(cwd).isDirectory();
    if (isDirectory) return process.getBuiltinModule("node:path").resolve(cwd);
  } catch (cause) {
    throw new OptionError("cwd", errorDetail, { cause });
  }
  throw new OptionError("cwd", errorDetail);
}
