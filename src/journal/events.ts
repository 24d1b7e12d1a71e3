import type { Block } from "../core/blocks.ts";
import type { CompletionResponse, Delta, ServiceTier } from "../core/completion.ts";
import type { ErrorKind, ErrorRecord } from "../core/errors.ts";
import type { Json } from "../core/json.ts";
import type { Message, MessageOrigin } from "../core/messages.ts";
import type { TokenUsage } from "../core/usage.ts";
import type { ToolOutcome } from "../tools/outcome.ts";
import type { Task } from "../tools/tool-state.ts";
import type { Evidence } from "../workspace/evidence.ts";
import type { WorkspaceEvent } from "./workspace-state.ts";

/** A tool call that waits for a decision. */
export type PendingApproval = { callId: string; name: string; arguments: Record<string, unknown> };

/** `true` approves. `false` and `{ reason }` deny. `{ arguments }` approves with other arguments. */
export type ApprovalDecision = boolean | { reason: string } | { arguments: Record<string, unknown> };

/** The richest form that attachments may take: PDFs as files, extracted text, or access through Read and Grep. */
export type AttachmentMode = "native" | "text" | "tools";

export type ResetReason = "context_length" | "output_length";

/** A turn is one logical model call. Its `turn_finished` precedes the events of the reply's tool calls. */
type TurnEvent =
  | { type: "turn_started"; turn: number }
  /** `response` is the reply after `repairs`. `servedBy` is the `vendor/id` that was called, if that is not the session's model. */
  | {
      type: "turn_finished";
      turn: number;
      response: CompletionResponse;
      repairs?: string[];
      servedBy?: string;
      costUsd?: number;
    }
  /** `usage` is zero if the request was rejected, and absent if it is unknown. */
  | { type: "request_failed"; error: ErrorRecord; usage?: TokenUsage; outputBegan?: true }
  /** A request without output kept the conversation in the vendor's prompt cache during a long wait. */
  | { type: "cache_renewed"; model: string; usage?: TokenUsage; tier?: ServiceTier; costUsd?: number }
  | { type: "waiting"; kind: ErrorKind; ms: number }
  /** A user message that the host wrote. */
  | { type: "prompted"; reason: MessageOrigin; text: string };

type ToolEvent =
  | {
      type: "tool_started";
      callId: string;
      name: string;
      arguments: Record<string, unknown>;
      readOnly: boolean;
      resumable?: true;
      /** The snapshot of the workspace before the call. With `rollback`, it is restored if the call is interrupted. */
      snapshotId?: string;
      rollback?: true;
    }
  /** The heartbeat of a long call that may be changing files which the run has read. */
  | { type: "tool_running"; callId: string; name: string }
  | ({ type: "tool_finished"; callId: string; name: string; durationMs: number } & ToolOutcome)
  /** The vendor refused a request with these results of the last reply, so the transcript now has `content` instead. */
  | { type: "results_replaced"; results: { callId: string; content: string | Block[] }[] }
  /** `approvalId` is the `callId` that a decision names. It differs only if the journal has used that id before. */
  | { type: "approval_requested"; approvalId: string; callId: string; name: string; arguments: Record<string, unknown> }
  | { type: "approval_decided"; approvalId: string; decision: ApprovalDecision };

type LifecycleEvent =
  | {
      type: "run_started";
      prompt: string;
      system?: string;
      label?: string;
      state: Record<string, unknown>;
      submitTool?: string;
      /** In a batch: the number of leading characters that other items share, in `system` and then `prompt`. */
      sharedPrefixLength?: number;
      /** The initial transcript and task list of an `Agent`. */
      messages?: Message[];
      tasks?: Task[];
    }
  /** The process holds nothing until the run is called again. The times are totals since the last restart. */
  | { type: "run_suspended"; workedMs?: number; waitedMs?: number }
  /** A restart resets the recovery counters. Continuing a suspended run resets nothing. */
  | {
      type: "run_resumed";
      turns: number;
      cause?: "restart" | "suspension";
      submitTool?: string;
      /** Replaces the evidence for the files that an interrupted call may have changed. */
      evidence?: Evidence[];
    }
  | {
      type: "session_started";
      harness: string;
      model: string;
      /** The `vendor/id` of `model`, if it is written otherwise. */
      servedBy?: string;
      origin: string;
      /** The blocks that follow the prompt from this session on. Absent if they are unchanged. */
      attachments?: Block[];
      attachmentMode?: AttachmentMode;
      /** Follows the prompt in a fresh session. */
      briefing?: string;
      /** The session continues the transcript. */
      continued?: true;
      /** A context policy applies, so each reply keeps the vendor's count of its prompt tokens. */
      boundsContext?: true;
      /** Requests go through a vendor's Batch API, so an interrupted one is not billed again. */
      batched?: true;
    }
  | { type: "session_finished"; costUsd?: number }
  /** A request without any of the task's content was answered, which shows that the vendor is up. */
  | { type: "probe_finished"; usage?: TokenUsage }
  | { type: "reset"; reason: ResetReason }
  | { type: "fallback"; from: string; to: string; error: ErrorRecord }
  /** `key` identifies one execution of one graph node. */
  | { type: "node_finished"; key: string; node: string; update: Json; evidence?: Evidence[] }
  | { type: "failed"; error: ErrorRecord };

export type UntimedEvent<Result = unknown> =
  TurnEvent | ToolEvent | WorkspaceEvent | LifecycleEvent | { type: "finished"; result: Result };

/** Every event except the deltas, with its time in milliseconds since 1970. A journal is a sequence of these. */
export type JournalEvent<Result = unknown> = UntimedEvent<Result> & { at: number };

export type RunEvent<Result = unknown> = JournalEvent<Result> | Delta;

export type JournalEventByType<Type extends JournalEvent["type"]> = Extract<JournalEvent, { type: Type }>;
