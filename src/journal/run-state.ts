import type { Block } from "../core/blocks.ts";
import { applyChanges } from "../core/changes.ts";
import { type CompletionResponse, isCompleteResponse, type ToolCall } from "../core/completion.ts";
import { getErrorPolicy } from "../core/error-policy.ts";
import type { ErrorRecord, Progress } from "../core/errors.ts";
import { cloneJson, type Json } from "../core/json.ts";
import { Message } from "../core/messages.ts";
import { addUsage, createTokenUsage, type TokenUsage } from "../core/usage.ts";
import type { ToolOutcome } from "../tools/outcome.ts";
import type { ToolState } from "../tools/tool-state.ts";
import type { Evidence } from "../workspace/evidence.ts";
import { CallLog } from "./call-log.ts";
import { type Charge, estimateUsage, type SessionInfo } from "./charge.ts";
import { buildInitialPrompt, Conversation } from "./conversation.ts";
import type { ApprovalDecision, JournalEvent, JournalEventByType, PendingApproval } from "./events.ts";
import { getEvidenceKey } from "./evidence.ts";
import type { PendingCall } from "./pending-call.ts";
import { RecoveryCounters } from "./recovery-counters.ts";
import type { JournalRecord } from "./store.ts";
import { applySnapshot, applyWorkspaceEvent, type WorkspaceEvent, type WorkspaceState } from "./workspace-state.ts";

/** Starts the `origin` of a session on the caller's own LLM, whose address is unknown. */
export const CUSTOM_LLM_ORIGIN = "llm:";

/** The `reason`s of failures that the same transcript would cause again. */
const NON_RESUMABLE_REASONS = new Set([
  "maxNudges",
  "maxContextResets",
  "maxOutputResets",
  "repeatedFailures",
  "contentFilter",
  "incompleteReply",
]);

export type Approval = { request: PendingApproval; decision?: ApprovalDecision };

/**
 * The state of one run. Only `apply` changes it, live and on replay alike, so a run that is read back from its journal
 * is in the state in which it stopped. Usage and approvals include those of the run's descendants.
 */
export class RunState {
  readonly parent: RunState | undefined;
  readonly root: RunState;
  /** The states of sub-agents, by the key of the call or node that started them, then by child key. */
  readonly children = new Map<string, Map<string, RunState>>();

  status: "new" | "running" | "suspended" | "finished" | "failed" = "new";
  task: { prompt: string; system?: string; label?: string; attachments?: Block[]; sharedPrefixLength?: number } = {
    prompt: "",
  };
  submitTool: string | undefined;
  /** Set while `status` is `failed`. */
  error: ErrorRecord | undefined;
  /** Present once a call of the submit tool has been accepted. `hasCalledModel` means that its check cost tokens. */
  accepted:
    | (NonNullable<ToolOutcome["accepted"]> & { call: ToolCall | undefined; hasCalledModel: boolean })
    | undefined;

  conversation = new Conversation();
  /** False if the transcript does not fit or is what failed. The next session then starts from a briefing. */
  isTranscriptReusable = false;
  /** The transcript tells the model that few turns are left. */
  hasTurnsWarning = false;
  /** The reply of the current turn, once it has arrived. */
  lastResponse: CompletionResponse | undefined;
  lastUsage: TokenUsage | undefined;
  /** The last text that the model wrote, and the last that it wrote beside a call. */
  lastText = "";
  lastCallComment = "";
  readonly callLog = new CallLog();
  toolState: ToolState = { state: {}, tasks: [] };

  session: SessionInfo | undefined;
  /** The current harness and model. On the caller's own LLM, the model is the one that wrote the last reply. */
  config: { harness: string; model: string } | undefined;
  /** The origins that have responded, even with an error. */
  readonly reachableOrigins = new Set<string>();

  /** The candidates that the run has fallen back from. A restart tries them again, unless the run was escalated. */
  readonly abandonedCandidates = new Map<string, ErrorRecord>();

