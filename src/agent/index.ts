export { Agent, type AgentOptions, type AgentRunOptions, type Resumable } from "./agent.ts";
export type { Approvals } from "./approvals.ts";
export type { ContextPolicy } from "./context.ts";
export type { Price, Prices } from "./cost/prices.ts";
export {
  AgentApprovalError,
  AgentIncompleteError,
  AgentTimeoutError,
  AgentWaitError,
  type IncompleteReason,
} from "./errors.ts";
export type { Prompt } from "./initial-messages.ts";
export type { ParentContext } from "./run-context.ts";
export type { AgentProgress, AgentResult, Session } from "./session.ts";
export { loadSession, saveSession } from "./session-file.ts";
export type { Tracer } from "./tracer.ts";
