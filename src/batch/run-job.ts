import { createBudgetError } from "../agent/budget.ts";
import { AgentIncompleteError, RunSuspension } from "../agent/errors.ts";
import { addAbortListener, raceWithAbort } from "../core/async.ts";
import { ConfigurationError, getErrorMessage } from "../core/errors.ts";
import { CheckpointError } from "../journal/errors.ts";
import type { RunEvent } from "../journal/events.ts";
import type { Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";
import { publishLine } from "../run/logging.ts";
import type { AnyRunOptions, RunResult } from "../run/options.ts";
import type { RequestLimiter, RequestOutcome } from "../run/request-limiter.ts";
import { runTask } from "../run/run-task.ts";
import type { Job, JobObserver, JobOutcome } from "./engine.ts";
import { ItemCheckpoint } from "./item-checkpoint.ts";
import { summarizeItemCost } from "./item-cost.ts";
import { ReadTracker } from "./item-reads.ts";
import { prepareWorkspace, removeCopies } from "./item-workspace.ts";
import type { BatchTask, BatchTier } from "./options.ts";
import { getCheckpointKey } from "./output-directory/layout.ts";
import { retryWhileLocked } from "./output-directory/retry-lock.ts";
import type { SharedLimiter } from "./rate-limit/shared-limiter.ts";
import type { ItemId, ItemResult } from "./result.ts";
import type { Slot } from "./slot-pool.ts";
import { runWithStrayErrorHandler } from "./stray-errors.ts";
import { resolveTaskOptions } from "./task-options.ts";

const MAX_SUSPENDED_ITEMS = 256;
/** A suspended run on the claude harness keeps its child process. */
const MAX_SUSPENDED_CLAUDE_ITEMS = 16;

type JobContext<Item> = {
  task: BatchTask<Item>;
  limiter: SharedLimiter;
  signal: AbortSignal;
  observer?: JobObserver;
  /** The batch's `tier`, which `task` already applies. */
  tier?: BatchTier;
};

/** Verifies or runs one item. Rejects only when `context.signal` aborts. */
export function runJob<Item>(job: Job<Item>, context: JobContext<Item>): Promise<JobOutcome> {
  const runner = new JobRunner(job, context);
  return runWithStrayErrorHandler(runner.onStrayError, () => runner.executeJob());
}

class JobRunner<Item> {
  readonly #job: Job<Item>;
  readonly #context: JobContext<Item>;
  readonly #checkpoint: ItemCheckpoint;
  readonly #abortController = new AbortController();
  /** Tool names by call id. */
  readonly #runningTools = new Map<string, string>();
  #options: AnyRunOptions | undefined;
  #hasRun = false;
  #hasEnded = false;

  constructor(job: Job<Item>, context: JobContext<Item>) {
    this.#job = job;
    this.#context = context;
    this.#checkpoint = new ItemCheckpoint(job);
  }

  async executeJob(): Promise<JobOutcome> {
    const { task, observer, signal: batchSignal } = this.#context;
    const { signal } = this.#abortController;
    const removeListeners = [this.#forwardAbort(batchSignal)];
    let tracker: ReadTracker<Item> | undefined;
    let outcome: JobOutcome | undefined;
    try {
      signal.throwIfAborted();
      if (this.#job.mode === "verify" && !(await this.#checkpoint.hasJournal())) return { status: "pending" };
      if (observer?.budget?.cap.isReached && this.#job.mode !== "verify" && !(await this.#checkpoint.hasJournal()))
        return { status: "capped" };
      tracker = new ReadTracker(task, this.#job, this.#job.item);
      const { options } = await raceWithAbort(resolveTaskOptions(task, this.#job, tracker), signal);
      removeListeners.push(this.#forwardAbort(options.signal));
      signal.throwIfAborted();
      this.#options = options;
      this.#checkpoint.trackReads(tracker);
      outcome = await retryWhileLocked(() => this.#verifyAndRun({ ...options, signal }), signal);
      return outcome;
    } catch (error) {
      batchSignal.throwIfAborted();
      return await this.#describeRejection(error);
    } finally {
      this.#hasEnded = true;
      tracker?.releaseItem(outcome?.status === "final");
      for (const removeListener of removeListeners) removeListener();
    }
  }

  readonly onStrayError = (cause: unknown): void => {
    const toolNames = [...new Set(this.#runningTools.values())].join(", ");
    const message = `Uncaught error${toolNames && ` while the tool ${toolNames} was running`}: ${getErrorMessage(cause)}`;
    if (!this.#hasEnded)
      this.#abortController.abort(Object.assign(new Error(message, { cause }), { name: "UncaughtError" }));
    else publishLine("warning", `[${this.#job.id}] after the item ended: ${message}`, { event: "stray_error" });
  };

  async #describeRejection(error: unknown): Promise<JobOutcome> {
    if (error instanceof RunSuspension) return { status: "suspended" };
    const { limiter, observer, tier } = this.#context;
    const { prices, maxCostUsd: ownMaxCostUsd = Infinity } = this.#options ?? {};
    const hasRun = this.#hasRun;
    const result = await this.#checkpoint.readRejection(error, hasRun, prices);
    const isCapError = error instanceof AgentIncompleteError && error.reason === "maxCostUsd";
    if (isCapError && observer?.budget && (result.costUsd ?? 0) < ownMaxCostUsd) return { status: "capped", result };

    const invalidOption = error instanceof ConfigurationError && error.option;
    const isBatchOptionError = (invalidOption === "prices" && observer?.budget) || (invalidOption === "tier" && tier);
    const affectsAllItems = (hasRun && limiter.isExhausted) || isBatchOptionError || isDiskFull(error);
    const isFatal = result.status === "failed" && affectsAllItems;
    const reads = hasRun ? this.#checkpoint.reads : undefined;
    return { status: "final", result, reads, hasRun, fatalError: isFatal ? (error as Error) : undefined };
  }

  /** The summary includes what the item has cost in earlier passes. */
  async #describeCapped({ prices }: AnyRunOptions): Promise<JobOutcome> {
    const error = createBudgetError("maxCostUsd", "this pass");
    return { status: "capped", result: await this.#checkpoint.readRejection(error, true, prices) };
  }

  async #verifyAndRun(options: AnyRunOptions & { signal: AbortSignal }): Promise<JobOutcome> {
    const { id, mode } = this.#job;
    const { slot, rounds, budget, isExclusiveCwd } = this.#context.observer ?? {};
    const checkpoint = this.#checkpoint;
    const runLimiter = this.#context.limiter.createRunLimiter(options, (kind) =>
      this.#context.observer?.setWaiting(kind),
    );
    // Finished items register their candidates too, or one item with an invalid model would stop every later pass.
    for (const candidate of options.pool?.candidates ?? []) runLimiter.registerCandidate(candidate);

    if (mode !== "verify") await budget?.prepareRun(options);
    if (mode === "restart" && !this.#hasRun) {
      if (budget?.cap.isReached) return this.#describeCapped(options);
      await checkpoint.archiveCheckpoint();
    }
    let inspection = await checkpoint.inspectCheckpoint(options);
    if (inspection.status === "outdated") {
      const { reason, answer } = inspection;
      inspection = (await checkpoint.restoreArchivedRun(options, mode === "verify")) ?? inspection;
      if (inspection.status === "outdated" && mode === "verify" && answer) {
        return { status: "outdated", reason, result: { ...answer, stale: true }, reads: checkpoint.reads };
      }
    }
    if (inspection.status === "finished") {
      for (const origin of inspection.state.reachableOrigins) runLimiter.reachableOrigins.add(origin);
      await options.onEvent?.({ type: "finished", result: inspection.result as never, at: Date.now() });
      const result = await toItemResult(id, inspection.result, inspection.state, options);
      return { status: "final", result, reads: checkpoint.reads, hasRun: false };
    }
    if (mode === "verify") return { status: "pending" };
    // A round may hold results that are already paid for.
    if (budget?.cap.isReached && (!rounds || inspection.status === "outdated")) return this.#describeCapped(options);
    if (inspection.status === "outdated") await checkpoint.archiveCheckpoint();

    const onEvent = (event: RunEvent<never>) => {
      if (event.type === "session_started" && options.llm) {
        runLimiter.registerCandidate({ harness: "native", model: event.model });
      }
      this.#observeEvent(event);
      return options.onEvent?.(event);
    };

    const limiter = { ...(slot ? suspendDuringBackoff(runLimiter, slot) : runLimiter), costCap: budget?.cap };
    const itemOptions = options.write
      ? await prepareWorkspace(this.#job, options, checkpoint.journal, isExclusiveCwd)
      : options;
    const runOptions = { ...checkpoint.bindOptions(itemOptions), onEvent };
    let state: RunState | undefined;
    const onOpen = (journal: Journal) => {
      state = journal.state;
    };
    const runResult = await (rounds ? rounds.runItem(id, runOptions, limiter) : runTask(runOptions, limiter, onOpen));
    if (options.write) await removeCopies(this.#job);
    const result = await toItemResult(id, runResult, state ?? (await checkpoint.readState()), options);
    return { status: "final", result, reads: checkpoint.reads, hasRun: this.#hasRun };
  }

  #observeEvent(event: RunEvent<never>): void {
    const { observer } = this.#context;
    switch (event.type) {
      case "run_started":
      case "run_resumed":
        this.#hasRun = true;
        if (event.type === "run_resumed") observer?.budget?.recordResume(getCheckpointKey(this.#job.id));
        observer?.onStart(this.#checkpoint.reads);
        break;
      case "turn_finished":
        observer?.addUsage(event.response.usage?.totalTokens ?? 0, event.costUsd ?? 0);
        break;
      case "waiting":
        observer?.setWaiting(event.kind);
        break;
      case "tool_started":
        this.#runningTools.set(event.callId, event.name);
        break;
      case "tool_finished":
        this.#runningTools.delete(event.callId);
        break;
    }
  }

  /** Returns the function that stops forwarding. */
  #forwardAbort(source: AbortSignal | undefined): () => void {
    if (source?.aborted) this.#abortController.abort(source.reason);
    return addAbortListener(source, () => this.#abortController.abort(source?.reason));
  }
}

/** Frees the item's slot after a 5xx response, and takes a slot again before its next request. */
function suspendDuringBackoff(limiter: RequestLimiter, slot: Slot): RequestLimiter {
  return {
    ...limiter,
    acquireSlot: async (config, signal, ...otherArguments) => {
      // The limiter comes first, since its circuit breaker also delays retries, and that wait must not hold a slot.
      const reportOutcome = await limiter.acquireSlot?.(config, signal, ...otherArguments);
      await slot.resume(signal).catch((error) => {
        reportOutcome?.({ status: "abandoned" });
        throw error;
      });
      return (outcome: RequestOutcome) => {
        reportOutcome?.(outcome);
        if (outcome.status !== "failed" || !["server", "overloaded"].includes(outcome.error.kind)) return;
        slot.suspend(config.harness === "claude" ? MAX_SUSPENDED_CLAUDE_ITEMS : MAX_SUSPENDED_ITEMS);
      };
    },
  };
}

/** After a full disk, every further item would pay for replies that it cannot save. */
function isDiskFull(error: unknown): boolean {
  const cause = error instanceof CheckpointError ? (error.cause as NodeJS.ErrnoException | undefined) : undefined;
  return cause?.code === "ENOSPC" || cause?.code === "EDQUOT";
}

async function toItemResult(
  id: ItemId,
  result: RunResult,
  state: RunState,
  { prices }: AnyRunOptions,
): Promise<ItemResult> {
  const { submitted, quotes, effectiveConfig, turns, usage, patch } = result;
  return {
    id,
    status: "ok",
    submitted,
    ...(patch !== undefined && { patch }),
    ...(quotes && { quotes }),
    effectiveConfig,
    turns,
    usage,
    ...(await summarizeItemCost(state, prices)),
  };
}
