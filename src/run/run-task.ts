import { findNewDecisions, recordDecisions } from "../agent/approvals.ts";
import { checkBudgets, createBudgets } from "../agent/budget.ts";
import { AgentTimeoutError, createSuspensionError, RunError } from "../agent/errors.ts";
import { ParentRun, type RunContext } from "../agent/run-context.ts";
import { enterWorkspace, findWorkspace } from "../agent/workspace-access.ts";
import { callListener, createLinkedController, type LinkedController } from "../core/async.ts";
import { toErrorRecord } from "../core/error-record.ts";
import { ConfigurationError, ProviderError, tryOrUndefined } from "../core/errors.ts";
import { Message } from "../core/messages.ts";
import { formatDuration } from "../core/text.ts";
import type { RunEvent } from "../journal/events.ts";
import { toStoredDirectory } from "../journal/evidence.ts";
import { Journal } from "../journal/journal.ts";
import { describeCustomLLM, listConfiguredModels } from "./backend.ts";
import type { AnyRunOptions, RunResult } from "./options.ts";
import { type RecoveryContext, RecoveryPolicy } from "./recovery-policy.ts";
import { defaultLimiter, type RequestLimiter } from "./request-limiter.ts";
import { attachFiles, type ResolvedRunOptions, resolveRunOptions } from "./resolve-options.ts";
import { RunLog } from "./run-log.ts";
import { createRunResult } from "./run-result.ts";
import { RunSnapshots } from "./run-snapshots.ts";
import { SessionRunner } from "./session-runner.ts";
import { computeFingerprint, type OpenedRun, openStoredRun } from "./stored-run.ts";
import { WorkClock } from "./work-clock.ts";

/** The settings that a child `runAgent` inherits from its nearest `runAgent` ancestor. */
type RunDefaults = { options: ResolvedRunOptions } & Pick<RecoveryContext, "limiter" | "clock" | "failedCandidates">;

/** Gets the journal and the number of its stored records, before anything is added. */
type OpenListener = (journal: Journal, recordCount: number) => void;

/** `runAgent` without its types. `limiter` is shared with other runs. */
export function runTask(
  userOptions: AnyRunOptions,
  limiter?: RequestLimiter,
  onOpen?: OpenListener,
): Promise<RunResult> {
  const result = openAndExecute(userOptions, limiter, onOpen);
  return tryOrUndefined(() => ParentRun.fromContext(userOptions.parent))?.trackChild(result) ?? result;
}

async function openAndExecute(
  userOptions: AnyRunOptions,
  sharedLimiter: RequestLimiter | undefined,
  onOpen: OpenListener | undefined,
): Promise<RunResult> {
  const parent = ParentRun.fromContext(userOptions?.parent);
  const parentDefaults = parent?.context.runDefaults as RunDefaults | undefined;
  const options = resolveRunOptions(userOptions, parentDefaults?.options);
  const limiter = sharedLimiter ?? parentDefaults?.limiter ?? defaultLimiter;
  const controller = createLinkedController(options.signal, options.parent?.signal, parent?.signal);
  const { onEvent: userListener } = options;
  if (userListener) options.onEvent = (event) => callListener(userListener, event, controller.abort);

  let openedRun: OpenedRun | undefined;
  let leaveWorkspace: (() => Promise<void>) | undefined;
  try {
    controller.signal.throwIfAborted();
    if (options.attachments) await attachFiles(options, controller.signal);
    if (options.checkpoint)
      openedRun = await openStoredRun(options, options.checkpoint, controller.signal, controller.abort);
    else openedRun = { journal: parent ? openChildJournal(parent, options) : new Journal() };

    const { state } = openedRun.journal;
    const decisions = options.approvals && (await findNewDecisions(state, options.approvals, options.registry));
    onOpen?.(openedRun.journal, openedRun.recordCount ?? 0);
    if (!state.accepted) {
      const workspace = findWorkspace(options.registry);
      if (workspace) leaveWorkspace = await enterWorkspace(workspace, parent?.context, controller.signal);
      return await executeRun({ ...options, approvals: decisions }, openedRun, limiter, controller, parent);
    }

    for (const origin of state.reachableOrigins) limiter.reachableOrigins.add(origin);
    const result = await createRunResult(state, options, openedRun.isStale);
    options.onEvent?.({ type: "finished", result: result as never, at: Date.now() });
    return result;
  } finally {
    controller.unlink();
    if (leaveWorkspace) await leaveWorkspace();
    await openedRun?.writer?.close();
    await options.attachmentSet?.close();
  }
}

/** Siblings may have the same prompt, and differ only in their directory or their initial state. */
function openChildJournal(parent: ParentRun, options: ResolvedRunOptions): Journal {
  const { label, cwd, initialState } = options;
  const directory = cwd && toStoredDirectory(cwd, parent.context.evidenceRoots ?? {});
  return parent.openChildJournal([label, computeFingerprint(options), directory, initialState]);
}