  turnCount = 0;
  /** The request of the current turn: `none` once it has been answered, `failed` between two attempts. */
  requestStatus: "none" | "in_flight" | "failed" = "none";
  /** After a `waiting` event, the request is not in flight before this time. */
  #retryAtMs = 0;
  counters = new RecoveryCounters();
  /** The times that count against `limits.wallMs` and `limits.maxTotalWaitMs` when a suspended run continues. */
  elapsed = { workedMs: 0, waitedMs: 0 };

  usage = createTokenUsage();
  /** False once the usage of any request is unknown. */
  usageComplete = true;
  readonly charges: Charge[] = [];
  readonly approvals = new Map<string, Approval>();
  /** On the root only: the latest evidence for each file and search, and the calls whose effects it may not reflect. */
  readonly evidence = new Map<string, Evidence>();
  readonly unfinishedEffects = new Set<PendingCall>();
  /** On the root only: present once the workspace has a snapshot. */
  workspace: WorkspaceState | undefined;
  /** The updates of a graph's finished nodes, by key. */
  readonly nodeUpdates = new Map<string, Json>();

  constructor(parent?: RunState) {
    this.parent = parent;
    this.root = parent?.root ?? this;
  }

  apply(event: JournalEvent): void {
    switch (event.type) {
      case "run_started":
        this.#startRun(event);
        break;
      case "run_resumed":
        this.#resumeRun(event);
        break;
      case "run_suspended":
        this.status = "suspended";
        this.elapsed = { workedMs: event.workedMs ?? 0, waitedMs: event.waitedMs ?? 0 };
        this.#undoOpenTurn();
        break;
      case "session_started":
        this.#startSession(event);
        break;
      case "session_finished":
        if (this.session) this.session.reportedCostUsd = event.costUsd;
        break;
      case "prompted":
        this.conversation.addMessage({ role: "user", content: event.text, origin: event.reason });
        if (event.reason === "nudge") this.counters.nudgeCount++;
        if (event.reason === "turns_low") this.hasTurnsWarning = true;
        if (event.reason === "turns_raised") this.hasTurnsWarning = false;
        break;
      case "turn_started":
        this.conversation.closeTurn();
        this.turnCount = event.turn;
        this.lastResponse = undefined;
        this.requestStatus = "in_flight";
        this.#retryAtMs = 0;
        break;
      case "turn_finished":
        this.#finishTurn(event);
        break;
      case "request_failed":
        this.#failRequest(event);
        break;
      case "waiting":
        this.requestStatus = "in_flight";
        this.#retryAtMs = event.at + event.ms;
        break;
      case "cache_renewed":
        this.#addRequestCharge(event.at, event.usage, { model: event.model, tier: event.tier, costUsd: event.costUsd });
        break;
      case "probe_finished":
        if (event.usage) this.#addRequestCharge(event.at, event.usage);
        break;
      case "tool_started":
        this.#startCall(event);
        break;
      case "tool_running": {
        const started = this.conversation.findPendingCall(event.callId)?.started;
        if (started) started.heartbeatAtMs = event.at;
        break;
      }
      case "tool_finished":
        this.#finishCall(event);
        break;
      case "results_replaced":
        this.conversation.replaceResults(event.results);
        this.isTranscriptReusable = true;
        this.#undoOpenTurn();
        break;
      case "approval_requested":
        this.#requestApproval(event);
        break;
      case "approval_decided": {
        const approval = this.approvals.get(event.approvalId);
        if (approval) approval.decision ??= event.decision;
        break;
      }
      case "reset":
        this.#reset(event);
        break;
      case "fallback":
        this.#checkTranscriptAfter(event.error);
        this.requestStatus = "none";
        this.counters = new RecoveryCounters();
        this.abandonedCandidates.set(event.from, event.error);
        break;
      case "workspace_opened":
      case "workspace_restored":
      case "workspace_undone":
        this.#updateWorkspace(event);
        break;
      case "node_finished":
        this.nodeUpdates.set(event.key, event.update);
        this.children.delete(event.key);
        for (const entry of event.evidence ?? []) this.#addEvidence(entry);
        break;
      case "finished":
        this.status = "finished";
        break;
      case "failed":
        this.status = "failed";
        this.error = event.error;
        this.#checkTranscriptAfter(event.error);
        this.#abandonRequests(event.at);
        break;
    }
  }

