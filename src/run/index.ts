export type { AgentConfig } from "./candidate.ts";
export { type BackendOptions, backendCapabilities, resolveAgentConfig, resolveModelPool } from "./config.ts";

export type { Capabilities } from "./harnesses/harness.ts";
export type { HarnessName } from "./harnesses/index.ts";
export type { Limits } from "./limits.ts";
export { configureLogging, type LoggingOptions } from "./logging.ts";
export type {
  AnyRunOptions,
  Attachment,
  CheckVerdict,
  OutputRunOptions,
  RedoMode,
  RunOptions,
  RunResult,
} from "./options.ts";
export { ModelPool, parseModelPool } from "./pool.ts";
export { runAgent } from "./run-agent.ts";
export { diffRun, type UndoOptions, type UndoResult, undoRun } from "./run-changes.ts";
