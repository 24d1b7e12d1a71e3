import { isDeepStrictEqual } from "node:util";
import { AgentIncompleteError } from "../agent/errors.ts";
import { Host } from "../agent/host.ts";
import { findReplacements, isContentRefusal } from "../agent/refused-content.ts";
import type { RunContext } from "../agent/run-context.ts";
import type { Stop } from "../agent/stop.ts";
import { raceWithAbort } from "../core/async.ts";
import type { Content } from "../core/blocks.ts";
import { hitOutputLimit } from "../core/completion.ts";
import { getErrorPolicy } from "../core/error-policy.ts";
import { toErrorRecord } from "../core/error-record.ts";
import { ConfigurationError, getErrorMessage, OptionError, ProviderError } from "../core/errors.ts";
import { DocumentError } from "../documents/document-error.ts";
import type { RunState } from "../journal/run-state.ts";
import { formatModel } from "../providers/describe-model.ts";
import type { ToolRegistry } from "../tools/registry.ts";
import type { AttachmentRendering } from "./attachments/attachment-set.ts";
import { type Backend, createCustomBackend, prepareBackend } from "./backend.ts";
import { buildBriefing } from "./briefing.ts";
import { type AgentConfig, formatCandidate } from "./candidate.ts";
import type { ModelPool } from "./pool.ts";
import type { QuoteChecker } from "./quote-checker.ts";
import { type RecoveryContext, RecoveryPolicy } from "./recovery-policy.ts";
import type { ResolvedRunOptions } from "./resolve-options.ts";

export type RunOutcome = "accepted" | "suspended";

/** A failure that another candidate may not have. `affectsPool` is false if it is specific to this run. */
type CandidateFailure = { error: Error; affectsPool: boolean };

/** Takes a task through the pool's candidates, and through sessions on each, until it is accepted or suspended. */
export class SessionRunner {
  readonly #options: ResolvedRunOptions;
  readonly #context: RunContext & { signal: AbortSignal };
  readonly #recovery: RecoveryContext;
  /** The run's tools, with the quote check. */
  readonly #registry: ToolRegistry;
  /** The attachments as the current candidate receives them. */
  #rendering: AttachmentRendering | undefined;

  constructor(options: ResolvedRunOptions, context: RunContext & { signal: AbortSignal }, recovery: RecoveryContext) {
    this.#options = options;
    this.#context = context;
    this.#recovery = recovery;
    this.#registry = options.hasQuotes ? addQuoteCheck(options) : options.registry;
  }

  async run(): Promise<RunOutcome> {
    const options = this.#options;
    // Unfinished calls may complete the task, or a budget may be used up, before any key or SDK is needed.
    const stop = this.#context.journal.state.session && (await this.#createHost().resumeCalls());
    if (stop) return toOutcome(stop);
    if (options.pool) return this.#runOnPool(options.pool);

    const backend = createCustomBackend(options.llm, options);
    const outcome = await this.#runOnCandidate(backend.config, false, async () => backend);
    if (typeof outcome === "string") return outcome;
    throw outcome.error;
  }

  async #runOnPool(pool: ModelPool): Promise<RunOutcome> {
    const { journal } = this.#context;
    const { abandonedCandidates } = journal.state;
    const lastCandidate = pool.candidates.at(-1) as AgentConfig;
    const findCandidate = (startIndex: number) =>
      pool.candidates
        .slice(Math.max(startIndex, pool.currentIndex))
        .find((config) => !abandonedCandidates.has(formatCandidate(config))) ?? lastCandidate;

