import { createDeferred, type Deferred, getMonotonicMs, raceWithAbort } from "../core/async.ts";
import { normalizeContent, Text, toBlocks } from "../core/blocks.ts";
import type { ToolCall } from "../core/completion.ts";
import { ConfigurationError, getErrorMessage } from "../core/errors.ts";
import { redactSecrets } from "../core/redact.ts";
import { truncateText } from "../core/text.ts";
import type { ModelUsage } from "../core/usage.ts";
import type { UntimedEvent } from "../journal/events.ts";
import { HEARTBEAT_INTERVAL_MS } from "../journal/evidence.ts";
import { NOT_RUN_MESSAGE, type PendingCall } from "../journal/pending-call.ts";
import type { ModelDescription } from "../providers/describe-model.ts";
import { executeToolCall, validateToolArguments } from "../tools/execute.ts";
import type { ToolFailure, ToolOutcome, ToolResult } from "../tools/outcome.ts";
import type { ToolRegistry } from "../tools/registry.ts";
import type { AnyTool } from "../tools/tool.ts";
import type { Evidence } from "../workspace/evidence.ts";
import { toStorableAnswer } from "./accepted-answer.ts";
import { createApprovalId } from "./approvals.ts";
import { hasCostCap } from "./budget.ts";
import { addEvidence } from "./call-evidence.ts";
import { loadListPrices } from "./cost/prices.ts";
import {
  formatDenial,
  formatEditedArguments,
  formatMultipleSubmits,
  formatRollback,
  formatSubmitAfterFailure,
  INTERRUPTED_MESSAGE,
} from "./host-messages.ts";
import { ParentRun, type RunContext } from "./run-context.ts";
import type { TrackedCall } from "./workspace-tracker.ts";

export type DispatcherOptions = {
  context: RunContext;
  registry: ToolRegistry;
  deps: unknown;
  /** The models that the session may call. The limits of the first apply to the images and documents in results. */
  models: readonly ModelDescription[];
};

/** The part of the host that the dispatcher reports to. */
type DispatcherHost = {
  readonly done: boolean;
  readonly isSuspended: boolean;
  record(event: UntimedEvent): void;
  fail(error: unknown): void;
  suspend(): void;
};

/** A suspended call has no outcome: it is executed, or entered again, when the run continues. */
type CallOutcome = ToolOutcome | "suspended";

const createFailure = (failure: ToolFailure, content: string): ToolOutcome => ({
  result: { content, isError: true },
  failure,
});

/** Executes the calls of one reply. Every call gets exactly one result, so a transcript can always continue. */
export class ToolDispatcher {
  readonly #host: DispatcherHost;
  readonly #options: DispatcherOptions;
  #startNotifier: Deferred<void> | undefined;
  #pendingCalls: readonly PendingCall[] = [];
  #results: Promise<ToolResult>[] | undefined;

  constructor(host: DispatcherHost, options: DispatcherOptions) {
    this.#host = host;
    this.#options = options;
  }

  /** Adjacent read-only calls run concurrently. Every other call runs alone, in order. */
  start(pendingCalls: readonly PendingCall[]): void {
    if (this.#results) return;
    let lastExclusiveCall: Promise<unknown> = Promise.resolve();
    let concurrentCalls: Promise<unknown>[] = [];
    this.#pendingCalls = pendingCalls;
    this.#results = pendingCalls.map((pendingCall) => {
      const isConcurrent = this.#isConcurrent(pendingCall.call);
      const predecessors =
        isConcurrent || concurrentCalls.length === 0 ? lastExclusiveCall : Promise.all(concurrentCalls);
      const result = predecessors.then(() => this.#completeCall(pendingCall));
      if (isConcurrent) concurrentCalls.push(result);
      else {
        lastExclusiveCall = result;
        concurrentCalls = [];
      }
      return result;
    });
    this.#startNotifier?.resolve();
  }

  /** May be called before `start`. An id that is not among the calls gets the result of a call that was not run. */
  async getResult(callId: string): Promise<ToolResult> {
    if (!this.#results) {
      this.#startNotifier ??= createDeferred();
      await this.#startNotifier.promise;
    }
    const index = this.#pendingCalls.findIndex(({ call }) => call.id === callId);
    return this.#results?.[index] ?? { content: NOT_RUN_MESSAGE, isError: true };
  }

