import { callListener, createLinkedController } from "../core/async.ts";
import { normalizeContent } from "../core/blocks.ts";
import { isCompleteResponse } from "../core/completion.ts";
import { toErrorRecord } from "../core/error-record.ts";
import { ProviderError } from "../core/errors.ts";
import { cloneJson } from "../core/json.ts";
import type { Message } from "../core/messages.ts";
import type { RunEvent } from "../journal/events.ts";
import { Journal } from "../journal/journal.ts";
import { CUSTOM_LLM_ORIGIN, replayRecords } from "../journal/run-state.ts";
import type { JournalRecord } from "../journal/store.ts";
import { formatModel, type listModels } from "../providers/describe-model.ts";
import type { ToolRegistry } from "../tools/registry.ts";
import { getAcceptedValue } from "./accepted-answer.ts";
import { type Approvals, findNewDecisions, recordDecisions } from "./approvals.ts";
import { createBudgets } from "./budget.ts";
import { loadListPrices, type Prices, summarizeCost } from "./cost/prices.ts";
import { type AgentIncompleteError, createSuspensionError, type IncompleteReason } from "./errors.ts";
import { Host, type HostOptions } from "./host.ts";
import { Loop, type LoopOptions } from "./loop.ts";
import { createRateLimitPolicy } from "./rate-limit-policy.ts";
import { findReplacements } from "./refused-content.ts";
import { ParentRun, type RunContext } from "./run-context.ts";
import { getInitialProgress, type RunRequest } from "./run-request.ts";
import type { AgentProgress, AgentResult, UnansweredReason } from "./session.ts";
import { createIncompleteReplyError, DEFAULT_MAX_NUDGES, type Stop } from "./stop.ts";
import type { TracingOptions } from "./tracer.ts";
import { enterWorkspace, findWorkspace } from "./workspace-access.ts";

export { serializeResult } from "../tools/result.ts";

export type AgentSettings = Pick<LoopOptions, "llm" | "system" | "context"> &
  TracingOptions & {
    registry: ToolRegistry;
    maxTurns: number;
    maxTotalTokens: number;
    maxCostUsd: number | undefined;
    prices: Prices | undefined;
    models: ReturnType<typeof listModels>;
    label: string | undefined;
  };

/** The consumer of `stream()` or `streamEvents()`. */
export type EventReader = {
  signal: AbortSignal;
  push(event: RunEvent): void;
  waitForReader(): Promise<void> | undefined;
};

/** Recorded for the state and the store, but not among the documented events of an `Agent`. */
const LIFECYCLE_EVENTS = new Set(["run_started", "run_resumed", "run_suspended", "session_started", "failed"]);

const STOP_REASONS: Partial<Record<IncompleteReason, UnansweredReason>> = {
  maxTurns: "max_turns",
  maxTotalTokens: "max_total_tokens",
  maxCostUsd: "max_cost",
  maxNudges: "max_nudges",
  repeatedFailures: "repeated_failures",
  contentFilter: "refused",
};

export function preloadPrices({ models, prices }: AgentSettings): Promise<void> {
  return loadListPrices(models.map(formatModel), prices);
}

/** One call of an `Agent`. */
export class AgentRun {
  /** Why the run ended without an answer, once it has. */
  incompleteError: AgentIncompleteError | undefined;
  readonly #settings: AgentSettings;
  readonly #parent: ParentRun | undefined;
  readonly #journal: Journal;
  /** The journal's records, if the run has no parent and could be suspended. */
  readonly #records: JournalRecord[] | undefined;
  readonly #request: RunRequest;

  constructor(settings: AgentSettings, request: RunRequest) {
    const { system, label, registry } = settings;
    this.#settings = settings;
    this.#request = request;
    this.#parent = ParentRun.fromContext(request.options.parent);
    if (this.#parent) {
      this.#journal = this.#parent.openChildJournal([label, system, request.messages, request.toolState.state]);
    } else if (registry.tools.some((tool) => tool.needsApproval || tool.resumable)) {
      const records = request.records ?? [];
      const sink = { appendRecord: (record: JournalRecord) => void records.push(record), flush: async () => {} };
      this.#records = records;
      this.#journal = new Journal(replayRecords(records), sink);
    } else {
      this.#journal = new Journal();
    }
  }