  /** Returns the state for `scope`, a path of `/callKey:childKey` segments, and creates it on first use. */
  getDescendant(scope: string): RunState {
    let state: RunState = this;
    for (const segment of scope.split("/").slice(1)) {
      const [callKey = "", childKey = ""] = segment.split(":");
      state = state.getChild(callKey, childKey);
    }
    return state;
  }

  getChild(callKey: string, childKey: string): RunState {
    const siblings = this.children.get(callKey) ?? new Map<string, RunState>();
    const child = siblings.get(childKey) ?? new RunState(this);
    this.children.set(callKey, siblings.set(childKey, child));
    return child;
  }

  /** True if a sub-agent of the call or node `callKey` is suspended. */
  hasSuspendedChild(callKey: string): boolean {
    const siblings = this.children.get(callKey);
    return siblings !== undefined && [...siblings.values()].some(({ status }) => status === "suspended");
  }

  getPendingApprovals(): PendingApproval[] {
    return [...this.approvals.values()]
      .filter(({ decision }) => decision === undefined)
      .map(({ request }) => cloneJson(request));
  }

  getProgress(): Progress {
    return { turns: this.turnCount, usage: this.usage, state: cloneJson(this.toolState.state) };
  }

  /** A tool reports its model as a response names it, without the vendor. That is taken to be the session's vendor. */
  qualifyModel(model: string): string {
    const sessionModel = this.session?.configuredModel ?? "";
    return model.includes("/") ? model : sessionModel.slice(0, sessionModel.indexOf("/") + 1) + model;
  }

  /** Counts consecutive context resets. A session that made a new successful call restarts the count. */
  countContextResets(): number {
    return this.callLog.hasSessionProgressed() ? 0 : this.counters.contextResetCount;
  }

