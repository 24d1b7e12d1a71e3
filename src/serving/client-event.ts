// The view of a run that is safe to send to a browser. Every field is copied by name, so a new one stays private.
import { AgentApprovalError } from "../agent/errors.ts";
import { ConfigurationError } from "../core/errors.ts";
import { CheckpointError } from "../journal/errors.ts";
import type { PendingApproval } from "../journal/events.ts";
import type { AgentStreamEvent } from "./event-feed.ts";

type ClientRunStatus = "running" | "retrying" | "suspended" | "finished" | "failed";

type UnscopedClientEvent =
  | { type: "text_delta"; text: string }
  /** The complete text of a reply, which replaces its deltas. */
  | { type: "text"; text: string }
  | { type: "tool"; callId: string; name: string; status: "running" | "finished" | "failed" | "denied" }
  | ({ type: "approval_requested" } & PendingApproval)
  | { type: "approval_decided"; callId: string; approved: boolean }
  /** Any status invalidates the deltas of the same scope that no `text` has completed. */
  | { type: "status"; status: ClientRunStatus };

/** `scope` is present on the events of a sub-agent. */
export type ClientEvent = UnscopedClientEvent & { scope?: string };

/** The last event of a response. The run has released its checkpoint by then. */
export type EndEvent =
  | { type: "end"; status: "finished" }
  | { type: "end"; status: "awaiting_approval"; pending: PendingApproval[] }
  | { type: "end"; status: "error"; code: keyof typeof ERROR_MESSAGES; message: string };

const ERROR_MESSAGES = {
  in_use: "This run is already in progress. Reconnect with Last-Event-ID to follow it.",
  invalid_event_id: "Last-Event-ID must be the id of an event of this run.",
  failed: "The run failed.",
};

const RUN_STATUSES: Partial<Record<AgentStreamEvent["type"], ClientRunStatus>> = {
  run_started: "running",
  run_resumed: "running",
  request_failed: "retrying",
  reset: "retrying",
  run_suspended: "suspended",
  finished: "finished",
  failed: "failed",
};

/** The default view: text, tool names, statuses and approvals. Undefined for an event that the client does not get. */
export function toClientEvent(event: AgentStreamEvent): ClientEvent | undefined {
  const clientEvent = selectPublicFields(event);
  return clientEvent && event.scope ? { ...clientEvent, scope: event.scope } : clientEvent;
}

function selectPublicFields(event: AgentStreamEvent): UnscopedClientEvent | undefined {
  switch (event.type) {
    case "text_delta":
      return { type: "text_delta", text: event.text };
    case "turn_finished":
      return event.response.content ? { type: "text", text: event.response.content } : undefined;
    case "tool_started":
      return { type: "tool", callId: event.callId, name: event.name, status: "running" };
    case "tool_finished": {
      const status = event.failure === "denied" ? "denied" : event.failure ? "failed" : "finished";
      return { type: "tool", callId: event.callId, name: event.name, status };
    }
    case "approval_requested":
      return { type: "approval_requested", callId: event.approvalId, name: event.name, arguments: event.arguments };
    case "approval_decided": {
      const { decision } = event;
      const approved = typeof decision === "boolean" ? decision : "arguments" in decision;
      return { type: "approval_decided", callId: event.approvalId, approved };
    }
    default: {
      const status = RUN_STATUSES[event.type];
      return status && { type: "status", status };
    }
  }
}

/** The end of a stream whose iteration threw `error`. It contains none of the error's text. */
export function createEndEvent(error: unknown): EndEvent {
  if (error instanceof AgentApprovalError) return { type: "end", status: "awaiting_approval", pending: error.pending };
  let code: keyof typeof ERROR_MESSAGES = "failed";
  if (error instanceof CheckpointError && error.reason === "in_use") code = "in_use";
  if (error instanceof ConfigurationError && error.option === "lastEventId") code = "invalid_event_id";
  return { type: "end", status: "error", code, message: ERROR_MESSAGES[code] };
}
