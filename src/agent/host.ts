import type { Content } from "../core/blocks.ts";
import { type CompletionResponse, type Delta, isCompleteResponse } from "../core/completion.ts";
import { toErrorRecord } from "../core/error-record.ts";
import { ProviderError } from "../core/errors.ts";
import type { MessageOrigin } from "../core/messages.ts";
import { formatCount } from "../core/text.ts";
import type { UntimedEvent } from "../journal/events.ts";
import type { RunState } from "../journal/run-state.ts";
import { findServingModel, formatModel } from "../providers/describe-model.ts";
import { getBilledUsage } from "../providers/failed-requests.ts";
import type { CacheHint } from "../providers/prompt-cache/hint.ts";
import type { ToolResult } from "../tools/outcome.ts";
import { repairResponse } from "../tools/repair-response.ts";
import { checkBudgets, createBudgetError, enforceSharedBudgets, hasCostCap, reserveRequestCost } from "./budget.ts";
import { CacheRenewer } from "./cache-renewer.ts";
import { priceRequest } from "./cost/prices.ts";
import { type DispatcherOptions, ToolDispatcher } from "./dispatcher.ts";
import { AgentIncompleteError, RunSuspension } from "./errors.ts";
import { formatNudge, formatRepeatNotice, formatTurnsLow, formatTurnsRaised } from "./host-messages.ts";
import type { RetryPolicy } from "./run-context.ts";
import { checkProgress, createIncompleteReplyError, REPEAT_NOTICE_STREAK, type Stop, type TurnLimits } from "./stop.ts";

/** `notice` must reach the model with this turn's request, as a user message after any tool results. */
export type Turn = { notice?: string };

/** A runtime's own loop. */
export interface RuntimeSession {
  /** Sends `content`, if any, and resolves when the model replies without a call or `host.done` is true. */
  send(content?: Content): Promise<void>;
}

export type HostOptions = DispatcherOptions & {
  limits: TurnLimits;
  /** Without one, the first failed request ends the session. */
  retryPolicy?: RetryPolicy;
  /** The number of leading characters that other runs share, in the system prompt and then the prompt. */
  sharedPrefixLength?: number;
  onDelta?: (delta: Delta) => void;
};

/**
 * Owns the task for one session: budgets, retries, tool calls and acceptance. A runtime reports each complete reply and
 * awaits the results, so no runtime decides what runs. The methods that runtimes call never throw, because some runtimes
 * continue when a hook fails: every failure ends up in `stop`.
 */