  /** Stops waiting for a reply, and resolves to all results in call order. */
  settle(): Promise<ToolResult[]> {
    this.start([]);
    return Promise.all(this.#results ?? []);
  }

  async #completeCall(pendingCall: PendingCall): Promise<ToolResult> {
    if (pendingCall.isFinal && pendingCall.outcome) return pendingCall.outcome.result;
    const { id: callId, name } = pendingCall.call;
    const startedAtMs = getMonotonicMs();
    const toolUsage: ModelUsage[] = [];
    let outcome: CallOutcome;
    try {
      outcome = await this.#resolveCall(pendingCall, toolUsage);
    } catch (error) {
      this.#host.fail(error);
      outcome = createFailure("interrupted", INTERRUPTED_MESSAGE);
    }
    if (outcome === "suspended") {
      this.#host.suspend();
      return { content: NOT_RUN_MESSAGE, isError: true };
    }
    if (toolUsage.length > 0) outcome.spent = [...toolUsage];
    const durationMs = Math.round(getMonotonicMs() - startedAtMs);
    this.#host.record({ type: "tool_finished", callId, name, durationMs, ...outcome });
    return outcome.result;
  }

  /** Decides whether the call may run, and runs it if so. */
  async #resolveCall(pendingCall: PendingCall, toolUsage: ModelUsage[]): Promise<CallOutcome> {
    const { context, registry } = this.#options;
    const { call, started } = pendingCall;
    if (started && started.interruptPolicy !== "rerun") {
      const { rollback } = started;
      return createFailure("interrupted", rollback ? formatRollback(rollback.keptPaths) : INTERRUPTED_MESSAGE);
    }
    const host = this.#host;
    if (host.done && !host.isSuspended) return createFailure("not_run", NOT_RUN_MESSAGE);

    const rejectionMessage = call.name === registry.submitTool ? this.#findSubmitRejection(pendingCall) : undefined;
    if (rejectionMessage) return host.isSuspended ? "suspended" : createFailure("rejected", rejectionMessage);

    // Later calls of the reply request their approvals too, so that one decision round covers them all.
    const tool = registry.byName.get(call.name);
    if (tool?.needsApproval && !pendingCall.approvalId && call.invalidArguments === undefined) {
      const validation = await validateToolArguments(tool, call.arguments).catch(
        (error) => ({ isValid: false, message: getErrorMessage(error) }) as const,
      );
      // An asynchronous schema might accept the arguments on a second validation, and the call would run unapproved.
      if (!validation.isValid) {
        const message = truncateText(redactSecrets(validation.message), registry.maxResultChars);
        return host.isSuspended ? "suspended" : createFailure("invalid_arguments", message);
      }
      await this.#requestApprovalIfNeeded(tool, call, validation.value);
    }
    const approval = pendingCall.approvalId ? context.journal.state.approvals.get(pendingCall.approvalId) : undefined;
    const decision = approval ? approval.decision : true;
    if (host.isSuspended || decision === undefined) return "suspended";
    if (decision === true) return await this.#executeWithSnapshots(pendingCall, call, toolUsage);
    if (decision === false) return createFailure("denied", formatDenial(undefined));
    if ("reason" in decision) return createFailure("denied", formatDenial(decision.reason));

