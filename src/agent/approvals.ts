import { ConfigurationError } from "../core/errors.ts";
import { toJson } from "../core/json.ts";
import type { ApprovalDecision } from "../journal/events.ts";
import type { Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";
import type { ToolRegistry } from "../tools/registry.ts";

/** Decisions by the `callId` that `AgentApprovalError.pending` gives. */
export type Approvals = Record<string, ApprovalDecision>;

/**
 * Returns the decisions that `state` does not yet hold, so that repeating a call with the same `approvals` is harmless.
 * Throws for an unknown call, a changed decision, or invalid arguments for one of the tools in `registry`.
 */
export async function findNewDecisions(
  state: RunState,
  approvals: Approvals = {},
  registry?: ToolRegistry,
): Promise<Approvals> {
  const newDecisions: [string, ApprovalDecision][] = [];
  for (const [callId, rawDecision] of Object.entries(approvals)) {
    const name = `approvals[${JSON.stringify(callId)}]`;
    const decision = toJson(rawDecision, name) as ApprovalDecision;
    const approval = state.approvals.get(callId);
    if (!approval) {
      const pendingIds = state.getPendingApprovals().map((pending) => pending.callId);
      throw new ConfigurationError(
        `${name} is an unknown callId. The pending calls are: ${pendingIds.join(", ") || "none"}`,
      );
    }
    if (approval.decision !== undefined) {
      if (JSON.stringify(approval.decision) === JSON.stringify(decision)) continue;
      throw new ConfigurationError(`${name} differs from the decision that this call already has`);
    }
    // The tools of a sub-agent are not known here. Their edited arguments are validated when the call runs.
    const isOwnCall = state.conversation.pendingCalls.some(({ approvalId }) => approvalId === callId);
    const tool = isOwnCall ? registry?.byName.get(approval.request.name) : undefined;
    if (tool && typeof decision === "object" && "arguments" in decision) {
      const { validateToolArguments } = await import("../tools/execute.ts");
      const validation = await validateToolArguments(tool, decision.arguments);
      if (!validation.isValid) throw new ConfigurationError(`${name}: ${validation.message}`, { option: "approvals" });
    }
    newDecisions.push([callId, decision]);
  }
  return Object.fromEntries(newDecisions);
}

export function recordDecisions(journal: Journal, decisions: Approvals): void {
  for (const [approvalId, decision] of Object.entries(decisions))
    journal.record({ type: "approval_decided", approvalId, decision });
}

/** A call id is unique only within one conversation, and a decision must name exactly one call of the whole journal. */
export function createApprovalId({ root }: RunState, callId: string): string {
  let approvalId = callId;
  for (let suffix = 2; root.approvals.has(approvalId); suffix++) approvalId = `${callId}-${suffix}`;
  return approvalId;
}