export class Host {
  readonly state: RunState;
  readonly #options: HostOptions;
  readonly #cacheRenewer = new CacheRenewer({
    canSend: () => !this.done && !checkBudgets(this.#options.context.budgets),
    onRenewed: (response) => {
      const { model, usage, tier } = response;
      this.record({ type: "cache_renewed", model, usage, tier, costUsd: this.#describeCharge(response).costUsd });
    },
  });
  #failure: Stop | undefined;
  /** A suspension, or a limit that was reached. */
  #earlyStop: Stop | undefined;
  #dispatcher: ToolDispatcher;
  /** Set while a request holds a reservation under a cost cap. */
  #settleReservation: (() => void) | undefined;

  constructor(options: HostOptions) {
    this.state = options.context.journal.state;
    this.#options = options;
    this.#dispatcher = new ToolDispatcher(this, options);
    this.#dispatcher.start([]);
  }

  /** The reason for which the session must end, if any. An accepted answer takes precedence over a later abort. */
  get stop(): Stop | undefined {
    const { signal } = this.#options.context;
    if (this.#failure) return this.#failure;
    if (this.state.accepted) return { reason: "accepted" };
    return signal?.aborted ? { reason: "failed", error: signal.reason } : this.#earlyStop;
  }

  get done(): boolean {
    return this.stop !== undefined;
  }

  get isSuspended(): boolean {
    return this.stop?.reason === "suspended";
  }

  /** Executes the calls that an earlier process left unfinished. Returns why no session may follow, if none may. */
  async resumeCalls(): Promise<Stop | undefined> {
    this.#dispatcher = new ToolDispatcher(this, this.#options);
    this.#dispatcher.start(this.state.conversation.pendingCalls);
    await this.settle();
    return this.enforceBudgets();
  }

  /** Records what a continued transcript needs before its next request. Returns the nudge to send, if any. */
  prepareContinuation(): string | undefined {
    const { state } = this;
    const { limits, registry } = this.#options;
    const endsWithReply = state.conversation.getTranscript().at(-1)?.role === "assistant";
    if (state.hasTurnsWarning && !this.#isLowOnTurns()) {
      this.#addMessage("turns_raised", formatTurnsRaised(limits.maxTurns - state.turnCount));
    }
    return endsWithReply && registry.submitTool
      ? this.#addMessage("nudge", formatNudge(registry.submitTool))
      : undefined;
  }

  /** Runs `session`, and nudges the model each time that it stops without submitting. */
  async runSession(session: RuntimeSession, firstMessage?: Content): Promise<Stop> {
    const { limits, registry, retryPolicy } = this.#options;
    for (let message = firstMessage; ; ) {
      await session.send(message).catch((error) => this.fail(error));
      await this.settle();
      await this.#cacheRenewer.stop();
      retryPolicy?.releaseSlot(undefined);
      this.#settleReservation?.();

      const { stop } = this;
      const { lastResponse, counters } = this.state;
      if (stop) return stop;
      if (!lastResponse)
        return { reason: "failed", error: new Error("The runtime became idle without sending a request") };
      if (!isCompleteResponse(lastResponse))
        return { reason: "incomplete", error: createIncompleteReplyError(lastResponse) };
      if (!registry.submitTool) return { reason: "answered" };
      const budgetStop = this.enforceBudgets();
      if (budgetStop) return budgetStop;
      if (counters.nudgeCount >= limits.maxNudges) {
        const text = `The model kept stopping without calling ${registry.submitTool} (limits.maxNudges). Name that tool in the prompt, or use another model.`;
        return { reason: "incomplete", error: new AgentIncompleteError("maxNudges", text) };
      }
      message = this.#addMessage("nudge", formatNudge(registry.submitTool));
    }
  }

  /** Counts a model call before it is made. Resolves to undefined if it must not be made. */
  async beginTurn(): Promise<Turn | undefined> {
    await this.settle();
    const { context, limits, retryPolicy } = this.#options;
    if (!this.enforceBudgets()) this.#stopIfIncomplete(checkProgress(this.state, limits));
    // The slot comes first, as for a retry. A fixed order of slot and reservation prevents a deadlock.
    if (!this.done && retryPolicy) await retryPolicy.acquireSlot().catch((error) => this.fail(error));
    if (!this.done && hasCostCap(context.budgets)) await this.#reserveCost();
    if (this.done) return undefined;

    const notice = this.#addTurnNotice();
    this.#dispatcher = new ToolDispatcher(this, this.#options);
    this.record({ type: "turn_started", turn: this.state.turnCount + 1 });
    return this.done ? undefined : { notice };
  }

  /** The first reply of a model that can only answer or submit usually ends the run, so nothing would read its prompt. */
  getCacheHint(): CacheHint {
    const { registry, sharedPrefixLength } = this.#options;
    const isContinued =
      registry.tools.some(({ name }) => name !== registry.submitTool) ||
      this.state.conversation.messages.some(({ role }) => role === "assistant");
    return { isContinued, sharedPrefixLength, onCached: this.#cacheRenewer.setEntry };
  }

  /**
   * The one retry loop. Calls `sendRequest` until it gives a reply, and resolves to that reply as recorded, or to
   * undefined once the session has ended. The callback that `sendRequest` gets throws if the session ends in mid-reply.
   */
  async requestReply(
    sendRequest: (onDelta: (delta: Delta) => void) => Promise<CompletionResponse>,
  ): Promise<CompletionResponse | undefined> {
    while (true) {
      this.#cacheRenewer.pause();
      try {
        return this.#recordResponse(await sendRequest(this.#forwardDelta));
      } catch (error) {
        if (this.done) return undefined;
        if (error instanceof RunSuspension) this.suspend();
        else if (!(error instanceof ProviderError)) this.fail(error);
        else if (await this.#handleRequestError(error)) continue;
        return undefined;
      }
    }
  }

  readonly #forwardDelta = (delta: Delta): void => {
    if (this.#options.onDelta && !this.done) this.#emitDelta(delta);
    if (this.done) throw new Error("The session has ended");
  };

  #emitDelta(delta: Delta): void {
    try {
      this.#options.onDelta?.(delta);
    } catch (error) {
      this.fail(error);
    }
  }

  /** Records the reply and starts its calls. Returns it as recorded: repaired, or without calls if it is incomplete. */
  #recordResponse(receivedResponse: CompletionResponse): CompletionResponse {
    const { registry, retryPolicy } = this.#options;
    retryPolicy?.releaseSlot(receivedResponse);
    const { response, repairs } = repairResponse(toStoredResponse(receivedResponse), registry);
    const event: UntimedEvent = { type: "turn_finished", turn: this.state.turnCount, response };
    const { servedBy, costUsd } = this.#describeCharge(response);
    if (servedBy !== this.state.session?.configuredModel) event.servedBy = servedBy;
    if (costUsd !== undefined) event.costUsd = costUsd;
    if (repairs.length > 0) event.repairs = repairs;
    this.record(event);
    this.#settleReservation?.();
    this.#cacheRenewer.schedule();
    this.#dispatcher.start(this.state.conversation.pendingCalls);
    return response;
  }

  /** Reports a failed request. Resolves to true if it is to be sent again, as the same turn. */
  async #handleRequestError(error: ProviderError): Promise<boolean> {
    const { context, limits, retryPolicy } = this.#options;
    this.#dispatcher.start([]);
    this.#dispatcher = new ToolDispatcher(this, this.#options);
    if (this.done) return false;

    retryPolicy?.releaseSlot(error);
    const { outputBegan } = error;
    this.record({
      type: "request_failed",
      error: toErrorRecord(error),
      usage: getBilledUsage(error),
      ...(outputBegan && { outputBegan }),
    });
    this.#settleReservation?.();
    this.#cacheRenewer.schedule(error.retryAfterMs);
    if (!retryPolicy) this.fail(error);
    else this.#stopIfIncomplete(checkProgress(this.state, limits, error));
    if (!this.done) await retryPolicy?.waitForRetry(error).catch((finalError) => this.fail(finalError));
    if (!this.done && hasCostCap(context.budgets)) await this.#reserveCost();
    return !this.done;
  }

  /** May be called before the reply is recorded. A call that turns out not to be part of a complete reply is not run. */
  result(callId: string): Promise<ToolResult> {
    return this.#dispatcher.getResult(callId);
  }

  /** Reports that the runtime has nothing to add to this turn. Resolves to the results of its calls, in call order. */
  settle(): Promise<ToolResult[]> {
    return this.#dispatcher.settle();
  }

  /** Records a user message that the runtime adds to its history by itself, and returns `text`. */
  addNotice(text: string): string {
    return this.#addMessage("notice", text);
  }

  /** Ends the session with `error`, unless it has already failed. */
  fail(error: unknown): void {
    const { signal } = this.#options.context;
    this.#failure ??= { reason: "failed", error: signal?.aborted ? signal.reason : error };
  }

  /** Ends the session so that a later call can continue it. */
  suspend(): void {
    this.#earlyStop ??= { reason: "suspended" };
  }

  record(event: UntimedEvent): void {
    try {
      this.#options.context.journal.record(event);
    } catch (error) {
      this.fail(error);
    }
  }

  /** Ends the session if no budget is left for another turn. Returns `stop`. */
  enforceBudgets(): Stop | undefined {
    const { context, limits } = this.#options;
    const { turnCount } = this.state;
    if (this.done) return this.stop;
    this.#stopIfIncomplete(
      turnCount >= limits.maxTurns
        ? createBudgetError("maxTurns", formatCount(turnCount, "turn"))
        : enforceSharedBudgets(context.budgets),
    );
    return this.stop;
  }