    for (let config = findCandidate(0); ; ) {
      const candidate = config;
      const disabledReason = this.#recovery.limiter.getDisabledReason?.(config);
      const outcome = disabledReason
        ? { error: copyError(disabledReason), affectsPool: true }
        : await this.#runOnCandidate(config, config !== lastCandidate, () =>
            prepareBackend(candidate, this.#options, this.#recovery.limiter.createLLM),
          );
      if (typeof outcome === "string") return outcome;

      const { error, affectsPool } = outcome;
      if (config === lastCandidate) {
        throw pool.candidates.length === 1
          ? error
          : copyError(error, pool.describeFailures(abandonedCandidates, error.message));
      }
      if (affectsPool) pool.advancePast(config, error.message);
      if (affectsPool && error instanceof ProviderError && getErrorPolicy(error).scope !== "unknown")
        this.#recovery.failedCandidates.set(config, error);

      config = findCandidate(pool.candidates.indexOf(config) + 1);
      journal.record({
        type: "fallback",
        from: formatCandidate(candidate),
        to: formatCandidate(config),
        error: toErrorRecord(error),
      });
    }
  }

  /** Throws an error that no other candidate could avoid. */
  async #runOnCandidate(
    config: AgentConfig,
    hasNextCandidate: boolean,
    loadBackend: () => Promise<Backend>,
  ): Promise<RunOutcome | CandidateFailure> {
    const { journal, signal, trace } = this.#context;
    const { limiter, clock } = this.#recovery;
    let backend: Backend;
    try {
      backend = await raceWithAbort(loadBackend(), signal);
    } catch (error) {
      if (signal.aborted || !(error instanceof ConfigurationError)) throw error;
      await limiter.reportFailure?.(config, error);
      return { error, affectsPool: true };
    }

    const recoveryPolicy = new RecoveryPolicy(this.#recovery, backend, hasNextCandidate);
    if (journal.state.reachableOrigins.has(backend.origin)) limiter.reachableOrigins.add(backend.origin);
    trace?.setModel(backend.models[0]);
    try {
      const { session } = journal.state;
      const storedMode = session?.model === config.model ? session.attachmentMode : undefined;
      this.#rendering = await this.#options.attachmentSet?.renderBlocks(backend.models, storedMode ?? "native");
      while (true) {
        const stop = await this.#runSession(backend, recoveryPolicy, hasNextCandidate);
        if (!("error" in stop) || signal.aborted) return toOutcome(stop);
        if (!(await this.#reduceAttachments(stop.error, backend))) this.#prepareNextSession(stop.error);
      }
    } catch (error) {
      if (!signal.aborted && this.#isImageRejection(error)) return { error, affectsPool: false };
      const failure = signal.aborted ? undefined : toCandidateFailure(error, journal.state);
      if (!failure) throw error;
      if (limiter.reportFailure && error instanceof ProviderError) {
        const hasNeverResponded = error.unreachable && !limiter.reachableOrigins.has(backend.origin);
        if (hasNeverResponded || getErrorPolicy(error).action === "switch") {
          await clock.pauseDuring(
            raceWithAbort(
              limiter.reportFailure(config, error, () => recoveryPolicy.probe()),
              signal,
            ),
          );
        }
      }
      return failure;
    }
  }

  async #runSession(backend: Backend, recoveryPolicy: RecoveryPolicy, hasNextCandidate: boolean): Promise<Stop> {
    const { journal, signal } = this.#context;
    const host = this.#createHost(backend, recoveryPolicy, hasNextCandidate);
    // Starting a session with new attachments returns the refused turn, and the first turn checks the budgets again.
    const budgetStop = !this.#hasNewAttachments() && host.enforceBudgets();
    if (budgetStop) return budgetStop;

    const firstMessage = await this.#recordSessionStart(backend, host);
    const session = await backend.openSession(host, this.#selectRegistry(backend).tools, signal);
    const stop = await host.runSession(session, firstMessage);
    journal.record({ type: "session_finished", ...(await session.close()) });
    return stop;
  }

  /** Continues the transcript if it can be sent again, or else starts from a briefing. Returns the message to send. */
  async #recordSessionStart(backend: Backend, host: Host): Promise<Content | undefined> {
    const { journal } = this.#context;
    const { state } = journal;
    const { config, origin, models } = backend;
    const servedBy = formatModel(models[0]);
    const { blocks: attachments, mode: attachmentMode } = this.#rendering ?? {};
    const hasNewAttachments = this.#hasNewAttachments();
    const isReusable = state.isTranscriptReusable && !hasNewAttachments;
    const event = {
      type: "session_started",
      ...config,
      ...(servedBy !== config.model && { servedBy }),
      origin,
      ...(this.#options.context && { boundsContext: true as const }),
      ...(this.#recovery.limiter.createLLM && this.#options.pool && { batched: true as const }),
      ...(attachmentMode && { attachmentMode }),
      ...(hasNewAttachments && { attachments }),
    } as const;
    if (isReusable && state.conversation.messages.length > 1) {
      journal.record({ ...event, continued: true });
      return host.prepareContinuation();
    }
    // A session whose only message was never answered starts again with the same message.
    if (isReusable && state.conversation.messages.length === 1) journal.record({ ...event, continued: true });
    else
      journal.record({
        ...event,
        briefing: state.session && (buildBriefing(state, await this.#getCallerBriefing()) || undefined),
      });
    return state.conversation.messages[0]?.content;
  }

  async #getCallerBriefing(): Promise<string | undefined> {
    const { journal, signal } = this.#context;
    try {
      return await raceWithAbort(
        Promise.resolve(this.#options.briefing?.(journal.state.getProgress().state as never)),
        signal,
      );
    } catch (cause) {
      signal.throwIfAborted();
      // The function may have called a model of its own, whose failure must not count against this candidate.
      throw new Error(`briefing() failed: ${getErrorMessage(cause)}`, { cause });
    }
  }

  /** After a refused first request, sends PDFs as text, or after an overflow, documents through tools. False if neither applies. */
  async #reduceAttachments(error: unknown, { models }: Backend): Promise<boolean> {
    const { conversation } = this.#context.journal.state;
    const refusedRendering = this.#rendering;
    if (!refusedRendering || refusedRendering.mode === "tools" || !isContentRefusal(error)) return false;
    if (conversation.findFirstUnansweredIndex() > 0) return false;
    for (const mode of error.kind === "context_length" ? (["text", "tools"] as const) : (["text"] as const)) {
      this.#rendering = await this.#options.attachmentSet?.renderBlocks(models, mode);
      if (!isDeepStrictEqual(this.#rendering?.blocks, refusedRendering.blocks)) return true;
    }
    return false;
  }

  /** A model may lack vision without being listed as text-only, so the next candidate gets the attached images. */
  #isImageRejection(error: unknown): error is ProviderError {
    const isFirstRequest = this.#context.journal.state.conversation.findFirstUnansweredIndex() <= 0;
    const hasImage = this.#rendering?.blocks.some(({ type }) => type === "image") ?? false;
    return isFirstRequest && hasImage && isContentRefusal(error);
  }

  #hasNewAttachments(): boolean {
    const { attachments } = this.#context.journal.state.task;
    return this.#rendering !== undefined && !isDeepStrictEqual(this.#rendering.blocks, attachments);
  }

  /** Without a `backend`, the calls are those of an earlier session, which may have had the attachment tools. */
  #selectRegistry(backend: Backend | undefined): ToolRegistry {
    const { attachmentSet } = this.#options;
    const needsTools = !backend || this.#rendering?.needsTools;
    return attachmentSet && needsTools ? attachmentSet.addTools(this.#registry) : this.#registry;
  }

  /** Records the replacement or the reset after which another session may succeed. Throws if there is none. */
  #prepareNextSession(error: unknown): void {
    const { journal } = this.#context;
    const { state } = journal;
    const { limits } = this.#options;

    if (error instanceof AgentIncompleteError) {
      if (error.reason !== "incompleteReply" || !state.lastResponse || !hitOutputLimit(state.lastResponse)) throw error;
      if (state.counters.outputResetCount >= limits.maxOutputResets) {
        throw new AgentIncompleteError(
          "maxOutputResets",
          "Replies keep being cut off. Raise maxOutputTokens, or limits.maxOutputResets.",
        );
      }
      journal.record({ type: "reset", reason: "output_length" });
      return;
    }

    const resetCount = state.countContextResets();
    const canReset = resetCount < limits.maxContextResets;
    const results = findReplacements(state, error, resetCount > 0 || !canReset);
    if (results.length > 0) {
      journal.record({ type: "results_replaced", results });
      return;
    }
    if (!isContentRefusal(error)) throw error;
    // Overflow messages vary between vendors, so any refusal after the first turn is handled as an overflow.
    const isOverflow = error.kind === "context_length";
    if (canReset && (isOverflow || resetCount > 0 || state.conversation.findFirstUnansweredIndex() > 0)) {
      journal.record({ type: "reset", reason: "context_length" });
      return;
    }
    if (!isOverflow) throw error;
    const message = `The context is full, and limits.maxContextResets is used up: ${error.message}`;
    throw new AgentIncompleteError("maxContextResets", message, { cause: error });
  }

  #createHost(backend?: Backend, retryPolicy?: RecoveryPolicy, hasNextCandidate = false): Host {
    const { deps, maxTurns, limits, onEvent } = this.#options;
    const { task } = this.#context.journal.state;
    return new Host({
      context: this.#context,
      registry: this.#selectRegistry(backend),
      deps,
      models: backend?.models ?? [],
      // The last candidate has no fallback, so its rejected submissions are not limited.
      limits: {
        maxTurns,
        maxNudges: limits.maxNudges,
        maxRejectedSubmissions: hasNextCandidate ? limits.maxRejectedSubmissions : undefined,
      },
      retryPolicy,
      // Outside a batch, other runs of the same task are expected to share the system prompt.
      sharedPrefixLength: task.sharedPrefixLength ?? task.system?.length ?? 0,
      onDelta: onEvent,
    });
  }
}

function addQuoteCheck(options: ResolvedRunOptions): ToolRegistry {
  let quoteChecker: Promise<QuoteChecker> | undefined;
  async function locateQuotes(args: Record<string, unknown>) {
    quoteChecker ??= import("./quote-checker.ts").then(({ QuoteChecker }) => new QuoteChecker(options));
    return (await quoteChecker).locateQuotes(args);
  }
  return { ...options.registry, locateQuotes };
}

function toOutcome(stop: Stop): RunOutcome {
  if ("error" in stop) throw stop.error;
  return stop.reason === "suspended" ? "suspended" : "accepted";
}

function toCandidateFailure(error: unknown, { counters, submitTool }: RunState): CandidateFailure | undefined {
  if (error instanceof DocumentError) return error.reason === "unsupported" ? { error, affectsPool: false } : undefined;
  if (error instanceof AgentIncompleteError) {
    const isRejectedAnswer = counters.previousCalls.some(
      ({ call, outcome }) =>
        call.name === submitTool && (outcome?.failure === "rejected" || outcome?.failure === "invalid_arguments"),
    );
    const isTaskSpecific =
      error.reason === "maxRejectedSubmissions" || (error.reason === "repeatedFailures" && isRejectedAnswer);
    if (isTaskSpecific) return { error, affectsPool: false };
    return error.reason === "maxNudges" || error.reason === "repeatedFailures"
      ? { error, affectsPool: true }
      : undefined;
  }
  if (!(error instanceof ProviderError)) return undefined;
  const { action } = getErrorPolicy(error);
  if (action === "switch") return { error, affectsPool: true };
  return action === "backoff" || action === "wait" ? { error, affectsPool: error.shouldRetry !== false } : undefined;
}

/** Returns a new error of the same class, since each run adds its own `progress`. */
function copyError(cause: Error, message = cause.message): Error {
  if (cause instanceof OptionError && message === cause.message) {
    return new OptionError(cause.option, cause.problem, { cause });
  }
  if (cause instanceof ProviderError) return new ProviderError(message, { ...cause, cause });
  if (cause instanceof DocumentError) return new DocumentError(cause.reason, message, { cause });
  if (cause instanceof AgentIncompleteError) return new AgentIncompleteError(cause.reason, message, { cause });
  return new ConfigurationError(message, { cause, option: (cause as ConfigurationError).option });
}