  getProgress(): AgentProgress {
    const { state } = this.#journal;
    if (state.status === "new") return getInitialProgress(this.#request);
    const { tasks } = state.toolState;
    const progress: AgentProgress = { messages: state.conversation.getTranscript(), ...state.getProgress() };
    if (tasks.length > 0) progress.tasks = cloneJson(tasks);
    // After an approval, a failed run must also continue from its records, or the approved call would be lost.
    const hasOpenApprovals = state.status !== "finished" && state.approvals.size > 0;
    if (this.#records && hasOpenApprovals) progress.journal = JSON.parse(JSON.stringify(this.#records));
    return progress;
  }

  /** Replies are streamed only if there is a `reader` or an `onEvent`. */
  async run(reader: EventReader | undefined): Promise<AgentResult<unknown>> {
    const { label, system, models, registry } = this.#settings;
    const { onEvent, approvals, parent } = this.#request.options;
    const journal = this.#journal;
    const parentContext = this.#parent?.context;
    const callerSignal = reader?.signal ?? this.#request.options.signal;
    // A controller of the run's own is needed only to combine two signals, or to stop for a rejected `onEvent`.
    const controller =
      parent || onEvent ? createLinkedController(callerSignal, parent?.signal, this.#parent?.signal) : undefined;
    const signal = controller?.signal ?? callerSignal;
    const tracing = this.#settings.tracer ? this.#settings : parentContext?.tracing;
    const prices = parentContext?.prices
      ? { ...parentContext.prices, ...this.#settings.prices }
      : this.#settings.prices;
    const context: RunContext = { ...parentContext, journal, signal, budgets: [], prices, tracing, trace: undefined };

    const emitEvent = (event: RunEvent) => {
      reader?.push(event);
      if (onEvent && controller) callListener(onEvent, event as RunEvent<never>, controller.abort);
    };
    const workspace = findWorkspace(registry);
    if (workspace) context.nearestWriter = journal.state;
    let leaveWorkspace: (() => Promise<void>) | undefined;
    try {
      if (workspace) leaveWorkspace = await enterWorkspace(workspace, parentContext, signal);
      context.budgets = await createBudgets(
        journal.state,
        models.map(formatModel),
        { ...this.#settings, prices },
        parentContext?.budgets,
      );
      const decisions = approvals && (await findNewDecisions(journal.state, approvals, registry));
      if (tracing) {
        const { startTrace } = await import("./tracing.ts");
        const trace = await startTrace({ ...tracing, label, system }, this.#request.messages, this.#parent);
        trace.setModel(models[0]);
        journal.listeners.add((event) => trace.observe(event));
        context.trace = trace;
      }
      const isObserved = reader !== undefined || onEvent !== undefined;
      if (isObserved) journal.listeners.add((event) => LIFECYCLE_EVENTS.has(event.type) || emitEvent(event));
      this.#recordStart(decisions);
      const stop = await this.#runSessions(context, isObserved ? emitEvent : undefined, reader);
      return await this.#finish(stop, prices);
    } catch (error) {
      // The reason of an abort may be shared by many runs.
      if (error instanceof ProviderError && error !== signal?.reason) error.progress = this.getProgress();
      if (journal.state.status === "running") {
        context.trace?.fail(error);
        journal.recordFailure({ type: "failed", error: toErrorRecord(error) });
      }
      throw error;
    } finally {
      controller?.unlink();
      if (leaveWorkspace) await leaveWorkspace();
    }
  }

  #recordStart(decisions: Approvals | undefined): void {
    const { models, context, registry, system, label } = this.#settings;
    const { submitTool } = registry;
    const journal = this.#journal;
    const { status, turnCount } = journal.state;
    if (status === "new") {
      const { promptText: prompt, messages, toolState } = this.#request;
      const { state, tasks } = toolState;
      journal.record({ type: "run_started", prompt, system, label, state, tasks, messages, submitTool });
    } else {
      const cause = status === "suspended" ? "suspension" : "restart";
      journal.record({ type: "run_resumed", turns: turnCount, cause, submitTool });
    }
    if (decisions) recordDecisions(journal, decisions);
    if (journal.state.session) return;
    const { model = "custom" } = models[0];
    journal.record({
      type: "session_started",
      harness: "native",
      model,
      servedBy: formatModel(models[0]),
      origin: CUSTOM_LLM_ORIGIN + model,
      continued: true,
      ...(context && { boundsContext: true }),
    });
  }

  /** Runs the loop, and runs it again each time that results which the vendor refused have been replaced. */
  async #runSessions(
    context: RunContext,
    onDelta: HostOptions["onDelta"],
    reader: EventReader | undefined,
  ): Promise<Stop> {
    const { llm, system, context: contextPolicy, registry, maxTurns, models } = this.#settings;
    const { journal, signal } = context;
    const { state } = journal;
    const retryPolicy =
      this.#parent && (context.createRetryPolicy?.(journal, llm, signal) ?? createRateLimitPolicy(journal, signal));
    const hostOptions = {
      context,
      registry,
      deps: this.#request.options.deps,
      models,
      limits: { maxTurns, maxNudges: DEFAULT_MAX_NUDGES },

      retryPolicy,
      onDelta,
    };
    const waitForReader = reader && (() => reader.waitForReader());
    const loopOptions = {
      llm,
      system,
      tools: registry.tools,
      context: contextPolicy,
      signal,
      isStreamed: onDelta !== undefined,
      waitForReader,
    };

    let host = new Host(hostOptions);
    if (state.turnCount > 0) {
      const { lastResponse } = state;
      if (lastResponse && !isCompleteResponse(lastResponse))
        return { reason: "incomplete", error: createIncompleteReplyError(lastResponse) };
      const hasAnswered = !registry.submitTool && lastResponse?.toolCalls.length === 0;
      const stop = hasAnswered ? ({ reason: "answered" } as const) : await host.resumeCalls();
      if (stop) return stop;
      host.prepareContinuation();
    }

    let refusedTurn: { turn: number; results: Message[] } | undefined;
    while (true) {
      const stop = await host.runSession(new Loop(host, loopOptions));
      if (stop.reason !== "failed" || signal?.aborted) return stop;
      const { conversation, turnCount } = state;
      if (refusedTurn?.turn !== turnCount)
        refusedTurn = {
          turn: turnCount,
          results: conversation.messages.slice(conversation.findFirstUnansweredIndex()),
        };
      const replacements = findReplacements(state, stop.error, true);
      if (replacements.length === 0) {
        this.#restoreResults(refusedTurn.results);
        return stop;
      }
      journal.record({ type: "results_replaced", results: replacements });
      host = new Host(hostOptions);
    }
  }

  /** Restores `originalResults` in the transcript after their replacements were refused too. */
  #restoreResults(originalResults: readonly Message[]): void {
    const { messages } = this.#journal.state.conversation;
    const results = originalResults.flatMap((message) =>
      message.role === "tool" && !messages.includes(message)
        ? { callId: message.callId, content: normalizeContent(message.content) }
        : [],
    );
    if (results.length > 0) this.#journal.record({ type: "results_replaced", results });
  }

  async #finish(stop: Stop, prices: Prices | undefined): Promise<AgentResult<unknown>> {
    const journal = this.#journal;
    const { state } = journal;
    const { registry } = this.#settings;
    if (stop.reason === "failed") throw stop.error;
    if (stop.reason === "suspended") {
      journal.record({ type: "run_suspended" });
      throw Object.assign(createSuspensionError(state), { progress: this.getProgress() });
    }

    const { journal: _records, ...progress } = this.getProgress();
    const cost = await summarizeCost(state.charges, prices);
    let result: AgentResult<unknown>;
    if (stop.reason === "incomplete") {
      this.incompleteError = Object.assign(stop.error, { progress });
      result = { ...progress, ...cost, stopReason: STOP_REASONS[stop.error.reason] ?? "truncated" };
    } else {
      const submitTool = registry.byName.get(registry.submitTool ?? "");
      const output =
        stop.reason === "answered" ? state.lastResponse?.content : await getAcceptedValue(state.accepted, submitTool);
      result = { ...progress, ...cost, stopReason: "answer", output };
    }
    journal.recordResult(result, { stopReason: result.stopReason });
    return result;
  }
}