  async #reserveCost(): Promise<void> {
    const { context } = this.#options;
    try {
      this.#settleReservation = await reserveRequestCost(context, this.state.session?.configuredModel ?? "");
      this.#stopIfIncomplete(enforceSharedBudgets(context.budgets));
    } catch (error) {
      this.fail(error);
    }
  }

  /** The cost is recorded, since prices can differ in the process that reads the journal. */
  #describeCharge({ model, usage, tier }: CompletionResponse): { servedBy: string; costUsd: number | undefined } {
    const { models, context } = this.#options;
    const configuredModel = formatModel(findServingModel(models, model));
    const cost = usage && priceRequest({ model, configuredModel, usage, tier, atMs: Date.now() }, context.prices);
    return { servedBy: configuredModel, costUsd: cost?.usd };
  }

  #stopIfIncomplete(error: AgentIncompleteError | undefined): void {
    if (error) this.#earlyStop ??= { reason: "incomplete", error };
  }

  #addTurnNotice(): string | undefined {
    const { hasTurnsWarning, turnCount, counters, conversation } = this.state;
    const { limits, registry } = this.#options;
    if (registry.submitTool && !hasTurnsWarning && this.#isLowOnTurns()) {
      return this.#addMessage("turns_low", formatTurnsLow(limits.maxTurns - turnCount, registry.submitTool));
    }
    const isRepeating = counters.repeatStreak === REPEAT_NOTICE_STREAK && conversation.pendingCalls.length > 0;
    return isRepeating ? this.addNotice(formatRepeatNotice(counters.repeatStreak)) : undefined;
  }

  /** True if a tenth of the turns is left, or less. */
  #isLowOnTurns(): boolean {
    return this.state.turnCount >= Math.floor((this.#options.limits.maxTurns * 9) / 10);
  }

  #addMessage(reason: MessageOrigin, text: string): string {
    this.record({ type: "prompted", reason, text });
    return text;
  }
}

/** Omits the rate-limit headers, and the calls of an incomplete reply. */
function toStoredResponse(response: CompletionResponse): CompletionResponse {
  const isComplete = isCompleteResponse(response);
  if (isComplete && !response.rateLimit) return response;
  const { rateLimit: _rateLimit, ...storedFields } = response;
  return isComplete ? storedFields : { ...storedFields, toolCalls: [] };
}