  #startRun({
    prompt,
    system,
    label,
    sharedPrefixLength,
    state,
    tasks = [],
    messages,
    submitTool,
  }: JournalEventByType<"run_started">): void {
    this.status = "running";
    this.task = { prompt, system, label, sharedPrefixLength };
    this.submitTool = submitTool;
    this.toolState = cloneJson({ state, tasks });
    if (messages) this.conversation = new Conversation(messages);
  }

  #resumeRun({ cause, submitTool, evidence = [], at }: JournalEventByType<"run_resumed">): void {
    for (const entry of evidence) this.#addEvidence(entry);
    this.unfinishedEffects.clear();
    this.#abandonRequests(at);
    this.#undoOpenTurn();
    this.status = "running";
    this.error = undefined;
    this.submitTool = submitTool;
    if (cause === "suspension") return;
    this.counters = new RecoveryCounters();
    this.elapsed = { workedMs: 0, waitedMs: 0 };
    for (const [name, { reason }] of this.abandonedCandidates) {
      if (reason !== "maxRejectedSubmissions") this.abandonedCandidates.delete(name);
    }
  }

  /** An unanswered request will be sent again, and the repeat is not a new turn. */
  #undoOpenTurn(): void {
    if (this.requestStatus !== "none") this.turnCount--;
    this.requestStatus = "none";
  }

  /** A request that was in flight when its process stopped may have been billed. */
  #abandonRequests(atMs: number): void {
    if (this.requestStatus === "in_flight") {
      if (!this.session?.isBatched && atMs >= this.#retryAtMs) this.#addRequestCharge(atMs, undefined);
      this.requestStatus = "failed";
    }
    for (const siblings of this.children.values()) {
      for (const child of siblings.values()) child.#abandonRequests(atMs);
    }
  }

  #startSession({
    harness,
    model,
    servedBy,
    origin,
    briefing,
    continued,
    boundsContext,
    batched,
    attachments,
    attachmentMode,
  }: JournalEventByType<"session_started">): void {
    this.session = {
      harness,
      model,
      configuredModel: servedBy ?? model,
      origin,
      boundsContext: boundsContext === true,
      isBatched: batched === true,
      attachmentMode,
    };
    if (attachments) {
      this.task.attachments = attachments;
      this.#undoOpenTurn();
    }
    this.config = { harness, model };
    this.isTranscriptReusable = true;
    if (continued) {
      this.conversation.closeTurn();
      return;
    }
    const firstMessage = Message.human(buildInitialPrompt(this.task.prompt, this.task.attachments, briefing));
    this.conversation = new Conversation([firstMessage]);
    this.lastResponse = undefined;
    this.hasTurnsWarning = false;
  }

  #finishTurn({ response, servedBy, costUsd, at }: JournalEventByType<"turn_finished">): void {
    const { session } = this;
    for (const { model, usage } of response.failedRequests ?? []) {
      this.#addRequestCharge(at, usage, { model, configuredModel: model });
    }
    if (session && servedBy) session.configuredModel = servedBy;
    this.lastUsage = response.usage;
    this.requestStatus = "none";
    this.lastResponse = response;
    this.conversation.addReply(
      response,
      this.turnCount,
      session?.boundsContext ? response.usage?.promptTokens : undefined,
    );
    this.isTranscriptReusable = isCompleteResponse(response);
    this.#addRequestCharge(at, response.usage, { model: response.model, tier: response.tier, costUsd });
    this.lastText = response.content || this.lastText;
    if (response.toolCalls.length > 0) this.lastCallComment = response.content || this.lastCallComment;
    else this.counters.applyTurn([], this.submitTool);
    if (!session) return;
    this.reachableOrigins.add(session.origin);
    if (session.origin.startsWith(CUSTOM_LLM_ORIGIN)) this.config = { harness: session.harness, model: response.model };
  }

  #failRequest(event: JournalEventByType<"request_failed">): void {
    this.requestStatus = "failed";
    this.#addRequestCharge(event.at, event.usage);
    this.counters.applyRequestFailure(event);
    this.#checkTranscriptAfter(event.error);
    if (event.error.status && this.session) this.reachableOrigins.add(this.session.origin);
  }

  #checkTranscriptAfter({ name, kind, reason }: ErrorRecord): void {
    // A ConfigurationError during a request means that the transcript could not be encoded for the vendor.
    const isUnencodable = name === "ConfigurationError" && this.requestStatus === "in_flight";
    const isRefused = kind !== undefined && getErrorPolicy({ kind }).action === "shrink";
    if (isUnencodable || isRefused || NON_RESUMABLE_REASONS.has(reason ?? "")) this.isTranscriptReusable = false;
  }

  #reset({ reason }: JournalEventByType<"reset">): void {
    if (reason === "context_length") this.counters.contextResetCount = this.countContextResets() + 1;
    else this.counters.outputResetCount++;
    this.callLog.sessionStartIndex = this.callLog.entries.length;
    this.isTranscriptReusable = false;
    this.requestStatus = "none";
  }

  #updateWorkspace(event: WorkspaceEvent): void {
    this.workspace = applyWorkspaceEvent(this.workspace, event);
    if (event.type === "workspace_restored") for (const entry of event.evidence ?? []) this.#addEvidence(entry);
    if (event.type !== "workspace_undone") return;
    this.accepted = undefined;
    this.status = "failed";
    this.error = { name: "UndoneError", message: "The run's changes were undone, so its answer no longer counts." };
  }

  #startCall(event: JournalEventByType<"tool_started">): void {
    const { callId, arguments: args, readOnly, resumable, snapshotId, rollback, at } = event;
    const { workspace } = this.root;
    const pendingCall = this.conversation.findPendingCall(callId);
    if (!pendingCall) return;
    const atMs = pendingCall.started?.atMs ?? at;
    pendingCall.started = {
      call: { ...pendingCall.call, arguments: args },
      atMs,
      readOnly,
      interruptPolicy: readOnly || resumable ? "rerun" : rollback ? "rollback" : "report",
    };
    if (workspace && snapshotId) applySnapshot(workspace, snapshotId, rollback && pendingCall);
    pendingCall.outcome = undefined;
    if (!readOnly && !resumable) this.root.unfinishedEffects.add(pendingCall);
  }

  #finishCall(event: JournalEventByType<"tool_finished">): void {
    const { conversation, counters } = this;
    const pendingCall = conversation.findPendingCall(event.callId);
    for (const { model, usage } of event.spent ?? []) {
      this.#addCharge({
        model,
        configuredModel: this.qualifyModel(model),
        usage: usage ?? createTokenUsage(),
        isEstimated: !usage,
        atMs: event.at,
      });
    }
    for (const entry of event.evidence ?? []) this.#addEvidence(entry);
    const { workspace } = this.root;
    if (workspace && event.snapshotId) applySnapshot(workspace, event.snapshotId);
    if (workspace && event.failure === "not_run" && workspace.openCall === pendingCall) workspace.openCall = undefined;
    if (event.changes) applyChanges(this.toolState, event.changes);
    if (event.changes?.some(({ path }) => path[0] === "state")) counters.applyStateChange();
    if (event.accepted) {
      const hasCalledModel = event.spent !== undefined || this.children.has(pendingCall?.key ?? "");
      this.accepted ??= { ...event.accepted, call: pendingCall?.started?.call, hasCalledModel };
    }
    if (!pendingCall) return;

    // A call that an abort kept from running, or interrupted while it was safe to run again, is still to be made.
    const { failure } = event;
    pendingCall.outcome = event;
    if (failure !== "interrupted") this.root.unfinishedEffects.delete(pendingCall);
    else if (pendingCall.started) pendingCall.started.interruptedAtMs ??= event.at;
    if (failure === "not_run") pendingCall.started = undefined;
    if (failure === "not_run" || (failure === "interrupted" && pendingCall.started?.interruptPolicy !== "report"))
      return;

    pendingCall.isFinal = true;
    this.children.delete(pendingCall.key);
    this.callLog.addCall(pendingCall);
    const isRejected = failure === "rejected" || failure === "invalid_arguments";
    if (isRejected && pendingCall.started && event.name === this.submitTool) counters.rejectedSubmissionCount++;
    if (conversation.pendingCalls.every(({ isFinal }) => isFinal))
      counters.applyTurn(conversation.pendingCalls, this.submitTool);
  }

  #requestApproval({ approvalId, callId, name, arguments: args }: JournalEventByType<"approval_requested">): void {
    const pendingCall = this.conversation.findPendingCall(callId);
    if (pendingCall) pendingCall.approvalId = approvalId;
    const approval = { request: { callId: approvalId, name, arguments: args } };
    for (let state: RunState | undefined = this; state; state = state.parent) state.approvals.set(approvalId, approval);
  }

  #addEvidence(entry: Evidence): void {
    this.root.evidence.set(getEvidenceKey(entry), entry);
  }

  /** Without `usage`, the charge is an estimate. */
  #addRequestCharge(
    atMs: number,
    usage: TokenUsage | undefined,
    details?: Partial<Pick<Charge, "model" | "configuredModel" | "tier" | "costUsd">>,
  ): void {
    const { session } = this;
    const configuredModel = session?.configuredModel ?? "";
    const billedUsage = usage ?? estimateUsage(this.task.system, this.conversation, this.lastResponse !== undefined);
    this.#addCharge({
      model: configuredModel,
      configuredModel,
      usage: billedUsage,
      isEstimated: !usage,
      atMs,
      session,
      ...details,
    });
  }

  #addCharge(charge: Charge): void {
    if (charge.usage.totalTokens === 0 && !charge.isEstimated) return;
    for (let state: RunState | undefined = this; state; state = state.parent) {
      state.charges.push(charge);
      if (charge.isEstimated) state.usageComplete = false;
      else state.usage = addUsage(state.usage, charge.usage);
    }
  }
}

/** Returns the root state after `records`. */
export function replayRecords(records: Iterable<JournalRecord>): RunState {
  const root = new RunState();
  for (const record of records) {
    const state = record.scope ? root.getDescendant(record.scope) : root;
    state.apply(record as JournalEvent);
  }
  return root;
}