async function executeRun(
  options: ResolvedRunOptions,
  openedRun: OpenedRun,
  limiter: RequestLimiter,
  controller: LinkedController,
  parent: ParentRun | undefined,
): Promise<RunResult> {
  const { journal } = openedRun;
  const { state } = journal;
  const { signal } = controller;
  const { limits, label, system, prompt, onEvent } = options;
  if (options.registry.tools.some((tool) => tool.needsApproval)) checkSuspendable(journal);
  const parentContext = parent?.context;
  // A sub-agent is under the batch's cap through its parent's budgets.
  const batchCostCap = parent ? undefined : limiter.costCap;
  const budgets = await createBudgets(
    state,
    listConfiguredModels(options),
    { ...options, batchCostCap },
    parentContext?.budgets,
  );
  const tracing = options.tracer ? options : parentContext?.tracing;
  const trace =
    tracing &&
    (await (
      await import("../agent/tracing.ts")
    ).startTrace({ ...tracing, label, system }, [Message.human(prompt)], parent));
  const log = new RunLog(label, state);
  journal.listeners.add((event) => {
    log.observe(event);
    trace?.observe(event);
    onEvent?.(event as RunEvent<never>);
  });

  const { workedMs, waitedMs } = state.status === "suspended" ? state.elapsed : { workedMs: 0, waitedMs: 0 };
  const onTimeout = () =>
    controller.abort(
      new AgentTimeoutError(`The run worked for ${formatDuration(limits.wallMs)} without an answer (limits.wallMs)`),
    );
  const parentDefaults = parentContext?.runDefaults as RunDefaults | undefined;
  const failedCandidates = parentDefaults?.failedCandidates ?? new Map();
  const clock = new WorkClock(limits.wallMs, workedMs, onTimeout, parentDefaults?.clock);
  const recovery: RecoveryContext = { journal, limits, clock, limiter, failedCandidates, signal, waitedMs };
  const { cwd, checkpoint } = options;
  const snapshots =
    checkpoint && cwd !== undefined ? new RunSnapshots({ ...options, cwd }, journal, signal) : undefined;
  const isWriter = findWorkspace(options.registry)?.options.writable;
  const context: RunContext & { signal: AbortSignal } = {
    journal,
    signal,
    budgets,
    prices: options.prices,
    evidenceRoots: options.checkpoint
      ? { cwd: options.toolDirectory, store: options.checkpoint.directory }
      : parentContext?.evidenceRoots,
    openTracker: snapshots?.openTracker ?? parentContext?.openTracker,
    nearestWriter: isWriter ? state : parentContext?.nearestWriter,
    trace,
    tracing,
    createRetryPolicy: (childJournal, llm, childSignal) =>
      new RecoveryPolicy({ ...recovery, journal: childJournal, signal: childSignal }, describeCustomLLM(llm), false),
    runDefaults: { options, limiter, clock, failedCandidates } satisfies RunDefaults,
  };

  try {
    recordStart(options, openedRun, parent ? undefined : limiter);
    if (isWriter || state.workspace) await snapshots?.openTracker();
    const outcome = await new SessionRunner(options, context, recovery).run();
    if (outcome === "suspended") {
      checkSuspendable(journal);
      journal.record({
        type: "run_suspended",
        workedMs: Math.round(clock.workedMs),
        waitedMs: Math.round(recovery.waitedMs),
      });
      await journal.flush();
      throw createSuspensionError(state);
    }
    const result = await createRunResult(state, options);
    journal.recordResult(result, { ...result, submitted: state.accepted?.value, patch: undefined });
    return openedRun.isStale ? { ...result, stale: true } : result;
  } catch (caughtError) {
    // An abort may arrive while a session that has already failed is being closed.
    const error = signal.aborted && state.status !== "suspended" ? signal.reason : caughtError;
    // The reason of the caller's own abort may be shared by many runs.
    const isCallersReason = error === options.signal?.reason || error === options.parent?.signal.reason;
    if (!isCallersReason && (error instanceof ProviderError || error instanceof RunError))
      error.progress = state.getProgress();
    if (state.status !== "suspended") {
      tryOrUndefined(() => trace?.fail(error));
      journal.recordFailure({ type: "failed", error: toErrorRecord(error) });
    }
    // A failed runtime may have left a wait or a handler running.
    controller.abort(error);
    throw error;
  } finally {
    // Adds the last charges, such as that of an aborted request, to the caps.
    checkBudgets(budgets);
    clock.stop();
    log.close();
    if (snapshots) await snapshots.close();
  }
}

function recordStart(
  { prompt, system, label, initialState, submitTool, approvals }: ResolvedRunOptions,
  { journal, evidence }: OpenedRun,
  limiter: RequestLimiter | undefined,
): void {
  const { status, turnCount } = journal.state;
  if (status === "new") {
    // Recorded, so that a resumed request has the same cache marks.
    const sharedPrefixLength = limiter?.getSharedPrefixLength?.();
    journal.record({
      type: "run_started",
      prompt,
      system,
      label,
      state: initialState,
      submitTool: submitTool.name,
      ...(sharedPrefixLength !== undefined && { sharedPrefixLength }),
    });
    return;
  }
  const cause = status === "suspended" ? "suspension" : "restart";
  journal.record({
    type: "run_resumed",
    turns: turnCount,
    cause,
    submitTool: submitTool.name,
    ...(evidence?.length && { evidence }),
  });
  if (approvals) recordDecisions(journal, approvals);
}

function checkSuspendable(journal: Journal): void {
  if (journal.isStored) return;
  throw new ConfigurationError("A tool has needsApproval, so the run needs a checkpoint to wait in", {
    option: "checkpoint",
  });
}