    const outcome = await this.#executeWithSnapshots(
      pendingCall,
      { ...call, arguments: decision.arguments },
      toolUsage,
    );
    if (outcome === "suspended") return outcome;
    const content = normalizeContent([
      Text(formatEditedArguments(decision.arguments)),
      ...toBlocks(outcome.result.content),
    ]);
    return { ...outcome, result: { ...outcome.result, content } };
  }

  /** An accepted submission ends the run, so the model would never see an error or have its other submissions read. */
  #findSubmitRejection(submitCall: PendingCall): string | undefined {
    if (this.#pendingCalls.length === 1) return undefined;
    const { name } = submitCall.call;
    const submitCalls = this.#pendingCalls.filter(({ call }) => call.name === name);
    const distinctArguments = new Set(
      submitCalls.map(({ call }) => call.invalidArguments ?? JSON.stringify(call.arguments)),
    );
    if (distinctArguments.size > 1) return formatMultipleSubmits(name, submitCalls.length);
    const earlierCalls = this.#pendingCalls.slice(0, this.#pendingCalls.indexOf(submitCall));
    const failedCall = earlierCalls.find(({ outcome, isFinal }) => isFinal && outcome?.failure);
    return failedCall && formatSubmitAfterFailure(name, failedCall.call.name);
  }

  async #requestApprovalIfNeeded({ needsApproval }: AnyTool, call: ToolCall, input: unknown): Promise<void> {
    const { journal, signal } = this.#options.context;
    const isRequired = typeof needsApproval === "function" ? needsApproval(input as never) : needsApproval;
    if (!(await raceWithAbort(Promise.resolve(isRequired), signal))) return;
    const approvalId = createApprovalId(journal.state, call.id);
    journal.record({
      type: "approval_requested",
      approvalId,
      callId: call.id,
      name: call.name,
      arguments: call.arguments,
    });
  }

  /** In a run that writes, the caller's own tools can change the workspace too. */
  async #executeWithSnapshots(pendingCall: PendingCall, call: ToolCall, toolUsage: ModelUsage[]): Promise<CallOutcome> {
    const { openTracker, nearestWriter, journal } = this.#options.context;
    const tool = this.#options.registry.byName.get(call.name);
    const canWrite = tool && !tool.readOnly && (tool.workspace?.options.writable || nearestWriter === journal.state);
    const trackedCall = canWrite && openTracker ? await (await openTracker()).startCall(tool) : undefined;
    try {
      const outcome = await this.#executeCall(pendingCall, call, toolUsage, trackedCall);
      if (!trackedCall || outcome === "suspended" || outcome.failure === "not_run") return outcome;
      return { ...outcome, snapshotId: await trackedCall.commit() };
    } finally {
      if (trackedCall) await trackedCall.close();
    }
  }

  async #executeCall(
    { key }: PendingCall,
    call: ToolCall,
    toolUsage: ModelUsage[],
    trackedCall: TrackedCall | undefined,
  ): Promise<CallOutcome> {
    const { context, registry, deps, models } = this.#options;
    const { journal, signal, trace, evidenceRoots } = context;
    const host = this.#host;
    const { id: callId, name } = call;
    const tool = registry.byName.get(name);
    const readOnly = tool?.readOnly ?? true;

    const startEvent: UntimedEvent = { type: "tool_started", callId, name, arguments: call.arguments, readOnly };
    if (tool?.resumable) startEvent.resumable = true;
    host.record(trackedCall ? { ...startEvent, ...trackedCall.startFields } : startEvent);
    // The record must be durable first, or a resumed run would repeat the handler's effects.
    if (!readOnly && journal.isStored) await journal.flush();
    if (host.done && !host.isSuspended) return createFailure("not_run", NOT_RUN_MESSAGE);

    const startedAtMs = Date.now();
    const parent = new ParentRun(context, key, callId);
    const evidence: Evidence[] | undefined = evidenceRoots && [];
    const { toolState } = journal.state;
    const livenessPipe = trackedCall?.livenessPipe;
    const runHandler = () =>
      executeToolCall(registry, call, { toolState, deps, signal, toolUsage, evidence, parent, livenessPipe });
    // After a kill, the last heartbeat tells the changes that this call may have made to files from later ones.
    const heartbeat =
      !readOnly && !tool?.resumable && journal.state.root.evidence.size > 0
        ? setInterval(() => host.record({ type: "tool_running", callId, name }), HEARTBEAT_INTERVAL_MS).unref()
        : undefined;
    let outcome: ToolOutcome;
    try {
      outcome = await raceWithAbort(trace ? trace.runInToolSpan(callId, runHandler) : runHandler(), signal);
    } finally {
      clearInterval(heartbeat);
    }

    const childrenStatus = await parent.close();
    if (toolUsage.length > 0 && hasCostCap(context.budgets)) {
      const usedModels = toolUsage.map(({ model }) => journal.state.qualifyModel(model));
      await loadListPrices(usedModels, context.prices);
    }
    const mayRerun = readOnly || tool?.resumable === true;
    if (childrenStatus === "over_budget" && mayRerun) return createFailure("interrupted", INTERRUPTED_MESSAGE);
    if (childrenStatus === "suspended") {
      // An `Agent` keeps records only if it has a tool that is `resumable` or needs approval.
      if (tool?.resumable || (readOnly && journal.isStored)) return "suspended";
      throw new ConfigurationError(
        `A sub-agent of the tool ${name} is suspended, so the tool must be declared resumable: true`,
      );
    }

    const { content } = outcome.result;
    if (typeof content !== "string") {
      const { sanitizeMedia } = await import("../providers/media/sanitize-media.ts");
      outcome.result.content = await sanitizeMedia(content, models[0]);
    }
    if (outcome.accepted && journal.isStored)
      Object.assign(outcome.accepted, await toStorableAnswer(tool as AnyTool, call, outcome.accepted.value));
    if (evidence) {
      const effectsSinceMs = !readOnly && parent.hasOwnEffects ? startedAtMs : undefined;
      const editedPath = tool?.workspace ? String(call.arguments.file_path ?? "") : "";
      await addEvidence(outcome, { evidence, effectsSinceMs, editedPath }, context);
    }
    return outcome;
  }

  #isConcurrent({ name }: ToolCall): boolean {
    const { registry } = this.#options;
    const tool = registry.byName.get(name);
    // No call may start after an accepted submission, or before the approval of an earlier call.
    return name !== registry.submitTool && !tool?.needsApproval && (tool?.readOnly ?? true);
  }
}
